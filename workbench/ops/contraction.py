"""Products of matrices."""

from __future__ import annotations

import numpy as np

from workbench.errors import KernelError
from workbench.ir.dtypes import is_float
from workbench.ops.cost import Cost, NodeShapes
from workbench.ops.namespace import Array, Namespace, in_float32
from workbench.ops.operands import describe, require_broadcast, require_rank
from workbench.ops.products import matrix_product
from workbench.ops.registry import Family, operators_of

op = operators_of(Family.CONTRACTION)


def matmul_cost(node: NodeShapes) -> Cost:
    """K MACs per output element, where K is the inner dimension"""
    return Cost(macs=node.output_size() * node.input(0)[-1])


@op("MatMul", cost=matmul_cost)
def matmul(xp: Namespace, a: Array, b: Array) -> Array:
    return xp.cast(matrix_product(xp, a, b), a.dtype)


def gemm_cost(node: NodeShapes) -> Cost:
    """M × N × K MACs; 1 per output element for C, and for an alpha or beta other than 1"""
    extras = int(node.attributes.get("alpha", 1) != 1)
    if node.has_input(2):
        extras += 1 + int(node.attributes.get("beta", 1) != 1)
    depth = node.input(0)[0 if node.attributes.get("transA") else 1]
    return Cost(node.output_size() * depth, node.output_size() * extras)


@op("Gemm", cost=gemm_cost)
@in_float32
def gemm(
    xp: Namespace,
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float,
    beta: float,
    trans_a: int,
    trans_b: int,
) -> Array:
    require_rank(a, 2, "A")
    require_rank(b, 2, "B")
    y = matrix_product(xp, a.T if trans_a else a, b.T if trans_b else b)
    require_broadcast(c, y.shape, "C")
    if not is_float(y.dtype):
        if alpha.is_integer() and beta.is_integer():
            alpha, beta = int(alpha), int(beta)  # Large integers would lose digits as floats.
        else:
            y = xp.cast(y, np.float64)
    if alpha != 1:
        y *= alpha
    if c is not None and beta != 0:
        y += c if beta == 1 else beta * c
    return xp.cast(y, a.dtype)


def det_cost(node: NodeShapes) -> Cost:
    """2n³/3 for each n × n matrix"""
    return Cost(other=2 * node.input_size() * node.input()[-1] // 3)


@op("Det", cost=det_cost, family=Family.OTHER)
@in_float32
def det(xp: Namespace, x: Array) -> Array:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise KernelError(f"needs square matrices, but got {describe(x)}")
    return xp.asarray(xp.linalg.det(x))
