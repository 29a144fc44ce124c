"""Data of other libraries that NumPy cannot read by itself: ONNX's messages and pandas' tables."""

import numbers
import sys
from typing import Any

import numpy as np
import onnx

from workbench.errors import InputError, did_you_mean
from workbench.io.external import DataFolder
from workbench.io.tensors import read_tensor
from workbench.ir import Value

Messages = onnx.TensorProto | onnx.SequenceProto | onnx.OptionalProto


def from_message(message: Any, folder: DataFolder | None = None) -> Any:
    """An array, a list for a sequence, or None for an empty optional."""
    if isinstance(message, onnx.SequenceProto):
        items = *message.tensor_values, *message.sequence_values, *message.optional_values
        return [from_message(item, folder) for item in items]
    if isinstance(message, onnx.OptionalProto):
        held = (item for _, item in message.ListFields() if isinstance(item, Messages))
        return next((from_message(item, folder) for item in held), None)
    own = onnx.TensorProto()
    own.CopyFrom(message)  # Reading takes the data out.
    return read_tensor(own, folder).numpy()


def is_table(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series)


def columns_for(inputs: list[Value], data: Any) -> dict[str, Any] | None:
    """A column for each input, if the data is a table. scikit-learn's exports want this."""
    if not is_table(data) or data.ndim != 2:
        return None
    for value in (value for value in inputs if value.name not in data.columns):
        hint = did_you_mean(value.name, map(str, data.columns))
        raise InputError(f"The table has no column for the input {value.name!r}.{hint}")
    return {v.name: data[[v.name] if len(v.shape or ()) == 2 else v.name] for v in inputs}


def as_numbers(name: str, table: Any) -> Any:
    """A table's numbers, also where its columns differ in type. A missing one becomes NaN."""
    array = np.asarray(table)
    if array.dtype != object:
        if array.dtype.kind == "f" and array.ndim == 2:  # Beside floats, integers become floats.
            for column, whole in table.select_dtypes("integer").items():
                if (whole.astype(array.dtype).astype(whole.dtype) != whole).any():
                    raise InputError(
                        f"{name!r} would round its column {column!r} to {array.dtype}. "
                        "Give the columns one dtype."
                    )
        return array
    array = np.where(table.isna(), np.nan, array)
    for index, item in np.ndenumerate(array):
        if not isinstance(item, numbers.Number | np.bool_):
            place = f" in its column {table.columns[index[1]]!r}" if array.ndim == 2 else ""
            raise InputError(f"{name!r} holds {item!r}{place}, but the model expects numbers.")
    return np.array(array.tolist()).reshape(array.shape)
