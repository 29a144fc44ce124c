"""Made-up inputs that a model accepts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.errors import InputError
from workbench.ir import CAPTURED, Dim, Graph, OptionalType, SequenceType, TensorType, Value
from workbench.ir.dtypes import STRING, DType, is_integer
from workbench.ir.queries import constant_of, is_op, required_inputs
from workbench.ops import moved_inputs
from workbench.runtime.inputs.dims import dim_name, input_shapes, is_static
from workbench.runtime.inputs.feeds import checked_seed
from workbench.support import available_host_bytes

_FACTORS = ("scale", "speed", "temperature", "penalty")


def sample_inputs(
    graph: Graph,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Random inputs. Their names, and the tables that they index, say what values make sense."""
    rng = np.random.default_rng(checked_seed(seed))
    sized = sample_shapes(graph, dims, shapes)
    # A "lengths" input says how much of the first padded input is real: all of it.
    length = next((shape[1] for shape in sized.values() if len(shape) > 1), 1)
    samples: dict[str, Any] = {}
    for value in required_inputs(graph):
        type = value.type.element if isinstance(value.type, OptionalType) else value.type
        element = type.element if isinstance(type, SequenceType) else type
        if element is not None and not isinstance(element, TensorType):
            raise InputError(f"Cannot make a sample of {value.name!r}, which is a {value.type}.")
        dtype = np.dtype(np.float32) if element is None or element.dtype is None else element.dtype
        shape = sized[value]
        if element is not None and element is not value.type:
            shape = _with_defaults(element.shape)
        if 16 * math.prod(shape) > available_host_bytes():  # It is drawn in up to 64 bits.
            raise InputError(
                f"A sample of {value.name!r} with shape {shape} does not fit in memory."
            )
        count = 3 if isinstance(type, SequenceType) else 1
        arrays = [_sample(value, dtype, shape, length, rng) for _ in range(count)]
        samples[value.name] = arrays if isinstance(type, SequenceType) else arrays[0]
    return samples


def sample_shapes(
    graph: Graph,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> dict[Value, tuple[int, ...]]:
    """Each required input's shape, with a modest size wherever the caller gave none."""
    given, sizes = input_shapes(graph, dims, shapes), dict(dims or {})
    for shape in given.values():
        for axis, dim in enumerate(shape or ()):
            if isinstance(dim, str) and "+" not in dim:
                sizes.setdefault(dim, _default_size(dim, axis, len(shape or ())))
    known = input_shapes(graph, sizes, shapes)
    return {value: _with_defaults(known[value]) for value in required_inputs(graph)}


def _with_defaults(shape: Sequence[Dim] | None) -> tuple[int, ...]:
    if shape is None:
        return (1,)
    return tuple(
        dim if is_static(dim) else _default_size(dim_name(dim) or "", axis, len(shape))
        for axis, dim in enumerate(shape)
    )


def _default_size(name: str, axis: int, rank: int) -> int:
    name = name.lower()
    is_length = "seq" in name or "len" in name
    if "batch" in name or (axis == 0 and not is_length):
        return 1
    if "channel" in name or (rank == 4 and axis == 1 and not name):
        return 3
    return 224 if rank == 4 and not is_length else 16


def _sample(
    value: Value, dtype: DType, shape: tuple[int, ...], length: int, rng: np.random.Generator
) -> np.ndarray[Any, Any]:
    name = value.name.lower()
    data: Any
    if dtype == STRING:
        data = np.reshape([f"word{index}" for index in range(math.prod(shape))], shape)
    elif "mask" in name or any(word in name for word in _FACTORS):
        data = np.ones(shape)
    elif dtype == np.bool_:
        data = rng.random(shape) < 0.5 if math.prod(shape) > 1 else np.ones(shape)
    elif not is_integer(dtype):
        data = rng.standard_normal(shape, dtype=np.float32)
    elif "type_id" in name or "segment" in name:
        data = np.zeros(shape)
    elif "position" in name and shape:
        data = np.broadcast_to(np.arange(shape[-1]), shape)
    elif (rows := _smallest_table(value)) is not None:
        data = rng.integers(0, rows, shape)
    elif "len" in name:
        data = np.full(shape, length)
    else:
        data = rng.integers(0, 256, shape) if dtype == np.uint8 else rng.integers(1, 4, shape)
    return np.array(data).astype(dtype)


def _smallest_table(indices: Value) -> int | None:
    """The fewest rows of any table in which the value is looked up."""
    sizes, pending, seen = [], [indices], {indices}
    while pending:
        value = pending.pop()
        nodes = [node for node, slot in value.uses if slot != CAPTURED]
        for outer in (node for node, slot in value.uses if slot == CAPTURED):
            nodes += [n for sub in outer.subgraphs for n in sub.all_nodes() if value in n.inputs]
        for node in nodes:
            if node.op_type == "Gather" and node.inputs[1:] == (value,):
                shape, axis = _stored_shape(node.inputs[0]), node.attributes.get("axis", 0)
                if -len(shape) <= axis < len(shape) and is_static(shape[axis]):
                    sizes.append(shape[axis])
            elif is_op(node, "Cast", "Where") or node.inputs.index(value) in moved_inputs(node):
                pending += [result for result in node.results if result not in seen]
                seen.update(node.results)
    return max(1, min(sizes)) if sizes else None


def _stored_shape(table: Value | None) -> Sequence[Any]:
    """The shape of a weight, also when it is a Constant node's, or is converted first."""
    while table is not None and table.shape is None and (node := table.producer) is not None:
        if node.op_type not in ("Cast", "DequantizeLinear", "Identity") or not node.inputs:
            return getattr(constant_of(table), "shape", ())
        table = node.inputs[0]
    return (table.shape if table is not None else None) or ()
