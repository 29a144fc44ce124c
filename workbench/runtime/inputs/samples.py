"""Made-up inputs that a model accepts."""

import math
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.errors import InputError
from workbench.ir import Dim, Graph, OptionalType, SequenceType, Shape, TensorType, Value
from workbench.ir.dtypes import STRING, DType, is_integer
from workbench.ir.queries import required_inputs
from workbench.runtime.inputs.decoders import Ports, decoder_ports
from workbench.runtime.inputs.dims import (
    Dims,
    Shapes,
    derived_dims,
    dim_name,
    follow_formulas,
    input_shapes,
    input_sizes,
    is_static,
)
from workbench.runtime.inputs.feeds import checked_seed
from workbench.runtime.inputs.indices import smallest_table
from workbench.support import available_host_bytes

_LENGTH, _SIDE = 16, 224
_FACTORS = ("scale", "speed", "temperature", "penalty")


def sample_inputs(
    graph: Graph,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Random inputs. Their names, and the tables that they index, say what values make sense."""
    rng = np.random.default_rng(checked_seed(seed))
    sized = sample_shapes(graph, dims, shapes)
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
        arrays = [_sample(value, dtype, shape, sized, rng) for _ in range(count)]
        samples[value.name] = arrays if isinstance(type, SequenceType) else arrays[0]
    if ports := decoder_ports(graph):
        samples |= _after_the_past(ports, samples)
    return samples


def sample_shapes(
    graph: Graph, dims: Dims | None = None, shapes: Shapes | None = None, stretch: int = 1
) -> dict[Value, tuple[int, ...]]:
    """Each required input's shape, with a modest size wherever the caller gave none.

    Those sizes, but for batches and channels, are multiplied by `stretch`.
    """
    sizes, derived = input_sizes(graph, dims, shapes), derived_dims(graph)
    ports, chosen = decoder_ports(graph), dict(dims or {})

    def choose(name: str | None, size: int) -> None:
        if name is not None and name not in sizes:
            sizes[name] = chosen[name] = size
            follow_formulas(derived, sizes)

    given = input_shapes(graph, dims, shapes)
    if ports and ports.past_axis and _takes_one_token(ports, given, derived, sizes):
        choose(dim_name(ports.new_dim), 1)
    for slot in ports.cache if ports else ():
        if slot.past.shape and slot.time_axis is not None:
            choose(dim_name(slot.past.shape[slot.time_axis]), _LENGTH)
    axes = [(dim, axis, len(s)) for s in given.values() if s for axis, dim in enumerate(s)]
    for dim, axis, rank in sorted(axes, key=lambda each: each[0] in derived):
        for name in derived[dim].terms if dim in derived else [dim_name(dim)]:
            choose(name, _default_size(name or "", axis, rank, stretch))
    known = input_shapes(graph, chosen, shapes)
    sized = {value: _with_defaults(known[value], stretch) for value in required_inputs(graph)}
    if ports and ports.mask and ports.past_axis and len(sized[ports.mask]) == 2:
        (cache, axis), declared = ports.past_axis, ports.mask.shape or (None,)
        is_open = not is_static(declared[-1]) and ports.mask.name not in (shapes or {})
        if is_open and declared[-1] not in derived:  # It has no name of its own.
            sized[ports.mask] = sized[ports.mask][0], sized[cache][axis] + sized[ports.tokens][-1]
    return sized


def _takes_one_token(
    ports: Ports, given: Mapping[Value, Shape | None], derived: Container[str], sizes: Dims
) -> bool:
    """After its first step, the decoder of an encoder is exported for one token at a time.

    And where the length of a mask is given, one token is sure to fit in it.
    """
    cache, axis = ports.past_axis or (ports.tokens, 0)
    if any(slot.is_cross for slot in ports.cache):
        return (given[cache] or ())[axis] != 0
    return any(name in derived for name in sizes)


def _with_defaults(shape: Sequence[Dim] | None, stretch: int = 1) -> tuple[int, ...]:
    if shape is None:
        return (1,)
    return tuple(
        dim if is_static(dim) else _default_size(dim_name(dim) or "", axis, len(shape), stretch)
        for axis, dim in enumerate(shape)
    )


def _default_size(name: str, axis: int, rank: int, stretch: int) -> int:
    name = name.lower()
    is_length = "seq" in name or "len" in name
    if "batch" in name or (axis == 0 and not is_length):
        return 1
    if "channel" in name or (rank == 4 and axis == 1 and not name):
        return 3
    return stretch * (_SIDE if rank == 4 and not is_length else _LENGTH)


def _after_the_past(ports: Ports, samples: Mapping[str, Any]) -> dict[str, Any]:
    """Positions go on from the end of the cache, which a merged decoder reads unless empty."""
    if ports.past_axis is None:
        return {}
    cache, axis = ports.past_axis
    past = samples[cache.name].shape[axis]
    changed = {value.name: samples[value.name] + past for value in ports.positions}
    if ports.switch:
        changed[ports.switch.name] = np.full_like(samples[ports.switch.name], past > 0)
    return changed


def _sample(
    value: Value,
    dtype: DType,
    shape: tuple[int, ...],
    sized: Mapping[Value, tuple[int, ...]],
    rng: np.random.Generator,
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
    elif (rows := smallest_table(value, sized)) is not None:
        data = rng.integers(0, rows, shape)
    elif "len" in name:
        # It says how much of the first padded input is real: all of it.
        data = np.full(shape, next((each[1] for each in sized.values() if len(each) > 1), 1))
    else:
        data = rng.integers(0, 256, shape) if dtype == np.uint8 else rng.integers(1, 4, shape)
    return np.array(data).astype(dtype)
