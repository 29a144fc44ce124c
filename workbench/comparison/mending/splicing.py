"""The other model, with some pieces of the reference in the place of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.comparison.forms import Form
from workbench.comparison.mending.links import Link
from workbench.comparison.mending.pieces import Choice, Piece, Pieces
from workbench.ir import DType, Graph, Node, Program, Value, graph_of, is_op, is_used, scopes_of
from workbench.ir.copying import copy_node
from workbench.ir.dtypes import dtype_code, dtype_name, stored_bits
from workbench.ir.editing import bypass
from workbench.ops import Trait, traits_of
from workbench.passes.rewrite import Log, rename_shadows
from workbench.passes.simplify.cleanup import remove_dead
from workbench.structure.quantization import DEQUANTIZE, QUANTIZE, Encoding, is_dequantizer

_ANY_WIDTH_OPSET = 21  # Before it, only ONNX Runtime's own conversions take 4 or 16 bits.
_REQUANTIZED = "Conv", "ConvTranspose", "Gemm"


def splice(pieces: Pieces, choice: Choice) -> Program:
    """It has the other model's inputs and outputs, and shares its weights with the two."""
    chosen = [pieces.all[index] for index in sorted(choice)]
    wholes = {node for piece in chosen for node in piece.needed if node.subgraphs}
    outermost = [
        piece
        for piece in chosen
        if wholes.isdisjoint(graph.parent for graph in scopes_of(graph_of(piece.node)))
    ]
    return _Splice(pieces).apply(outermost)


