"""Axes that are declared free, but that some node ties to a number, as tracing does."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from workbench.analysis import sizes
from workbench.analysis.shapes.inference import Inference
from workbench.analysis.shapes.trace import Visit
from workbench.ir import Node, is_op
from workbench.ops import Family, Trait, traits_of
from workbench.ops.machinery import Size
from workbench.ops.machinery.registry import operator_of


class FrozenAxis(NamedTuple):
    """`node` runs only where `formula`, which is in the inputs' `dims`, equals `size`."""

    node: Node
    dims: tuple[str, ...]
    formula: str
    size: int

    def __str__(self) -> str:
        declared = f"{' and '.join(self.dims)} {'is' if len(self.dims) == 1 else 'are'}"
        return f"{self.node} works only where {self.formula} is {self.size}, yet {declared} free."


def find_frozen(inference: Inference) -> tuple[FrozenAxis, ...]:
    """The first node for each set of dimensions. A body that may not run is left out."""
    found: dict[tuple[str, ...], FrozenAxis] = {}
    if any(map(sizes.is_formula, inference.dims.values())):
        certain = [frame for frame, runs in inference.runs.items() if runs not in (None, 0)]
        for visit in (visit for frame in certain for visit in frame.visits):
            for a, b in _equalities(visit):
                if a is not None and b is not None and a != b and (tie := _tie(visit.node, a, b)):
                    found.setdefault(tie.dims, tie)
    alone = {dims[0] for dims in found if len(dims) == 1}
    return tuple(tie for dims, tie in found.items() if len(dims) == 1 or alone.isdisjoint(dims))


def _equalities(visit: Visit) -> Iterator[tuple[Size, Size]]:
    """The sizes that must be equal for the node to run."""
    node, attributes, operator = visit.node, visit.query.attributes, operator_of(visit.node)
    shapes = [fact.shape for fact in visit.query.operands if fact.shape is not None]
    if not shapes or len(shapes) < len(visit.query.operands):
        return
    if Trait.VIEW in traits_of(node) or is_op(node, "Split"):
        yield sizes.product(shapes[0]), sizes.total(fact.size for fact in visit.outputs)
    elif is_op(node, "Where") or (operator and operator.family is Family.BINARY):
        yield from _broadcast(*shapes)
    elif is_op(node, "Expand"):
        yield from _broadcast(shapes[0], visit.outputs[0].shape or ())
    elif is_op(node, "MatMul") and min(map(len, shapes)) > 1:
        yield shapes[0][-1], shapes[-1][-2]
        yield from _broadcast(shapes[0][:-2], shapes[-1][:-2])
    elif is_op(node, "Gemm") and {len(shape) for shape in shapes[:2]} == {2} and len(shapes) > 1:
        yield shapes[0][not attributes.get("transA")], shapes[1][bool(attributes.get("transB"))]
    elif is_op(node, "Conv") and len(shapes) > 1 and min(map(len, shapes[:2])) > 1:
        yield shapes[0][1], sizes.product([shapes[1][1], attributes["group"]])
    elif is_op(node, "Concat") and shapes[0]:
        joined = attributes.get("axis", 1) % len(shapes[0])
        for axis, dims in enumerate(zip(*shapes, strict=False)):
            yield from itertools.pairwise(dims) if axis != joined else ()


def _broadcast(*shapes: tuple[Size, ...]) -> Iterator[tuple[Size, Size]]:
    for dims in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        yield from itertools.pairwise(dim for dim in dims if dim != 1)


def _tie(node: Node, a: Size, b: Size) -> FrozenAxis | None:
    """None where both sides grow, as when a size must only be even."""
    if not (sizes.is_formula(a) or sizes.is_formula(b)) or 0 in (a, b):
        return None
    if (solution := sizes.symbolic().solved(a, b)) is None:
        return None
    formula, size = solution
    return FrozenAxis(node, tuple(sorted(map(str, formula.free_symbols))), str(formula), size)
