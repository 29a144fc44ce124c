"""Find the twins of the values that a quantizer has renamed."""

from collections.abc import Iterator, Mapping, Sequence

from workbench.ir import Graph, Value, is_op
from workbench.structure.quantization import encodings, float_name, is_integer_twin, is_quantizer

_CLAMPS = "Relu", "Clip"


def find_renamed(
    graph: Graph, other: Graph, values: Sequence[Value], named: Mapping[Value, Value]
) -> dict[Value, Value]:
    """`named`, the twins of the same name, with those found for the rest of `values`."""
    names, wanted, twins = {value.name for value in graph.values()}, set(values), dict(named)
    integers = {
        float_name(value.name, value.producer.op_type): value
        for value in encodings(other)
        if value.graph is other and value.producer and value.name not in names
    }
    for value in values:
        twin = integers.get(value.name)
        if twin and value not in twins and not any(map(is_quantizer, value.consumers)):
            twins[value] = twin
    for value in values:
        if _is_left_to_rounding(value, twins) and (read := _clamped(value)) in wanted:
            twins.setdefault(value, twins.pop(read))
    taken = set(twins.values())
    for value in reversed(values):
        for read, twin in _operands_in_step(value, twins.get(value)):
            is_free = read in wanted and read not in twins and twin not in taken
            if is_free and twin.graph is other and twin.name not in names:
                twins[read] = twin
                taken.add(twin)
    return twins


def _clamped(value: Value) -> Value:
    assert value.producer is not None
    return value.producer.operands[0]


def _is_left_to_rounding(value: Value, twins: Mapping[Value, Value]) -> bool:
    """In QOperator form a Relu is dropped, and its result has the name of its input."""
    if not is_op(value.producer, *_CLAMPS):
        return False
    read = _clamped(value)
    if read not in twins or read.is_output or len(read.consumers) > 1:
        return False
    integers, twin = twins[read], twins.get(value)
    if integers.graph is None or integers not in encodings(integers.graph):
        return False
    if twin is None:
        return not any(is_op(node, *_CLAMPS) for node in integers.consumers)
    return twin.producer in integers.consumers and not is_op(twin.producer, *_CLAMPS)


def _operands_in_step(value: Value, twin: Value | None) -> Iterator[tuple[Value, Value]]:
    """What two nodes of one operator read in the same slot, where a quantized node gives one.

    A 4-bit embedding's result has a new name, but the norm after it still reads it.
    """
    node, counterpart = value.producer, twin and twin.producer
    if not (node and counterpart and node.op_type == counterpart.op_type):
        return
    for read, other in zip(node.inputs, counterpart.inputs, strict=False):
        if read and other and other.producer and is_integer_twin(other.producer):
            yield read, other
