"""Find the names that survived a rewrite but now mean something else.

Some tools fold a batch normalization into a convolution and keep the convolution's name on the
result. Such a value differs, yet all that follows it is right, and turns wrong only when the
reference's value is put in its place.
"""

import math
from collections.abc import Iterator, Mapping

from workbench.comparison.alignment import Alignment, Pair
from workbench.comparison.tally import Judgement
from workbench.ir import Value

_CLEARLY = 4  # the factor by which one error must exceed another to count as evidence


def find_homonyms(alignment: Alignment, records: Mapping[int, Judgement]) -> frozenset[int]:
    """Where both models read a value in the same way it is none, even if its error cancels."""
    measured = {pair.twin: pair for pair in alignment.pairs if pair.index in records}
    found = set()
    for pair in reversed(alignment.pairs):
        record = records.get(pair.index)
        if not (record and record.diverges) or pair.value.is_output or pair.twin.is_output:
            continue
        if pair.value.name in alignment.mapping or _readers(pair.value) == _readers(pair.twin):
            continue
        later = [records[after.index] for after in _next_pairs(pair.twin, measured)]
        if all(_recovers(after, record) for after in later) and any(map(_is_misled, later)):
            found.add(pair.index)
            measured.pop(pair.twin, None)
    return frozenset(found)


def _readers(value: Value) -> set[str]:
    return {node.op_type for node in value.consumers}


def _next_pairs(start: Value, measured: Mapping[Value, Pair]) -> Iterator[Pair]:
    pending, seen = [start], {start}
    while pending:
        results = [value for node in pending.pop().consumers for value in node.results]
        for value in results:
            if value not in seen:
                seen.add(value)
                if value in measured:
                    yield measured[value]
                else:
                    pending.append(value)


def _recovers(after: Judgement, before: Judgement) -> bool:
    if after.total is None or before.total is None or before.total.error == math.inf:
        return after.total is not None and not after.diverges
    return after.total.error * _CLEARLY < before.total.error


def _is_misled(record: Judgement) -> bool:
    """Whether the reference's inputs make it worse than its own do, or do not even fit."""
    if record.local is None or record.total is None:
        return record.local is None
    return record.is_cause and record.local.error > _CLEARLY * record.total.error
