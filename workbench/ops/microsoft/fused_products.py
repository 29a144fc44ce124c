"""Products with the transposes before them, or the activation after them."""

from __future__ import annotations

import math

from workbench.errors import KernelError
from workbench.ops.contraction import gemm
from workbench.ops.convolution import conv
from workbench.ops.machinery import Cost, CostRule, Family, NodeShapes
from workbench.ops.machinery.namespace import Array, Floats, Ints, Namespace, in_float32
from workbench.ops.machinery.schema import NodeTypes, OwnSchema, Shape
from workbench.ops.microsoft import microsoft_operators_of
from workbench.ops.microsoft.activations import activated
from workbench.ops.routines import matrix_product, require_shape

op = microsoft_operators_of(Family.CONTRACTION)


def product_cost(others: int) -> CostRule:
    def rule(node: NodeShapes) -> Cost:
        depth = _transposed(node.input(), node, "A")[-1]
        return Cost(node.output_size() * depth, node.output_size() * others)

    rule.__doc__ = f"K MACs and {others} more per output element, where K is the inner dimension"
    return rule


def product_shapes(node: NodeTypes, second: int = 1) -> list[Shape]:
    a, b = _transposed(node.shape(), node, "A"), _transposed(node.shape(second), node, "B")
    return [node.like("MatMul", a, b)]


@op("FusedMatMul", cost=product_cost(1), schema=OwnSchema(product_shapes, float16=True))
def fused_matmul(
    xp: Namespace,
    a: Array,
    b: Array,
    *,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    trans_batch_a: int = 0,
    trans_batch_b: int = 0,
) -> Array:
    left = xp.widen(a).transpose(_order(a.ndim, trans_a, trans_batch_a))
    right = xp.widen(b).transpose(_order(b.ndim, trans_b, trans_batch_b))
    y = matrix_product(xp, left, right)
    if alpha != 1:
        y *= alpha
    return xp.cast(y, a.dtype)


@op("FusedGemm", cost=product_cost(2), schema=OwnSchema(product_shapes))
@in_float32
def fused_gemm(
    xp: Namespace,
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    activation: str = "",
    activation_alpha: float = 0.0,
    activation_beta: float = 0.0,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Array:
    y = gemm(xp, a, b, c, alpha=alpha, beta=beta, trans_a=trans_a, trans_b=trans_b)
    return activated(xp, y, activation, (activation_alpha, activation_beta))


def fused_conv_cost(node: NodeShapes) -> Cost:
    """kernel × input channels per group MACs and 2 more per output element"""
    return Cost(node.output_size() * math.prod(node.input(1)[1:]), 2 * node.output_size())


def fused_conv_shapes(node: NodeTypes) -> list[Shape]:
    return [node.like("Conv", node.shape(), node.shape(1), **node.attributes)]


@op("FusedConv", cost=fused_conv_cost, schema=OwnSchema(fused_conv_shapes))
@in_float32
def fused_conv(
    xp: Namespace,
    x: Array,
    w: Array,
    b: Array | None = None,
    z: Array | None = None,
    *,
    activation: str = "",
    activation_params: Floats = (),
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    y = conv(
        xp, x, w, b, auto_pad=auto_pad, dilations=dilations, group=group,
        kernel_shape=kernel_shape, pads=pads, strides=strides,
    )  # fmt: skip
    require_shape(z, y.shape, "a summand Z")
    return activated(xp, y if z is None else y + z, activation, activation_params)


def _order(rank: int, transposed: int, batch_transposed: int) -> list[int]:
    """The axes of an operand as they are multiplied. With a transposed batch, rows come first."""
    axes = list(range(rank))
    if batch_transposed:
        if rank < 3:
            raise KernelError(f"cannot transpose the batch of an input of rank {rank}")
        axes = [*axes[1:-1], 0, rank - 1]
    return axes[:-2] + axes[-2:][::-1] if transposed else axes


def _transposed(shape: Shape, node: NodeShapes | NodeTypes, operand: str) -> Shape:
    flags = (node.attributes.get(f"{kind}{operand}", 0) for kind in ("trans", "transBatch"))
    return tuple(shape[axis] for axis in _order(len(shape), *flags))
