"""Products of matrices."""

from __future__ import annotations

import numpy as np

from workbench.errors import KernelError
from workbench.ir import describe, is_float
from workbench.ops.machinery import Cost, Family, NodeShapes, operators_of
from workbench.ops.machinery.namespace import Array, HostArray, Namespace, in_float32
from workbench.ops.routines import require_broadcast, require_indices, require_rank, require_shape
from workbench.ops.routines.arrays import require_one_dtype
from workbench.ops.routines.products import matrix_product

op = operators_of(Family.CONTRACTION)


def matmul_cost(node: NodeShapes) -> Cost:
    """K MACs per output element, where K is the inner dimension"""
    return Cost(macs=node.output_size() * node.input(0)[-1])


@op("MatMul", cost=matmul_cost)
def matmul(xp: Namespace, a: Array, b: Array) -> Array:
    require_one_dtype(a, b)
    return xp.cast(matrix_product(xp, a, b), a.dtype)


def gemm_cost(node: NodeShapes) -> Cost:
    """M × N × K MACs; 1 per output element for C, and for an alpha or beta other than 1"""
    extras = int(node.attributes.get("alpha", 1) != 1)
    if node.has_input(2):
        extras += 1 + int(node.attributes.get("beta", 1) != 1)
    depth = node.input(1)[1 if node.attributes.get("transB") else 0]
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
    require_rank(b, 2, "B")
    left = a.swapaxes(-1, -2) if trans_a and a.ndim > 1 else a
    y = matrix_product(xp, left, b.T if trans_b else b)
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


def grouped_matmul_cost(node: NodeShapes) -> Cost:
    """K MACs per output element; 1 more operation with a bias"""
    return Cost(matmul_cost(node).macs, node.output_size() * int(node.has_input(3)))


@op("GroupedMatMul", cost=grouped_matmul_cost)
@in_float32
def grouped_matmul(
    xp: Namespace,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    group_indices: HostArray,
    trans_b: int,
) -> Array:
    require_rank(x, 2, "an input")
    require_rank(weights, 3, "weights")
    require_rank(group_indices, 2, "group indices")
    weights = weights.swapaxes(1, 2) if trans_b else weights
    groups, _, features = weights.shape
    require_shape(group_indices, (x.shape[0], group_indices.shape[1]), "group indices")
    require_shape(bias, (groups, features), "a bias")
    require_indices(group_indices, groups, "group")
    xp.require_memory((*group_indices.shape, features), x.dtype)
    y = xp.empty((*group_indices.shape, features), dtype=x.dtype)
    for group in np.unique(group_indices).tolist():
        rows, slots = map(xp.asarray, np.nonzero(group_indices == group))
        product = matrix_product(xp, x[rows], weights[group])
        y[rows, slots] = product if bias is None else product + bias[group]
    return y


def det_cost(node: NodeShapes) -> Cost:
    """2n³/3 for each n × n matrix"""
    return Cost(other=2 * node.input_size() * node.input()[-1] // 3)


@op("Det", cost=det_cost, family=Family.OTHER)
@in_float32
def det(xp: Namespace, x: Array) -> Array:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise KernelError(f"needs square matrices, but got {describe(x)}")
    return xp.asarray(xp.linalg.det(x))
