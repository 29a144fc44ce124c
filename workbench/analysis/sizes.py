"""Arithmetic on sizes. A size is an int, a formula, or None when it is unknown."""

import functools
import importlib
import math
from collections.abc import Callable, Iterable
from typing import Any

from workbench.ops.machinery import Size


@functools.cache
def symbolic() -> Any:
    """The module that holds SymPy, which takes longer to import than most models to analyze."""
    return importlib.import_module("workbench.analysis.symbolic")


def is_formula(size: Size) -> bool:
    return size is not None and not isinstance(size, int | float)


def normal(size: Size) -> Size:
    return symbolic().normal(size) if is_formula(size) else size


def public(size: Size) -> Size:
    """A size as users get it."""
    return symbolic().public(size) if is_formula(size) else size


def total(sizes: Iterable[Size]) -> Size:
    terms = list(sizes)
    if all(type(term) is int for term in terms):
        return sum(terms)
    return None if any(term is None for term in terms) else symbolic().total(terms)


def known_total(sizes: Iterable[Size]) -> Size:
    """The sum of those that are known, which is a lower bound."""
    return total(size for size in sizes if size is not None)


def product(sizes: Iterable[Size]) -> Size:
    factors = list(sizes)
    if any(factor is None for factor in factors):
        return 0 if 0 in factors else None
    return normal(math.prod(factors))


def difference(a: Size, b: Size) -> Size:
    return None if a is None or b is None else normal(a - b)


def floor_divide(a: Size, b: Size) -> Size:
    if a is None or b is None:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    return symbolic().floor(symbolic().ratio(a, b))


def ceil_divide(a: Size, b: int) -> Size:
    """`b` is positive."""
    return floor_divide(total([a, b - 1]), b)


def at_least(a: Size, b: Size) -> bool:
    """True only when `a >= b` at every size."""
    gap = difference(a, b)
    if gap is None:
        return False
    return bool(symbolic().is_nonnegative(gap) if is_formula(gap) else gap >= 0)


def smaller(a: Size, b: Size) -> Size:
    if a is None or b is None:
        return None
    return b if at_least(a, b) else a if at_least(b, a) else symbolic().smaller(a, b)


def larger(a: Size, b: Size) -> Size:
    if a is None or b is None:
        return None
    return a if at_least(a, b) else b if at_least(b, a) else symbolic().larger(a, b)


def largest(sizes: Iterable[Size]) -> Size:
    """The maximum of known sizes, or 0 of none."""
    candidates = list(sizes)
    if all(isinstance(size, int) for size in candidates):
        return max(candidates, default=0)
    return symbolic().largest(candidates)


def format_size(size: Size, format_number: Callable[[float], str] = str) -> str:
    """A number by `format_number`, a formula as text, and None as 'unknown'."""
    if size is None:
        return "unknown"
    return str(size) if is_formula(size) else format_number(size)
