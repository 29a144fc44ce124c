"""The data of small values: by the kernels, or element by element where formulas are among it."""

import functools
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from workbench.analysis import sizes
from workbench.analysis.shapes.facts import Fact, from_data, from_elements
from workbench.analysis.shapes.query import Query
from workbench.analysis.shapes.rules import exact_number
from workbench.ir import is_float
from workbench.ops import moved_inputs
from workbench.ops.machinery import HostArray, Size
from workbench.runtime.evaluate import evaluate_node
from workbench.structure import is_proportional


def fold(query: Query, outputs: Sequence[Fact]) -> Sequence[Fact]:
    """`outputs` with their data, where the inputs settle it."""
    op_type, operands = query.node.op_type, query.operands
    wanted = [fact for fact, value in zip(outputs, query.node.outputs, strict=True) if value]
    if query.node.domain or not (is_proportional(query.node) or all(f.is_small for f in wanted)):
        return outputs
    if all(fact.is_concrete for fact in operands):
        results = _evaluate(query, [fact and fact.data for fact in query.inputs])
        return outputs if results is None else list(map(from_data, results))
    if op_type == "CastLike":
        operands = operands[:1]
    if not all(f.is_small and _is_real(f) for f in (*operands, *wanted)):
        return outputs
    if all(fact.data is None for fact in operands):
        return outputs
    if moved_inputs(query.node) and query.attributes.get("reduction", "none") == "none":
        return _move(query, outputs)
    if op_type != "Where" and any(fact.data is None for fact in operands):
        return outputs
    elements = _compute(query, [_elements(fact) for fact in operands], outputs[0])
    return outputs if elements is None else [from_elements(outputs[0].dtype, elements)]


def _evaluate(query: Query, inputs: Sequence[Any]) -> list[Any] | None:
    return evaluate_node(query.node, inputs, query.opsets, query.settings)


def _is_real(fact: Fact) -> bool:
    return fact.dtype is not None and fact.dtype.kind in "biuf"


def _elements(fact: Fact) -> HostArray:
    return np.full(fact.shape or (), None) if fact.data is None else fact.data.astype(object)


def _move(query: Query, outputs: Sequence[Fact]) -> Sequence[Fact]:
    """Run the kernel on the elements' serial numbers."""
    pool: list[Any] = []
    inputs: list[HostArray | None] = []
    for slot, fact in enumerate(query.inputs):
        if fact is not None and slot in moved_inputs(query.node):
            elements = _elements(fact)
            inputs.append(np.arange(len(pool), len(pool) + elements.size).reshape(elements.shape))
            pool.extend(elements.flat)
        elif fact is None or fact.is_concrete:
            inputs.append(fact.data if fact else None)
        else:
            return outputs
    results = _evaluate(query, inputs)
    if results is None:
        return outputs
    lookup = np.array(pool, dtype=object)
    return [
        fact if numbers is None else from_elements(fact.dtype, lookup[numbers])
        for fact, numbers in zip(outputs, results, strict=True)
    ]


def _compute(query: Query, inputs: list[HostArray], output: Fact) -> Any:
    op_type = query.node.op_type
    assert output.dtype is not None
    if op_type in _REDUCTIONS:
        if output.size != 1:
            return None
        return np.full(output.shape or (), _REDUCTIONS[op_type](map(exact_number, inputs[0].flat)))
    if op_type == "Where":
        return np.frompyfunc(_where, 3, 1)(*inputs)
    if op_type in ("Cast", "CastLike"):
        function = _CASTS.get(output.dtype.name)
    elif op_type == "Div":
        function = _ratio if is_float(output.dtype) else _integer_quotient
    else:
        function = None if query.attributes.get("fmod") else _ELEMENTWISE.get(op_type)
    if function is None:
        return None

    def guarded(*elements: Any) -> Any:
        numbers = [exact_number(element) for element in elements]
        return None if any(n is None for n in numbers) else sizes.normal(function(*numbers))

    return np.frompyfunc(guarded, len(inputs), 1)(*inputs)


def _where(condition: Any, a: Size, b: Size) -> Size:
    if isinstance(condition, int):
        return a if condition else b
    return a if a == b else None


def _ratio(a: Size, b: Size) -> Size:
    if b == 0:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a / b
    return sizes.symbolic().ratio(a, b)


def _integer_quotient(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return int(Fraction(a, b))
    return _truncate(_ratio(a, b))


def _truncate(a: Size) -> Size:
    if a is None:
        return None
    return sizes.symbolic().truncate(a) if sizes.is_formula(a) else int(a)


def _less(a: Size, b: Size) -> bool | None:
    return True if sizes.at_least(b - 1, a) else False if sizes.at_least(a, b) else None


def _equal(a: Size, b: Size) -> bool | None:
    return True if a == b else False if _less(a, b) or _less(b, a) else None


def _negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


_CASTS: dict[str, Callable[..., Size]] = {
    "bool": lambda a: _negated(_equal(a, 0)),
    "float32": operator.pos,
    "float64": operator.pos,
    "int32": _truncate,
    "int64": _truncate,
}
_ELEMENTWISE: dict[str, Callable[..., Size]] = {
    "Abs": abs,
    "Add": operator.add,
    "And": operator.and_,
    "Ceil": lambda a: -sizes.floor_divide(-a, 1),
    "Equal": _equal,
    "Floor": lambda a: sizes.floor_divide(a, 1),
    "Greater": lambda a, b: _less(b, a),
    "GreaterOrEqual": lambda a, b: _negated(_less(a, b)),
    "Less": _less,
    "LessOrEqual": lambda a, b: _negated(_less(b, a)),
    "Max": lambda *numbers: functools.reduce(sizes.larger, numbers),
    "Min": lambda *numbers: functools.reduce(sizes.smaller, numbers),
    "Mod": lambda a, b: a - b * sizes.floor_divide(a, b) if b != 0 else None,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": operator.not_,
    "Or": operator.or_,
    "Pow": lambda a, b: a**b if isinstance(b, int) and 0 <= b <= 4 else None,
    "Sub": operator.sub,
}
_REDUCTIONS = {"ReduceProd": sizes.product, "ReduceSum": sizes.total}
