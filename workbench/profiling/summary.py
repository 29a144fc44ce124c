"""A profile in words."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from workbench.backends.onnxruntime_settings import CPU, short_provider
from workbench.errors import listing
from workbench.profiling.bounds import COMPUTE, MEMORY, OVERHEAD, bound_of
from workbench.profiling.data import Kernel, ProfileData, rate
from workbench.profiling.rows import FOLDED, FUSED, NO_NODE, node_table, unmapped_name
from workbench.results import Record
from workbench.support import Cells, counted, short_name
from workbench.support.units import format_bytes, format_figure, format_seconds
from workbench.timing import NOISY_SPREAD, QUIETER

_LISTED = 10
_DOMINANT = 3
_ENOUGH = 0.8  # No more nodes are named once this share of the time is explained.


def summarize(data: ProfileData, rows: Sequence[Record]) -> list[str]:
    """Which few nodes dominate and what bounds them, and then what the backend did to the graph."""
    whole = sum(kernel.seconds for kernel in data.kernels)
    if not whole:
        return ["No kernel took any time that can be measured."]
    sentences = [_where_time_goes(data, whole)]
    explained = 0.0
    for kernel in sorted(data.kernels, key=lambda kernel: -kernel.seconds)[:_DOMINANT]:
        if explained < _ENOUGH * whole:
            sentences.append(_describe_kernel(kernel, data, rows, whole))
            explained += kernel.seconds
    sentences += [_rewrites(data, rows, whole), _providers(data, whole), _fallbacks(data)]
    return list(filter(None, sentences))


def caveats(data: ProfileData) -> list[str]:
    """Reasons not to take the figures at face value."""
    notes = []
    if doubt := data.total.doubt:
        notes.append(f"Do not conclude from the total ({doubt}). {QUIETER}")
    whole = sum(kernel.seconds for kernel in data.kernels)
    spread = sum(kernel.q3_seconds - kernel.q1_seconds for kernel in data.kernels) / (whole or 1)
    if spread > NOISY_SPREAD and not doubt:
        notes.append(f"Do not conclude from single rows (quartiles {spread:.0%} apart). {QUIETER}")
    ratio = whole / data.total.median
    if not 0.8 <= ratio <= 1.2 and data.kernels:
        cause = (
            "Timing a kernel adds microseconds to it, which matters when kernels are short."
            if ratio > 1
            else "The rest is noise, or is spent on inputs, outputs and between kernels."
        )
        notes.append(f"The rows add up to {ratio:.0%} of a run that is not profiled. {cause}")
    if data.ceilings.noisy:
        notes.append(
            "The ceilings were measured on a busy machine and may be too low, so do not conclude "
            "from what bounds a kernel. A later profile measures them again."
        )
    return notes


def slowest_cells(by_node: Sequence[Record]) -> Cells:
    rows = [
        [
            record["node"],
            record["op"],
            format_seconds(record["seconds"]),
            f"{record['share']:.1%}",
            format_figure(record["gflop_per_second"]),
            format_figure(record["gb_per_second"]),
            record["bound"],
        ]
        for record in by_node[:_LISTED]
        if record["calls"]
    ]
    return Cells(["node", "op", "time", "share", "GFLOP/s", "GB/s", "bound by"], rows, range(2, 6))


def _subject(kernel: Kernel, data: ProfileData, rows: Sequence[Record]) -> str:
    """A kernel goes by the member that has most of its time."""
    named = {row["node"]: row for row in rows}
    members = [named[node.name] for node in data.nodes if node.name in kernel.members]
    if not members:
        return f"{short_name(unmapped_name(kernel))}, which belongs to no node,"
    lead = max(members, key=lambda row: row["seconds"])
    subject = f"{short_name(lead['op'])} '{short_name(lead['node'])}'"
    others = list(dict.fromkeys(short_name(row["op"]) for row in members if row is not lead))
    return f"{subject}, fused with {listing(others, quoted=False)}," if others else subject


def _where_time_goes(data: ProfileData, whole: float) -> str:
    table = node_table(data)
    by_op = {op.name: table.amounts(op.rows)["seconds"].known for op in table.groups("op")}
    by_bound: dict[str, float] = defaultdict(float)
    for kernel in data.kernels:
        by_bound[bound_of(kernel, data.ceilings).kind] += kernel.seconds
    ops = [f"{short_name(op)} ({share:.0%})" for op, share in _largest(by_op, whole, 0.05)[:3]]
    bounds = [f"{kind} for {share:.0%}" for kind, share in _largest(by_bound, whole, 0.005) if kind]
    sentences = [
        f"By operator, the time goes to {listing(ops, quoted=False)}." if ops else "",
        f"The limit is {listing(bounds, quoted=False)} of the time." if bounds else "",
    ]
    return " ".join(filter(None, sentences))


def _describe_kernel(
    kernel: Kernel, data: ProfileData, rows: Sequence[Record], whole: float
) -> str:
    calls = f" in {kernel.calls:,} calls" if kernel.calls > 1 else ""
    opening = (
        f"{_subject(kernel, data, rows)} takes {format_seconds(kernel.seconds)}{calls} "
        f"({kernel.seconds / whole:.0%})"
    )
    kind, reached = bound_of(kernel, data.ceilings)
    if kernel.is_offloaded:
        return (
            f"{opening} on {short_name(short_provider(kernel.provider))}, whose limits are unknown."
        )
    if reached is None:
        return f"{opening}." if kind else f"{opening}. Its work is unknown, and so is its limit."
    if kind == OVERHEAD:
        return f"{opening}: bound by overhead, at {reached:.1%} of what the hardware allows."
    amount, unit = {COMPUTE: (kernel.flops, "GFLOP/s"), MEMORY: (kernel.bytes, "GB/s")}[kind]
    cached = " (its data is in cache)" if kind == MEMORY and reached > 1.1 else ""
    speed = f"{format_figure(rate(amount, kernel.seconds))} {unit}"
    has_own = kind == COMPUTE and kernel.dtype in data.ceilings.by_type
    ceiling = f"{short_name(kernel.dtype)} ceiling" if has_own else "ceiling"
    return f"{opening}: bound by {kind}, at {speed}, {reached:.0%} of the {ceiling}{cached}."


def _rewrites(data: ProfileData, rows: Sequence[Record], whole: float) -> str:
    counts = Counter(row["status"] for row in rows)
    if not data.optimized:
        folded = f"{counted(counts[FOLDED], 'constant node')} ran once, before the clock started."
        return folded if counts[FOLDED] else ""
    fusions = sum(len(kernel.members) > 1 for kernel in data.kernels)
    mapped = 1 - sum(row["seconds"] for row in rows if row["status"] == NO_NODE) / whole
    fused = f"{counted(counts[FUSED], 'node')} into {counted(fusions, 'kernel')}"
    return (
        f"ONNX Runtime fused {fused if fusions else 'no nodes'} and folded away "
        f"{f'{counts[FOLDED]:,}' if counts[FOLDED] else 'none'}. "
        f"{mapped:.1%} of its kernel time is on your nodes."
    )


def _providers(data: ProfileData, whole: float) -> str:
    if data.preferred_provider == CPU:
        return ""
    parts = []
    for name in dict.fromkeys([data.preferred_provider, *(k.provider for k in data.kernels)]):
        kernels = [kernel for kernel in data.kernels if kernel.provider == name]
        nodes = counted(sum(len(kernel.members) for kernel in kernels), "node")
        share = sum(kernel.seconds for kernel in kernels) / whole
        parts.append(f"{short_name(short_provider(name))} ran {nodes} in {share:.0%} of the time")
    sentence = f"{listing(parts, quoted=False)}."
    if copies := [kernel for kernel in data.kernels if kernel.transferred_bytes]:
        amount = format_bytes(sum(kernel.transferred_bytes for kernel in copies))
        seconds = format_seconds(sum(kernel.seconds for kernel in copies))
        return f"{sentence} Copying {amount} between them took {seconds} of that."
    return sentence


def _fallbacks(data: ProfileData) -> str:
    moved = [kernel for kernel in data.kernels if kernel.members and kernel.transferred_bytes]
    if not moved:
        return ""
    largest = max(moved, key=lambda kernel: kernel.transferred_bytes)
    amount = format_bytes(sum(kernel.transferred_bytes for kernel in moved))
    on_host = sum(not data.backend.startswith(kernel.runs_on) for kernel in moved)
    culprit = f"{short_name(largest.op)} '{short_name(largest.name)}'"
    return (
        f"In each run, {counted(len(moved), 'node')} ({on_host:,} on the host) moved {amount} "
        f"between host and device, most of all {culprit}."
    )


def _largest(seconds: dict[str, float], whole: float, least: float) -> list[tuple[str, float]]:
    shares = sorted(((name, time / whole) for name, time in seconds.items()), key=lambda x: -x[1])
    return [(name, share) for name, share in shares if share >= least]
