"""What ONNX's operator schemas say about a node."""

import functools
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import onnx
from onnx.defs import OpSchema

from workbench.ir.attributes import normalize
from workbench.ir.graph import Graph
from workbench.ir.node import Node
from workbench.ir.program import DEFAULT_OPSET


def opset_of(node: Node, opsets: Mapping[str, int]) -> int:
    """The version of the node's domain. A domain that the model forgot to import is at 1."""
    return opsets.get(node.domain, 1 if node.domain else DEFAULT_OPSET)


@functools.lru_cache(maxsize=4096)
def find_schema(domain: str, op_type: str, opset: int) -> OpSchema | None:
    """The schema in force at `opset`.

    An operator that is used before its time gets its first schema: ONNX Runtime's optimizer, for
    one, writes LayerNormalization into models of opset 11.
    """
    if not (op_type.isascii() and domain.isascii() and onnx.defs.has(op_type, domain)):
        return None
    newest = onnx.defs.get_schema(op_type, domain=domain).since_version
    version = max(1, min(opset, newest))
    while not onnx.defs.has(op_type, version, domain):
        version += 1
    return onnx.defs.get_schema(op_type, version, domain)


def default_opset(graph: Graph) -> int:
    """`DEFAULT_OPSET`, or the first later one that has every operator of the graph."""
    op_types = {node.op_type for node in graph.all_nodes() if not node.domain}
    schemas = filter(None, (find_schema("", op_type, DEFAULT_OPSET) for op_type in op_types))
    return max([DEFAULT_OPSET, *(schema.since_version for schema in schemas)])


def schema_of(node: Node, opsets: Mapping[str, int]) -> OpSchema | None:
    return find_schema(node.domain, node.op_type, opset_of(node, opsets))


@functools.lru_cache(maxsize=4096)
def attribute_defaults(domain: str, op_type: str, opset: int) -> Mapping[str, Any]:
    """The default of each attribute that has one."""
    schema = find_schema(domain, op_type, opset)
    defaults = {
        name: _decoded(onnx.helper.get_attribute_value(attribute.default_value))
        for name, attribute in (schema.attributes.items() if schema else ())
        if attribute.default_value.type
    }
    return MappingProxyType(defaults)


def attributes_with_defaults(node: Node, opsets: Mapping[str, int]) -> dict[str, Any]:
    defaults = attribute_defaults(node.domain, node.op_type, opset_of(node, opsets))
    return {**defaults, **node.attributes}


def _decoded(default: Any) -> Any:
    if isinstance(default, list):
        return tuple(_decoded(item) for item in default)
    return default.decode() if isinstance(default, bytes) else normalize(default)
