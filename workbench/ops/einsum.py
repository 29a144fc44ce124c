"""Einsum, as a series of matrix products. The kernel and the cost rule follow the same path."""

from __future__ import annotations

import functools
import math
import re
import string
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.errors import KernelError
from workbench.ops.machinery import Cost, Family, NodeShapes, Size, UnknownCost, operators_of
from workbench.ops.machinery.namespace import Array, Namespace, in_float32
from workbench.ops.routines import matrix_product

op = operators_of(Family.CONTRACTION)

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_TYPICAL_SIZE = 64  # stands for a dimension that is still a formula when the path is chosen
_EXHAUSTIVE_OPERANDS = 5  # With more, trying every order takes too long.


class Step(NamedTuple):
    """Contract two operands of a list, by position, and append the result to the list."""

    left: int
    right: int
    kept: str  # the labels that the output or another operand still needs


class Contraction(NamedTuple):
    """An equation with one letter per axis. Axes that broadcast have been left out of `terms`."""

    terms: tuple[str, ...]
    output: str
    sizes: dict[str, Size]
    steps: tuple[Step, ...]

    def size_of(self, labels: str) -> Size:
        return math.prod(self.sizes[label] for label in set(labels))


def einsum_cost(node: NodeShapes) -> Cost:
    """The MACs of each product on the cheapest path; 1 per element summed outside a product"""
    shapes = tuple(node.input(index) for index in range(len(node.inputs)))
    try:
        plan = plan_contraction(node.attributes["equation"], shapes)
    except KernelError as error:
        raise UnknownCost(f"it {error}") from None

    def additions(term: str, kept: str) -> Size:
        return plan.size_of(term) if set(term) - set(kept) else 0

    terms, macs, other = list(plan.terms), 0, 0
    for step in plan.steps:
        left, right = terms[step.left], terms[step.right]
        other += additions(left, right + step.kept) + additions(right, left + step.kept)
        macs += plan.size_of(_among(left, right + step.kept) + _among(right, left + step.kept))
        terms.append("".join(_roles(left, right, step.kept)[:3]))
    return Cost(macs, other + additions(terms[-1], plan.output))


@op("Einsum", cost=einsum_cost)
@in_float32
def einsum(xp: Namespace, *inputs: Array, equation: str) -> Array:
    plan = plan_contraction(equation, tuple(x.shape for x in inputs))
    terms = list(plan.terms)
    operands = {
        position: x.reshape([plan.sizes[label] for label in terms[position]])
        for position, x in enumerate(inputs)
    }

    def arranged(position: int, *groups: str) -> Array:
        """An operand with one axis for each group of labels, summed over those in no group."""
        x = xp.einsum(f"{terms[position]}->{''.join(groups)}", operands.pop(position))
        return xp.asarray(x).reshape([plan.size_of(group) for group in groups])

    for step in plan.steps:
        batch, rows, columns, inner = _roles(terms[step.left], terms[step.right], step.kept)
        a = arranged(step.left, batch, rows, inner)
        b = arranged(step.right, batch, inner, columns)
        shape = [plan.sizes[label] for label in batch + rows + columns]
        xp.require_memory(shape, a.dtype)
        operands[len(terms)] = (matrix_product(xp, a, b) if inner else a * b).reshape(shape)
        terms.append(batch + rows + columns)
    return xp.cast(arranged(len(terms) - 1, *plan.output), inputs[0].dtype)


@functools.lru_cache(maxsize=256)
def plan_contraction(equation: str, shapes: tuple[tuple[Size, ...], ...]) -> Contraction:
    terms, output = _parse(equation, [len(shape) for shape in shapes])
    sizes: dict[str, Size] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for label, size in zip(term, shape, strict=True):
            known = sizes[label] = size if sizes.get(label, 1) == 1 else sizes[label]
            if isinstance(size, int) and isinstance(known, int) and size not in (1, known):
                axis = f"the axis {label!r}" if label in equation else "an axis of the ellipsis"
                raise KernelError(f"has the sizes {known} and {size} for {axis} in {equation!r}")
    terms = [
        "".join(c for c, size in zip(term, shape, strict=True) if size != 1 or sizes[c] == 1)
        for term, shape in zip(terms, shapes, strict=True)
    ]
    return Contraction(tuple(terms), output, sizes, _steps(terms, output, sizes))


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The input terms and the output term, with unused letters in place of each ellipsis."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if not all(re.fullmatch(_TERM, term) for term in (*terms, output)):
        raise KernelError(f"has the equation {equation!r}, which is not of the form 'ij,jk->ik'")
    if len(terms) != len(ranks):
        raise KernelError(f"has {len(ranks)} inputs, but {len(terms)} terms in {equation!r}")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    for term, rank, count in zip(terms, ranks, hidden, strict=True):
        if count < 0 or (count and "..." not in term):
            raise KernelError(f"has the term {term!r} for an input of rank {rank}")
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    named = output.replace("...", "")
    if len(set(named)) < len(named) or set(named) - set(inputs):
        raise KernelError(f"has an output in {equation!r} with a repeated or an unknown letter")
    spare = "".join(c for c in string.ascii_letters if c not in equation)[: max(hidden)]
    terms = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, hidden, strict=True)]
    return terms, output.replace("...", spare)


def _steps(terms: Sequence[str], output: str, sizes: dict[str, Size]) -> tuple[Step, ...]:
    terms, waiting, steps = list(terms), list(range(len(terms))), []
    for chosen in _path(terms, output, sizes):
        left, *others = [waiting[index] for index in chosen]
        for right in others:
            waiting = [position for position in waiting if position not in (left, right)]
            kept = output + "".join(terms[position] for position in waiting)
            steps.append(Step(left, right, kept))
            terms.append("".join(_roles(terms[left], terms[right], kept)[:3]))
            left = len(terms) - 1
            waiting.append(left)
        if not others:
            waiting.append(waiting.pop(chosen[0]))
    return tuple(steps)


def _path(terms: Sequence[str], output: str, sizes: dict[str, Size]) -> list[tuple[int, ...]]:
    """The order of contraction, in the form that `numpy.einsum_path` gives."""
    if len(terms) <= 2:
        return [tuple(range(len(terms)))]
    numbers = {c: size if isinstance(size, int) else _TYPICAL_SIZE for c, size in sizes.items()}
    stand_ins = [np.broadcast_to(False, [max(numbers[c], 1) for c in term]) for term in terms]
    search = "optimal" if len(terms) <= _EXHAUSTIVE_OPERANDS else "greedy"
    equation = f"{','.join(terms)}->{output}"
    path, _ = np.einsum_path(equation, *stand_ins, optimize=(search, 2**62))
    return [tuple(chosen) for chosen in path[1:]]


def _among(labels: str, others: str) -> str:
    return "".join(label for label in dict.fromkeys(labels) if label in others)


def _roles(left: str, right: str, kept: str) -> tuple[str, str, str, str]:
    """The labels of a product's batch, rows, columns and inner dimension."""
    shared = _among(left, right)
    rows, columns = (
        "".join(label for label in _among(term, kept) if label not in shared)
        for term in (left, right)
    )
    return _among(shared, kept), rows, columns, "".join(c for c in shared if c not in kept)
