"""What the floats of a graph stand for, as far as the operators around them show it."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.analysis import infer_types
from workbench.errors import WorkbenchError
from workbench.ir import Graph, Node, Program, TensorType, Value, topological_order
from workbench.ir.dtypes import DType, is_float
from workbench.ir.queries import constant_of, is_op
from workbench.ir.tensor import SMALL
from workbench.ir.types import static_shape
from workbench.ops import traits_of
from workbench.ops.machinery import Family, Trait
from workbench.passes.simplify.cleanup import is_pure
from workbench.runtime.evaluate import evaluate_node
from workbench.structure import families, is_random

# The inputs that are sizes, coordinates or angles, or are about to be rounded.
_POSITION_INPUTS = {
    **dict.fromkeys(("Ceil", "Cos", "Floor", "Round", "Sin", "Tan"), (0,)),
    **dict.fromkeys(("GridSample", "MaxRoiPool", "RoiAlign", "Upsample"), (1,)),
    "Mod": (0, 1), "OneHot": (0, 1), "Range": (0, 1, 2), "Resize": (1, 2),
}  # fmt: skip
_GIVE_WHOLE_NUMBERS = ("Ceil", "Floor", "Range", "Round")
_READ_MASKS = ("Exp", "LogSoftmax", "ReduceLogSumExp", "Softmax")
# With those that move data, these can pass a large number on.
_PASS_ON = (
    "Add", "Cast", "CastLike", "Clip", "Div", "Max", "Min", "Mul", "Neg", "Sub", "Sum", "Trilu",
    "Where",
)  # fmt: skip


class Flow:
    """Of a program without functions, before it is edited.

    `data` depends on a float input or on a matrix of weights, and `learned` on a product of data.
    `whole` holds whole numbers of any size. `counted` is computed from those without any data.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.opsets = program, program.opsets
        self.types = dict(infer_types(program))
        self.nodes = list(_in_running_order(program.graph))
        self._families = families(program)
        self._computed: dict[Value, NDArray[Any]] = {}
        self.data = {value for graph in program.graph.walk() for value in graph.inputs}
        self.learned: set[Value] = set()
        self.whole: set[Value] = set()
        self.counted: set[Value] = set()
        for node in self.nodes:
            if not self._compute(node):
                self._trace(node)

    def dtype(self, value: Value | None) -> DType | None:
        type = self.types.get(value) if value is not None else None
        return type.dtype if isinstance(type, TensorType) else None

    def is_float(self, value: Value | None) -> bool:
        return (dtype := self.dtype(value)) is not None and is_float(dtype)

    def is_full(self, value: Value | None) -> bool:
        """Whether it is float32."""
        return (dtype := self.dtype(value)) is not None and dtype == np.float32

    def is_constant(self, value: Value | None) -> bool:
        """Stored, or small and computed from stored constants."""
        return value in self._computed or constant_of(value) is not None

    def content(self, value: Value) -> NDArray[Any]:
        """Of a value that `is_constant`."""
        return self._computed[value] if (tensor := constant_of(value)) is None else tensor.numpy()

    def is_product(self, node: Node) -> bool:
        return self._families[node] is Family.CONTRACTION

    def only_moves(self, node: Node) -> bool:
        """Whether its results hold the very numbers that it reads."""
        return self._families[node] is Family.MOVEMENT or is_op(node, "Cast", "CastLike", "Where")

    def operands(self, node: Node) -> list[Value]:
        """The floats from which a node computes its results, as opposed to where or how many."""
        if Trait.READS_ONLY_SHAPES in traits_of(node):
            return []
        takes_one = is_op(node, "CastLike", "Resize", "Upsample")
        inputs = node.inputs[:1] if takes_one else node.inputs
        return [value for value in inputs if value is not None and self.is_float(value)]

    def positions_read_by(self, node: Node) -> list[Value]:
        """The floats whose rounding could change a size, an index, an angle or a comparison."""
        if not any(map(self.is_float, node.outputs)) and not node.subgraphs and not node.domain:
            return self.operands(node)
        slots = () if node.domain else _POSITION_INPUTS.get(node.op_type, ())
        inputs = (value for slot, value in enumerate(node.inputs) if slot in slots)
        return [value for value in inputs if value is not None and self.is_float(value)]

    def gives_whole_numbers(self, node: Node) -> bool:
        """float16 has every whole number only up to 2,048."""
        if is_op(node, "Cast", "CastLike") and node.inputs:
            source = self.dtype(node.inputs[0])
            return source is not None and source.kind in "iu" and source.itemsize > 1
        return is_op(node, *_GIVE_WHOLE_NUMBERS)

    @functools.cached_property
    def positions(self) -> set[Value]:
        """What is read as a position, and all that it comes from, back to what is learned."""

        def sources(value: Value) -> Iterable[Value]:
            node = value.producer
            found = self.operands(node) if node and not node.subgraphs else across_edge(value)
            return (source for source in found if source not in self.learned)

        read = (value for node in self.nodes for value in self.positions_read_by(node))
        return closure((value for value in read if value not in self.learned), sources)

    @functools.cached_property
    def masks(self) -> set[Value]:
        """The scores of a softmax, and all that is added to them or put in their place."""
        scores = (value for node in self.nodes for value in self._scores(node))
        return closure(scores, self.passed_on)

    def passed_on(self, value: Value) -> list[Value]:
        """The values whose large numbers would show in this one."""
        node = value.producer
        if node is None or node.subgraphs:
            return across_edge(value)
        if self._families[node] is not Family.MOVEMENT and not is_op(node, *_PASS_ON):
            return []
        return self.operands(node)[: 1 if is_op(node, "Clip", "Div") else None]

    def _scores(self, node: Node) -> list[Value]:
        """An attention operator, of any domain, takes its mask after the query, key and value."""
        if Trait.ATTENDS in traits_of(node):
            return [value for value in node.inputs[3:] if value and value not in self.learned]
        return self.operands(node) if is_op(node, *_READ_MASKS) else []

    def _compute(self, node: Node) -> bool:
        if is_op(node, "Constant"):
            return True
        inputs = node.inputs[:1] if is_op(node, "CastLike") else node.inputs
        values = [*filter(None, inputs)]
        if not all(map(self.is_constant, values)) or not is_pure(node, self.opsets):
            return False
        if len(node.outputs) != 1 or not all(map(self._is_small, (*values, *node.results))):
            return False
        arrays = [value and self.content(value) for value in inputs]
        if is_op(node, "CastLike"):
            arrays.append(np.zeros((), self.dtype(node.outputs[0])))
        try:
            results = evaluate_node(node, arrays, self.opsets)
        except WorkbenchError:
            return False  # A run reports it, if it ever reaches this node.
        self._computed.update(zip(node.results, results or (), strict=False))
        return results is not None

    def _is_small(self, value: Value) -> bool:
        shape = static_shape(self.types.get(value))
        return shape is not None and self.dtype(value) is not None and math.prod(shape) <= SMALL

    def _trace(self, node: Node) -> None:
        operands = self.operands(node)
        is_opaque = bool(node.domain or node.subgraphs)
        reads_data = not self.data.isdisjoint(operands) or any(map(_is_matrix, node.inputs))
        if reads_data or is_opaque or is_random(node):
            self.data.update(node.results)
        elif not self.counted.isdisjoint(operands):
            self.counted.update(node.results)
        inner = [value for result in node.results for value in across_edge(result)]
        if (
            node.domain
            or (reads_data and self.is_product(node))
            or self.learned & {*operands, *inner}
        ):
            self.learned.update(node.results)
        if self.gives_whole_numbers(node):
            self.whole.update(node.results)
            self.counted.update(node.results)
        elif operands and self._keeps_whole(node, [value in self.whole for value in operands]):
            self.whole.update(node.results)

    def _keeps_whole(self, node: Node, are_whole: list[bool]) -> bool:
        if is_op(node, "Concat"):
            return any(are_whole)
        is_function = self._families[node] is Family.UNARY and not is_op(node, *_PASS_ON)
        return all(are_whole) and not is_function


