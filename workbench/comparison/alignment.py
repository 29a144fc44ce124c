"""Decide which value of the other model stands for each value of the reference.

Names decide, because tensor names survive quantization where node names do not. Weights, and
the Constant nodes that stand for them, are not aligned: they belong to the node that reads them.
`renamed.py` finds the names that quantizers do change, and `forms.py` follows their conversions.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from workbench.comparison.forms import Form, find_ends, find_forms, readers_of, rounding_form
from workbench.comparison.renamed import find_renamed
from workbench.errors import InputError, listing
from workbench.ir import (
    Graph,
    Node,
    Program,
    Value,
    graph_of,
    is_float,
    is_op,
    required_inputs,
    topological_order,
)
from workbench.structure import names_in
from workbench.structure.quantization import encodings, is_quantizer
from workbench.support import a_type


@dataclass(frozen=True, eq=False)
class Pair:
    """A value of the reference and its twin. `index` is its place in the reference's run."""

    index: int
    value: Value
    twin: Value
    is_output: bool  # of the whole model
    forms: tuple[Form, ...]  # the twin and its conversions, from the one that is computed first
    ends: tuple[Form, ...]  # those of them that are compared

    @property
    def is_rounded_input(self) -> bool:
        return self.value.is_input and not self.is_output

    @cached_property
    def rounding(self) -> Form | None:
        return rounding_form(self.forms)

    @cached_property
    def integers(self) -> Form | None:
        """A quantized form that nodes compute with, as they do in QOperator form."""
        values = {form.value for form in self.forms}
        return next((f for f in self.forms if f.encoding and readers_of(f, values)), None)


@dataclass(eq=False)
class GraphMatch:
    """Two graphs that run side by side: the main ones, or the bodies of two matching nodes."""

    graph: Graph
    twin: Graph
    pairs: dict[Node | None, list[Pair]] = field(default_factory=dict)  # by the value's producer
    nodes: dict[Node, Node] = field(default_factory=dict)  # whose results are aligned
    rounded_inputs: list[Pair] = field(default_factory=list)  # that only the twin quantizes


