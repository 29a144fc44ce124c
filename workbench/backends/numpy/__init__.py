"""The CPU backend: NumPy for small nodes, and compiled loops for large ones.

`dispatch` gives a node over its size in `thresholds` to a planner in `kernels/`, which sets up
`loops/`. `fusion` does so for several nodes, by their `roles`. `ahead` starts a `worker`,
which compiles the loops that `foresight` expects.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np

from workbench.backends.base import Backend, Member, Role
from workbench.backends.numpy import dispatch, fusion, roles, thresholds
from workbench.backends.numpy.loops import LoopUnavailable
from workbench.ops import contraction, unary
from workbench.ops.machinery import Array, Kernel, Namespace, Operator


class CpuNamespace(Namespace):
    """Lends the loops to portable kernels, so that Attention or an Einsum gains from them too."""

    def cast(self, x: Array, dtype: Any) -> Array:
        if thresholds.conversion_is_large(x, dtype) and (kernels := dispatch.fast_kernels()):
            with suppress(LoopUnavailable):
                if (y := kernels.elementwise.convert(x, np.dtype(dtype))) is not None:
                    return y
        return x.astype(dtype, copy=False)

    def erf(self, x: Array) -> Array:
        call = dispatch.fast_call(unary.erf, self, [x], {})
        return call(x) if call else super().erf(x)

    def apply(self, kernel: Kernel, *inputs: Array, **settings: Any) -> Any:
        call = dispatch.fast_call(kernel, self, inputs, settings)
        with suppress(LoopUnavailable):
            if call and (result := call(*inputs)) is not None:
                return result
        return kernel(self, *inputs, **settings)

    def matmul(self, a: Array, b: Array, *out: Array, **options: Any) -> Array:
        """A user's kernel may pass whatever `np.matmul` takes."""
        is_plain = type(a) is type(b) is np.ndarray and not out and not options
        call = dispatch.fast_call(contraction.matmul, self, [a, b], {}) if is_plain else None
        return call(a, b) if call else np.matmul(a, b, *out, **options)


class NumpyBackend(Backend):
    """The portable kernels, with faster ones in their place for large inputs."""

    name = "numpy"

    def __init__(self) -> None:
        super().__init__(CpuNamespace())

    def kernel(self, operator: Operator) -> Kernel:
        # Looking up the function, not the name, leaves a user's replacement in force.
        if not operator.custom and operator.kernel in thresholds.TESTS:
            return dispatch.fast_when_large(operator.kernel)
        return operator.kernel

    def fusion_role(self, operator: Operator) -> Role | None:
        is_ours = not operator.custom and type(self).kernel is NumpyBackend.kernel
        return roles.ROLES.get(operator.kernel) if is_ours else None

    def fuse(self, members: tuple[Member, ...], constant: Sequence[bool]) -> Callable[..., Any]:
        return fusion.fused_when_large(self.xp, members, constant)

    def running(self, *, defer_errors: bool = False) -> AbstractContextManager[Any]:
        dispatch.follow_thread_limit()
        return super().running(defer_errors=defer_errors)
