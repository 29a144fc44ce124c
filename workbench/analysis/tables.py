"""A report's DataFrames."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from workbench.analysis import groups
from workbench.analysis.costs import NodeCost
from workbench.errors import InputError
from workbench.ops.cost import Size

if TYPE_CHECKING:
    from workbench.analysis.report import Report

_FIGURES = ("parameters", "weight_bytes", "macs", "flops", "bytes_read", "bytes_written")


def make_table(report: Report, by: str) -> pd.DataFrame:
    if by == "node":
        return _node_table(report)
    if by == "layer":
        rows = groups.by_layer(report)
        return _group_table(by, rows.values(), depth=[layer.depth for layer in rows])
    if by in ("op", "family"):
        return _group_table(by, (groups.by_op if by == "op" else groups.by_family)(report))
    raise InputError(f"A table is by 'node', 'op', 'family' or 'layer', not by {by!r}.")


def _node_table(report: Report) -> pd.DataFrame:
    """The main graph in running order, then the nodes of bodies."""
    live = dict(zip(report.memory.order, report.memory.live_bytes, strict=True))
    nodes = list(dict.fromkeys([*live, *report.costs]))
    costs = [report.costs[node] for node in nodes]
    columns = {
        "op": [node.op_type for node in nodes],
        "family": [report.families[node].value for node in nodes],
        "layer": [report.layers.layer_of(node).path for node in nodes],
        "shape": [report.shape(node.results[0]) if node.results else None for node in nodes],
        **_cost_columns(costs),
        "live_bytes": _column([live.get(node) for node in nodes]),
        "runs": _column([cost.runs for cost in costs]),
    }
    return pd.DataFrame(columns, pd.Index([report.labels[node] for node in nodes], name="node"))


def _group_table(by: str, rows: Iterable[groups.Group], **more: Sequence[Any]) -> pd.DataFrame:
    listed = list(rows)
    columns = {
        **more,
        "nodes": [group.nodes for group in listed],
        **_cost_columns([group.cost for group in listed]),
        "complete": [group.cost.complete for group in listed],
    }
    return pd.DataFrame(columns, pd.Index([group.name for group in listed], name=by))


def _cost_columns(costs: Sequence[NodeCost]) -> dict[str, Any]:
    columns = {name: _column([getattr(cost, name) for cost in costs]) for name in _FIGURES}
    return {**columns, "intensity": pd.array([cost.intensity for cost in costs], dtype="float64")}


def _column(figures: Sequence[Size]) -> Any:
    """Integers stay exact: missing ones must not turn the column into floats."""
    if not all(f is None or (isinstance(f, int) and f < 2**63) for f in figures):
        return pd.array(figures, dtype=object)
    return pd.array(figures, dtype="Int64" if None in figures else "int64")