class _Splice:
    def __init__(self, pieces: Pieces) -> None:
        self._pieces, self._dtypes = pieces, pieces.dtypes
        self._theirs: dict[Any, Any] = {}  # the copy of each part of the other model
        self._own: dict[Any, Any] = {}  # and of the reference
        self._program = pieces.other.copy(self._theirs)

    def apply(self, chosen: Sequence[Piece]) -> Program:
        graph, links = self._program.graph, [link for piece in chosen for link in piece.links]
        defaults = [v for v in self._pieces.other.graph.inputs if v not in self._pieces.varying]
        nodes = list(dict.fromkeys(node for piece in chosen for node in piece.needed))
        read = dict.fromkeys(value for piece in chosen for value in piece.inputs)
        restored = {link.value for link in links}
        self._copy(nodes, {v: self._taken_over(v) for v in read if v not in restored})
        for link in links:
            self._hand_back(link)
        remove_dead(graph, Log())
        for value in (self._theirs[v] for v in defaults if is_used(v)):
            if not is_used(value):  # a weight that was listed as an input
                graph.remove_input(value)
                graph.remove_initializer(value)
        self._give_names(nodes, links)
        rename_shadows(graph, Log())
        for domain in {node.domain for node in graph.all_nodes()}:
            self._program.opsets.setdefault(domain, self._pieces.reference.opsets.get(domain, 1))
        return self._program

    # The reference's nodes

    def _copy(self, nodes: Sequence[Node], given: dict[Value, Value]) -> None:
        self._own.update(given)
        outputs: dict[Node, list[Value | None]] = {}
        for node in nodes:
            outputs[node] = [value and self._blank(value) for value in node.outputs]
            for value, copy in zip(node.outputs, outputs[node], strict=True):
                if value:
                    self._own.setdefault(value, copy)
        for node in nodes:
            for value in node.operands:
                if value not in self._own:
                    self._own[value] = self._weight(value)
            graph = self._graph_for(node)
            name = graph.fresh_name(node.name or node.op_type)
            self._shield(copy_node(node, graph, self._own, name=name, outputs=outputs[node]))

    def _graph_for(self, item: Node | Value) -> Graph:
        graph: Graph = self._theirs[self._pieces.graphs[graph_of(item)]]
        return graph

    def _blank(self, value: Value) -> Value:
        graph = self._graph_for(value)
        return graph.add_value(graph.fresh_name(value.name))

    def _weight(self, value: Value) -> Value:
        """One that the other model has kept as it was is not stored twice."""
        assert value.tensor is not None
        for twin in self._pieces.other.values_by_name().get(value.name, ()):
            is_near = twin.graph is self._pieces.graphs[graph_of(value)]
            if is_near and twin.tensor and twin.tensor.type == value.tensor.type:
                arrays = twin.tensor.numpy(), value.tensor.numpy()
                if arrays[0] is arrays[1] or np.array_equal(*arrays):
                    kept: Value = self._theirs[twin]
                    return kept
        weight = self._blank(value)
        weight.tensor = value.tensor
        return weight

    def _shield(self, node: Node) -> None:
        """ONNX Runtime quantizes the float weights of such a node if it reads a DequantizeLinear.

        It leaves them alone behind a Sum of one operand, whereas it sees through an Identity.
        """
        if is_op(node, *_REQUANTIZED) and is_dequantizer(node.operands[0].producer):
            node.set_input(0, _add(graph_of(node), "Sum", node.operands[:1], "real"))

    # The seams

    def _taken_over(self, value: Value) -> Value:
        """What the other model computes for a value, in the dtype of the reference."""
        link = self._pieces.links[value]
        form = link.handed_over
        data, dtype = self._theirs[form.value], self._dtypes.get(form.value)
        if form.encoding:
            known = {each.value for each in link.forms}
            readers = filter(is_dequantizer, form.value.consumers)
            real = next((n.results[0] for n in readers if n.results[0] in known), None)
            data = self._theirs[real] if real else self._conversion(DEQUANTIZE, data, form)
            dtype = form.encoding.arrays()[0].dtype
        return _cast(data, dtype, self._dtypes.get(value))

    def _hand_back(self, link: Link) -> None:
        """Let the other model's nodes go on from the reference's value, and its outputs be that."""
        data, dtype = self._own[link.value], self._dtypes.get(link.value)
        first, *later = link.forms
        for form in link.forms:
            for node in self._theirs[form.value].consumers:
                if Trait.READS_ONLY_SHAPES in traits_of(node) and not node.inputs[1:]:
                    node.set_input(0, data)
        for form in later:
            if form.value.is_output and not form.encoding:
                self._redefine(
                    form, _cast(data, dtype, self._dtypes.get(form.value)), readers=False
                )
        if first.encoding:
            real = _cast(data, dtype, first.encoding.arrays()[0].dtype)
            self._redefine(first, self._conversion(QUANTIZE, real, first))
        else:
            self._redefine(first, _cast(data, dtype, self._dtypes.get(first.value)))

    def _redefine(self, form: Form, source: Value, *, readers: bool = True) -> None:
        value = self._theirs[form.value]
        graph, node = graph_of(value), value.producer
        slot = node.outputs.index(value)
        graph.detach_output(value)
        if not readers:
            graph.replace_all_uses(value, node.outputs[slot], outputs=False)
        copy = graph.add_node("Identity", [source], outputs=[value])
        if bypass(copy, source):
            self._theirs[form.value] = source

    def _conversion(self, op_type: str, data: Value, form: Form) -> Value:
        assert form.encoding is not None
        graph, dtype = graph_of(data), self._dtypes.get(form.value, np.dtype(np.uint8))
        scale, zero_point = (self._theirs.get(value) for value in form.encoding[:2])
        if zero_point is None and op_type == QUANTIZE:
            zeros = np.zeros(form.encoding.arrays()[0].shape, dtype)
            zero_point = graph.add_initializer(graph.fresh_name("zero_point"), zeros)
        is_foreign = stored_bits(dtype) != 8 and self._program.opsets[""] < _ANY_WIDTH_OPSET
        return _add(
            graph,
            op_type,
            list(filter(None, [data, scale, zero_point])),
            "quantized" if op_type == QUANTIZE else "dequantized",
            domain="com.microsoft" if is_foreign else "",
            **_layout(form.encoding),
        )

    # Names

    def _give_names(self, nodes: Sequence[Node], links: Sequence[Link]) -> None:
        """The reference's own, so that the result can be compared with it and mended again."""
        graph = self._program.graph
        for link in links:
            for held in (self._theirs[form.value] for form in link.forms):
                is_in_the_way = held.name == link.value.name and held is not self._own[link.value]
                if is_in_the_way and held.graph and not held.is_output:
                    held.name = graph.fresh_name(f"{held.name}_narrow")
        values = {(scope, value.name) for scope in graph.walk() for value in scope.values()}
        names = {node.name for node in graph.all_nodes()}
        for node in nodes:
            if self._own[node].graph and node.name not in names:
                self._own[node].name = node.name
                names.update(filter(None, [node.name]))
            for value in (*node.operands, *node.results):
                copy = self._own[value]
                is_copy = copy.tensor is not None or copy.producer is self._own[node]
                is_free = copy.graph and (copy.graph, value.name) not in values
                if is_copy and is_free and not (copy.is_output or copy.is_input):
                    copy.name = value.name
                    values.add((copy.graph, value.name))


def _layout(encoding: Encoding) -> dict[str, int]:
    if encoding.arrays()[0].size == 1:
        return {}
    blocks = {"block_size": encoding.block_size} if encoding.block_size else {}
    return {"axis": encoding.axis, **blocks}


def _cast(data: Value, dtype: DType | None, wanted: DType | None) -> Value:
    if dtype is None or wanted is None or dtype == wanted:
        return data
    return _add(graph_of(data), "Cast", [data], dtype_name(wanted), to=dtype_code(wanted))


def _add(graph: Graph, op_type: str, inputs: Sequence[Value], suffix: str, **options: Any) -> Value:
    name = graph.fresh_name(f"{inputs[0].name}_{suffix}")
    label = graph.fresh_name(f"{name}_{op_type}")
    return graph.add_node(op_type, inputs, name=label, outputs=[name], **options).results[0]
