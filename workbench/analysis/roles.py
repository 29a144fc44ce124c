"""What kind of work each node does."""

from workbench.ir import Graph, Node, Program, Value
from workbench.ir.dtypes import is_float
from workbench.ir.order import ordering
from workbench.ir.schemas import opset_of
from workbench.ops import Family, registry

SMALL = 1024
"""The most elements that a value may have for analysis to read or compute its data."""

READS_ONLY_SHAPES = frozenset({"Shape", "Size"})

# Their results can be large though their inputs are only sizes, so they make real data.
_GENERATORS = frozenset({"ConstantOfShape", "Expand", "EyeLike", "Range", "Tile"})

# Operators that have no kernel here, in any domain.
_FAMILIES = {
    Family.CONTRACTION: (
        "Attention", "FusedConv", "FusedGemm", "FusedMatMul", "GroupQueryAttention", "MatMulNBits",
        "DynamicQuantizeMatMul", "MatMulIntegerToFloat", "MultiHeadAttention", "QGemm",
    ),
    Family.UNARY: ("BiasGelu", "FastGelu", "Gelu", "QuickGelu"),
    Family.REDUCTION: (
        "SimplifiedLayerNormalization", "SkipLayerNormalization",
        "SkipSimplifiedLayerNormalization",
    ),
}  # fmt: skip
_FAMILY_BY_NAME = {name: family for family, names in _FAMILIES.items() for name in names}


def family_of(program: Program, node: Node) -> Family:
    """The family by which the node is counted and coloured."""
    if program.function_for(node) is not None:
        return Family.OTHER
    opset = opset_of(node, program.opsets_of(node.graph or program.graph))
    operator = registry().find(node.domain, node.op_type, opset)
    return operator.family if operator else _FAMILY_BY_NAME.get(node.op_type, Family.OTHER)


def families(program: Program) -> dict[Node, Family]:
    """`family_of` for every node."""
    found: dict[Node, Family] = {}
    for graph in program.top_graphs():
        by_operator: dict[tuple[str, str], Family] = {}
        for node in graph.all_nodes():
            key = node.domain, node.op_type
            if key not in by_operator:
                by_operator[key] = family_of(program, node)
            found[node] = by_operator[key]
    return found


def shape_arithmetic(program: Program) -> frozenset[Node]:
    """The Constant nodes, and those that only compute sizes, axes and scalars from shapes.

    A node that makes real data from sizes, such as the Range of position IDs, is not among them.
    """
    return program.cache.get("shape arithmetic", lambda: _find_shape_arithmetic(program))


def _find_shape_arithmetic(program: Program) -> frozenset[Node]:
    found: set[Node] = set()
    sizes: set[Value] = set()
    for top in program.top_graphs():
        for graph in top.walk():
            _add_shape_arithmetic(graph, found, sizes)
    return frozenset(found)


def _add_shape_arithmetic(graph: Graph, found: set[Node], sizes: set[Value]) -> None:
    sizes.update(value for value in graph.initializers if _is_setting(value))
    for node in ordering(graph).nodes:
        if node.domain or node.subgraphs:
            continue
        if node.op_type == "Constant":
            found.add(node)
            if getattr(node.attributes.get("value"), "size", 1) <= SMALL:
                sizes.update(node.results)
        elif node.op_type in READS_ONLY_SHAPES or (
            _keeps_to_sizes(node)
            and all(value in sizes for value in node.operands)
            and not any(value.is_output for value in node.results)
        ):
            found.add(node)
            sizes.update(node.results)


def _is_setting(value: Value) -> bool:
    """A scalar or a short list of integers, as opposed to a learned weight."""
    tensor = value.tensor
    if tensor is None or not value.is_constant:
        return False
    return tensor.size <= (1 if is_float(tensor.dtype) else 64)


def _keeps_to_sizes(node: Node) -> bool:
    if node.op_type == "ConstantOfShape":
        # Exporters fill a list of int64 to lengthen a list of sizes or of paddings.
        is_integer = getattr(node.attributes.get("value"), "dtype", None) == "int64"
        readers = {reader.op_type for value in node.results for reader in value.consumers}
        return is_integer and readers <= {"Concat", "Mul", "Where"}
    return node.op_type not in _GENERATORS and not node.op_type.startswith("Random")
