"""The NaNs and infinities that a run is given: in its inputs, weights and constants."""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.backends import Backend
from workbench.debug.subject import Subject
from workbench.ir import Listed, Node, Value, arrays_in, buffer_of, is_float, is_op
from workbench.ir.sequences import LongSequence, fold
from workbench.ops.machinery import Array
from workbench.ops.routines import on_host
from workbench.runtime import Step
from workbench.tensors import as_real, pieces, summarize


class Source(NamedTuple):
    """An input, a weight or a constant that is not all finite."""

    value: Value
    role: str
    data: Any
    nans: int
    infs: int
    is_mask: bool  # It holds nothing but 0 and -inf.


class Sources:
    """Looks at each input and weight once, and knows it again inside loops and functions."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._seen: dict[Value, Any] = {}
        self._bad: dict[Value, Source] = {}

    def read_by(self, step: Step, inputs: Sequence[Any]) -> dict[int, Source]:
        """The step's bad inputs by slot."""
        found = (
            (slot, self.find(value, data))
            for slot, (value, data) in enumerate(zip(step.inputs, inputs, strict=True))
            if value is not None
        )
        return {slot: source for slot, source in found if source is not None}

    def find(self, value: Value, data: Any) -> Source | None:
        if role := self._role(value):
            if self._seen.get(value) is not data:
                self._seen[value] = data
                self._bad.pop(value, None)
                if not all_finite(self._subject.backend, data):
                    self._bad[value] = _describe(self._subject.backend, value, role, data)
            return self._bad.get(value)
        for source in self._bad.values():
            # Scan gives its body slices, and SequenceMap elements.
            is_part = value.producer is None and _overlaps(data, source.data)
            if data is source.data or (is_part and not all_finite(self._subject.backend, data)):
                return source
        return None

    def with_nans(self) -> list[Source]:
        """Those seen so far that hold a NaN."""
        return [source for source in self._bad.values() if source.nans]

    def _role(self, value: Value) -> str | None:
        if value in self._subject.feeds:
            return "input"
        if value.tensor is not None:
            return "weight"
        return "constant" if value.producer and is_constant(value.producer) else None


def is_constant(node: Node) -> bool:
    return is_op(node, "Constant", "ConstantOfShape")


def floats_in(data: Any) -> list[Any]:
    return [array for array in arrays_in(data) if is_float(array.dtype)]


def all_finite(backend: Backend, data: Any) -> bool:
    """Checked where the data is: only the answer leaves a device."""
    return all_true(finite_flags(backend, data))


def finite_flags(backend: Backend, data: Any) -> Iterator[Array]:
    """For each piece of each float array, whether it is finite. They stay where the data is."""
    if isinstance(data, LongSequence):
        yield np.bool_(fold(data, _stays_finite, True, backend))  # Only new items are looked at.
    elif isinstance(data, list | tuple):
        for item in data:
            yield from finite_flags(backend, item)
    else:
        for array in floats_in(data):
            xp = backend.namespace_of(array)
            yield from (xp.isfinite(piece).all() for piece in pieces(array))


def all_true(flags: Iterable[Array]) -> bool:
    """Those on a device are combined there, so that it is waited for once."""
    on_device = []
    for flag in flags:
        if not on_host(flag):
            on_device.append(flag)
        elif not flag:
            return False
    return not on_device or bool(functools.reduce(operator.and_, on_device))


def _stays_finite(so_far: bool, item: Any, backend: Backend) -> bool:
    return so_far and all_finite(backend, item)


def _describe(backend: Backend, value: Value, role: str, data: Any) -> Source:
    nans, infs, is_mask = 0, 0, True
    for array in floats_in(data):
        xp, found = backend.namespace_of(array), summarize(array, backend)
        nans, infs = nans + found.nans, infs + found.infs
        is_mask = is_mask and found.zeros + found.infs == found.size
        is_mask = is_mask and not any(xp.to_host((as_real(xp, p) > 0).any()) for p in pieces(array))
    return Source(value, role, data, nans, infs, is_mask)


def _overlaps(data: Any, other: Any) -> bool:
    buffers = frozenset(id(buffer_of(array)) for array in arrays_in(other))
    return fold(data if isinstance(data, Listed) else [data], _has_reached, False, buffers)


def _has_reached(so_far: bool, item: Any, buffers: frozenset[int]) -> bool:
    return so_far or any(id(buffer_of(array)) in buffers for array in arrays_in(item))
