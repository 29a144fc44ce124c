"""Dimensions that exporters name by a formula, such as 'past_sequence_length + 1' or '2*frames'."""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

_LONGEST = 500
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: Fraction,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "ceiling": math.ceil,
    "min": min,
    "max": max,
}


@dataclass(frozen=True)
class Formula:
    """Arithmetic on the names of other dimensions."""

    tree: ast.expr

    @classmethod
    def sum_of(cls, first: str | int, second: str | int) -> Formula:
        left, right = (
            ast.Name(term) if isinstance(term, str) else ast.Constant(term)
            for term in (first, second)
        )
        return cls(ast.BinOp(left, ast.Add(), right))

    @functools.cached_property
    def terms(self) -> tuple[str, ...]:
        nodes = list(ast.walk(self.tree))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        names = (node.id for node in nodes if isinstance(node, ast.Name) and node not in called)
        return tuple(dict.fromkeys(names))

    @property
    def is_polynomial(self) -> bool:
        return not self._uses(ast.Call, ast.Div, ast.FloorDiv, ast.Mod)

    @property
    def may_be_name(self) -> bool:
        """Such as 'batch-size' or 'in/out'. Only the dimensions around it can tell."""
        return self._uses(ast.Sub, ast.Div)

    def _uses(self, *kinds: type) -> bool:
        return any(isinstance(node, kinds) for node in ast.walk(self.tree))

    def __str__(self) -> str:
        return ast.unparse(self.tree)

    def evaluate(self, sizes: Mapping[str, Any]) -> Any:
        """A polynomial takes symbols too."""
        return _evaluate(self.tree, sizes)

    def size_at(self, sizes: Mapping[str, int]) -> int | None:
        """None where it gives no size: a negative number, a fraction or a division by zero."""
        try:
            size = self.evaluate(sizes)
        except ZeroDivisionError:
            return None
        return int(size) if size >= 0 and size == int(size) else None

    def solve(self, term: str, size: int, others: Mapping[str, int]) -> int | None:
        """The `term` at which a linear formula gives `size`, if there is one."""
        if not self.is_polynomial:
            return None
        start, after = (self.evaluate({**others, term: guess}) for guess in (0, 1))
        found: int = (size - start) // (after - start or 1)
        return found if found >= 0 and self.size_at({**others, term: found}) == size else None


@functools.lru_cache(1024)
def parse_formula(name: str) -> Formula | None:
    """None for a plain name. Digits alone, as in '2', are one: a run may give it any size."""
    try:
        tree = ast.parse(name.strip() if len(name) <= _LONGEST else "", mode="eval").body
    except (SyntaxError, ValueError):
        return None
    formula = Formula(tree)
    is_formula = not isinstance(tree, ast.Name) and _is_arithmetic(tree) and formula.terms
    return formula if is_formula else None


def _is_arithmetic(tree: ast.expr) -> bool:
    match tree:
        case ast.Name() | ast.Constant(value=int()):
            return True
        case ast.UnaryOp(ast.USub(), operand):
            return _is_arithmetic(operand)
        case ast.BinOp(left, sign, right):
            return type(sign) in _OPERATORS and _is_arithmetic(left) and _is_arithmetic(right)
        case ast.Call(ast.Name(name), arguments, []) if name.lower() in _FUNCTIONS:
            count = 2 if name.lower() in ("min", "max") else 1
            return len(arguments) == count and all(map(_is_arithmetic, arguments))
    return False


def _evaluate(tree: ast.expr, sizes: Mapping[str, Any]) -> Any:
    match tree:
        case ast.Name(name):
            return sizes[name]
        case ast.UnaryOp(_, operand):
            return -_evaluate(operand, sizes)
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](_evaluate(left, sizes), _evaluate(right, sizes))
        case ast.Call(ast.Name(name), arguments):
            return _FUNCTIONS[name.lower()](*(_evaluate(each, sizes) for each in arguments))
    return ast.literal_eval(tree)
