"""Whose data can matter to a shape. Nothing else is read or computed."""

import functools

from workbench.ir import Node, Program, Value, ordering
from workbench.ops import own_schema_of, registry, traits_of
from workbench.ops.machinery import Family, Trait
from workbench.runtime.planner import NEWEST_OPSET

# For most operators the first input is data, and the others may be settings. These differ.
_WITHOUT_SETTINGS = frozenset(
    {"BatchNormalization", "Concat", "Conv", "ConvInteger", "ConvTranspose", "Einsum", "Gather",
     "GatherElements", "GatherND", "Gemm", "GroupNormalization", "InstanceNormalization",
     "LayerNormalization", "MatMul", "MatMulInteger", "QLinearConv", "QLinearMatMul",
     "RMSNormalization", "ScatterElements", "ScatterND"}
)  # fmt: skip
_ALL_SETTINGS = frozenset(
    {"BlackmanWindow", "Compress", "ConstantOfShape", "HammingWindow", "HannWindow",
     "MelWeightMatrix", "NonZero", "Range", "Unique"}
)  # fmt: skip


def wanted_values(program: Program) -> frozenset[Value]:
    """The settings of nodes, what control flow reads and gives, and all that these come from."""
    return program.cache.get("wanted values", lambda: _find_wanted(program))


def _find_wanted(program: Program) -> frozenset[Value]:
    wanted: set[Value] = set()
    for graph in program.graphs():
        if graph is not program.graph:
            wanted.update(graph.outputs)
        for node in reversed(ordering(graph).nodes):
            if node.subgraphs or program.function_for(node) is not None:
                wanted.update(node.operands)
            elif wanted.isdisjoint(node.outputs) or Trait.GIVES_SIZES in traits_of(node):
                wanted.update(filter(None, node.inputs[first_setting(node) :]))
            else:
                wanted.update(node.operands)
    return frozenset(wanted)


def first_setting(node: Node) -> int:
    """The first of the node's inputs whose data may decide its shapes or its cost."""
    if schema := own_schema_of(node):
        return max(schema.host_inputs, default=len(node.inputs))
    if node.op_type in _ALL_SETTINGS:
        return 0
    return 1 if not node.domain and _has_settings(node.op_type) else len(node.inputs)


@functools.lru_cache(maxsize=1024)
def _has_settings(op_type: str) -> bool:
    operator = registry().find("", op_type, NEWEST_OPSET)
    if operator is not None and operator.family in (Family.UNARY, Family.BINARY):
        return op_type == "Dropout"  # Its cost depends on whether it trains.
    return op_type not in _WITHOUT_SETTINGS