class Alignment:
    """The pairs of two programs. `mapping` renames values, or with None leaves them out."""

    def __init__(self, program: Program, other: Program, mapping: Mapping[str, str | None]) -> None:
        self.program, self.other, self.mapping = program, other, mapping
        self.pairs: list[Pair] = []
        self.matches: dict[tuple[Graph, Graph], GraphMatch] = {}
        self.by_position: list[tuple[Value, Value]] = []  # inputs and outputs whose names differ
        self._values = _by_name(program.graph)
        self.inputs = self._pair_inputs()
        self.is_piece = any(value.producer for value in self.inputs.values())
        self.main = self._match(program.graph, other.graph)
        if len(self.pairs) == len(self.main.rounded_inputs):
            raise InputError(
                "The models have no computed value of the same name, and their outputs cannot be "
                f"paired: {listing(v.name for v in program.graph.outputs) or 'none'} against "
                f"{listing(v.name for v in other.graph.outputs) or 'none'}. "
                "Pass mapping={name in the first: name in the second}."
            )

    def twin_name(self, value: Value) -> str | None:
        return self.mapping.get(value.name, value.name)

    @property
    def missing_outputs(self) -> list[Value]:
        """The reference's outputs that the other model does not compute, unless it is a piece."""
        paired = {pair.value for pair in self.pairs}
        outputs = () if self.is_piece else self.program.graph.outputs
        return [v for v in outputs if v not in paired and self.twin_name(v) is not None]

    def _pair_inputs(self) -> dict[Value, Value]:
        """The reference's value for each input of the other. It is a computed one for a piece."""
        sources = {self.twin_name(value): value for value in self._values.values()}
        sources |= {twin: self._values[n] for n, twin in self.mapping.items() if n in self._values}
        found = {
            twin: value
            for twin in self.other.graph.inputs
            if (value := sources.get(twin.name)) and (value.is_input or twin.tensor is None)
        }
        spare = [v for v in required_inputs(self.program.graph) if v not in found.values()]
        unfed = [twin for twin in required_inputs(self.other.graph) if twin not in found]
        if len(spare) == len(unfed):
            self.by_position += zip(spare, unfed, strict=True)
            found.update(zip(unfed, spare, strict=True))
        return found

    def _match(self, graph: Graph, twin: Graph) -> GraphMatch:
        match = self.matches[graph, twin] = GraphMatch(graph, twin)
        is_main = graph is self.program.graph
        twins = self._twins(graph, twin, is_main)
        names = _by_name(graph)
        taken = {*twins.values(), *(v for v in twin.values() if v.name in names)}

        def add(pairs: list[Pair], value: Value, twin: Value, forms: tuple[Form, ...]) -> None:
            is_output = is_main and value.is_output
            ends = find_ends(forms, twin if is_output else None)
            pairs.append(Pair(len(self.pairs), value, twin, is_output, forms, ends))
            self.pairs.append(pairs[-1])

        def add_results(node: Node | None, values: Sequence[Value]) -> None:
            forms = [_forms(value, twins[value], taken, is_main) for value in values]
            if node and values and (counterpart := forms[0][0].value.producer):
                match.nodes[node] = counterpart
                for bodies in self._bodies(node, counterpart):
                    if bodies not in self.matches:
                        self._match(*bodies)
            for value, found in zip(values, forms, strict=True):
                add(match.pairs.setdefault(node, []), value, twins[value], found)

        for own, value in self.inputs.items() if is_main else ():
            is_fed = value.is_input and value.tensor is None and value not in twins
            if is_fed and self.twin_name(value) and (forms := _forms(value, own, taken, True))[1:]:
                add(match.rounded_inputs, value, own, forms)
        for node in topological_order(graph):
            add_results(node, [value for value in node.results if value in twins])
        add_results(None, [value for value in twins if value.producer is None])
        return match

    def _twins(self, graph: Graph, twin: Graph, is_main: bool) -> dict[Value, Value]:
        known = _by_name(twin)
        values = [v for v in graph.values() if is_computed(v) or (is_main and v.is_output)]
        twins = {
            value: found
            for value in values
            if (found := known.get(self.twin_name(value)))
            if found.is_output or not found.is_input
        }
        if graph is not twin:
            unmapped = [value for value in values if value.name not in self.mapping]
            twins = find_renamed(graph, twin, unmapped, twins)
        if is_main:
            return twins | self._renamed_outputs(twins)
        by_position = zip(graph.outputs, twin.outputs, strict=False)
        return {
            value: result
            for value, result in by_position
            if value.graph is graph and result.graph is twin and value.producer and result.producer
            if value.name not in self.mapping
        } | twins

    def _renamed_outputs(self, twins: Mapping[Value, Value]) -> dict[Value, Value]:
        """Outputs pair with outputs, even where a name lives on inside the other model."""
        outputs = dict.fromkeys(self.program.graph.outputs)
        taken = {twins.get(value) for value in outputs}
        spare = [twin for twin in dict.fromkeys(self.other.graph.outputs) if twin not in taken]
        unpaired = [
            value
            for value in outputs
            if value.name not in self.mapping and not (value in twins and twins[value].is_output)
        ]
        if self.is_piece or len(spare) != len(unpaired):
            return {}
        self.by_position += zip(unpaired, spare, strict=True)
        return dict(zip(unpaired, spare, strict=True))

    def _bodies(self, node: Node, twin: Node) -> Iterator[tuple[Graph, Graph]]:
        function, twin_function = self.program.function_for(node), self.other.function_for(twin)
        if function and twin_function:
            yield function.graph, twin_function.graph
        elif node.subgraphs and node.op_type == twin.op_type:
            for name, body in node.attributes.items():
                if isinstance(body, Graph) and isinstance(twin.attributes.get(name), Graph):
                    yield body, twin.attributes[name]


def is_computed(value: Value) -> bool:
    return value.producer is not None and not is_op(value.producer, "Constant")


def _forms(value: Value, twin: Value, taken: Container[Value], is_main: bool) -> tuple[Form, ...]:
    """What the reference quantizes too is compared as it is."""
    is_real = value not in encodings(graph_of(value)) and (
        value.dtype is None or is_float(value.dtype)
    )
    if not is_real or any(map(is_quantizer, value.consumers)):
        return (Form(twin),)
    return find_forms(twin, taken, rounds_again=not (is_main and value.is_output))


def checked_mapping(
    program: Program, other: Program, mapping: Mapping[str, str | None] | None
) -> dict[str, str | None]:
    if mapping is None:
        return {}
    if not isinstance(mapping, Mapping):
        raise InputError(
            "mapping= takes a dictionary from the first model's value names to the second's, "
            f"not {a_type(mapping)}."
        )
    first, second = names_in(program).value, names_in(other).value
    return {
        first(name, "value of the first model").name: twin
        and second(twin, "value of the second model").name
        for name, twin in mapping.items()
    }


def _by_name(graph: Graph) -> dict[str | None, Value]:
    return {value.name: value for value in graph.values()}
