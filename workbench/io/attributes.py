"""Which field of an `AttributeProto` holds which kind of attribute."""

from typing import Any

from onnx import AttributeProto

from workbench.io.tensors import SparseTensor
from workbench.ir import Graph, Tensor, ValueType

SINGLE_FIELDS: dict[int, str] = {
    AttributeProto.INT: "i",
    AttributeProto.FLOAT: "f",
    AttributeProto.STRING: "s",
    AttributeProto.TENSOR: "t",
    AttributeProto.SPARSE_TENSOR: "sparse_tensor",
    AttributeProto.GRAPH: "g",
    AttributeProto.TYPE_PROTO: "tp",
}
LIST_FIELDS: dict[int, str] = {
    AttributeProto.INTS: "ints",
    AttributeProto.FLOATS: "floats",
    AttributeProto.STRINGS: "strings",
    AttributeProto.TENSORS: "tensors",
    AttributeProto.SPARSE_TENSORS: "sparse_tensors",
    AttributeProto.GRAPHS: "graphs",
    AttributeProto.TYPE_PROTOS: "type_protos",
}
FIELDS = SINGLE_FIELDS | LIST_FIELDS
ITEM_KINDS = dict(zip(LIST_FIELDS, SINGLE_FIELDS, strict=True))

_ACCEPTED: dict[int, Any] = {
    AttributeProto.INT: int,
    AttributeProto.FLOAT: int | float,
    AttributeProto.STRING: str | bytes,
    AttributeProto.TENSOR: Tensor,
    AttributeProto.SPARSE_TENSOR: SparseTensor,
    AttributeProto.GRAPH: Graph,
    AttributeProto.TYPE_PROTO: ValueType,
}


def stored_kind(proto: AttributeProto) -> int:
    """The kind that a message holds. The oldest files do not say, and only set its field."""
    if proto.type:
        return proto.type
    present = {field.name for field, _ in proto.ListFields()}
    return next((kind for kind, field in FIELDS.items() if field in present), 0)


def fits(attribute: Any, kind: int) -> bool:
    """Whether the field for `kind` can hold an attribute."""
    if kind in LIST_FIELDS:
        accepted = _ACCEPTED[ITEM_KINDS[kind]]
        return isinstance(attribute, tuple) and all(isinstance(x, accepted) for x in attribute)
    return kind in _ACCEPTED and isinstance(attribute, _ACCEPTED[kind])


def decode(string: bytes) -> str | bytes:
    try:
        return string.decode()
    except UnicodeDecodeError:
        return string
