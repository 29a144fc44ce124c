"""From the IR to ONNX's messages."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto

from workbench.errors import GraphError
from workbench.io import attributes as kinds
from workbench.io.declarations import declare_body, declare_graph
from workbench.io.fields import (
    is_unedited,
    patch_domain,
    patch_metadata,
    patch_opsets,
    patch_text,
    patch_texts,
    text,
)
from workbench.io.tensors import (
    SparseTensor,
    WeightHook,
    encode,
    leave_out,
    write_sparse,
    write_tensor,
)
from workbench.io.value_types import patch_type, type_from_proto, type_to_proto
from workbench.ir import (
    DEFAULT_OPSET,
    AttributeRef,
    Function,
    Graph,
    Node,
    Program,
    TensorType,
    Value,
    ValueType,
)
from workbench.ir.order import ordering
from workbench.ir.schemas import schema_of

__all__ = ["WeightHook", "leave_out", "node_to_proto", "outline", "to_proto", "type_to_proto"]

ONNX_ERRORS = (
    onnx.shape_inference.InferenceError, onnx.checker.ValidationError, DecodeError,
    ValueError, IndexError, RuntimeError,  # What other C++ exceptions become.
)  # fmt: skip


def to_proto(
    program: Program, *, weight: WeightHook | None = None, sort: bool = False
) -> onnx.ModelProto:
    """The message for a program, with its weights inline.

    `weight(tensor, message)` sees each dense numeric tensor before its data is written, and returns
    True to leave the data out. Edited graphs are written in topological order; `sort` orders
    the others too.
    """
    proto = _write_model(program, weight, sort)
    if not is_unedited(program.graph) and not all(map(_is_complete, program.graph.outputs)):
        _infer_outputs(program, proto)
    return proto


def outline(program: Program) -> onnx.ModelProto:
    """The message that ONNX's checker and inference need: in order, and without large weights."""
    return _write_model(program, leave_out, sort=True, dense=True)


def node_to_proto(
    node: Node,
    attributes: Mapping[str, Any] | None = None,
    *,
    weight: WeightHook | None = None,
    opsets: Mapping[str, int] | None = None,
) -> onnx.NodeProto:
    """The message for one node. `attributes` stands in for the node's own."""
    proto = onnx.NodeProto()
    settings = node.attributes if attributes is None else attributes
    _Writer(opsets or {}, weight, sort=True).node(node, settings, proto)
    return proto


