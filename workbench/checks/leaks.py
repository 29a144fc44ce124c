"""Results that depend on what they should not: other rows of a batch, or masked positions.

Both checks change only what should not matter. Our kernels then give the same bits, unless it does.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from workbench import runtime
from workbench.checks.findings import Finding
from workbench.checks.subject import Feed, Subject, Unchecked
from workbench.ir import Node, Program, Value, is_float, is_op
from workbench.runtime.inputs import dim_name
from workbench.support import format_error
from workbench.tensors.difference import magnitude, measure
from workbench.tensors.statistics import is_numeric

_LENGTH = 23  # A prime, so that no width or count of heads is taken for the sequence.
_IS_LENGTH = re.compile("seq|len|time|token|frame|sample", re.IGNORECASE)


def check_batch(subject: Subject) -> Iterator[Finding]:
    batch = _batch_dim(subject)
    batched = [value.name for value in subject.inputs if (value.shape or [None])[0] == batch]
    sources = [subject.feed({batch: 1}, seed) for seed in range(4)]

    def of_rows(*rows: int) -> Feed:
        # Louder rows move a range that is taken over the whole batch.
        return sources[0] | {
            name: np.concatenate([_louder(name, sources[row][name], 1 + row / 2) for row in rows])
            for name in batched
        }

    feeds = [of_rows(0, 1), of_rows(0, 2), of_rows(3, 1)]
    outputs = [runtime.run(subject.program, feed) for feed in feeds[:2]]
    kept = {
        value: (slice(None),) * axis + (slice(0, 1),)
        for value in subject.program.graph.outputs
        if (axis := _axis_of(batch, value, *(each[value.name] for each in outputs))) is not None
    }
    if not kept:
        raise Unchecked(f"no output has an axis for {batch} and a shape that the data leaves alone")
    if leaking := _leaking(kept, *outputs):
        node = subject.first_where(feeds, list(leaking), _follows_both)
        yield _finding("batch", subject.program, node, leaking, feeds[:2])


def check_padding(subject: Subject) -> Iterator[Finding]:
    masks = [v for v in subject.inputs if "mask" in v.name.lower() and len(v.shape or ()) == 2]
    if not masks:
        raise Unchecked("no input of two axes is named like a mask")
    lengths = {v.shape[1] for v in subject.inputs if v.shape and len(v.shape) > 1}
    dims = {
        name: 0 if "past" in name else _LENGTH
        for name in subject.dims
        if name not in subject.fixed and ("past" in name or (name in lengths and not subject.given))
    }
    first, second = subject.feed(dims), subject.feed(dims, seed=1)
    mask, length = masks[0].name, first[masks[0].name].shape[1]
    data = [
        name
        for name, array in first.items()
        if np.shape(array)[1:2] == (length,) and not np.array_equal(array, second[name])
    ]
    if length < 4 or not data:
        raise Unchecked(f"no input of at least four positions lies along {mask!r}")
    # A size that is declared as a number, beside a free length, holds no positions.
    is_free = masks[0].shape and masks[0].shape[1] in {*subject.dims} - {*subject.fixed}
    widths = {size for v in subject.program.graph.outputs if is_free for size in v.shape or ()}
    # No later position follows the tail, so only a gap tells whether a decoder heeds its mask.
    gaps = [slice(length - length // 4, length), slice(1, 1 + length // 4)]
    for gap in gaps[: 1 if _is_counted(masks[0]) else 2]:
        feed = {**first, mask: np.ones_like(first[mask])}
        feed[mask][:, gap] = 0
        other = feed | {name: feed[name].copy() for name in data if name != mask}
        for name in set(data) - {mask}:
            other[name][:, gap] = second[name][:, gap]
        real = functools.partial(_real_part, np.flatnonzero(feed[mask][0]), length, widths)
        outputs = [runtime.run(subject.program, each) for each in (feed, other)]
        parts = {v: real(outputs[0][v.name]) for v in subject.program.graph.outputs}
        if not (known := {v: part for v, part in parts.items() if part is not None}):
            raise Unchecked(
                f"no output shows where the {length} positions lie, as when an axis is a multiple "
                "of that; try inputs of another length"
            )
        if leaking := _leaking(known, *outputs):
            differs = functools.partial(_differs_where, real)
            node = subject.first_where([feed, other], list(leaking), differs)
            yield _finding("padding", subject.program, node, leaking, [feed, other])
            return


def _batch_dim(subject: Subject) -> str:
    leading = [dim_name(v.shape[0]) for v in subject.inputs if v.shape and len(v.shape) > 1]
    names = [name for name in leading if name and "batch" in name.lower()]
    if not names and len(set(leading)) == 1 and leading[0] and not _IS_LENGTH.search(leading[0]):
        names = [leading[0]]
    if names and names[0] in subject.fixed:
        raise Unchecked(f"the model works only where {names[0]} is {subject.fixed[names[0]]}")
    if not names or names[0] not in subject.dims:
        raise Unchecked("the inputs have no free first axis that is named as a batch")
    return names[0]


def _louder(name: str, array: Any, factor: float) -> Any:
    is_signal = is_float(array.dtype) and "mask" not in name.lower()
    return (array * factor).astype(array.dtype) if is_signal else array


def _axis_of(batch: str, output: Value, first: Any, second: Any) -> int | None:
    if not _are_alike(first, second):
        return None
    axis = output.shape.index(batch) if output.shape and batch in output.shape else 0
    return axis if first.shape[axis : axis + 1] == (2,) else None


def _is_counted(mask: Value) -> bool:
    """A model that takes lengths from its mask can only be padded at the end."""
    readers = [reader for node in mask.consumers for v in node.results for reader in v.consumers]
    return any(is_op(node, "ReduceSum") for node in (*mask.consumers, *readers))


def _real_part(positions: Any, length: int, widths: set[Any], array: Any) -> tuple[Any, ...] | None:
    """The index of what is not masked. None where positions are folded into a longer axis."""
    if not is_numeric(array) or any(n > length and not n % length for n in {*array.shape} - widths):
        return None
    return np.ix_(*(positions if size == length else np.arange(size) for size in array.shape))


def _are_alike(*arrays: Any) -> bool:
    return all(is_numeric(array) and array.shape == arrays[0].shape for array in arrays)


def _changed(a: Any, b: Any) -> Any:
    """Where they differ by more than the rounding of a sum in another order."""
    if not is_float(a.dtype):
        return a != b
    if np.array_equal(a, b):
        return np.False_
    allowance = max(1e-4, 4 * float(np.spacing(a.dtype.type(1))))
    return ~np.isclose(a, b, allowance, allowance * magnitude(a), equal_nan=True)


def _follows_both(base: Any, second_changed: Any, first_changed: Any) -> bool:
    """Whether one element depends on both rows, which needs no knowledge of the layout."""
    if not _are_alike(base, second_changed, first_changed):
        return False
    return bool(np.any(_changed(base, second_changed) & _changed(base, first_changed)))


def _differs_where(part_of: Any, a: Any, b: Any) -> bool:
    part = part_of(a) if _are_alike(a, b) else None
    return part is not None and bool(np.any(_changed(a[part], b[part])))


def _leaking(parts: dict[Value, Any], first: Feed, second: Feed) -> dict[Value, Any]:
    return {
        value: part
        for value, part in parts.items()
        if _differs_where(lambda _, part=part: part, first[value.name], second[value.name])
    }


_WORDS = {
    "batch": ("the rows of a batch", "Changing the second row", "the first row of"),
    "padding": ("masked positions with the others", "Changing them", "the unmasked part of"),
}


def _finding(
    kind: str, program: Program, node: Node | None, leaks: dict[Value, Any], feeds: Sequence[Feed]
) -> Finding:
    output, part = next(iter(leaks.items()))
    node = node or output.producer
    experiment = functools.partial(_measure_leak, program, kind, output.name, part)
    cause = f"{node} mixes {_WORDS[kind][0]}. {experiment(*feeds)}"
    return Finding(kind, node, cause, feeds, experiment)


def _measure_leak(program: Program, kind: str, output: str, part: Any, *feeds: Feed) -> str:
    first, second = (np.asarray(runtime.run(program, feed)[output][part]) for feed in feeds)
    _, change, where = _WORDS[kind]
    return f"{change} moves {where} {output!r} by {format_error(measure(first, second).error)}."
