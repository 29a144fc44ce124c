"""What kind of work each node does."""

from workbench.ir import DEFAULT_OPSET, Graph, Node, Program, Value, constant_of, is_op, ordering
from workbench.ir.dtypes import is_float
from workbench.ir.tensor import SMALL
from workbench.ops import registry, traits_of
from workbench.ops.machinery import Family, Trait
from workbench.ops.machinery.registry import operator_of


def families(program: Program) -> dict[Node, Family]:
    """The family by which each node is counted and coloured."""

    def family(node: Node) -> Family:
        if program.function_for(node) is not None:
            return Family.OTHER
        operator = operator_of(node)
        return operator.family if operator else Family.OTHER

    key = "families", registry().version
    return program.cache.get(key, lambda: {node: family(node) for node in program.all_nodes()})


def shape_arithmetic(program: Program) -> frozenset[Node]:
    """The Constant nodes, and those that only compute sizes, axes and scalars from shapes.

    A node that makes real data from sizes, such as the Range of position IDs, is not among them.
    """
    return program.cache.get("shape arithmetic", lambda: _find_shape_arithmetic(program))


def _find_shape_arithmetic(program: Program) -> frozenset[Node]:
    found: set[Node] = set()
    sizes: set[Value] = set()
    for graph in program.graphs():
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
        elif Trait.GIVES_SIZES in traits_of(node) or (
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
    return {Trait.GROWS, Trait.RANDOM}.isdisjoint(traits_of(node))


def is_inference_dropout(node: Node, opset: int = DEFAULT_OPSET) -> bool:
    if opset < 7:
        return bool(node.attributes.get("is_test"))
    if len(node.inputs) < 3 or node.inputs[2] is None:
        return True
    training = constant_of(node.inputs[2])
    return training is not None and not training.numpy().any()


def is_random(node: Node) -> bool:
    """Whether it draws numbers in a run."""
    is_idle = is_op(node, "Dropout") and is_inference_dropout(node)
    return Trait.RANDOM in traits_of(node) and not is_idle


def is_proportional(node: Node) -> bool:
    """Whether its result is sized by data and yet safe to compute before that size is known."""
    return Trait.SIZED_BY_DATA in (traits := traits_of(node)) and Trait.GROWS not in traits
