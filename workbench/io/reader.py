"""From ONNX's messages to the IR."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import onnx
from google.protobuf.message import Message
from onnx import AttributeProto

from workbench.errors import LoadError
from workbench.io import attributes
from workbench.io.calls import check_calls
from workbench.io.external import DataFolder
from workbench.io.fields import (
    GraphOrigin,
    ValueOrigin,
    read_domain,
    read_metadata,
    read_opsets,
    text,
    texts,
)
from workbench.io.tensors import ExternalTensor, SparseTensor, StoredTensor, read_tensor
from workbench.io.value_types import type_from_proto
from workbench.ir import AttributeRef, Function, Graph, Program, Value
from workbench.support import collector_paused

__all__ = ["from_proto", "function_from_proto", "take_program", "type_from_proto"]

MAX_NESTING = 30
"""How deep subgraphs may lie. Protobuf itself gives up a few levels further down."""

M = TypeVar("M", bound=Message)


def from_proto(proto: onnx.ModelProto, folder: str | os.PathLike[str] | None = None) -> Program:
    """Read a message, which stays the caller's own. Its external data lies in `folder`."""
    if not proto.HasField("graph"):
        raise LoadError("The ModelProto has no graph. Its file may be empty or truncated.")
    return take_program(_copy(proto), None if folder is None else DataFolder(Path(folder)))


def function_from_proto(proto: onnx.FunctionProto) -> Function:
    """Read a function, which stays the caller's own."""
    return _take_function(_copy(proto), None)


@collector_paused()
def take_program(proto: onnx.ModelProto, data: DataFolder | None) -> Program:
    """Read a message and empty it. Nothing refers to it afterwards, so its memory is freed."""
    graph = _GraphReader(data).take_graph(proto.graph)
    functions = [_take_function(function, data) for function in proto.functions]
    _inline_training_data(proto, data)
    proto.ClearField("graph")
    proto.ClearField("functions")
    program = Program(
        graph,
        read_opsets(proto) or ({"": 1} if 0 < proto.ir_version < 3 else {}),
        {function.key: function for function in functions},
        name=graph.name or "model",
        ir_version=proto.ir_version or None,
        producer=text(proto.producer_name),
        doc=text(proto.doc_string),
        metadata=read_metadata(proto),
        extras=proto.SerializeToString(),
    )
    check_calls(program)
    return program


