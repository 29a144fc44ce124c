"""Products of 8-bit integers that take or give real numbers. Their sums are exact."""

from __future__ import annotations

import functools

import numpy as np

from workbench.errors import KernelError
from workbench.ops.machinery import Array, Family, Namespace, OwnSchema, dtype_of
from workbench.ops.microsoft import microsoft_operators_of
from workbench.ops.microsoft.activations import biased
from workbench.ops.microsoft.fused_products import product_cost, product_shapes
from workbench.ops.quantization import dynamic_quantize_linear, round_and_saturate
from workbench.ops.quantized_layers import matmul_integer, per_column, per_row
from workbench.ops.routines import as_scalar, require_broadcast, require_rank

op = microsoft_operators_of(Family.CONTRACTION)


@op(
    "QGemm",
    cost=product_cost(5),
    schema=OwnSchema(functools.partial(product_shapes, second=3), dtype_of(8, "float32")),
)
def qgemm(
    xp: Namespace,
    a: Array,
    a_scale: Array,
    a_zero_point: Array,
    b: Array,
    b_scale: Array,
    b_zero_point: Array,
    c: Array | None = None,
    y_scale: Array | None = None,
    y_zero_point: Array | None = None,
    *,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Array:
    require_rank(a, 2, "A")
    require_rank(b, 2, "B")
    right = xp.derived(b, "transposed", lambda: b.T.copy()) if trans_b else b
    sums = xp.apply(matmul_integer, a.T if trans_a else a, right, a_zero_point, b_zero_point)
    require_broadcast(c, sums.shape, "C")
    real = xp.cast(sums if c is None else sums + c, np.float32)
    scale = alpha * as_scalar(a_scale, "scale of A") * per_column(b_scale, right)
    if y_scale is None and y_zero_point is None:
        return real * scale
    if y_scale is None or y_zero_point is None:
        raise KernelError("needs both y_scale and y_zero_point, or neither")
    real *= scale / as_scalar(y_scale, "scale of Y")
    return round_and_saturate(xp, real, as_scalar(y_zero_point, "zero point"), y_zero_point.dtype)


@op("MatMulIntegerToFloat", cost=product_cost(2), schema=OwnSchema(product_shapes, dtype_of(2)))
def matmul_integer_to_float(
    xp: Namespace,
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero_point: Array | None = None,
    b_zero_point: Array | None = None,
    bias: Array | None = None,
) -> Array:
    require_rank(a, 2, "A", or_more=True)
    require_rank(b, 2, "B", or_more=True)
    y = xp.cast(xp.apply(matmul_integer, a, b, a_zero_point, b_zero_point), np.float32)
    y *= per_row(xp.widen(a_scale), a) * per_column(xp.widen(b_scale), b)
    return xp.cast(biased(y, bias), a_scale.dtype)


@op("DynamicQuantizeMatMul", cost=product_cost(2), schema=OwnSchema(product_shapes))
def dynamic_quantize_matmul(
    xp: Namespace,
    a: Array,
    b: Array,
    b_scale: Array,
    b_zero_point: Array | None = None,
    bias: Array | None = None,
) -> Array:
    codes, scale, zero_point = xp.apply(dynamic_quantize_linear, a)
    return matmul_integer_to_float(xp, codes, b, scale, b_scale, zero_point, b_zero_point, bias)
