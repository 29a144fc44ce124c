"""From what the caller gives to the facts of every value."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.analysis import sizes
from workbench.analysis.shapes.facts import Certainty, Fact, Gap, from_data, from_type, static_size
from workbench.analysis.shapes.settling import Settler, is_open
from workbench.analysis.shapes.trace import Frame, count_runs, merged_facts
from workbench.analysis.shapes.tracer import Tracer
from workbench.ir import Dim, Graph, Program, Shape, TensorType, Value, ValueType
from workbench.ir.types import static_shape
from workbench.ops import registry
from workbench.ops.machinery import Size
from workbench.runtime.inputs import cache_dims, dim_name, input_shapes, is_static
from workbench.runtime.inputs.decoders import decoder_ports
from workbench.runtime.inputs.dims import derived_dims, input_sizes, warn_of_mismatch
from workbench.runtime.inputs.feeds import Inputs, check_feeds, shapes_of
from workbench.runtime.inputs.formulas import Formula
from workbench.support import collector_paused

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


class _NamedSizes(dict[str, Size]):
    """A name that has no number becomes a symbol, or a formula in those of its terms."""

    def __init__(self, known: Dims, derived: Mapping[str, Formula]) -> None:
        super().__init__(known)
        self._derived = derived

    def __missing__(self, name: str) -> Size:
        formula = self._derived.get(name)
        if formula and formula.is_polynomial:
            self[name] = sizes.normal(formula.evaluate(self))
        else:
            self[name] = sizes.symbolic().symbol(name)
        return self[name]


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


def infer_once(program: Program, dims: Dims | None, shapes: InputShapes | None) -> Inference:
    """`infer` without inputs, kept until the graph is edited."""
    key = "inference", sizes_key(program, dims, shapes)
    with collector_paused():
        return program.cache.get(key, lambda: infer(program, None, dims, shapes))


def sizes_key(program: Program, dims: Dims | None, shapes: InputShapes | None) -> Hashable:
    """All that an inference without inputs depends on, besides the graph."""
    settled = tuple(input_shapes(program.graph, dims, shapes).values())
    return settled, tuple(shapes or ()), registry().version


def types_of(facts: Mapping[Value, Fact]) -> dict[Value, ValueType]:
    return {value: fact.type for value, fact in facts.items() if fact.type is not None}


def infer(
    program: Program, inputs: Inputs, dims: Dims | None, shapes: InputShapes | None
) -> Inference:
    graph = program.graph
    feeds = {} if inputs is None else check_feeds(graph, inputs)
    given, named = _input_facts(program, feeds, dims, shapes or {})
    tracer = Tracer(program, named)
    main = tracer.trace(graph, given, {})
    if inputs is None or not any(map(is_open, main.visits)):
        return Inference(main, named)
    settler = Settler(program, feeds, main)
    return Inference(tracer.trace(graph, given, {}, settler.settle), named, settler.failure)


def _input_facts(
    program: Program, feeds: Mapping[Value, Any], dims: Dims | None, shapes: InputShapes
) -> tuple[dict[Value, Fact], dict[str, Size]]:
    """An input that has an initializer keeps it, unless the caller says otherwise."""
    graph, all_shapes = program.graph, {**shapes, **shapes_of(feeds)}
    input_shapes(graph, dims, shapes)  # Real inputs must not hide a mistake in these.
    warn_of_mismatch(graph, dims)
    known = input_sizes(graph, dims, all_shapes)
    implied = {name: size for name, size in cache_dims(program).items() if name not in known}
    settled = input_shapes(graph, {**implied, **(dims or {})}, all_shapes)
    named = _NamedSizes(known | implied, derived_dims(graph))
    for value, shape in settled.items():
        for dim, size in zip(value.shape or (), shape or (), strict=False):
            if size and (name := dim_name(dim)) in known and known[name] != size:
                named.pop(name, None)  # The file uses it for several sizes, so it says nothing.
    facts = {}
    for value, shape in settled.items():
        if value in feeds:
            facts[value] = from_data(feeds[value])
        elif value.tensor is None or value.name in shapes:
            facts[value] = _declared_input(value, shape, named)
    return facts | ({} if feeds else _branch_taken(graph, settled)), dict(named)


def _branch_taken(graph: Graph, settled: Mapping[Value, Shape | None]) -> dict[Value, Fact]:
    """A merged decoder reads its cache if the caller gives that a length other than 0.

    A length that the file declares tells nothing: a pass must leave both branches usable.
    """
    ports = decoder_ports(graph)
    if ports is None or ports.switch is None or ports.past_axis is None:
        return {}
    (cache, axis), shape = ports.past_axis, static_shape(ports.switch.type)
    declared, past = (cache.shape or ())[axis], (settled[cache] or ())[axis]
    if shape is None or is_static(declared) or not is_static(past):
        return {}
    return {ports.switch: from_data(np.full(shape, past > 0, ports.switch.dtype))}


def _declared_input(value: Value, shape: Sequence[Dim] | None, named: _NamedSizes) -> Fact:
    fact = from_type(value.type, static_size)
    if shape is not None and isinstance(value.type, TensorType | None):
        spelt = [
            f"{value.name}_dim{axis}" if dim is None else dim for axis, dim in enumerate(shape)
        ]
        fact = Fact(fact.dtype, tuple(dim if isinstance(dim, int) else named[dim] for dim in spelt))
    if fact.container is not None:
        reason = f"The input {value.name!r} is a {value.type}, whose contents depend on the data"
        return fact.with_gap(Gap(None, Certainty.DATA_DEPENDENT, reason))
    if fact.shape is None or fact.dtype is None:
        lack = "shape, which shapes= can give" if fact.shape is None else "element type"
        return fact.with_gap(
            Gap(None, Certainty.UNKNOWN, f"The input {value.name!r} has no {lack}")
        )
    return fact
