"""A backend whose arrays live on a device, whatever array module stands for it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from workbench.backends.base import Backend
from workbench.errors import ExecutionError, KernelError
from workbench.ir import DType
from workbench.ops.machinery import Array, HostArray, Namespace, check_index_range

_MOST_PENDING = 1024  # A long loop must not pile up checks without end.


def device_holds(dtype: DType) -> bool:
    """Booleans and NumPy's own numbers. Strings and the types of ml_dtypes stay on the host."""
    return dtype.kind in "biufc" and dtype.isbuiltin != 2


class _IndexCheck(NamedTuple):
    subject: str
    size: int
    axis: int
    lowest: Array
    highest: Array


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.subject = ""  # the node whose kernel is running
        self.defers = False
        self.pending: list[_IndexCheck] = []


class DeviceNamespace(Namespace):
    """Raises `NotImplementedError` for what a device cannot do; the node then runs on the host."""

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.state = _ThreadState()

    def to_host(self, x: Array) -> HostArray:
        return np.asarray(x if isinstance(x, np.ndarray | np.generic) else x.get())

    def cast(self, x: Array, dtype: Any) -> Array:
        if x.dtype == dtype:
            return x
        if not device_holds(np.dtype(dtype)):
            raise NotImplementedError(f"The device has no {np.dtype(dtype)}.")
        return x.astype(dtype)

    def checked_indices(self, indices: Array, size: int, axis: int) -> Array:
        """Until the check is read, an index out of range wraps around, which is harmless."""
        state = self.state
        if not (state.defers and indices.size and size):
            return super().checked_indices(indices, size, axis)
        state.pending.append(_IndexCheck(state.subject, size, axis, indices.min(), indices.max()))
        if len(state.pending) >= _MOST_PENDING:
            self.raise_deferred()
        return indices

    def raise_deferred(self) -> None:
        checks, self.state.pending = self.state.pending, []
        if not checks:
            return
        ends = [
            self.cast(end, np.int64) for check in checks for end in (check.lowest, check.highest)
        ]
        ranges = self.to_host(self.stack(ends)).reshape(-1, 2).tolist()
        for check, (lowest, highest) in zip(checks, ranges, strict=True):
            try:
                check_index_range(lowest, highest, check.size, check.axis)
            except KernelError as error:
                raise ExecutionError(f"{check.subject} {error}.") from None

    def scatter(self, target: Array, index: Any, updates: Array, reduction: str = "none") -> None:
        if reduction != "none" and (reduction != "add" or target.dtype.char not in "fd"):
            raise NotImplementedError("The device's atomic operations only add floats.")
        super().scatter(target, index, updates, reduction)

    def require_memory(self, shape: Sequence[int], dtype: DType) -> None:
        """A device refuses an allocation that it cannot meet, so there is nothing to check."""


class DeviceBackend(Backend):
    """Transfers and deferred errors. `runtime.placement` decides what runs on which side."""

    xp: DeviceNamespace

    def __init__(self, xp: DeviceNamespace, host: Backend) -> None:
        super().__init__(xp)
        self.host = host
        self.array_type = xp.ndarray

    def holds(self, dtype: DType) -> bool:
        return device_holds(dtype)

    def as_array(self, data: Any) -> Array:
        return data if isinstance(data, self.array_type) else super().as_array(data)

    def upload(self, data: Any) -> Any:
        if type(data) is self.array_type:
            return data
        if isinstance(data, list):
            return [self.upload(item) for item in data]
        if not isinstance(data, np.ndarray) or not device_holds(data.dtype):
            return data
        return self.host.xp.derived(data, self, lambda: self._copy_to_device(data))

    def _copy_to_device(self, array: HostArray) -> Array:
        self.transferred_bytes += array.nbytes
        copy = self.xp.asarray(np.asarray(array, order="C"))
        if self.host.xp.is_constant(array):
            self.xp.mark_constant(copy)
        return copy

    def download(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.download(item) for item in data]
        if not isinstance(data, self.array_type):
            return data
        array = self.xp.to_host(data)
        self.transferred_bytes += array.nbytes
        return array

    @contextmanager
    def running(self, *, defer_errors: bool = False) -> Iterator[None]:
        state = self.xp.state
        outer = state.defers, state.pending
        state.defers, state.pending = defer_errors, []
        try:
            with super().running():
                yield
        finally:
            try:
                # Also after a failure, whose true cause may be a bad index before it.
                self.xp.raise_deferred()
            finally:
                state.defers, state.pending = outer

    def guard(self, call: Callable[..., Any], subject: str) -> Callable[..., Any]:
        state = self.xp.state

        def guarded(*inputs: Any, **keywords: Any) -> Any:
            state.subject = subject
            return call(*inputs, **keywords)

        return guarded
