"""A graph as text for people. It is not meant to be parsed."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from workbench.ir.attributes import AttributeRef
from workbench.ir.node import Node
from workbench.ir.order import ordering
from workbench.ir.tensor import Tensor
from workbench.ir.value import Value

if TYPE_CHECKING:
    from workbench.ir.graph import Graph


def format_graph(graph: Graph, node_limit: int | None = None) -> str:
    lines = [f"%{value.name} = {format_attribute(value.tensor)}" for value in graph.initializers]
    lines = _shortened(lines, node_limit, "initializers")
    lines += _shortened([format_node(node) for node in ordering(graph).nodes], node_limit, "nodes")
    lines.append(f"return {_names(graph.outputs)}")
    inputs = ", ".join(f"%{value.name}: {value.type or '?'}" for value in graph.inputs)
    body = textwrap.indent("\n".join(lines), "  ")
    return f"graph {graph.name}({inputs}) {{\n{body}\n}}"


def format_node(node: Node) -> str:
    operator = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
    arguments = [_names(node.inputs)] if node.inputs else []
    arguments += [f"{name}={format_attribute(item)}" for name, item in node.attributes.items()]
    comment = f"  # {node.name}" if node.name else ""
    return f"{_names(node.outputs)} = {operator}({', '.join(arguments)}){comment}"


def format_attribute(attribute: Any) -> str:
    if isinstance(attribute, tuple):
        items = _shortened([format_attribute(item) for item in attribute], 16, "items")
        return f"[{', '.join(items)}]"
    if isinstance(attribute, Tensor):
        return str(attribute.type)
    if isinstance(attribute, AttributeRef):
        return f"@{attribute.name}"
    if isinstance(attribute, float):
        return f"{attribute:.6g}"
    return repr(attribute) if isinstance(attribute, str | bytes) else str(attribute)


def _names(values: Iterable[Value | None]) -> str:
    return ", ".join("_" if value is None else f"%{value.name}" for value in values)


def _shortened(lines: list[str], limit: int | None, noun: str) -> list[str]:
    if limit is None or len(lines) <= limit:
        return lines
    return [*lines[:limit], f"... {len(lines) - limit} more {noun}"]
