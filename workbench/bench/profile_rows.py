"""A profile's kernels, shared out to nodes and added up by operator and by layer."""

from __future__ import annotations

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.bench.bounds import bound_of
from workbench.bench.files import Record
from workbench.bench.profile_data import (
    UNMAPPED,
    Kernel,
    NodeInfo,
    ProfileData,
    enclosing_layers,
    known_sum,
    rate,
)
from workbench.errors import InputError, unknown_name

GROUPINGS = ("node", "op", "layer", "kernel")

RAN, FUSED, FOLDED, NOT_RUN, NO_NODE = "ran", "fused", "folded", "not run", "unmapped"

_RATES = ["flops", "bytes", "gflop_per_second", "gb_per_second"]
COLUMNS = {
    "node": [
        "op", "layer", "seconds", "share", "calls", *_RATES, "bound", "status", "kernel",
        "runs_on", "transferred_bytes",
    ],
    "op": ["seconds", "share", "nodes", *_RATES, "transferred_bytes"],
    "layer": [
        "depth", "seconds", "share", "total_seconds", "total_share", "nodes", *_RATES,
        "transferred_bytes",
    ],
    "kernel": [
        "op", "seconds", "q1_seconds", "q3_seconds", "share", "calls", *_RATES, "bound",
        "members", "runs_on", "transferred_bytes",
    ],
}  # fmt: skip


@dataclass(frozen=True)
class Row:
    """A node's part of one run, or a kernel that belongs to no node."""

    name: str
    op: str
    layer: str
    status: str
    seconds: float = 0.0
    calls: int = 0
    flops: float | None = 0.0
    bytes: float | None = 0.0
    bound: str = ""
    kernel: str = ""
    runs_on: str = ""
    transferred_bytes: int = 0


def node_rows(data: ProfileData) -> list[Row]:
    """A row for each node in the model's order, then one for each unmapped kernel."""
    nodes = {node.name: node for node in data.nodes}
    parts: dict[str, list[Row]] = defaultdict(list)
    unmapped = []
    for kernel in data.kernels:
        bound = bound_of(kernel, data.ceilings).kind
        members = [nodes[name] for name in kernel.members]
        if not members:
            nobody = NodeInfo(unmapped_name(kernel), kernel.op, UNMAPPED, None, False)
            unmapped.append(_part(nobody, kernel, NO_NODE, bound, 1.0))
        for node, share in zip(members, _shares(members), strict=True):
            status = FUSED if len(members) > 1 else RAN
            parts[node.name].append(_part(node, kernel, status, bound, share))
    return [_whole(node, parts[node.name]) for node in data.nodes] + unmapped


def unmapped_name(kernel: Kernel) -> str:
    return f"({kernel.name})"


def records(
    data: ProfileData, rows: Sequence[Row], by: str, depth: int | None = None
) -> list[Record]:
    """The rows of a table, each with its name under the key `by`. Layers are in tree order."""
    if by not in GROUPINGS:
        raise unknown_name("grouping", by, GROUPINGS)
    if depth is not None and (by != "layer" or not isinstance(depth, int) or depth < 0):
        raise InputError("depth= goes with by='layer', and is a whole number from 0 up.")
    if by == "layer":
        found = _layer_records(rows, depth)
    elif by == "op":
        found = _op_records(rows)
    elif by == "kernel":
        found = [_kernel_record(kernel, data) for kernel in data.kernels]
    else:
        found = [{"node": row.name, **vars(row), **_figures([row])} for row in rows]
    whole = sum(row.seconds for row in rows) or 1.0
    for record in found:
        record["share"] = record["seconds"] / whole
        if by == "layer":
            record["total_share"] = record["total_seconds"] / whole
    return found if by == "layer" else sorted(found, key=lambda record: -record["seconds"])


def _shares(members: Sequence[NodeInfo]) -> list[float]:
    """No clock sees inside a fused kernel, so its nodes share its time as they share its FLOPs."""
    weights = [max(node.flops or 0, 1) for node in members]
    total = sum(weights)
    return [weight / total for weight in weights]


def _part(node: NodeInfo, kernel: Kernel, status: str, bound: str, share: float) -> Row:
    return Row(
        node.name,
        node.op,
        node.layer,
        status,
        seconds=kernel.seconds * share,
        calls=kernel.calls,
        flops=node.flops,
        bytes=None if kernel.bytes is None else kernel.bytes * share,
        bound=bound,
        kernel=kernel.name,
        runs_on=kernel.runs_on,
        transferred_bytes=kernel.transferred_bytes,
    )


def _whole(node: NodeInfo, parts: Sequence[Row]) -> Row:
    """A node in a function has a part in a kernel for each call that was inlined."""
    if not parts:
        return Row(node.name, node.op, node.layer, FOLDED if node.folded else NOT_RUN)
    if len(parts) == 1:
        return parts[0]
    return dataclasses.replace(
        max(parts, key=lambda part: part.seconds),
        seconds=sum(part.seconds for part in parts),
        calls=sum(part.calls for part in parts),
        bytes=known_sum(part.bytes for part in parts),
    )


def _figures(rows: Sequence[Row] | Sequence[Kernel]) -> Record:
    seconds = sum(row.seconds for row in rows)
    flops, moved = known_sum(row.flops for row in rows), known_sum(row.bytes for row in rows)
    return {
        "seconds": seconds,
        "flops": flops,
        "bytes": moved,
        "gflop_per_second": rate(flops, seconds),
        "gb_per_second": rate(moved, seconds),
        "transferred_bytes": sum(row.transferred_bytes for row in rows),
    }


def _kernel_record(kernel: Kernel, data: ProfileData) -> Record:
    return {
        "kernel": kernel.name,
        **vars(kernel),
        **_figures([kernel]),
        "bound": bound_of(kernel, data.ceilings).kind,
        "members": ", ".join(kernel.members),
    }


def _op_records(rows: Sequence[Row]) -> list[Record]:
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.op].append(row)
    return [{"op": op, "nodes": len(group), **_figures(group)} for op, group in groups.items()]


def _layer_records(rows: Sequence[Row], depth: int | None) -> list[Record]:
    """The figures are those of a layer's own nodes, so that they add up, but for the totals."""
    own: dict[str, list[Row]] = defaultdict(list)
    totals: dict[str, float] = defaultdict(float)
    children: dict[str, dict[str, None]] = defaultdict(dict)
    # Constants often come first in a file, and must not decide the order of the layers.
    for row in sorted(rows, key=lambda row: not row.calls):
        paths = enclosing_layers(row.layer)[: None if depth is None else depth + 1]
        own[paths[-1]].append(row)
        for path in paths:
            totals[path] += row.seconds
        for parent, path in itertools.pairwise(paths):
            children[parent][path] = None
    found, pending = [], [("/", 0)]
    while pending:
        path, level = pending.pop()
        place = {"layer": path, "depth": level, "nodes": len(own[path])}
        found.append({**place, **_figures(own[path]), "total_seconds": totals[path]})
        pending += [(child, level + 1) for child in reversed(children[path])]
    return found
