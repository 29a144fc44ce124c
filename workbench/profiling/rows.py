"""A profile's kernels, shared out to the nodes of a table."""

from collections import defaultdict
from collections.abc import Sequence

from workbench.profiling.bounds import bound_of
from workbench.profiling.data import Kernel, ProfileData, ProfiledNode
from workbench.results import NO_LAYER, Column, NodeInfo, NodeTable, Record, Row, roll_up
from workbench.support import format_bytes, format_count, format_seconds

RAN, FUSED, FOLDED, NOT_RUN, NO_NODE = "ran", "fused", "folded", "not run", "unmapped"


def node_table(data: ProfileData) -> NodeTable:
    """The nodes that ran in the model's order, then the unmapped kernels, then the other nodes."""
    nodes = {node.name: node for node in data.nodes}
    parts: dict[str, list[tuple[Kernel, float]]] = defaultdict(list)
    unmapped = []
    for kernel in data.kernels:
        # No clock sees inside a fused kernel, so its nodes share its time as they share its FLOPs.
        members = [nodes[name] for name in kernel.members]
        weights = [0 if node.folded else max(node.flops or 0, 1) for node in members]
        for name, weight in zip(kernel.members, weights, strict=True):
            parts[name].append((kernel, weight / (sum(weights) or 1)))
        if not kernel.members:
            nobody = NodeInfo(None, unmapped_name(kernel), kernel.op, NO_LAYER)
            unmapped.append(_row(nobody, None, [(kernel, 1.0)], data))
    ran = [_row(n.info, n.flops, parts[n.name], data) for n in data.nodes if parts[n.name]]
    idle = [_idle_row(node) for node in data.nodes if not parts[node.name]]
    columns = [
        Column("seconds", f"Time on {data.backend}", format_seconds),
        Column("flops", "FLOPs", format_count),
        Column("bytes", "moved", format_bytes),
        Column("transferred_bytes", "transferred", format_bytes),
    ]
    return NodeTable(columns, [*ran, *unmapped, *idle])


def sharing_a_kernel(data: ProfileData) -> frozenset[str]:
    """The nodes whose time is only a share of their kernel's, by FLOPs."""
    folded = {node.name for node in data.nodes if node.folded}
    working = (set(kernel.members) - folded for kernel in data.kernels)
    return frozenset(name for names in working if len(names) > 1 for name in names)


def unmapped_name(kernel: Kernel) -> str:
    return f"({kernel.name})"


def kernel_record(kernel: Kernel, data: ProfileData) -> Record:
    bound, members = bound_of(kernel, data.ceilings).kind, ", ".join(kernel.members)
    return {"kernel": kernel.name, **vars(kernel), "bound": bound, "members": members}


def _row(
    node: NodeInfo, flops: float | None, parts: Sequence[tuple[Kernel, float]], data: ProfileData
) -> Row:
    """A node in a function has a part in a kernel for each call that was inlined."""
    main, _ = max(parts, key=lambda part: part[0].seconds * part[1])
    figures = {
        "seconds": sum(kernel.seconds * share for kernel, share in parts),
        "flops": flops,
        "bytes": roll_up(kernel.bytes and kernel.bytes * share for kernel, share in parts).exact,
        "transferred_bytes": main.transferred_bytes,
    }
    details = {
        "calls": sum(kernel.calls for kernel, _ in parts),
        "bound": bound_of(main, data.ceilings).kind,
        "status": (NO_NODE, RAN, FUSED)[min(len(main.members), 2)],
        "kernel": main.name,
        "runs_on": main.runs_on,
        "provider": main.provider,
    }
    return Row(node, figures, details)


def _idle_row(node: ProfiledNode) -> Row:
    figures = {"seconds": 0.0, "flops": 0.0, "bytes": 0.0, "transferred_bytes": 0}
    details = {"calls": 0, "bound": "", "kernel": "", "runs_on": "", "provider": ""}
    return Row(node.info, figures, {**details, "status": FOLDED if node.folded else NOT_RUN})
