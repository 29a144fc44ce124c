"""Choose between a portable kernel and a fast one."""

import functools
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from workbench.backends.numpy.loops import LoopUnavailable, assumptions
from workbench.backends.numpy.thresholds import TESTS
from workbench.errors import BackendError, warn
from workbench.ops.machinery import Array, Kernel, Namespace


@functools.cache
def fast_kernels() -> ModuleType | None:
    """The package `kernels`, or None where Numba does not work."""
    try:
        return load_kernels()
    except BackendError as error:
        warn(f"Large models will run slowly, because {error}")
        return None


def load_kernels() -> ModuleType | None:
    """None if the user has switched Numba off. Raises BackendError if it does not work."""
    try:
        from workbench.backends.numpy import kernels
    except Exception as error:  # The loops use its insides, so a new release may raise anything.
        raise BackendError(f"Numba cannot be imported: {error}") from error
    try:
        assumptions.check()
    except RuntimeError as error:
        raise BackendError(f"the compiled loops are not safe here: {error}") from error
    return kernels if kernels.IS_COMPILED else None


def follow_thread_limit() -> None:
    """Let the loops, if they are loaded, use as many threads as BLAS now may."""
    if fast_kernels.cache_info().currsize and (kernels := fast_kernels()):
        kernels.TEAM.follow_blas()


def fast_call(
    portable: Kernel, xp: Namespace, inputs: Sequence[Array], settings: Mapping[str, Any]
) -> Any:
    """A function of the inputs that may give None, or None if they are small or unusual."""
    kernels = fast_kernels() if TESTS[portable](*inputs) else None
    return kernels and kernels.call_for(portable, xp, inputs, settings)


def fast_when_large(portable: Kernel) -> Kernel:
    """The kernel of one node. It keeps its last plan, for the next run is usually like the last.

    Between two large kernels the interpreter has left the cache, and each line costs tenfold.
    """
    is_large = TESTS[portable]
    last: tuple[Any, Any, Any] = (None, None, None)

    def kernel(xp: Namespace, *inputs: Array, **settings: Any) -> Any:
        nonlocal last
        if is_large(*inputs):
            layouts = [
                (x.shape, x.strides, x.dtype) if type(x) is np.ndarray else type(x) for x in inputs
            ]
            planned_layouts, planned_settings, call = last
            if layouts != planned_layouts or settings != planned_settings:
                call = fast_call(portable, xp, inputs, settings)
                last = layouts, settings, call
            try:
                if call is not None and (result := call(*inputs)) is not None:
                    return result
            except LoopUnavailable:  # Some calls choose their loop by the values.
                pass
        return portable(xp, *inputs, **settings)

    kernel.__wrapped__ = portable  # type: ignore[attr-defined]
    return kernel
