"""From what the caller gives to the facts of every value."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.analysis import sizes
from workbench.analysis.shapes.facts import Certainty, Fact, Gap, from_data, from_type, static_size
from workbench.analysis.shapes.settling import Settler, is_open
from workbench.analysis.shapes.trace import Frame, count_runs, merged_facts
from workbench.analysis.shapes.tracer import Tracer
from workbench.ir import Dim, Graph, Program, TensorType, Value, ValueType
from workbench.ops.machinery import Size
from workbench.runtime.inputs import dim_name, dim_terms, input_shapes
from workbench.runtime.inputs.feeds import Inputs, check_feeds, shapes_of

Dims = Mapping[str, int]
InputShapes = Mapping[str, Sequence[int]]


@dataclass(frozen=True, eq=False)
class Inference:
    """`dims` has each named input dimension's size. `failure` is why a real run stopped short."""

    main: Frame
    dims: Mapping[str, Size]
    failure: str | None = None

    @functools.cached_property
    def frames(self) -> list[Frame]:
        """Bodies before the frames that enter them, and the main frame last."""
        return self.main.nested()

    @functools.cached_property
    def runs(self) -> dict[Frame, Size]:
        return count_runs(self.frames)

    @functools.cached_property
    def facts(self) -> dict[Value, Fact]:
        return merged_facts(self.runs)


def infer_types(
    program: Program,
    inputs: Inputs = None,
    *,
    dims: Dims | None = None,
    shapes: InputShapes | None = None,
) -> Mapping[Value, ValueType]:
    """The type of every value of which anything is known, in subgraphs and functions too.

    A size is a number, the text of a formula, or None. In a body that runs with several shapes,
    it is what they all share.
    """
    return types_of(infer(program, inputs, dims, shapes).facts)


def types_of(facts: Mapping[Value, Fact]) -> dict[Value, ValueType]:
    return {value: fact.type for value, fact in facts.items() if fact.type is not None}


def infer(
    program: Program, inputs: Inputs, dims: Dims | None, shapes: InputShapes | None
) -> Inference:
    graph = program.graph
    feeds = {} if inputs is None else check_feeds(graph, inputs)
    given, named = _input_facts(graph, feeds, dims, shapes or {})
    tracer = Tracer(program, named)
    main = tracer.trace(graph, given, {})
    if inputs is None or not any(map(is_open, main.visits)):
        return Inference(main, named)
    settler = Settler(program, feeds, main)
    return Inference(tracer.trace(graph, given, {}, settler.settle), named, settler.failure)


def _input_facts(
    graph: Graph, feeds: Mapping[Value, Any], dims: Dims | None, shapes: InputShapes
) -> tuple[dict[Value, Fact], dict[str, Size]]:
    """An input that has an initializer keeps it, unless the caller says otherwise."""
    input_shapes(graph, dims, shapes)  # Real inputs must not hide a mistake in these.
    settled = input_shapes(graph, dims, {**shapes, **shapes_of(feeds)})
    named: dict[str, Size] = {
        name: size
        for value, shape in settled.items()
        for dim, size in zip(value.shape or (), shape or (), strict=False)
        if (name := dim_name(dim)) and isinstance(size, int)
    }
    facts = {}
    for value, shape in settled.items():
        if value in feeds:
            facts[value] = from_data(feeds[value])
        elif value.tensor is None or value.name in shapes:
            facts[value] = _declared_input(value, shape, named)
    return facts, named


def _declared_input(value: Value, shape: Sequence[Dim] | None, named: dict[str, Size]) -> Fact:
    fact = from_type(value.type, static_size)
    if shape is not None and isinstance(value.type, TensorType | None):
        spelt = [
            f"{value.name}_dim{axis}" if dim is None else dim for axis, dim in enumerate(shape)
        ]
        fact = Fact(fact.dtype, tuple(_size_of(dim, named) for dim in spelt))
    if fact.container is not None:
        reason = f"The input {value.name!r} is a {value.type}, whose contents depend on the data"
        return fact.with_gap(Gap(None, Certainty.DATA_DEPENDENT, reason))
    if fact.shape is None or fact.dtype is None:
        lack = "shape, which shapes= can give" if fact.shape is None else "element type"
        return fact.with_gap(
            Gap(None, Certainty.UNKNOWN, f"The input {value.name!r} has no {lack}")
        )
    return fact


def _size_of(dim: int | str, named: dict[str, Size]) -> Size:
    if isinstance(dim, str) and dim not in named:
        if len(terms := dim_terms(dim)) > 1:
            named[dim] = sizes.total(_size_of(term, named) for term in terms)
        else:
            named[dim] = sizes.symbolic().symbol(dim)
    return dim if isinstance(dim, int) else named[dim]
