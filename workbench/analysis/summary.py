"""What a printed report says, as words and rows. Text is laid out here, and HTML in `render`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from workbench.analysis import groups
from workbench.analysis.costs import add_costs
from workbench.analysis.groups import Group
from workbench.analysis.layer_tree import Layer
from workbench.analysis.shapes.facts import Certainty
from workbench.analysis.sizes import format_size, is_formula
from workbench.ops.cost import Size
from workbench.units import format_bytes, format_count

if TYPE_CHECKING:
    from workbench.analysis.report import Report

_ROW_LIMIT = 12
_NOTE_LIMIT = 6
_NAME_LIMIT = 60


class Total(NamedTuple):
    name: str
    text: str
    is_formula: bool = False


class Row(NamedTuple):
    """`share` is the row's part of the model's FLOPs, when both are numbers."""

    name: str
    cells: list[str]
    share: float | None


class Table(NamedTuple):
    header: list[str]
    rows: list[Row]


def title(report: Report) -> str:
    given = ", ".join(
        f"{name}={size}" for name, size in report.dims.items() if not is_formula(size)
    )
    return f"{report.name} at {given}" if given else report.name


def totals(report: Report) -> list[Total]:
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


def structure(report: Report) -> dict[str, str]:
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


def interface(report: Report) -> list[tuple[str, str, str]]:
    """The role, name and type of the first few inputs and outputs."""
    rows = []
    for role, values in (("Input", report.inputs), ("Output", report.outputs)):
        rows += [(role, v.name, str(report.types.get(v, "?"))) for v in values[:_NOTE_LIMIT]]
        if len(values) > _NOTE_LIMIT:
            rows.append((role, f"and {len(values) - _NOTE_LIMIT} more", ""))
    return rows


def memory(report: Report) -> list[tuple[str, str]]:
    lines = []
    if (node := report.memory.peak_node) is not None:
        alive = list(report.memory.alive_at_peak.items())
        shown = [f"{clipped(name)} ({format_size(n, format_bytes)})" for name, n in alive]
        lines.append(("Peak at", f"{node.op_type} {clipped(report.labels[node])}"))
        for index, text in enumerate(_first_few(shown, 3)):
            lines.append(("" if index else "Alive there", text))
    if report.memory.is_numeric:
        arena = format_bytes(report.memory.plan.arena_bytes)
        known = " for the values of known size" if report.unknowns else ""
        lines.append(("Arena", f"{arena}{known}, when buffers are reused"))
    return lines


def tables(report: Report) -> list[Table]:
    found = [_table(report, "Operator", _with_rest(groups.by_op(report)))]
    by_layer = groups.by_layer(report)
    if shown := _main_layers(report.layers.root, by_layer):
        found.append(_table(report, "Layer", [by_layer[layer] for layer in shown]))
    return [table for table in found if table.rows]


def warnings(report: Report) -> dict[str, list[str]]:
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
        "Stale shapes in the file": _first_few(list(map(str, report.stale_shapes))),
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def _first_few(lines: list[str], limit: int = _NOTE_LIMIT) -> list[str]:
    hidden = len(lines) - limit
    return [*lines[:limit], f"and {hidden:,} more"] if hidden > 1 else lines


def _with_rest(rows: Sequence[Group]) -> list[Group]:
    if len(rows) <= _ROW_LIMIT:
        return list(rows)
    rest = rows[_ROW_LIMIT - 1 :]
    count, cost = sum(row.nodes for row in rest), add_costs(row.cost for row in rest)
    return [*rows[: _ROW_LIMIT - 1], Group(f"{len(rest)} others", count, cost)]


def _main_layers(root: Layer, by_layer: dict[Layer, Group]) -> list[Layer]:
    """Open the layer with the most nodes for as long as it dominates and its children fit."""
    shown = list(root.children)
    while shown:
        largest = max(shown, key=lambda layer: by_layer[layer].nodes)
        is_dominant = 2 * by_layer[largest].nodes > by_layer[root].nodes
        is_container = 4 * len(largest.nodes) < by_layer[largest].nodes
        if not (is_dominant and is_container) or len(shown + largest.children) > 2 * _ROW_LIMIT:
            break
        position = shown.index(largest)
        shown[position : position + 1] = largest.children
    kept = set(sorted(shown, key=lambda layer: -by_layer[layer].nodes)[: 2 * _ROW_LIMIT])
    return [layer for layer in shown if layer in kept]


def _table(report: Report, kind: str, rows: Sequence[Group]) -> Table:
    """Formulas are long, so with them the FLOPs stand alone."""
    is_numeric = isinstance(report.flops, int) and isinstance(report.macs, int)
    figures = {"Parameters": "parameters", **({"MACs": "macs"} if is_numeric else {})}
    figures["FLOPs"] = "flops"
    has_share = is_numeric and not report.unknowns and report.flops > 0

    def row(group: Group) -> Row:
        cost, cells = group.cost, [f"{group.nodes:,}"]
        for name in figures.values():
            figure = getattr(cost, name)
            is_bound = not cost.complete and name != "parameters" and figure not in (None, 0)
            mark = "~ " if cost.runs is None else "≥ "
            cells.append(mark * is_bound + format_size(figure, format_count))
        return Row(group.name, cells, (cost.flops or 0) / report.flops if has_share else None)

    return Table([kind, "Nodes", *figures], list(map(row, rows)))


def clipped(text: str, limit: int = _NAME_LIMIT) -> str:
    """One line, with no character that a terminal would obey. The end of a name tells most."""
    line = text if len(text) <= limit else f"…{text[1 - limit :]}"
    return "".join(character if character.isprintable() else "?" for character in line)


def as_text(report: Report) -> str:
    ends = [(role, f"{clipped(name)}  {type}") for role, name, type in interface(report)]
    figures = [(total.name, total.text) for total in totals(report)]
    blocks = [[clipped(title(report), 200)]]
    for block in filter(None, [ends, [*structure(report).items()], [*figures, *memory(report)]]):
        blocks.append([f"{name:<18}{clipped(text.rstrip(), 2000)}" for name, text in block])
    blocks += map(_text_table, tables(report))
    for heading, lines in warnings(report).items():
        blocks.append([f"{heading}:", *(f"  {clipped(line, 2000)}" for line in lines)])
    return "\n\n".join("\n".join(block) for block in blocks)


def _text_table(table: Table) -> list[str]:
    has_share = any(row.share is not None for row in table.rows)
    grid = [table.header + ["Share"] * has_share]
    for name, cells, share in table.rows:
        grid.append(
            [clipped(name), *(clipped(c, 2000) for c in cells), *[f"{share or 0:.1%}"] * has_share]
        )
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    # Names and formulas read from the left, and numbers from the right.
    aligns = ["<" if index == 0 or width > 16 else ">" for index, width in enumerate(widths)]
    return ["  ".join(map("{:{}{}}".format, line, aligns, widths)).rstrip() for line in grid]
