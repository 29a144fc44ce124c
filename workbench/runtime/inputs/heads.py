"""The sizes of a decoder's cache that its inputs leave open, though only one number can run."""

from workbench.io.companions import Companions
from workbench.ir import Program, Value
from workbench.ir.queries import stored_tensor
from workbench.runtime.inputs.decoders import CacheSlot, cache_slots
from workbench.runtime.inputs.dims import derived_dims, dim_name, input_dims, is_static

_SETTINGS = {1: ("num_key_value_heads", "num_attention_heads"), 3: ("head_size", "head_dim")}


def cache_dims(program: Program) -> dict[str, int]:
    """By name, such as onnxruntime-genai's 'kv_cache_dim'."""
    found = {}
    for slot in cache_slots(program.graph):
        for axis, size in head_axes(program, slot).items():
            if name := dim_name((slot.past.shape or ())[axis]):
                found[name] = size
    return found


def free_dims(program: Program) -> list[str]:
    """The input dimensions that can be chosen. The others follow from these, or from the graph."""
    bound = derived_dims(program.graph).keys() | cache_dims(program).keys()
    return [name for name in input_dims(program.graph) if name not in bound]


def head_axes(program: Program, slot: CacheSlot) -> dict[int, int]:
    """Of [batch, heads, tokens, head size], the open axes that the graph or its settings tell."""
    shape = slot.past.shape or ()
    if len(shape) != 4 or slot.time_axis != 2:
        return {}
    told, found = _told_by_attention(slot.past), {}
    for axis, names in _SETTINGS.items():
        if not is_static(shape[axis]):
            size = told.get(axis) or Companions.of(program).setting(*names)
            if isinstance(size, int):
                found[axis] = size
    return found


def _told_by_attention(past: Value) -> dict[int, int]:
    """A fused node knows its heads, and its result is as wide as all of them together."""
    for node, _ in past.uses:
        heads = node.attributes.get("num_heads")
        if isinstance(heads, int) and heads > 0 and node.results:
            width = _width(node.results[0])
            return {1: node.attributes.get("kv_num_heads", heads), 3: width // heads}
    return {}


def _width(value: Value) -> int:
    """By the projection that reads it, or else as the file declares. 0 is unknown."""
    for node, slot in value.uses:
        if slot == 0 and node.op_type == "MatMulNBits":
            return int(node.attributes.get("K", 0))
        weight = stored_tensor(node.inputs[-1]) if node.op_type == "MatMul" else None
        if slot == 0 and weight is not None and len(weight.shape) == 2:
            return weight.shape[0]
    last = (value.shape or (None,))[-1]
    return last if is_static(last) else 0