class _GraphReader:
    """Builds one graph, and resolves its names in the graphs around it."""

    def __init__(self, data: DataFolder | None, outer: _GraphReader | None = None) -> None:
        self.graph = Graph()
        self._data = data
        self._values: dict[str, Value] = {}
        self._scopes: list[dict[str, Value]] = [self._values, *(outer._scopes if outer else ())]
        if len(self._scopes) > MAX_NESTING + 1:
            raise LoadError(f"The model's subgraphs are nested beyond the limit of {MAX_NESTING}.")

    def take_graph(self, proto: onnx.GraphProto) -> Graph:
        for info in proto.input:
            self.graph.add_input(self._define(text(info.name)), type_from_proto(info.type))
        tensors: list[StoredTensor | SparseTensor] = [
            *(read_tensor(tensor, self._data) for tensor in proto.initializer),
            *(SparseTensor(tensor, self._data) for tensor in proto.sparse_initializer),
        ]
        for tensor in tensors:
            value = self._values.get(tensor.name)
            if value is None or value.tensor is not None:
                value = self._define(tensor.name)
            value.tensor = tensor
        proto.ClearField("initializer")
        proto.ClearField("sparse_initializer")
        self._take_nodes(proto)
        self.graph.set_outputs([self._find(text(info.name)) for info in proto.output])
        self._declare(proto.output)
        return self._finish(proto)

    def take_body(self, proto: onnx.FunctionProto) -> Graph:
        for name in texts(proto.input):
            self.graph.add_input(self._define(name))
        self._take_nodes(proto)
        self.graph.set_outputs([self._find(name) for name in texts(proto.output)])
        return self._finish(proto)

    def take_attributes(self, protos: Iterable[AttributeProto]) -> dict[str, Any]:
        return {text(proto.name): self._take_attribute(proto) for proto in protos}

    def _finish(self, proto: onnx.GraphProto | onnx.FunctionProto) -> Graph:
        graph = self.graph
        self._declare(proto.value_info)
        for name, value in self._values.items():
            value.extras = ValueOrigin(name, value.type)
        graph.name, graph.doc = text(proto.name), text(proto.doc_string)
        graph.metadata = read_metadata(proto)
        graph.extras = GraphOrigin(
            proto.SerializeToString(),
            isinstance(proto, onnx.FunctionProto),
            weakref.ref(graph),
            graph.version,
            frozenset(self._values),
        )
        return graph

    def _define(self, name: str) -> Value:
        value = self._values[name] = self.graph.add_value(name)
        return value

    def _find(self, name: str) -> Value:
        for scope in self._scopes:
            if name in scope:
                return scope[name]
        return self._define(name)

    def _declare(self, infos: Iterable[onnx.ValueInfoProto]) -> None:
        for info in infos:
            value = self._values.get(text(info.name))
            if value is not None and value.type is None:
                value.type = type_from_proto(info.type)

    def _take_nodes(self, proto: onnx.GraphProto | onnx.FunctionProto) -> None:
        nodes = [(node, texts(node.output)) for node in proto.node[:]]
        for _, outputs in nodes:  # First, so that a node may read what a later one makes.
            for name in outputs:
                if name and name not in self._values:
                    self._define(name)
        for node, outputs in nodes:
            self._take_node(node, outputs)
        nodes.clear()
        proto.ClearField("node")

    def _take_node(self, proto: onnx.NodeProto, output_names: list[str]) -> None:
        inputs = [self._find(name) if name else None for name in texts(proto.input)]
        settings = self.take_attributes(proto.attribute[:])
        outputs: dict[Value | int, Value | None] = {}
        for slot, name in enumerate(output_names):
            value = self._values[name] if name else None
            if value is not None and (value.is_defined or value in outputs):
                value = self._define(name)  # Defined twice: a fault that validation reports.
            outputs[value or slot] = value
        node = self.graph.add_node(
            text(proto.op_type),
            inputs,
            name=text(proto.name),
            domain=text(proto.domain),
            outputs=list(outputs.values()),
            attributes=settings,
        )
        node.overload, node.doc = text(proto.overload), text(proto.doc_string)
        if proto.metadata_props:
            node.metadata = read_metadata(proto)
        node.extras = proto.SerializeToString()

    def _take_attribute(self, proto: AttributeProto) -> Any:
        if proto.ref_attr_name:
            return AttributeRef(text(proto.ref_attr_name))
        kind = attributes.stored_kind(proto)
        if kind not in attributes.FIELDS:
            return None
        field: Any = attributes.FIELDS[kind]
        stored = getattr(proto, field)
        if kind in attributes.LIST_FIELDS:
            attribute = tuple(map(self._take_item, stored[:]))
        else:
            attribute = self._take_item(stored)
        if field in ("t", "tensors", "sparse_tensor", "sparse_tensors", "g", "graphs"):
            proto.ClearField(field)
        return attribute

    def _take_item(self, item: Any) -> Any:
        match item:
            case int() | float():
                return item
            case bytes():
                return attributes.decode(item)
            case onnx.TensorProto():
                return read_tensor(item, self._data)
            case onnx.SparseTensorProto():
                return SparseTensor(item, self._data)
            case onnx.GraphProto():
                return _GraphReader(self._data, self).take_graph(item)
        return type_from_proto(item)


def _take_function(proto: onnx.FunctionProto, data: DataFolder | None) -> Function:
    reader = _GraphReader(data)
    defaults = dict.fromkeys(texts(proto.attribute)) | reader.take_attributes(proto.attribute_proto)
    graph = reader.take_body(proto)
    opsets, overload = read_opsets(proto), text(proto.overload)
    return Function(graph.name, read_domain(proto), graph, opsets, defaults, overload)


def _inline_training_data(proto: onnx.ModelProto, data: DataFolder | None) -> None:
    """Training graphs only ride along, so they must not refer to a file that a save replaces."""
    for info in proto.training_info:
        for tensor in (*info.initialization.initializer, *info.algorithm.initializer):
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                tensor.raw_data = bytes(ExternalTensor(tensor, data).fetch())


def _copy(proto: M) -> M:
    copy = type(proto)()
    copy.CopyFrom(proto)
    return copy
