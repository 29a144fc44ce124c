"""A backend whose arrays live on a device, whatever array module stands for it."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from workbench.backends.base import Backend
from workbench.errors import ExecutionError, KernelError
from workbench.ir import DType
from workbench.ir.dtypes import is_narrow_float
from workbench.ir.sequences import Listed, fold
from workbench.ops.machinery import Array, HostArray, Namespace, check_index_range

_MOST_PENDING = 1024  # A long loop must not pile up checks without end.
_LARGEST_KEPT_WIDE = 1 << 16
_SCALAR = "scalar"  # the key under which a constant of one element has its value


def device_holds(dtype: DType) -> bool:
    """Booleans and NumPy's own numbers. Strings and the types of ml_dtypes stay on the host."""
    return dtype.kind in "biufc" and dtype.isbuiltin != 2


class _Check(NamedTuple):
    """`judge` gets the `figures` as Python integers, and raises a `KernelError` if they are bad."""

    subject: str
    figures: Sequence[Array]
    judge: Callable[..., None]


def _judge(checks: Sequence[_Check], figures: HostArray) -> None:
    numbers = iter(figures.tolist())
    for check in checks:
        try:
            check.judge(*itertools.islice(numbers, len(check.figures)))
        except KernelError as error:
            raise ExecutionError(f"{check.subject} {error}.") from None


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.subject = ""  # the node whose kernel is running
        self.defers = False
        self.pending: list[_Check] = []
        self.held: list[_Check] | None = None  # of runs that have ended, within `one_read`


class DeviceNamespace(Namespace):
    """Raises `NotImplementedError` for what a device cannot do; the node then runs on the host."""

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.state = _ThreadState()

    def holds(self, dtype: DType) -> bool:
        return device_holds(dtype)

    def to_host(self, x: Array) -> HostArray:
        return np.asarray(x if isinstance(x, np.ndarray | np.generic) else x.get())

    def cast(self, x: Array, dtype: Any) -> Array:
        if x.dtype == dtype:
            return x
        if not self.holds(np.dtype(dtype)):
            raise NotImplementedError(f"The device has no {np.dtype(dtype)}.")
        return x.astype(dtype)

    def widen(self, x: Array) -> Array:
        """A large weight is widened each time: a copy that stayed would triple its memory."""
        if x.size > _LARGEST_KEPT_WIDE and is_narrow_float(x.dtype):
            return self.cast(x, np.float32)
        return super().widen(x)

    def known_scalar(self, x: Array) -> Any:
        return self.derived(x, _SCALAR, lambda: None)

    def checked_indices(self, indices: Array, size: int, axis: int) -> Array:
        """Until the check is read, an index out of range wraps around, which is harmless."""
        if not (self.state.defers and indices.size and size):
            return super().checked_indices(indices, size, axis)
        judge = functools.partial(check_index_range, size=size, axis=axis)
        self._defer(judge, indices.min(), indices.max())
        return indices

    def check_divisor(self, divisor: Array) -> None:
        """Until the check is read, the quotient is 0."""
        if self.known_scalar(divisor):
            return
        if self.state.defers:
            self._defer(lambda least: Namespace().check_divisor(np.array(least)), divisor.all())
        else:
            super().check_divisor(divisor)

    def _defer(self, judge: Callable[..., None], *figures: Array) -> None:
        self.state.pending.append(_Check(self.state.subject, figures, judge))
        if len(self.state.pending) >= _MOST_PENDING:
            self.raise_deferred()

    def raise_deferred(self) -> None:
        checks, self.state.pending = self.state.pending, []
        if checks:
            _judge(checks, self.to_host(self._figures_of(checks)))

    def to_host_checking(self, x: Array, checks: Sequence[_Check]) -> HostArray:
        """`to_host`, with the figures of `checks` in the same copy."""
        parts = self._figures_of(checks), self.ascontiguousarray(x).reshape(-1)
        both = self.to_host(self.concatenate([part.view(np.uint8) for part in parts]))
        figures, data = np.split(both, [parts[0].nbytes])
        _judge(checks, figures.view(np.int64))
        return np.reshape(data.view(x.dtype), x.shape)

    def _figures_of(self, checks: Sequence[_Check]) -> Array:
        return self.stack([self.cast(x, np.int64) for check in checks for x in check.figures])

    def scatter(self, target: Array, index: Any, updates: Array, reduction: str = "none") -> None:
        if reduction != "none" and (reduction != "add" or target.dtype.char not in "fd"):
            raise NotImplementedError("The device's atomic operations only add floats.")
        super().scatter(target, index, updates, reduction)

    def require_memory(self, shape: Sequence[int], dtype: DType) -> None:
        """A device refuses an allocation that it cannot meet, so there is nothing to check."""


def _all_of_type(so_far: bool, item: Any, kind: type) -> bool:
    return so_far and type(item) is kind


class DeviceBackend(Backend):
    """Transfers and deferred errors. `runtime.placement` decides what runs on which side."""

    xp: DeviceNamespace

    def __init__(self, xp: DeviceNamespace, host: Backend) -> None:
        super().__init__(xp)
        self.host = host
        self.array_type = xp.ndarray

    def holds(self, dtype: DType) -> bool:
        return self.xp.holds(dtype)

    def as_array(self, data: Any) -> Array:
        return data if isinstance(data, self.array_type) else super().as_array(data)

    def upload(self, data: Any) -> Any:
        if type(data) is self.array_type:
            return data
        if isinstance(data, Listed):
            is_there = fold(data, _all_of_type, True, self.array_type)
            return data if is_there else [self.upload(item) for item in data]
        if not isinstance(data, np.ndarray) or not self.holds(data.dtype):
            return data
        return self.host.xp.derived(data, self, lambda: self._copy_to_device(data))

    def _copy_to_device(self, array: HostArray) -> Array:
        self.transferred_bytes += array.nbytes
        copy = self.xp.asarray(np.asarray(array, order="C"))
        if self.host.xp.is_constant(array):
            self.xp.mark_constant(copy)
            if array.size == 1:
                self.xp.derived(copy, _SCALAR, array.item)
        return copy

    def download(self, data: Any) -> Any:
        if isinstance(data, Listed):
            return [self.download(item) for item in data]
        if not isinstance(data, self.array_type):
            return data
        state = self.xp.state
        if state.held and not state.defers:
            checks, state.held = state.held, []
            array = self.xp.to_host_checking(data, checks)
        else:
            array = self.xp.to_host(data)
        self.transferred_bytes += array.nbytes
        return array

    @contextmanager
    def running(self, *, defer_errors: bool = False) -> Iterator[None]:
        state = self.xp.state
        was_deferring, outer = state.defers, state.pending
        state.defers, state.pending = defer_errors, []
        try:
            with super().running():
                yield
            if state.held is not None and not was_deferring:
                state.held += state.pending
                state.pending = []
        finally:
            try:
                # Also after a failure, whose true cause may be a bad index or divisor before it.
                self.xp.raise_deferred()
            finally:
                state.defers, state.pending = was_deferring, outer

    @contextmanager
    def one_read(self) -> Iterator[None]:
        state = self.xp.state
        with self.running():
            outer, state.held = state.held, []
            try:
                yield
            finally:
                state.pending, state.held = state.held, outer  # what no download has read

    def guard(self, call: Callable[..., Any], subject: str) -> Callable[..., Any]:
        state = self.xp.state

        def guarded(*inputs: Any, **keywords: Any) -> Any:
            state.subject = subject
            return call(*inputs, **keywords)

        return guarded
