"""What a printed report says, as words and rows. Text is laid out here, and HTML in `render`."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from workbench.analysis.figures import Analysis
from workbench.analysis.shapes.facts import Certainty
from workbench.analysis.sizes import format_size, is_formula
from workbench.ops.machinery import Size
from workbench.results import Amount, Doubt, Group
from workbench.structure import Layer
from workbench.support import Cells, format_bytes, format_count, printable, short_name

_ROW_LIMIT = 12
_NOTE_LIMIT = 6


class Total(NamedTuple):
    name: str
    text: str
    is_formula: bool = False


def title(report: Analysis) -> str:
    given = ", ".join(
        f"{name}={size}" for name, size in report.dims.items() if not is_formula(size)
    )
    return f"{report.name} at {given}" if given else report.name


def totals(report: Analysis) -> list[Total]:
    """The headline figures. Weights are always known."""

    def total(name: str, size: Size, format_number: Callable[[float], str]) -> Total:
        text = "at least " * bool(report.unknowns) + format_size(size, format_number)
        return Total(name, text, is_formula(size))

    return [
        Total("Parameters", format_count(report.parameters)),
        total("MACs", report.macs, format_count),
        total("FLOPs", report.flops, format_count),
        Total("Weights", format_bytes(report.weight_bytes)),
        total("All activations", report.activation_bytes, format_bytes),
        total("Peak activations", report.peak_activation_bytes, format_bytes),
    ]


def structure(report: Analysis) -> dict[str, str]:
    nested = f", and {report.nested_node_count:,} in bodies" if report.nested_node_count else ""
    kinds = ", ".join(f"{count:,} {family}" for family, count in report.family_counts.items())
    return {
        "Nodes": f"{report.node_count:,}{nested}" + (f" ({kinds})" if kinds else ""),
        "Tensors": f"{report.tensor_count:,}",
        "Depth": f"{report.depth:,}",
        "Fan-out": (
            f"{report.avg_fanout:.2f} outputs per node; {report.avg_consumers:.2f} consumers "
            f"per value, and {report.max_consumers:,} at most"
        ),
    }


def interface(report: Analysis) -> list[tuple[str, str, str]]:
    """The role, name and type of the first few inputs and outputs."""
    rows = []
    for role, values in (("Input", report.inputs), ("Output", report.outputs)):
        rows += [(role, v.name, str(report.types.get(v, "?"))) for v in values[:_NOTE_LIMIT]]
        if len(values) > _NOTE_LIMIT:
            rows.append((role, f"and {len(values) - _NOTE_LIMIT} more", ""))
    return rows


def memory(report: Analysis) -> list[tuple[str, str]]:
    lines = []
    if (node := report.memory.peak_node) is not None:
        alive = list(report.memory.alive_at_peak.items())
        shown = [f"{short_name(name)} ({format_size(n, format_bytes)})" for name, n in alive]
        lines.append(("Peak at", f"{node.op_type} {short_name(report.labels[node])}"))
        for index, text in enumerate(_first_few(shown, 3)):
            lines.append(("" if index else "Alive there", text))
    if report.memory.is_numeric:
        arena = format_bytes(report.memory.plan.arena_bytes)
        known = " for the values of known size" if report.unknowns else ""
        lines.append(("Arena", f"{arena}{known}, when buffers are reused"))
    return lines


def weight(flops: Size, nodes: int) -> tuple[int, bool, int]:
    """Formulas are ranked at a typical size, which orders the rows and is never shown."""
    if is_formula(flops):
        flops = flops.subs(dict.fromkeys(flops.free_symbols, 128))
    return int(flops or 0), flops is None, nodes


def tables(report: Analysis) -> list[tuple[Cells, list[float]]]:
    """By operator and by layer, each with its rows' shares of the FLOPs where those are exact."""
    ops = report.node_table.groups("op")
    ops.sort(key=lambda op: weight(report.cost_of(op, "op").flops, len(op.rows)), reverse=True)
    if len(ops) > _ROW_LIMIT:
        rest = [row for op in ops[_ROW_LIMIT - 1 :] for row in op.rows]
        ops[_ROW_LIMIT - 1 :] = [Group(f"{len(ops) + 1 - _ROW_LIMIT} others", rest, rest)]
    by_layer = dict(zip(report.layers, report.node_table.groups("layer"), strict=True))
    running = {k: sum(row.details["runs"] != 0 for row in v.rows) for k, v in by_layer.items()}
    main = _main_layers(report.layers.root, running)
    found = {"op": ops, "layer": [by_layer[layer] for layer in main]}
    return [_table(report, by, groups) for by, groups in found.items() if groups]


