"""What a model's inputs count: the tokens or samples of a run, and the unit of each dimension."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from workbench.bench.grid import DimUnits
from workbench.errors import InputError
from workbench.ir import Graph, TensorType, Value, required_inputs
from workbench.runtime.inputs import dim_name
from workbench.runtime.inputs.decoders import cache_slots, decoder_ports, is_ids

GIVE_WORK = "Give work=, a function of the dimensions that says how many one call does."


def counter(graph: Graph, unit: str) -> Callable[[Mapping[Value, Any]], int]:
    """How many of `unit` a run's feeds hold. Tokens in a cache are not counted again."""
    if unit == "tokens":
        if (tokens := _token_input(graph)) is None:
            raise InputError(f"No input of this model takes token IDs. {GIVE_WORK}")
        return lambda feeds: math.prod(feeds[tokens].shape)
    if unit == "samples":
        if (batch := _batch_axis(graph)) is None:
            raise InputError(f"No input of this model has a batch axis. {GIVE_WORK}")
        value, axis = batch
        return lambda feeds: int(feeds[value].shape[axis])
    raise InputError(f"A model's inputs tell 'tokens' and 'samples', not {unit!r}. {GIVE_WORK}")


def dim_units(graph: Graph) -> DimUnits:
    """The unit of each named dimension of the inputs."""
    units = {}
    for value in graph.inputs:
        for name in filter(None, map(dim_name, value.shape or ())):
            units[name] = "pixels" if re.search("height|width", name, re.I) else "elements"
    axes = [(slot.past, slot.time_axis, "tokens") for slot in cache_slots(graph)]
    masks = [value for value in graph.inputs if value.name.endswith("attention_mask")]
    axes += [(value, -1, "tokens") for value in (_token_input(graph), *masks) if value]
    axes += [(*batch, "samples")] if (batch := _batch_axis(graph)) else []
    for value, axis, unit in axes:
        if axis is not None and value.shape and (known := dim_name(value.shape[axis])):
            units[known] = unit
    return tuple(units.items())


def _token_input(graph: Graph) -> Value | None:
    ports = decoder_ports(graph)
    return ports.tokens if ports else next(filter(is_ids, required_inputs(graph)), None)


def _batch_axis(graph: Graph) -> tuple[Value, int] | None:
    """The one that is named so, or else the first axis of the first input that has two."""
    tensors = [value for value in required_inputs(graph) if isinstance(value.type, TensorType)]
    for value in tensors:
        for axis, dim in enumerate(value.shape or ()):
            if "batch" in str(dim).lower():
                return value, axis
    return next(((value, 0) for value in tensors if len(value.shape or ()) > 1), None)
