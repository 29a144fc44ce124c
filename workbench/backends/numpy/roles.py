"""Which nodes can share a kernel, and in what part."""

from workbench.backends.base import Role
from workbench.backends.numpy.thresholds import FORMULAS
from workbench.ops import (
    activations,
    binary,
    casting,
    contraction,
    convolution,
    normalization,
    quantized_layers,
    reductions,
    softmax,
    unary,
)
from workbench.ops.machinery import Kernel

EXACT = frozenset[Kernel](
    [
        binary.add,
        binary.subtract,
        binary.multiply,
        binary.divide,
        binary.where,
        casting.cast,
        unary.is_nan,
        unary.negative,
        unary.reciprocal,
        unary.sqrt,
    ]
)
"""Their loops round as NumPy does, so they may also stand in for a small node."""

ROLES: dict[Kernel, Role] = {
    **dict.fromkeys([*EXACT, *FORMULAS, activations.gelu, unary.erf], Role.ELEMENTS),
    **dict.fromkeys(
        [
            normalization.layer_normalization,
            normalization.rms_normalization,
            reductions.reduce_mean,
            reductions.reduce_sum,
            softmax.flattened_softmax,
            softmax.softmax,
        ],
        Role.ROWS,
    ),
    **dict.fromkeys(
        [contraction.gemm, contraction.matmul, convolution.conv, quantized_layers.matmul_integer],
        Role.PRODUCT,
    ),
}