def warnings(report: Analysis) -> dict[str, list[str]]:
    """Each heading with its sentences. Faults of the inputs or the file lead, then by reach."""
    unknown = [
        f"{u.reason} It affects {len(u.values):,} shapes." if len(u.values) > 1 else u.reason
        for u in sorted(report.unknowns, key=lambda u: -len(u.values) if u.name else -math.inf)
    ]
    advice = ["Real inputs settle what depends on the data: model.analyze(inputs)."] * any(
        u.kind is Certainty.DATA_DEPENDENT for u in report.unknowns
    )
    sections = {
        "Unknown, so totals are lower bounds": _first_few(unknown) + advice,
        "Frozen sizes, so shapes hold only there": _first_few(list(map(str, report.frozen))),
        "Stale shapes in the file": _first_few(list(map(str, report.stale_shapes))),
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def _first_few(lines: list[str], limit: int = _NOTE_LIMIT) -> list[str]:
    hidden = len(lines) - limit
    return [*lines[:limit], f"and {hidden:,} more"] if hidden > 1 else lines


def _main_layers(root: Layer, nodes: dict[Layer, int]) -> list[Layer]:
    """Open the layer with the most nodes for as long as it dominates and its children fit.

    `nodes` counts those that run, so a branch that is not taken is left out.
    """
    shown = [layer for layer in root.children if nodes[layer]]
    while shown:
        largest = max(shown, key=lambda layer: nodes[layer])
        is_dominant = 2 * nodes[largest] > nodes[root]
        is_container = 4 * len(largest.nodes) < nodes[largest]
        if not (is_dominant and is_container) or len(shown + largest.children) > 2 * _ROW_LIMIT:
            break
        position = shown.index(largest)
        shown[position : position + 1] = [layer for layer in largest.children if nodes[layer]]
    kept = set(sorted(shown, key=lambda layer: -nodes[layer])[: 2 * _ROW_LIMIT])
    return [layer for layer in shown if layer in kept]


def _table(report: Analysis, by: str, groups: Sequence[Group]) -> tuple[Cells, list[float]]:
    """Formulas are long and read from the left, so with them the FLOPs stand alone."""
    is_numeric = isinstance(report.flops, int) and isinstance(report.macs, int)
    titles = ["MACs", "FLOPs"] if is_numeric else ["FLOPs"]
    rows, shares, format = [], [], functools.partial(format_size, format_number=format_count)
    for group in groups:
        cost = report.cost_of(group, by)
        doubt = Doubt.ROUGH if cost.runs is None else Doubt(not cost.complete)
        work = [Amount(getattr(cost, title.lower()), doubt).text(format) for title in titles]
        rows.append([group.name, f"{len(group.rows):,}", format_count(cost.parameters), *work])
        if is_numeric and not report.unknowns and report.flops > 0:
            shares.append((cost.flops or 0) / report.flops)
            rows[-1].append(f"{shares[-1]:.1%}")
    header = ["Operator" if by == "op" else "Layer", "Nodes", "Parameters", *titles]
    return Cells(header + ["Share"] * bool(shares), rows, range(1, 6 if is_numeric else 3)), shares


def as_text(report: Analysis) -> str:
    ends = [(role, f"{short_name(name)}  {type}") for role, name, type in interface(report)]
    figures = [(total.name, total.text) for total in totals(report)]
    blocks = [[printable(title(report))]]
    for block in filter(None, [ends, [*structure(report).items()], [*figures, *memory(report)]]):
        blocks.append([f"{name:<18}{printable(text.rstrip())}" for name, text in block])
    blocks += [[str(cells)] for cells, _ in tables(report)]
    for heading, lines in warnings(report).items():
        blocks.append([f"{heading}:", *(f"  {printable(line)}" for line in lines)])
    return "\n\n".join("\n".join(block) for block in blocks)
