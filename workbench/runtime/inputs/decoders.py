"""What each input of a language model is for, by the names that its exporters use."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from workbench.ir import Dim, Graph, Value, required_inputs
from workbench.ir.dtypes import is_integer

TOKEN_NAMES = ("decoder_input_ids", "input_ids")
_PAST = re.compile(r"past(_key_values?)?(?=[._\d]|$)")
_ROW_COUNTS = ("num_logits_to_keep", "logits_to_keep")


class CacheSlot(NamedTuple):
    """An input that takes what an output gave at the step before."""

    past: Value
    present: Value | None
    is_cross: bool  # It holds the encoder's keys or values, which the first step settles.

    @property
    def time_axis(self) -> int | None:
        """The axis with a place for each token. A recurrent state has none."""
        shape = self.past.shape or ()
        for axis, dim in enumerate(shape):
            if isinstance(dim, str) and re.search("seq|past|len", dim, re.IGNORECASE):
                return axis
        return len(shape) - 2 if len(shape) > 2 and not _is_size(shape[-2]) else None

    def present_names(self) -> list[str]:
        name = self.past.name
        return [_PAST.sub(form, name, 1) for form in ("present", r"present\1")]


@dataclass(frozen=True)
class Ports:
    """The inputs of a decoder. `switch` picks the branch of a merged one."""

    tokens: Value
    mask: Value | None
    positions: tuple[Value, ...]
    switch: Value | None
    row_count: Value | None  # how many rows of logits are wanted
    cache: tuple[CacheSlot, ...]

    @property
    def growing(self) -> list[CacheSlot]:
        return [slot for slot in self.cache if not slot.is_cross and slot.time_axis is not None]

    @property
    def past_axis(self) -> tuple[Value, int] | None:
        """An input and its axis, whose size is the number of tokens in the cache."""
        return next(((slot.past, slot.time_axis or 0) for slot in self.growing), None)

    @property
    def new_dim(self) -> Dim:
        return (self.tokens.shape or (None,))[-1]


def cache_slots(graph: Graph) -> list[CacheSlot]:
    """The inputs that are named as a cache is. A part of a decoder has them too."""
    outputs, slots = {value.name: value for value in graph.outputs}, []
    for value in required_inputs(graph):
        if _PAST.match(value.name):
            slot = CacheSlot(value, None, bool(re.search("encoder|cross", value.name)))
            present = next((outputs[n] for n in slot.present_names() if n in outputs), None)
            slots.append(slot._replace(present=present))
    return slots


def decoder_ports(graph: Graph) -> Ports | None:
    """None when no input takes token IDs. Beside a cache, that input may have any name."""
    inputs = {value.name: value for value in required_inputs(graph)}

    def named(*names: str) -> Value | None:
        return next((inputs[name] for name in names if name in inputs), None)

    cache = [slot for slot in cache_slots(graph) if slot.present or slot.is_cross]
    tokens = named(*TOKEN_NAMES) or next((v for v in inputs.values() if cache and is_ids(v)), None)
    if tokens is None:
        return None
    # In a model that holds its encoder too, the plain names are the encoder's.
    prefix = "decoder_" if tokens.name == "decoder_input_ids" else ""
    mask = named("decoder_attention_mask", f"{prefix}attention_mask")
    positions = tuple(inputs[name] for name in ("position_ids", "cache_position") if name in inputs)
    switch = named("use_cache_branch")
    return Ports(tokens, mask, positions, switch, named(*_ROW_COUNTS), tuple(cache))


def is_ids(value: Value) -> bool:
    is_matrix = value.dtype is not None and is_integer(value.dtype) and len(value.shape or ()) == 2
    return is_matrix and not re.search("mask|position|type", value.name)


def _is_size(dim: Dim) -> bool:
    return isinstance(dim, int) and dim >= 0
