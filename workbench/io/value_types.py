"""Types, to and from `TypeProto`."""

from typing import Any

import onnx

from workbench.errors import GraphError, InputError
from workbench.io.fields import text
from workbench.ir import Dim, MapType, OpaqueType, OptionalType, SequenceType, TensorType, ValueType
from workbench.ir.dtypes import DType, dtype_code, dtype_from_code


def type_from_proto(proto: onnx.TypeProto) -> ValueType | None:
    """The type that a message declares, or None when it is empty."""
    match proto.WhichOneof("value"):
        case "tensor_type":
            return _read_tensor_type(proto.tensor_type, sparse=False)
        case "sparse_tensor_type":
            return _read_tensor_type(proto.sparse_tensor_type, sparse=True)
        case "sequence_type":
            return SequenceType(type_from_proto(proto.sequence_type.elem_type))
        case "optional_type":
            return OptionalType(type_from_proto(proto.optional_type.elem_type))
        case "map_type":
            entry = proto.map_type
            return MapType(_known_dtype(entry.key_type), type_from_proto(entry.value_type))
        case "opaque_type":
            return OpaqueType(text(proto.opaque_type.domain), text(proto.opaque_type.name))
    return None


def type_to_proto(type: ValueType | None) -> onnx.TypeProto:
    """The message for a type. It is empty for None."""
    proto = onnx.TypeProto()
    match type:
        case TensorType():
            _write_tensor_type(type, proto.sparse_tensor_type if type.sparse else proto.tensor_type)
        case SequenceType(element):
            proto.sequence_type.elem_type.CopyFrom(type_to_proto(element))
        case OptionalType(element):
            proto.optional_type.elem_type.CopyFrom(type_to_proto(element))
        case MapType(key, value):
            proto.map_type.key_type = 0 if key is None else dtype_code(key)
            proto.map_type.value_type.CopyFrom(type_to_proto(value))
        case OpaqueType(domain, name):
            proto.opaque_type.domain, proto.opaque_type.name = domain, name
    return proto


def patch_type(proto: onnx.TypeProto, type: ValueType) -> None:
    """Make `proto` declare `type`, keeping the denotations of it and of its dimensions."""
    patched = type_to_proto(type)
    if proto.denotation:
        patched.denotation = text(proto.denotation)
    old_dims, new_dims = proto.tensor_type.shape.dim, patched.tensor_type.shape.dim
    if len(old_dims) == len(new_dims):
        for old, new in zip(old_dims, new_dims, strict=True):
            if old.denotation:
                new.denotation = text(old.denotation)
    proto.CopyFrom(patched)


def _known_dtype(code: int) -> DType | None:
    try:
        return dtype_from_code(code) if code else None
    except InputError:
        return None  # Newer than the installed onnx. The model can still be drawn and saved.


def _read_tensor_type(proto: Any, *, sparse: bool) -> TensorType:
    shape = tuple(map(_read_dim, proto.shape.dim[:])) if proto.HasField("shape") else None
    return TensorType(_known_dtype(proto.elem_type), shape, sparse)


def _read_dim(dim: onnx.TensorShapeProto.Dimension) -> Dim:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None  # Some exporters write -1 for "any".
    return text(dim.dim_param) or None


def _write_tensor_type(type: TensorType, proto: Any) -> None:
    proto.elem_type = 0 if type.dtype is None else dtype_code(type.dtype)
    if type.shape is None:
        return
    proto.shape.SetInParent()
    for size in type.shape:
        dim = proto.shape.dim.add()
        if isinstance(size, str):
            dim.dim_param = size
        elif size is not None:
            if abs(size) >= 2**63:
                raise GraphError(f"ONNX cannot hold the type {type}: a size must be below 2**63.")
            dim.dim_value = size
