"""Everything that needs SymPy. It is imported only when a dimension has no number.

Inside the analyzer a symbol is a positive integer, which lets SymPy decide most comparisons.
Users get plain symbols, so that `formula.subs("batch", 1)` works.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, TypeVar, cast

import sympy

from workbench.errors import WorkbenchError
from workbench.ops.machinery import Size
from workbench.support.text import shorten

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _explained(function: _Function) -> _Function:
    """At a node, such an error only leaves its shape unknown."""

    @functools.wraps(function)
    def explained(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except (sympy.polys.BasePolynomialError, NotImplementedError, ValueError) as error:
            raise WorkbenchError(
                f"SymPy failed on a formula for the sizes ({shorten(str(error), 80)}). "
                "Give the dimensions numbers with dims=."
            ) from error

    return cast(_Function, explained)


def _remember(function: _Function) -> _Function:
    return cast(_Function, functools.lru_cache(maxsize=8192)(_explained(function)))


def symbol(name: str) -> Size:
    return sympy.Symbol(name, integer=True, positive=True)


def fraction(number: Fraction) -> Size:
    return normal(sympy.Rational(number.numerator, number.denominator))


@_remember
def normal(formula: Size) -> Size:
    """One spelling for equal polynomials, and an int for a whole number."""
    expanded = formula if _is_expanded(formula) else sympy.expand(formula)
    return int(expanded) if expanded.is_Integer else expanded


def _is_expanded(formula: Size) -> bool:
    """A quick test for a sum of plain products, since `expand` is slow even on those."""
    factors = (part for term in sympy.Add.make_args(formula) for part in sympy.Mul.make_args(term))
    return all(factor.as_base_exp()[0].is_Atom for factor in factors)


@_remember
def public(formula: Size) -> Size:
    """The same formula over symbols that carry no assumptions."""
    if not formula.args:
        return sympy.Symbol(formula.name) if formula.is_Symbol else formula
    # Deciding a Min or Max again is slow, and cannot succeed with fewer assumptions.
    options = {"evaluate": False} if isinstance(formula, sympy.Min | sympy.Max) else {}
    return formula.func(*map(public, formula.args), **options)


@_remember
def is_nonnegative(formula: Size) -> bool:
    """True only when it is so at every size."""
    if formula.is_number or not formula.is_polynomial():
        return bool(formula.is_nonnegative)
    # Counting each symbol from 0 instead of 1 shows the sign of such as m*n - n.
    polynomial = sympy.Poly(formula, *formula.free_symbols)  # They may all cancel.
    return bool(min(polynomial.shift_list([1] * len(polynomial.gens)).coeffs()) >= 0)


def is_minimum_of(formula: Size, other: Size) -> bool:
    return _is_min(formula) and other in formula.args


@_remember
def smaller(a: Size, b: Size) -> Size:
    return normal(sympy.Min(a, b))


@_remember
def larger(a: Size, b: Size) -> Size:
    return normal(sympy.Max(a, b))


@_remember
def ratio(a: Size, b: Size) -> Size:
    quotient = sympy.sympify(a) / b
    return normal(quotient if isinstance(b, int) else sympy.cancel(quotient))


@_remember
def floor(formula: Size) -> Size:
    return normal(sympy.floor(formula))


@_remember
def truncate(formula: Size) -> Size:
    """Round towards zero."""
    if formula.is_integer or is_nonnegative(formula):
        return floor(formula)
    return normal(sympy.floor(sympy.Max(formula, 0)) - sympy.floor(sympy.Max(-formula, 0)))


@_explained
def total(terms: Iterable[Size]) -> Size:
    return normal(sympy.Add(*(count * term for term, count in Counter(terms).items())))


@_explained
def largest(candidates: Iterable[Size]) -> Size:
    """The maximum of many polynomials, without those that another one always reaches."""
    kept: dict[Size, dict[Any, Any]] = {}
    for candidate in dict.fromkeys(candidates):
        terms = sympy.sympify(candidate).as_coefficients_dict()
        if not any(_covers(other, terms) for other in kept.values()):
            kept = {size: other for size, other in kept.items() if not _covers(terms, other)}
            kept[candidate] = terms
    sizes = list(kept)
    for size in list(sizes):
        if any(other != size and _always_reaches(other, size) for other in sizes):
            sizes.remove(size)
    return sizes[0] if len(sizes) == 1 else sympy.Max(*sizes, evaluate=False)


def _covers(terms: dict[Any, Any], others: dict[Any, Any]) -> bool:
    return all(terms.get(term, 0) >= others.get(term, 0) for term in {*terms, *others})


def _always_reaches(a: Size, b: Size) -> bool:
    """Each Min that adds to `b` is replaced by one of its arguments, which is no smaller."""
    excess = sympy.sympify(a - b)
    for term, factor in excess.as_coefficients_dict().items():
        if factor < 0 and term.has(sympy.Min):
            bounds = {part: part.args[-1] for part in sympy.Mul.make_args(term) if _is_min(part)}
            excess += factor * (term.xreplace(bounds) - term)
    return bool(excess.is_polynomial()) and is_nonnegative(excess)


def _is_min(formula: Size) -> bool:
    return isinstance(formula, sympy.Min)


@_remember
def solved(a: Size, b: Size) -> tuple[Size, int] | None:
    """A formula and the number that it must be for `a` to equal `b`, if it comes down to that."""
    sides = sympy.sympify(ratio(a, b)).as_numer_denom()
    number, formula = sorted(sides, key=lambda side: bool(side.free_symbols))
    if number.free_symbols or not formula.free_symbols or formula.has(sympy.Min, sympy.Max):
        return None
    offset, rest = formula.as_coeff_Add()
    factor, rest = rest.as_coeff_Mul()
    size = (number - offset) / factor
    return (rest, int(size)) if size.is_Integer else (formula, int(number))