def _in_running_order(graph: Graph) -> Iterator[Node]:
    """A node comes after those of its subgraphs."""
    for node in topological_order(graph):
        for subgraph in node.subgraphs:
            yield from _in_running_order(subgraph)
        yield node


def _is_matrix(value: Value | None) -> bool:
    tensor = constant_of(value)
    return tensor is not None and sum(size > 1 for size in tensor.shape) > 1


def across_edge(value: Value) -> list[Value]:
    """The sources of a result of If, Loop or Scan, or of an input of a body."""
    if (node := value.producer) is not None:
        back = node.outputs.index(value) - len(node.outputs)
        return [source for graph in node.subgraphs for source in graph.outputs[back:][:1]]
    graph = value.graph
    if graph is None or graph.parent is None or not value.is_input:
        return []
    index = graph.inputs.index(value)
    given = graph.parent.inputs[index - len(graph.inputs) :][:1]
    states = len(graph.inputs) - graph.parent.attributes.get("num_scan_inputs", len(graph.inputs))
    carried = graph.outputs[:states][index : index + 1]
    if is_op(graph.parent, "Loop"):
        carried = graph.outputs[index - 1 : index]
    return [source for source in (*given, *carried) if source is not None]


def closure(start: Iterable[Value], sources: Callable[[Value], Iterable[Value]]) -> set[Value]:
    found: set[Value] = set()
    pending = list(start)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += sources(value)
    return found
