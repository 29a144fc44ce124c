"""The tensors at which one model's nodes can take over from the other's."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from workbench.analysis import infer_types
from workbench.comparison.alignment import Alignment, Pair
from workbench.comparison.forms import Form, readers_of
from workbench.ir import DType, Program, TensorType, Value, is_float, is_op, ordering
from workbench.structure import is_random
from workbench.structure.quantization import is_dequantizer

DTypes = Mapping[Value, DType]


@dataclass(frozen=True, eq=False)
class Link:
    """A value of the reference, and its forms in the other model in the order of computation."""

    value: Value
    forms: tuple[Form, ...]
    pair: Pair | None = None  # An input that is not rounded has none.

    @property
    def is_quantized(self) -> bool:
        return any(form.encoding for form in self.forms)

    @property
    def repeats_a_rounding(self) -> bool:
        """It has the levels of what it was copied from, and rounds once that is restored."""
        return self.is_quantized and self.pair is not None and self.pair.rounding is None

    @property
    def handed_over(self) -> Form:
        """The form that a restored node reads while the tensor's own node is not restored.

        A quantized node keeps the rounding of its result, or a runtime would compute it in floats.
        """
        first, values = self.forms[0], {form.value for form in self.forms}
        node = first.value.producer
        if first.encoding or node is None or readers_of(first, values):
            return first
        is_alike = self.value.producer is not None and self.value.producer.op_type == node.op_type
        if is_alike and not any(is_dequantizer(value.producer) for value in node.operands):
            return first
        return next((form for form in self.forms if form.encoding), first)

    @property
    def is_rounded_by_its_node(self) -> bool:
        """Whether the rounding stays until the tensor's own node is restored with its readers."""
        return self.handed_over.encoding is not None


def find_links(
    alignment: Alignment, dropped: Container[int], dtypes: DTypes, varying: Container[Value]
) -> dict[Value, Link]:
    """By the reference's value. Only what is `varying` in both models is joined."""
    pairs = [pair for pair in alignment.pairs if pair.index not in dropped]
    taken = {form.value for pair in pairs for form in pair.forms}
    found = [Link(pair.value, _with_uncast(pair, taken, dtypes), pair) for pair in pairs]
    found += [Link(value, (Form(twin),)) for value, twin in _inputs(alignment)]
    links: dict[Value, Link] = {}
    claimed: set[Value] = set()
    for link in found:
        forms = [form.value for form in link.forms]
        is_free = link.value not in links and claimed.isdisjoint(forms)
        if is_free and link.value in varying and forms[0] in varying and _converts(link, dtypes):
            links[link.value] = link
            claimed.update(forms)
    return links


def _inputs(alignment: Alignment) -> Iterator[tuple[Value, Value]]:
    yield from ((value, twin) for twin, value in alignment.inputs.items())
    for graph, twin in alignment.matches:
        if graph.parent and len(graph.inputs) == len(twin.inputs):
            yield from zip(graph.inputs, twin.inputs, strict=True)


def _with_uncast(pair: Pair, taken: Container[Value], dtypes: DTypes) -> tuple[Form, ...]:
    """A float16 model gives an output's name to a Cast, while its own nodes read what is cast."""
    node = pair.forms[0].value.producer
    if node and is_op(node, "Cast") and not is_op(pair.value.producer, "Cast"):
        source = node.operands[0]
        is_spare = source not in taken and source.producer and source.graph is node.graph
        if is_spare and source in dtypes and is_float(dtypes[source]):
            return Form(source), *pair.forms
    return pair.forms


def _converts(link: Link, dtypes: DTypes) -> bool:
    """A sequence, or a value of unknown type, is joined only where there is no way around it."""
    first = link.forms[0]
    if link.value in dtypes and (first.encoding or first.value in dtypes):
        return True
    return link.value.producer is None or link.value.is_output


def dtypes_of(program: Program, feed: Mapping[str, Any]) -> dict[Value, DType]:
    """Of the tensors whose dtype is known, also in the branches that this feed does not take."""
    has_bodies = any(node.subgraphs for node in program.graph.nodes)
    inferred = [infer_types(program)] if has_bodies else []
    return {
        value: type.dtype
        for types in (*inferred, infer_types(program, feed))
        for value, type in types.items()
        if isinstance(type, TensorType) and type.dtype is not None
    }


def varying_values(program: Program, fed: Container[str]) -> set[Value]:
    """All but the weights, and what is computed from those alone. `fed` inputs are no weights."""
    varying: set[Value] = set()
    for graph in program.graph.walk():
        varying.update(v for v in graph.inputs if v.tensor is None or v.name in fed)
        for node in ordering(graph).nodes:
            if node.subgraphs or is_random(node) or not varying.isdisjoint(node.operands):
                varying.update(node.results)
    return varying
