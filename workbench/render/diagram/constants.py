"""Weights and constants, which are written inside the node that reads them."""

from collections.abc import Mapping, Sequence
from typing import Any

from workbench.errors import WorkbenchError
from workbench.ir import Node, Tensor, Value, is_op, stored_tensor
from workbench.ir.dtypes import dtype_from_code, dtype_name
from workbench.ir.schemas import schema_of
from workbench.support import format_element

_FEW = 6


def tensor_of(value: Value | None) -> Tensor | None:
    """The data of an initializer or a Constant node, also behind one Identity."""
    if value and value.producer and is_op(value.producer, "Identity"):
        value = next(iter(value.producer.inputs), None)
    return stored_tensor(value)


def is_inlined(node: Node) -> bool:
    """Whether the node only hands a constant to other nodes, and so needs no box."""
    return (
        node.op_type in ("Constant", "Identity")
        and bool(node.results)
        and all(v.uses and not v.is_output and tensor_of(v) is not None for v in node.results)
    )


def input_names(node: Node, opsets: Mapping[str, int]) -> list[str]:
    """What the operator's schema calls each input."""
    schema = schema_of(node, opsets)
    return _formal_names(schema.inputs if schema else [], len(node.inputs), "in")


def output_names(node: Node, opsets: Mapping[str, int]) -> list[str]:
    schema = schema_of(node, opsets)
    return _formal_names(schema.outputs if schema else [], len(node.outputs), "out")


def literal(tensor: Tensor) -> str | None:
    """The elements of a scalar or a short list, if they can be read."""
    if len(tensor.shape) > 1 or tensor.size > _FEW:
        return None
    try:
        items = [_setting(item) for item in tensor.numpy().ravel().tolist()]
    except WorkbenchError:
        return None
    return f"[{', '.join(items)}]" if tensor.shape else items[0]


def _setting(item: Any) -> str:
    is_endless = isinstance(item, int) and abs(item) >= 2**63 - 1  # Slice then goes to the end.
    return ("max" if item > 0 else "min") if is_endless else format_element(item)


def element_type(code: int) -> str:
    try:
        return dtype_name(dtype_from_code(code))
    except WorkbenchError:
        return "unknown"


def _formal_names(formals: Sequence[Any], count: int, stem: str) -> list[str]:
    names = [formal.name for formal in formals]
    if count > len(names) > 0:  # The last one is variadic.
        stem = names.pop()
    return names[:count] + [f"{stem}[{index}]" for index in range(count - len(names))]
