"""Bring a product into float16's range by powers of two, which change no digit.

Products are nearly all of a model's work, so one with large values is too costly to keep. It
computes `(x / 16) @ w` in float16 instead, and the result is multiplied by 16 in float32.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.ir import Node, Value, is_op
from workbench.passes.float16.narrowing import ROOMY, SMALLEST_NORMAL

_TARGET = 4096.0  # It leaves 16 times the room above, and 26 powers of two below.
_MOST = 40  # powers of two for an operand, so that every factor is a float32


class Scaling(NamedTuple):
    """The powers of two by which the two operands are multiplied."""

    first: int
    second: int

    @property
    def result(self) -> int:
        return self.first + self.second

    def of_input(self, slot: int) -> int:
        """A third input is a bias."""
        return (self.first, self.second, self.result)[slot]


def can_scale(node: Node) -> bool:
    if is_op(node, "Einsum"):
        return len(node.inputs) == 2
    is_fused = (node.domain, node.op_type) == ("com.microsoft", "FusedMatMul")
    return is_fused or is_op(node, "Conv", "ConvTranspose", "Gemm", "MatMul")


def scaling_for(node: Node, peak: Callable[[Value], float]) -> Scaling | None:
    """For a node that `can_scale`. None when its values fit as they are."""
    peaks = [peak(value) for value in node.operands[:2]]
    powers = [_to_fit(size) for size in peaks]
    peaks = list(map(math.ldexp, peaks, powers))
    result = math.ldexp(max(map(peak, (*node.results, *node.operands[2:]))), sum(powers))
    if (more := _to_fit(result)) < 0:
        powers[peaks.index(max(peaks))] += more
    elif more and min(peaks):
        powers[peaks.index(min(peaks))] += min(more, _power(_TARGET / min(peaks)))
    return Scaling(*(max(-_MOST, min(power, _MOST)) for power in powers)) if any(powers) else None


def scaled(array: NDArray[Any], power: int) -> NDArray[Any]:
    return np.asarray(array * np.float32(2.0**power)) if power else array


def _to_fit(peak: float) -> int:
    if peak > ROOMY:
        return _power(_TARGET / peak)
    return _power(1 / peak) if 0 < peak < SMALLEST_NORMAL else 0


def _power(ratio: float) -> int:
    return math.floor(math.log2(ratio))