def lowest_ir_version(opsets: Mapping[str, int], *, has_functions: bool = False) -> int:
    """The oldest version of the format that has these opsets, and constant initializers."""
    imports = [onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    for_opsets = int(onnx.helper.find_min_ir_version_for(imports, ignore_unknown=True))
    return max(for_opsets, 10 if has_functions else 4)


def _write_model(
    program: Program, weight: WeightHook | None, sort: bool, dense: bool = False
) -> onnx.ModelProto:
    proto = onnx.ModelProto.FromString(program.extras or b"")
    is_as_loaded = all(map(is_unedited, program.top_graphs()))
    opsets = program.opsets if is_as_loaded else _with_imports(program.opsets, program.all_nodes())
    if proto.opset_import or opsets != {"": 1} or not is_as_loaded:  # IR 1 and 2 had no imports.
        patch_opsets(proto, opsets)
    if program.ir_version is not None or not is_as_loaded:
        proto.ir_version = _ir_version(program, opsets)
    patch_text(proto, "producer_name", program.producer)
    patch_text(proto, "doc_string", program.doc)
    patch_metadata(proto, program.metadata)
    _Writer(opsets, weight, sort, dense).graph(program.graph, proto.graph)
    for function in program.functions.values():
        writer = _Writer({**opsets, **function.opsets}, weight, sort, dense)
        writer.function(function, proto.functions.add())
    return proto


def _with_imports(
    opsets: Mapping[str, int], nodes: Iterable[Node], outer: Mapping[str, int] | None = None
) -> dict[str, int]:
    """`opsets`, and the domains that nodes use without an import."""
    defaults = {"": DEFAULT_OPSET, **(outer or {})}
    used = dict.fromkeys(node.domain for node in nodes)
    return {**opsets, **{name: defaults.get(name, 1) for name in used if name not in opsets}}


def _ir_version(program: Program, opsets: Mapping[str, int]) -> int:
    if program.ir_version is None:
        return lowest_ir_version(opsets, has_functions=bool(program.functions))
    if program.ir_version < 4 and not is_unedited(program.graph):
        graphs = program.graph.walk()
        has_constants = any(value.is_constant for graph in graphs for value in graph.initializers)
        return 4 if has_constants else 3  # Until 4, each initializer had to be an input too.
    return program.ir_version


def _is_complete(value: Value) -> bool:
    if isinstance(value.type, TensorType):
        return value.dtype is not None and value.shape is not None
    return value.type is not None


def _infer_outputs(program: Program, proto: onnx.ModelProto) -> None:
    """ONNX wants a type and a rank for each output of the main graph."""
    with contextlib.suppress(*ONNX_ERRORS):  # What stays unknown, validation reports.
        inferred = onnx.shape_inference.infer_shapes(outline(program), data_prop=True).graph.output
        for value, info, found in zip(
            program.graph.outputs, proto.graph.output, inferred, strict=True
        ):
            if not _is_complete(value) and (type := type_from_proto(found.type)):
                patch_type(info.type, type)


@dataclass(frozen=True)
class _Writer:
    """Fills empty messages with graphs and nodes that share one set of opsets."""

    opsets: Mapping[str, int]
    weight: WeightHook | None
    sort: bool
    dense: bool = False
    """Write sparse initializers as dense: ONNX's inference lets no operator read a sparse one."""

    def graph(self, graph: Graph, proto: onnx.GraphProto) -> None:
        self._open(graph, proto)
        patch_text(proto, "name", graph.name)
        for value in graph.initializers:
            if isinstance(value.tensor, SparseTensor) and not self.dense:
                write_sparse(value.tensor, proto.sparse_initializer.add(), value.name)
            elif value.tensor is not None:
                write_tensor(value.tensor, proto.initializer.add(), self.weight, value.name)
        self._nodes(graph, proto)
        declare_graph(graph, proto)

    def function(self, function: Function, proto: onnx.FunctionProto) -> None:
        graph = function.graph
        self._open(graph, proto)
        patch_text(proto, "name", function.name)
        patch_text(proto, "overload", function.overload)
        patch_domain(proto, function.domain)
        nodes = () if is_unedited(graph) else graph.all_nodes()
        patch_opsets(proto, _with_imports(function.opsets, nodes, self.opsets))
        patch_texts(proto.input, _names(graph.inputs))
        patch_texts(proto.output, _names(graph.outputs))
        defaults = {name: item for name, item in function.attributes.items() if item is not None}
        patch_texts(proto.attribute, [name for name in function.attributes if name not in defaults])
        self._attributes(defaults, proto.attribute_proto, function.name)
        for value in graph.initializers:  # A function has no place for them.
            constant = proto.node.add(op_type="Constant", output=[value.name])
            self._attributes({"value": value.tensor}, constant.attribute, function.name)
        self._nodes(graph, proto)
        declare_body(graph, proto)

    def node(self, node: Node, settings: Mapping[str, Any], proto: onnx.NodeProto) -> None:
        if node.extras is not None:
            proto.MergeFromString(node.extras)
        patch_texts(proto.input, _names(node.inputs))
        patch_texts(proto.output, _names(node.outputs))
        patch_text(proto, "name", node.name)
        patch_text(proto, "op_type", node.op_type)
        patch_text(proto, "overload", node.overload)
        patch_text(proto, "doc_string", node.doc)
        patch_domain(proto, node.domain)
        patch_metadata(proto, node.metadata)
        if settings or proto.attribute:
            self._attributes(settings, proto.attribute, node)

    def _open(self, graph: Graph, proto: onnx.GraphProto | onnx.FunctionProto) -> None:
        proto.SetInParent()
        is_function = isinstance(proto, onnx.FunctionProto)
        if graph.extras is not None and graph.extras.is_function == is_function:
            proto.MergeFromString(graph.extras.shell)
        patch_text(proto, "doc_string", graph.doc)
        patch_metadata(proto, graph.metadata)

    def _nodes(self, graph: Graph, proto: onnx.GraphProto | onnx.FunctionProto) -> None:
        as_loaded = is_unedited(graph) and not self.sort
        for node in graph.nodes if as_loaded else ordering(graph).nodes:
            self.node(node, node.attributes, proto.node.add())

    def _attributes(self, settings: Mapping[str, Any], field: Any, owner: Node | str) -> None:
        pending = {name: item for name, item in settings.items() if item is not None}
        kept: list[tuple[str, Any, AttributeProto]] = []
        for proto in field[:]:
            name = text(proto.name)
            if name in pending:
                kept.append((name, pending.pop(name), proto))
            else:
                del field[len(kept)]
        added = [(name, item, field.add(name=name)) for name, item in pending.items()]
        for name, attribute, proto in kept + added:
            self._attribute(name, attribute, proto, owner)

    def _attribute(self, name: str, attribute: Any, proto: Any, owner: Node | str) -> None:
        stored = proto.type
        if isinstance(attribute, AttributeRef):
            patch_text(proto, "ref_attr_name", attribute.name)
            proto.type = stored or self._schema_kind(owner, name)
            return
        kind = stored if kinds.fits(attribute, stored) else self._kind(owner, name, attribute)
        if kind != stored or proto.ref_attr_name:
            for field in (*kinds.FIELDS.values(), "ref_attr_name"):
                proto.ClearField(field)
            proto.type, stored = kind, 0
        field = kinds.FIELDS[kind]
        if kind in kinds.LIST_FIELDS:
            self._list(attribute, getattr(proto, field), kinds.ITEM_KINDS[kind])
        elif isinstance(attribute, int | float | str | bytes):
            plain = encode(attribute) if isinstance(attribute, str) else attribute
            if not stored or proto.HasField(field) or getattr(proto, field) != plain:
                setattr(proto, field, plain)
        else:
            self._message(attribute, getattr(proto, field))

    def _list(self, items: tuple[Any, ...], field: Any, kind: int) -> None:
        if kind in (AttributeProto.INT, AttributeProto.FLOAT):
            field[:] = items
        elif kind == AttributeProto.STRING:
            field[:] = map(encode, items)
        else:
            del field[len(items) :]
            for index, item in enumerate(items):
                self._message(item, field[index] if index < len(field) else field.add())

    def _message(self, item: Any, proto: Any) -> None:
        if isinstance(item, Graph):
            self.graph(item, proto)
        elif isinstance(item, ValueType):
            if type_from_proto(proto) != item:
                patch_type(proto, item)
        elif isinstance(proto, onnx.SparseTensorProto):
            write_sparse(item, proto)
        else:
            write_tensor(item, proto, self.weight)

    def _kind(self, owner: Node | str, name: str, attribute: Any) -> int:
        """The schema decides where it can: `alpha=1` is a float, and `()` could be any list."""
        for kind in (self._schema_kind(owner, name), *kinds.FIELDS):
            if kinds.fits(attribute, kind):
                return kind
        raise GraphError(
            f"The attribute {name!r} of {owner} is {attribute!r}, which ONNX cannot store. Give a "
            "number, a string, an array, a Graph or a type, or a list of one of these."
        )

    def _schema_kind(self, owner: Node | str, name: str) -> int:
        schema: Any = schema_of(owner, self.opsets) if isinstance(owner, Node) else None
        declared = schema.attributes.get(name) if schema else None
        return 0 if declared is None else int(declared.type.value)


def _names(values: Iterable[Value | None]) -> list[str]:
    return ["" if value is None else value.name for value in values]
