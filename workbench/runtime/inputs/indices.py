"""How large an index may be, judged by the tensors that it is used on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from workbench.ir import CAPTURED, Node, Value
from workbench.ir.queries import constant_of, is_op
from workbench.ops import moved_inputs
from workbench.runtime.inputs.dims import is_static

_INDEX_SLOTS = {
    "Gather": 1, "GatherBlockQuantized": 1, "GatherElements": 1, "Scatter": 1,
    "ScatterElements": 1, "RoiAlign": 2,
}  # fmt: skip

InputShapes = Mapping[Value, Sequence[int]]


def smallest_table(indices: Value, inputs: InputShapes) -> int | None:
    """The fewest rows of any table in which the value is looked up."""
    sizes, pending, seen = [], [indices], {indices}
    fallback = None
    while pending:
        value = pending.pop()
        for node in _readers(value):
            slot = _INDEX_SLOTS.get(node.op_type)
            if slot and node.inputs[slot : slot + 1] == (value,):
                shape, axis = _table_shape(node.inputs[0], inputs), node.attributes.get("axis", 0)
                if isinstance(axis, int) and -len(shape) <= axis < len(shape):
                    sizes += [shape[axis]] if is_static(shape[axis]) else []
                if not is_op(node, "Gather"):
                    fallback = 1  # Of a computed tensor, only the first row is sure to exist.
            elif is_op(node, "Cast", "Where") or node.inputs.index(value) in moved_inputs(node):
                pending += [result for result in node.results if result not in seen]
                seen.update(node.results)
    return max(1, min(sizes)) if sizes else fallback


def _readers(value: Value) -> Iterator[Node]:
    for node, slot in value.uses:
        if slot != CAPTURED:
            yield node
        else:
            yield from (n for sub in node.subgraphs for n in sub.all_nodes() if value in n.inputs)


def _table_shape(table: Value | None, inputs: InputShapes) -> Sequence[Any]:
    """That of an input or a weight, also when it is a Constant node's, or is converted first."""
    while table is not None and table.shape is None and (node := table.producer) is not None:
        if node.op_type not in ("Cast", "DequantizeLinear", "Identity") or not node.inputs:
            return getattr(constant_of(table), "shape", ())
        table = node.inputs[0]
    return () if table is None else inputs.get(table) or table.shape or ()
