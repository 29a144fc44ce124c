"""Check a caller's inputs against what the model declares, before anything runs."""

import os
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import numpy as np

from workbench.backends import Backend, get_backend
from workbench.errors import InputError, did_you_mean, listing
from workbench.ir import (
    Graph,
    Listed,
    OptionalType,
    SequenceType,
    Shape,
    TensorType,
    Value,
    ValueType,
)
from workbench.ir.dtypes import STRING, DType, dtype_name, is_float
from workbench.ir.queries import required_inputs
from workbench.ops.machinery import Array, Namespace
from workbench.runtime.inputs.dims import dim_name, is_static
from workbench.runtime.inputs.files import read_inputs
from workbench.runtime.inputs.foreign import (
    Messages,
    as_numbers,
    columns_for,
    from_message,
    is_table,
)

Inputs: TypeAlias = Any
"""Arrays by name, the path of a file or of ONNX's test data, or the array of the only input."""


def check_feeds(
    graph: Graph,
    inputs: Inputs,
    backend: str | Backend = "numpy",
    needed: Collection[Value] | None = None,
) -> dict[Value, Any]:
    """Each input in its declared dtype, as a read-only view where no conversion is needed."""
    given = by_name(graph, inputs)
    declared = {value.name: value for value in graph.inputs}
    if unknown := [name for name in given if name not in declared]:
        raise InputError(_describe_unknown(graph, unknown[0]))
    absent = [v for v in required_inputs(graph) if v.name not in given]
    feeds: dict[Value, Any] = {v: None for v in absent if isinstance(v.type, OptionalType)}
    if missing := [v for v in absent if v not in feeds and (needed is None or v in needed)]:
        wanted = ", ".join(f"{value.name!r} ({value.type or 'any type'})" for value in missing)
        raise InputError(f"Missing input {wanted}. model.sample_inputs() makes a full set.")
    checker = _Checker(get_backend(backend))
    for name, data in given.items():
        feeds[declared[name]] = checker.checked(name, data, declared[name].type)
    if conflict := size_conflict(feeds, batch_only=True):
        raise InputError(conflict)
    return feeds


def size_conflict(feeds: Mapping[Value, Any], *, batch_only: bool = False) -> str | None:
    """Sentences about a named dimension to which the feeds give two sizes.

    Exporters reuse a name for sizes that have nothing to do with each other, and runtimes let
    them. So only a leading batch must agree; any other conflict explains a failure, if one comes.
    """
    first: dict[str, tuple[int, str]] = {}  # each named size, and who set it
    for value, data in feeds.items():
        shape = tuple(getattr(data, "shape", ()))
        for size, dim in zip(shape[:1] if batch_only else shape, value.shape or (), strict=False):
            symbol = dim_name(dim)
            if symbol is None or (batch_only and "batch" not in symbol.lower()):
                continue
            first_size, first_name = first.setdefault(symbol, (size, value.name))
            if size != first_size:
                other = "an earlier axis" if first_name == value.name else repr(first_name)
                return (
                    f"{value.name!r} has shape {shape}, which makes {symbol} {size}, "
                    f"but {other} makes it {first_size}. The model says they are equal."
                )
    return None


def by_name(graph: Graph, inputs: Inputs) -> Mapping[str, Any]:
    """Any form of `Inputs` as a mapping."""
    if inputs is None or isinstance(inputs, Mapping):
        return _named_in_order(graph, inputs or {})
    if isinstance(inputs, str | os.PathLike):
        return by_name(graph, read_inputs(graph, inputs))
    required = required_inputs(graph)
    if len(required) == 1:
        return {required[0].name: inputs}
    if columns := columns_for(required, inputs):
        return columns
    names = listing(value.name for value in required) or "none"
    raise InputError(f"Give the inputs as a dictionary by name. The model's are: {names}.")


def _named_in_order(graph: Graph, given: Mapping[str, Any]) -> Mapping[str, Any]:
    """`numpy.savez(path, x, y)` calls its arrays arr_0 and arr_1."""
    if "arr_0" not in given or any(value.name in given for value in graph.inputs):
        return given
    names = {f"arr_{place}": value.name for place, value in enumerate(required_inputs(graph))}
    return {names.get(name, name): data for name, data in given.items()}


def _describe_unknown(graph: Graph, name: object) -> str:
    names = [value.name for value in required_inputs(graph)]
    hint = did_you_mean(name, (value.name for value in graph.inputs))
    if any(value.name == name for value in graph.values()):
        hint = " To try another value for it, assign to it in model.debug(inputs)."
    known = listing(names, 20) or "none"
    return f"{name!r} is not an input of the model, whose inputs are: {known}.{hint}"


