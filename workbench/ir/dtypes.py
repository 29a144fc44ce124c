"""Element types. They are NumPy dtypes throughout; ml_dtypes supplies those that NumPy lacks."""

import functools
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import onnx

from workbench.errors import InputError

DType: TypeAlias = np.dtype[Any]
STRING: DType = np.dtype(object)


@functools.cache
def dtype_from_code(code: int) -> DType:
    """The dtype of a `TensorProto.DataType` number."""
    try:
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise InputError(f"{code} is not an ONNX element type.") from None


@functools.cache
def dtype_code(dtype: DType) -> int:
    """The `TensorProto.DataType` number of a dtype."""
    try:
        return int(onnx.helper.np_dtype_to_tensor_dtype(dtype))
    except (KeyError, ValueError):
        raise InputError(f"ONNX has no element type for {dtype}.") from None


def as_dtype(dtype: Any) -> DType:
    """Read a dtype, its name ('float32', 'bfloat16', 'string') or its ONNX number."""
    if isinstance(dtype, int):
        return dtype_from_code(dtype)
    if isinstance(dtype, str) and dtype == "string":
        return STRING
    try:
        result: DType = np.dtype(dtype)
    except TypeError:
        raise InputError(f"{dtype!r} is not an element type. Try 'float32' or 'int64'.") from None
    return STRING if result.kind in "SUT" else dtype_from_code(dtype_code(result))


def dtype_name(dtype: DType | None) -> str:
    if dtype is None:
        return "?"
    return "string" if dtype.kind == "O" else dtype.name


@functools.cache
def is_float(dtype: DType) -> bool:
    """True for every real floating-point type, bfloat16 and float8 included."""
    return "float" in dtype.name


@functools.cache
def is_integer(dtype: DType) -> bool:
    """True for every signed or unsigned integer type, the 4-bit ones included."""
    return "int" in dtype.name


@functools.cache
def is_narrow_float(dtype: DType) -> bool:
    """True for floats of fewer than 32 bits, whose arithmetic is done in float32."""
    return is_float(dtype) and dtype.itemsize < 4


def numpy_lacks(dtype: DType) -> bool:
    """True for the types that ml_dtypes supplies, which other libraries do not take from NumPy."""
    return hasattr(ml_dtypes, dtype.name)


@functools.cache
def stored_bits(dtype: DType) -> int:
    """Bits per element in a file. In memory, even a 4-bit element takes a whole byte."""
    if is_integer(dtype):
        return int(ml_dtypes.iinfo(dtype).bits)
    return int(ml_dtypes.finfo(dtype).bits) if is_float(dtype) else dtype.itemsize * 8
