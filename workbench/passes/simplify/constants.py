"""Replace nodes by their results, where no run can change those."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.errors import WorkbenchError
from workbench.ir import ArrayTensor, Node, Tensor, TensorType, Value
from workbench.ir.editing import take_out
from workbench.ir.queries import constant_of, graph_of, has_references, is_op, is_used
from workbench.ir.schemas import opset_of
from workbench.ir.types import static_bytes, static_shape
from workbench.passes.shapes import Types
from workbench.passes.simplify.cleanup import is_pure
from workbench.passes.simplify.growth import Budget, freed_bytes
from workbench.results import roll_up
from workbench.runtime.evaluate import evaluate_node
from workbench.structure import is_proportional

# Folding these would turn a quantized model back into a float one.
_QUANTIZATION = ("QuantizeLinear", "DequantizeLinear")
_UNKNOWN = -1


class ConstantFolder:
    """Folds nodes within one budget for the growth of the whole model."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget

    def fold(self, node: Node, opsets: Mapping[str, int], types: Types) -> list[Value] | None:
        """Turn the outputs of a node into constants, and return those that are used."""
        if has_references(node) or is_op(node, *_QUANTIZATION) or not is_pure(node, opsets):
            return None
        tensors = self._results(node, opsets, types)
        if tensors is None:
            return None
        graph = graph_of(node)
        used = []
        for value, tensor in zip(take_out(node), tensors, strict=False):
            if value is None or not is_used(value):
                continue
            # Some runtimes want a node behind each output. Before opset 9 it held only floats.
            if value.is_output and opset_of(node, opsets) >= 9:
                name = graph.fresh_name(node.name or "Constant")
                graph.add_node("Constant", name=name, outputs=[value], value=tensor)
            else:
                value.tensor = tensor
                used.append(value)
        return used

    def _results(self, node: Node, opsets: Mapping[str, int], types: Types) -> list[Tensor] | None:
        if is_op(node, "Constant"):
            tensor = constant_of(node.outputs[0])
            is_movable = not node.results[0].is_output and "sparse_value" not in node.attributes
            return [tensor] if tensor is not None and is_movable else None
        tensors = [constant_of(value) for value in node.inputs]
        if all(t is not None or v is None for t, v in zip(tensors, node.inputs, strict=True)):
            return self._computed(node, tensors, opsets, types)
        sizes = _sizes(node, opsets, types)
        return None if sizes is None or (sizes == _UNKNOWN).any() else [ArrayTensor(sizes)]

    def _computed(
        self, node: Node, tensors: list[Tensor | None], opsets: Mapping[str, int], types: Types
    ) -> list[Tensor] | None:
        freed = freed_bytes(node, node.inputs)
        expected = 0 if is_proportional(node) else _result_bytes(node, types)
        if expected is None or not self._budget.allows(expected - freed):
            return None
        arrays = _evaluate(node, [tensor and tensor.numpy() for tensor in tensors], opsets)
        if arrays is None or not all(isinstance(array, np.ndarray) for array in arrays):
            return None
        results: list[Tensor] = [ArrayTensor(array) for array in arrays]
        size = sum(tensor.nbytes for tensor in results)
        return results if self._budget.spend(size - freed) else None


def _result_bytes(node: Node, types: Types) -> float | None:
    """Known before anything is allocated: a few bytes of input can ask for terabytes."""
    return roll_up(static_bytes(types.get(value)) for value in node.results).exact


def _sizes(node: Node, opsets: Mapping[str, int], types: Types) -> NDArray[Any] | None:
    """The result of Shape or Size, or of picking from a Shape, with -1 for what is not known."""
    source = node.inputs[0] if node.inputs else None
    if source is None:
        return None
    type = types.get(source)
    if is_op(node, "Size") and (shape := static_shape(type)) is not None:
        return np.array(math.prod(shape), np.int64) if math.prod(shape) < 2**63 else None
    if is_op(node, "Shape") and isinstance(type, TensorType) and type.shape is not None:
        dims = type.shape[node.attributes.get("start", 0) : node.attributes.get("end")]
        return np.array([dim if isinstance(dim, int) else _UNKNOWN for dim in dims], np.int64)
    if is_op(node, "Gather", "Slice") and source.producer and is_op(source.producer, "Shape"):
        sizes = _sizes(source.producer, opsets, types)
        picks = [constant_of(value) for value in node.inputs[1:]]
        if sizes is not None and None not in picks:
            arrays = _evaluate(node, [sizes, *(pick and pick.numpy() for pick in picks)], opsets)
            return None if arrays is None else arrays[0]
    return None


def _evaluate(node: Node, inputs: list[Any], opsets: Mapping[str, int]) -> list[Any] | None:
    try:
        return evaluate_node(node, inputs, opsets)
    except WorkbenchError:
        return None  # A run reports it, if it ever reaches this node.
