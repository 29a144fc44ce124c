"""Whose data can matter to a shape. Nothing else is read or computed."""

from workbench.analysis.roles import READS_ONLY_SHAPES, family_of
from workbench.ir import Node, Program, Value
from workbench.ir.order import ordering
from workbench.ops import Family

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
    first_settings: dict[tuple[str, str], int] = {}
    for top in program.top_graphs():
        for graph in top.walk():
            if graph is not program.graph:
                wanted.update(graph.outputs)
            for node in reversed(ordering(graph).nodes):
                if node.subgraphs or program.function_for(node) is not None:
                    wanted.update(node.operands)
                    continue
                kind = node.domain, node.op_type
                if kind not in first_settings:
                    first_settings[kind] = _first_setting(program, node)
                passes_on = node.op_type not in READS_ONLY_SHAPES and not wanted.isdisjoint(
                    node.outputs
                )
                wanted.update(filter(None, node.inputs[0 if passes_on else first_settings[kind] :]))
    return frozenset(wanted)


def _first_setting(program: Program, node: Node) -> int:
    if node.op_type in _ALL_SETTINGS:
        return 0
    if node.op_type == "Dropout":
        return 1  # Its cost depends on whether it trains.
    is_elementwise = family_of(program, node) in (Family.UNARY, Family.BINARY)
    return 1 << 31 if is_elementwise or node.domain or node.op_type in _WITHOUT_SETTINGS else 1
