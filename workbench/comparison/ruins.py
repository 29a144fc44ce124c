"""Decide which ruined channels count.

Many a healthy network has a faint channel somewhere that rounds to nothing, and that nothing
depends on. So one counts in an output, as a whole input of a Concat, or when an output suffers.
"""

import dataclasses

from workbench.comparison.alignment import Alignment, Pair
from workbench.comparison.channels import RUINED, Cuts, find_ruin, measure_channels
from workbench.comparison.lockstep import Sample
from workbench.comparison.tally import Tally
from workbench.ir import is_op


def local_channels(sample: Sample) -> Cuts:
    """Inside a model only the usual axes of channels are looked at."""
    node, rank = sample.pair.value.producer, getattr(sample.expected, "ndim", 0)
    axes = list(range(rank)) if sample.pair.is_output else [1, -1]
    joined = None
    if node and is_op(node, "Concat") and isinstance(axis := node.attributes.get("axis"), int):
        joined = axis, [operand.shape[axis] for operand in sample.operands()]
    return measure_channels(sample.expected, sample.local, axes, joined)


def total_channels(sample: Sample) -> Cuts:
    axes = range(getattr(sample.expected, "ndim", 0))
    return measure_channels(sample.expected, sample.actual, axes) if sample.pair.is_output else {}


def blame_ruins(alignment: Alignment, tally: Tally) -> Tally:
    """The tally with each piece that ruins a channel as a cause."""
    records = tally.records
    local, total = (
        {
            pair: ruin
            for pair in alignment.pairs
            if pair.index in records
            and (ruin := find_ruin(getattr(records[pair.index], kind) or {}))
        }
        for kind in ("local_channels", "total_channels")
    )
    causes = [pair for pair, ruin in local.items() if pair.is_output or ruin.is_operand]
    if not causes:
        suspects = [
            pair for pair in local if total or _is_split_into_a_ruin(pair, alignment, tally)
        ]
        causes = suspects[-1:]
    if not (causes or total):
        return tally
    marked = dict(records)
    for pair, ruin in total.items():
        marked[pair.index] = marked[pair.index]._replace(diverges=True, total_ruin=ruin)
    for pair in causes:
        marked[pair.index] = marked[pair.index]._replace(
            diverges=True, is_cause=True, ruin=local[pair]
        )
    starts = [pair.index for pair in (*causes, *total)]
    first = min(starts if tally.first is None else [tally.first, *starts])
    return dataclasses.replace(tally, records=marked, first=first)


def _is_split_into_a_ruin(pair: Pair, alignment: Alignment, tally: Tally) -> bool:
    """Once its channels are taken apart, a ruined one may be the whole of an output."""
    if not any(is_op(node, "Split", "Slice") for node in pair.value.consumers):
        return False
    outputs = (tally.records.get(each.index) for each in alignment.pairs if each.is_output)
    return any(record and record.total and record.total.error >= RUINED for record in outputs)
