"""A fused kernel is trusted only once it has agreed with the portable one on this very GPU."""

from typing import Any

import ml_dtypes

from workbench.errors import KernelError, warn
from workbench.ir import DType
from workbench.ops.machinery import Array, Kernel, Namespace


class CheckedKernel:
    """Calls `fused`, or `portable` for the inputs that it declines or after it has failed.

    Each dtype has code of its own, so the first result of each is checked. That waits for the
    device, once in the life of the process.
    """

    def __init__(self, portable: Kernel, fused: Kernel, tolerance: float) -> None:
        self.portable, self.fused, self._tolerance = portable, fused, tolerance
        self.verified: set[DType] = set()
        self.failure: str | None = None

    def __call__(self, xp: Namespace, *inputs: Any, **settings: Any) -> Any:
        result = None
        if self.failure is None:
            try:
                result = self.fused(xp, *inputs, **settings)
            except (KernelError, MemoryError):
                raise
            except Exception as error:  # It did not compile, or did not launch.
                self._step_aside(f"failed ({str(error).strip()})")
        if result is not None and result.dtype in self.verified:
            return result
        expected = self.portable(xp, *inputs, **settings)
        if result is None:
            return expected
        if not _agree(xp, result, expected, self._tolerance):
            self._step_aside("disagreed with the portable kernel")
            return expected
        self.verified.add(result.dtype)
        return result

    def _step_aside(self, failure: str) -> None:
        self.failure = failure
        warn(
            f"The fused CUDA kernel for {self.portable.__name__} {failure}. "
            "The portable kernel takes its place, which is slower but right."
        )


def _agree(xp: Namespace, result: Array, expected: Array, tolerance: float) -> bool:
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return False
    if expected.dtype.itemsize < 4:
        tolerance = 2 * float(ml_dtypes.finfo(expected.dtype).eps)
    result, expected = xp.widen(result), xp.widen(expected)
    scale = float(xp.abs(xp.where(xp.isfinite(expected), expected, 0)).max())
    close = xp.abs(result - expected) <= tolerance * scale
    return bool((close | (result == expected) | (xp.isnan(result) & xp.isnan(expected))).all())
