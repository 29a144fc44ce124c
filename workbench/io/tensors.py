"""Weights, to and from `TensorProto`. A weight is checked at once, and decoded on first use."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import SparseTensorProto, TensorProto, numpy_helper

from workbench.errors import InputError, LoadError
from workbench.io.external import DataFile, DataFolder, check_location
from workbench.io.fields import patch_text, text
from workbench.ir import Program, Tensor, TensorType
from workbench.ir.dtypes import STRING, DType, dtype_code, dtype_from_code, stored_bits
from workbench.ir.node import flatten

MAX_RANK = 64
MAX_TENSOR_BYTES = 2**40

WeightHook: TypeAlias = Callable[[Tensor, TensorProto], bool]
"""Given a weight and its message, which has no data yet. True means "leave the data out"."""

Bytes: TypeAlias = bytes | NDArray[np.uint8]


class StoredTensor(Tensor):
    """A tensor from a file. `shell` is its message, less any raw data."""

    def __init__(self, proto: TensorProto) -> None:
        self.name = text(proto.name)
        try:
            dtype = dtype_from_code(proto.data_type)
        except InputError:
            raise LoadError(
                f"The tensor {self.name!r} has the element type {proto.data_type}, which onnx "
                f"{onnx.__version__} does not know. The file is damaged, or needs a newer onnx."
            ) from None
        super().__init__(dtype, _checked_shape(self.name, proto.dims[:], dtype))
        self.shell: bytes = proto.SerializeToString()

    def _check_size(self, found: int, expected: int, unit: str) -> None:
        if found != expected:
            raise LoadError(
                f"The tensor {self.name!r} is declared as {self.type}, which takes {expected:,} "
                f"{unit}, but its data has {found:,}. The file is damaged: export it again."
            )

    def _decode(self, data: Bytes) -> NDArray[Any]:
        if stored_bits(self.dtype) < 8 or sys.byteorder == "big":
            code = dtype_code(self.dtype)
            packed = TensorProto(data_type=code, dims=self.shape, raw_data=bytes(data))
            return numpy_helper.to_array(packed)
        array = np.frombuffer(data, self.dtype).reshape(self.shape)
        return array if array.flags.aligned else array.copy()


class RawTensor(StoredTensor):
    """The array is a view of the bytes that were `raw_data`."""

    def __init__(self, proto: TensorProto) -> None:
        self.data: bytes = proto.raw_data
        proto.ClearField("raw_data")
        super().__init__(proto)
        self._check_size(len(self.data), self.nbytes, "bytes")

    def _read(self) -> NDArray[Any]:
        return self._decode(self.data)


class ListedTensor(StoredTensor):
    """The elements are listed in a field such as `float_data`, which stays in the shell."""

    def __init__(self, proto: TensorProto) -> None:
        super().__init__(proto)
        expected = self.size * 2 if self.dtype.kind == "c" else self.size
        if stored_bits(self.dtype) in (2, 4):
            expected = self.nbytes
        field = onnx.helper.tensor_dtype_to_field(proto.data_type)
        self._check_size(len(getattr(proto, field)), expected, "entries")

    def _read(self) -> NDArray[Any]:
        proto = TensorProto.FromString(self.shell)
        if self.dtype != STRING:
            return numpy_helper.to_array(proto)
        strings = [item.decode(errors="surrogateescape") for item in proto.string_data]
        return np.array(strings, STRING).reshape(self.shape)


class ExternalTensor(StoredTensor):
    """The data is in a file beside the model."""

    def __init__(self, proto: TensorProto, folder: DataFolder | None) -> None:
        entries = {text(entry.key): text(entry.value) for entry in proto.external_data}
        proto.ClearField("external_data")
        proto.ClearField("raw_data")
        proto.data_location = TensorProto.DEFAULT
        super().__init__(proto)
        self.location = check_location(entries.get("location", ""))
        self.offset = self._count(entries, "offset", 0)
        self._check_size(self._count(entries, "length", self.nbytes), self.nbytes, "bytes")
        self.file: DataFile | None = None if folder is None else folder.file(self.location)

    def _count(self, entries: dict[str, str], key: str, default: int) -> int:
        entry = entries.get(key, str(default)).strip()
        if not entry.isdecimal() or len(entry) > 18:
            raise LoadError(
                f"The tensor {self.name!r} gives {entry[:40]!r} as the {key} of its external "
                "data, which is not a number of bytes. The file is damaged: export it again."
            )
        return int(entry)

    def fetch(self) -> NDArray[np.uint8]:
        """Read the bytes, without keeping them."""
        if self.file is None:
            raise LoadError(
                f"The weight {self.name!r} is in the file {self.location!r}, but the model was "
                "loaded from memory, so its folder is unknown. Load it by its path."
            )
        return self.file.read(self.offset, self.nbytes)

    def _read(self) -> NDArray[Any]:
        return self._decode(self.fetch())

    def __reduce__(self) -> tuple[Any, ...]:
        """With its data, since whoever receives it may not see the file."""
        proto = TensorProto.FromString(self.shell)
        proto.raw_data = self.fetch().tobytes()
        return RawTensor, (proto,)


class SparseTensor(Tensor):
    """Read as a dense array, and saved as it came."""

    def __init__(self, proto: SparseTensorProto, folder: DataFolder | None) -> None:
        self.values = read_tensor(proto.values, folder)
        self.name = self.values.name
        self.indices = read_tensor(proto.indices, folder) if proto.HasField("indices") else None
        dtype = self.values.dtype
        super().__init__(dtype, _checked_shape(self.name, proto.dims[:], dtype))
        proto.ClearField("values")
        proto.ClearField("indices")
        self.shell: bytes = proto.SerializeToString()

    def _read(self) -> NDArray[Any]:
        values = self.values.numpy()
        indices = np.zeros(0, np.int64) if self.indices is None else self.indices.numpy()
        try:
            if indices.ndim == 2:
                indices = np.asarray(np.ravel_multi_index(tuple(indices.T), self.shape))
            if indices.shape != values.shape or (indices < 0).any():
                raise ValueError("its indices do not fit its values")
            dense = np.zeros(self.size, self.dtype)
            if self.dtype == STRING:
                dense[:] = ""
            dense[indices] = values
        except (ValueError, IndexError, TypeError, MemoryError) as error:
            raise LoadError(f"The sparse tensor {self.name!r} cannot be read: {error}.") from None
        return dense.reshape(self.shape)


def read_tensor(proto: TensorProto, folder: DataFolder | None) -> StoredTensor:
    """Take the data out of `proto`."""
    if proto.data_type == TensorProto.STRING:
        return ListedTensor(proto)
    if proto.data_location == TensorProto.EXTERNAL:
        return ExternalTensor(proto, folder)
    return RawTensor(proto) if proto.HasField("raw_data") else ListedTensor(proto)


def write_tensor(
    tensor: Tensor, proto: TensorProto, weight: WeightHook | None, name: str | None = None
) -> None:
    """Fill an empty message with a dense tensor."""
    if isinstance(tensor, StoredTensor):
        proto.MergeFromString(tensor.shell)
    else:
        proto.data_type = dtype_code(tensor.dtype)
        proto.dims.extend(tensor.shape)
    if name is not None:
        patch_text(proto, "name", name)
    if tensor.dtype == STRING:
        if not isinstance(tensor, ListedTensor):
            proto.string_data.extend(map(encode, tensor.numpy().flat))
    elif weight is not None and weight(tensor, proto):
        proto.ClearField(onnx.helper.tensor_dtype_to_field(proto.data_type))
    elif not isinstance(tensor, ListedTensor):
        proto.raw_data = bytes(raw_bytes(tensor))


def write_sparse(tensor: SparseTensor, proto: SparseTensorProto, name: str | None = None) -> None:
    """Fill an empty message with a sparse tensor, whose parts are always inline."""
    proto.MergeFromString(tensor.shell)
    write_tensor(tensor.values, proto.values, None, name)
    if tensor.indices is not None:
        write_tensor(tensor.indices, proto.indices, None)


def raw_bytes(tensor: Tensor) -> Bytes:
    """A numeric tensor as a file holds it. An external one is not kept in memory afterwards."""
    if isinstance(tensor, RawTensor):
        return tensor.data
    if isinstance(tensor, ExternalTensor) and tensor._array is None:
        return tensor.fetch()
    array = tensor.numpy()
    if stored_bits(tensor.dtype) < 8 or sys.byteorder == "big":
        return numpy_helper.from_array(array).raw_data
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def all_tensors(program: Program) -> list[Tensor]:
    """Every initializer and tensor attribute, with the parts of sparse ones in their place."""
    graphs = program.graphs()
    items = [value.tensor for graph in graphs for value in graph.initializers]
    items += [item for node in program.all_nodes() for item in flatten(node.attributes)]
    items += [item for each in program.functions.values() for item in flatten(each.attributes)]
    sparse = [item for item in items if isinstance(item, SparseTensor)]
    items += [part for item in sparse for part in (item.values, item.indices)]
    return [x for x in items if isinstance(x, Tensor) and not isinstance(x, SparseTensor)]


def point_to(proto: TensorProto, location: str, offset: int, length: int) -> None:
    """Make a message refer to external data."""
    proto.data_location = TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        proto.external_data.add(key=key, value=str(value))


def leave_out(tensor: Tensor, proto: TensorProto) -> bool:
    """A `WeightHook` for checks and shape inference, which need no large weight's data."""
    if tensor.size <= 1024 and not _is_unreadable(tensor):
        return False
    point_to(proto, "#omitted", 0, tensor.nbytes)  # ONNX looks for no file whose name starts so.
    return True


def encode(string: str | bytes) -> bytes:
    return string if isinstance(string, bytes) else str(string).encode(errors="surrogateescape")


def _is_unreadable(tensor: Tensor) -> bool:
    try:
        tensor.numpy()
    except LoadError:
        return True
    return False


def _checked_shape(name: str, dims: Sequence[int], dtype: DType) -> tuple[int, ...]:
    if len(dims) > MAX_RANK:
        problem = f"has {len(dims)} dimensions, and the limit is {MAX_RANK}"
    elif any(dim < 0 for dim in dims):
        problem = f"has the negative shape {tuple(dims)}"
    elif math.prod(filter(None, dims)) * dtype.itemsize > MAX_TENSOR_BYTES:
        problem = f"is declared as {TensorType(dtype, tuple(dims))}, beyond the size limit of 1 TiB"
    else:
        return tuple(dims)
    raise LoadError(f"The tensor {name!r} {problem}. The file is damaged: export it again.")
