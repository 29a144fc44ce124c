"""A report as JSON data."""

from collections.abc import Iterable
from typing import Any

from workbench.analysis import sizes
from workbench.analysis.cost.totals import NodeCost
from workbench.analysis.figures import Analysis
from workbench.ir import Value
from workbench.ir.dtypes import dtype_name
from workbench.ops.machinery import Size

_TOTALS = (
    "node_count", "nested_node_count", "tensor_count", "input_count", "output_count", "depth",
    "avg_fanout", "avg_consumers", "max_consumers", "parameters", "macs", "flops", "bytes_read",
    "bytes_written", "weight_bytes", "activation_bytes", "peak_activation_bytes",
)  # fmt: skip


def to_dict(report: Analysis) -> dict[str, Any]:
    memory, labels = report.memory, report.labels
    return {
        "model": report.name,
        "dims": {name: size for name, size in report.dims.items() if isinstance(size, int)},
        **{name: _plain(getattr(report, name)) for name in _TOTALS},
        "peak_node": memory.peak_node and labels[memory.peak_node],
        "alive_at_peak": {name: _plain(size) for name, size in memory.alive_at_peak.items()},
        "arena_bytes": memory.plan.arena_bytes if memory.is_numeric else None,
        "op_counts": dict(report.op_counts),
        "family_counts": dict(report.family_counts),
        "unknowns": [
            {"node": u.name, "kind": u.kind.value, "reason": u.reason, "values": list(u.values)}
            for u in report.unknowns
        ],
        "frozen": [
            {**tie._asdict(), "node": labels[tie.node], "dims": [*tie.dims]}
            for tie in report.frozen
        ],
        "stale_shapes": [stale._asdict() for stale in report.stale_shapes],
        "inputs": _values(report, report.inputs),
        "outputs": _values(report, report.outputs),
        "longest_path": [labels[node] for node in report.longest_path],
        "layers": [
            {"path": group.name, "nodes": len(group.rows), **_cost(report.cost_of(group, "layer"))}
            for group in report.node_table.groups("layer")
        ],
        "nodes": [
            {
                "name": labels[node],
                "op": node.op_type,
                "layer": report.layers.layer_of(node).path,
                "outputs": _values(report, node.results),
                **_cost(cost),
            }
            for node, cost in report.costs.items()
        ],
    }


def _plain(figure: Size) -> Any:
    return str(figure) if sizes.is_formula(figure) else figure


def _cost(cost: NodeCost) -> dict[str, Any]:
    return {name: _plain(figure) for name, figure in cost._asdict().items()}


def _values(report: Analysis, values: Iterable[Value]) -> list[dict[str, Any]]:
    described = []
    for value in values:
        dtype, shape = getattr(report.types.get(value), "dtype", None), report.shape(value)
        described.append(
            {
                "name": value.name,
                "dtype": None if dtype is None else dtype_name(dtype),
                "shape": None if shape is None else list(map(_plain, shape)),
                "certainty": report.certainty(value).value,
            }
        )
    return described
