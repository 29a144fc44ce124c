"""The `xp` that every kernel receives: an array module, plus what backends do differently."""

from __future__ import annotations

import functools
import importlib
import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from types import ModuleType
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from workbench.errors import KernelError
from workbench.ir import TensorType
from workbench.ir.dtypes import DType, is_narrow_float
from workbench.ops.machinery.special import erf
from workbench.support import available_host_bytes, format_bytes

Array: TypeAlias = Any
"""An array of the backend: NumPy's or CuPy's."""

HostArray: TypeAlias = NDArray[Any]
Ints: TypeAlias = Sequence[int]
Floats: TypeAlias = Sequence[float]

T = TypeVar("T")
K = TypeVar("K", bound=Callable[..., Any])

_UNCHECKED_BYTES = 1 << 28  # Asking the system for its free memory costs more than a small kernel.
_SCATTER_UFUNCS = {"add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


class Namespace:
    """`xp.anything` is the array module's, except for the methods here, which backends override."""

    def __init__(self, module: ModuleType | Any = np) -> None:
        self._module = module
        self._derived: dict[int, dict[Hashable, Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (type(self), self._module.__name__)  # All else that it holds is a cache.

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._module, name)
        setattr(self, name, attribute)  # The next lookup is a plain one.
        return attribute

    def to_host(self, x: Array) -> HostArray:
        """A NumPy array. On a GPU this waits for the device; `xp.asarray` is the way back."""
        return np.asarray(x)

    def cast(self, x: Array, dtype: Any) -> Array:
        """`x` in another dtype, or `x` itself when it has that one."""
        return x.astype(dtype, copy=False)

    def widen(self, x: Array) -> Array:
        """`x` in float32 if it is a narrower float, else `x` itself. A weight is widened once."""
        if not is_narrow_float(x.dtype):
            return x
        return self.derived(x, "float32", lambda: self.cast(x, np.float32))

    def erf(self, x: Array) -> Array:
        """The error function of a float32 or float64 array."""
        return erf(self, x)

    def apply(self, kernel: Callable[..., T], *inputs: Array, **settings: Any) -> T:
        """Call another operator's kernel, or what the backend has in its place."""
        return kernel(self, *inputs, **settings)

    def checked_indices(self, indices: Array, size: int, axis: int) -> Array:
        """`indices`, each of which must be in [-size, size). Index with the result.

        A GPU raises the error at the end of the run, so as not to wait for the device.
        """
        if indices.size:
            check_index_range(int(indices.min()), int(indices.max()), size, axis)
        return indices

    def check_divisor(self, divisor: Array) -> None:
        """Refuse an integer zero, for which NumPy would give 0. A GPU does so at the run's end."""
        if not divisor.all():
            raise KernelError("divides an integer by zero")

    def known_scalar(self, x: Array) -> Any:
        """The only element of `x`. None if it has more, or if a device would have to be asked."""
        return x.item() if x.size == 1 else None

    def scatter(self, target: Array, index: Any, updates: Array, reduction: str = "none") -> None:
        """`target[index] = updates`, in place. Updates of one place combine by `reduction`."""
        if reduction == "none":
            target[index] = updates
        elif reduction in _SCATTER_UFUNCS:
            getattr(self, _SCATTER_UFUNCS[reduction]).at(target, index, updates)
        else:
            raise KernelError(f"has the unknown reduction {reduction!r}")

    def require_memory(self, shape: Sequence[int], dtype: DType) -> None:
        """Call before making an array far larger than the inputs.

        The system grants memory that it does not have, and kills the process that then uses it.
        """
        needed = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
        if needed > _UNCHECKED_BYTES and needed > (available := self.available_bytes()):
            raise KernelError(
                f"needs {format_bytes(needed)} for {TensorType(np.dtype(dtype), tuple(shape))}, "
                f"but only {format_bytes(available)} of memory is free"
            )

    def available_bytes(self) -> int:
        return available_host_bytes()

    def mark_constant(self, x: Array) -> None:
        """Promise that `x` never changes, so that `derived` may keep results made from it."""
        if id(x) not in self._derived:
            self._derived[id(x)] = {}
            weakref.finalize(x, self._derived.pop, id(x), None)

    def derived(self, x: Array, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, done once if `x` is a weight. The result must not be a view of `x`."""
        results = self._derived.get(id(x))
        if results is None:
            return compute()
        if key not in results:
            result = results[key] = compute()
            if hasattr(result, "dtype") and not isinstance(result, np.generic):
                self.mark_constant(result)
        return cast(T, results[key])

    def is_constant(self, x: Array) -> bool:
        return id(x) in self._derived


def check_index_range(lowest: int, highest: int, size: int, axis: int) -> None:
    if lowest < -size or highest >= size:
        index = highest if highest >= size else lowest
        raise KernelError(
            f"got the index {index}, which is out of range for axis {axis} of size {size}"
        )


def in_float32(kernel: K) -> K:
    """Run a kernel in float32 when its first input is a narrower float, and round once at the end.

    Every narrow float input is widened, and every float32 result gets the first input's dtype.
    """

    @functools.wraps(kernel)
    def widened(xp: Namespace, first: Array, *others: Array, **settings: Any) -> Any:
        dtype = first.dtype
        if not is_narrow_float(dtype):
            return kernel(xp, first, *others, **settings)

        def narrowed(y: Array) -> Array:
            return xp.cast(xp.asarray(y), dtype) if y is not None and y.dtype == np.float32 else y

        inputs = [None if x is None else xp.widen(x) for x in (first, *others)]
        result = kernel(xp, *inputs, **settings)
        return tuple(map(narrowed, result)) if isinstance(result, tuple) else narrowed(result)

    return cast(K, widened)


def normalize_axis(axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise KernelError(f"has axis {axis}, which is out of range for an input of rank {rank}")
    return axis % rank


def _reopened(kind: type[Namespace], module: str) -> Namespace:
    return kind(importlib.import_module(module))
