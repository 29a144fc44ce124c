"""Fix the sizes of a model's inputs."""

import dataclasses
from collections.abc import Mapping, Sequence

from workbench.errors import InputError, listing
from workbench.ir import Dim, Program, TensorType, Value, ValueType
from workbench.ir.types import format_shape
from workbench.passes.rewrite import Log, Rewrite, working_copy
from workbench.passes.shapes import merged, proven_types
from workbench.runtime.inputs import dim_name, input_dims, input_shapes


def pin(
    program: Program,
    *,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> Rewrite:
    """Give input dimensions their sizes, and bring every declared shape up to date."""
    if dims is None and shapes is None:
        names = input_dims(program.graph)
        hint = f" Its dimensions are {listing(names)}." if names else ""
        raise InputError(f"Say what to pin: dims={{name: size}} or shapes={{input: shape}}.{hint}")
    log = Log()
    pinned = working_copy(program, log)
    settled = input_shapes(pinned.graph, dims, shapes)
    sizes = _sizes_by_name(settled)
    for value, shape in settled.items():
        if value.name not in (shapes or {}) and value.shape and shape:
            shape = tuple(sizes.get(old, new) for old, new in zip(value.shape, shape, strict=True))
        if isinstance(value.type, TensorType | None) and shape not in (None, value.shape):
            _check_default(value, shape)
            value.type = TensorType(value.dtype, shape)
            log.add(f"Pinned inputs to {format_shape(shape)}", value)
    _refresh_declarations(pinned, sizes, log)
    return log.finish(pinned)


def _sizes_by_name(settled: Mapping[Value, tuple[Dim, ...] | None]) -> dict[Dim, Dim]:
    """A name that is given two sizes says nothing of either."""
    sizes: dict[Dim, Dim] = {}
    for value, shape in settled.items():
        for old, new in zip(value.shape or (), shape or (), strict=False):
            if dim_name(old):
                sizes[old] = new if sizes.get(old, new) == new else None
    return sizes


def _check_default(value: Value, shape: tuple[Dim, ...] | None) -> None:
    if value.tensor is None or shape is None:
        return
    pairs = zip(shape, value.tensor.shape, strict=False)
    if any(isinstance(new, int) and new != size for new, size in pairs):
        raise InputError(
            f"Cannot pin {value.name!r} to {format_shape(shape)}: its default is "
            f"{value.tensor.type}. Replace or remove that initializer first."
        )


def _refresh_declarations(program: Program, sizes: Mapping[Dim, Dim], log: Log) -> None:
    types = proven_types(program)
    for graph in program.graphs():
        for value in graph.values():
            is_given = value.tensor is not None or (value.is_input and graph is program.graph)
            if is_given or (value.type is None and not value.is_output):
                continue
            type = merged(types.get(value), _resized(value.type, sizes))
            if type != value.type:
                value.type = type
                log.add("Updated declared shapes", value)


def _resized(type: ValueType | None, sizes: Mapping[Dim, Dim]) -> ValueType | None:
    if not isinstance(type, TensorType) or type.shape is None:
        return type
    return dataclasses.replace(type, shape=tuple(sizes.get(dim, dim) for dim in type.shape))