class _Checker:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def checked(self, name: str, data: Any, type: ValueType | None) -> Any:
        if isinstance(data, Messages):
            data = from_message(data)
        if isinstance(type, OptionalType):
            return None if data is None else self.checked(name, data, type.element)
        if isinstance(type, SequenceType):
            if not isinstance(data, Listed | tuple):
                raise InputError(f"{name!r} is a {type}, so give a list of arrays.")
            return [
                self.checked(f"{name}[{index}]", item, type.element)
                for index, item in enumerate(data)
            ]
        if type is not None and not isinstance(type, TensorType):
            return data
        array = self._as_array(name, data, None if type is None else type.dtype)
        if type is not None and type.shape is not None:
            self._check_shape(name, array.shape, type.shape)
        if isinstance(array, np.ndarray):
            array = array.view()
            array.flags.writeable = False
        return array

    def _as_array(self, name: str, data: Any, dtype: DType | None) -> Array:
        if data is None:
            raise InputError(f"{name!r} is None, but the model expects an array.")
        if dtype is not None and dtype != STRING and is_table(data):
            data = as_numbers(name, data)
        try:
            array = self._backend.as_array(data)
        except (ValueError, TypeError, RuntimeError, BufferError) as error:
            raise InputError(f"{name!r} cannot be read as an array: {error}") from None
        if dtype == STRING or (dtype is None and array.dtype.kind in "OSUT"):
            return _as_strings(name, array)
        if dtype is None or array.dtype == dtype:
            return array
        with self._backend.running():
            return _converted(self._backend.namespace_of(array), name, array, dtype)

    def _check_shape(self, name: str, shape: tuple[int, ...], declared: Shape) -> None:
        if not _fits(shape, declared):
            expected = ", ".join("?" if dim is None else str(dim) for dim in declared)
            hint = ""
            if _fits((1, *shape), declared):
                hint = f" Add a batch axis: {name}[None]."
            elif len(shape) == 4 and _fits((shape[0], shape[3], *shape[1:3]), declared):
                hint = f" Put the channels first: {name}.transpose(0, 3, 1, 2)."
            raise InputError(
                f"{name!r} has shape {shape}, but the model expects ({expected}).{hint}"
            )


def _fits(shape: tuple[int, ...], declared: Shape) -> bool:
    return len(shape) == len(declared) and all(
        size == dim or not is_static(dim) for size, dim in zip(shape, declared, strict=True)
    )


def _as_strings(name: str, array: Array) -> Array:
    items = array.ravel().tolist()
    for item in (item for item in items if not isinstance(item, str | bytes)):
        found = f"{item!r} among its items" if array.dtype == object else array.dtype
        raise InputError(f"{name!r} holds {found}, but the model expects strings.")
    texts = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in items]
    return np.array(texts, dtype=object).reshape(array.shape)


def _converted(xp: Namespace, name: str, array: Array, dtype: DType) -> Array:
    """Floats may be rounded to another float type. Any other change of value is refused."""
    found = f"{name!r} holds {dtype_name(array.dtype)}, but the model expects {dtype_name(dtype)}"
    if array.dtype.kind in "OSUTMm" or (array.dtype.kind == "c" and dtype.kind != "c"):
        raise InputError(f"{found}.")
    bridge = array.astype(np.float64) if "V" in (array.dtype.kind, dtype.kind) else array
    converted = bridge.astype(dtype)
    if (is_float(dtype) or dtype.kind == "c") and (
        is_float(array.dtype) or array.dtype.kind == "c"
    ):
        lost = xp.isfinite(bridge) & ~xp.isfinite(converted)
    else:
        lost = (converted.astype(bridge.dtype) != bridge) | ((converted < 0) != (bridge < 0))
    if lost.any():
        raise InputError(
            f"{found}, which cannot hold its value {bridge[lost][0].item()}. "
            "If that loss is intended, convert it with astype."
        )
    return converted


def checked_seed(seed: int) -> int:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    return int(seed)


def shapes_of(feeds: Mapping[Any, Any]) -> dict[str, tuple[int, ...]]:
    """By name, for the feeds that are arrays. Their keys are names or values."""
    return {
        getattr(key, "name", key): tuple(x.shape) for key, x in feeds.items() if hasattr(x, "shape")
    }
