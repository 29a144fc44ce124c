"""Conversions between element types."""

from __future__ import annotations

from workbench.ir.dtypes import dtype_from_code
from workbench.ops.cost import per_element
from workbench.ops.namespace import Array, Namespace
from workbench.ops.registry import Family, operators_of

op = operators_of(Family.UNARY)


@op("Cast", cost=per_element(1))
def cast(
    xp: Namespace, x: Array, *, to: int, saturate: int = 1, round_mode: str = "up", opset: int
) -> Array:
    return xp.cast(x, dtype_from_code(to))
