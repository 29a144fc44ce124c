"""Run one node on its own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from workbench.backends import Backend
from workbench.errors import ExecutionError, KernelError
from workbench.ir import Node
from workbench.ir.schemas import opset_of
from workbench.ops import registry, traits_of
from workbench.ops.machinery import HostArray, Trait
from workbench.ops.machinery.binding import unhandled
from workbench.runtime.execution import as_outputs
from workbench.runtime.legacy import bind_any_opset

T = TypeVar("T")

_PORTABLE = Backend()


def evaluate_node(
    node: Node,
    inputs: Sequence[Any],
    opsets: Mapping[str, int],
    attributes: Mapping[str, Any] | None = None,
) -> list[Any] | None:
    """The node's outputs from its portable kernel, for folding.

    None when the inputs alone do not settle them here: the node is random, a user's, or has no
    kernel. A node that fails raises `ExecutionError`. The results may be views of the inputs.
    """
    return _evaluate(node, inputs, opsets, attributes, lambda y: as_outputs(y, node.outputs))


def attention_probabilities(
    node: Node,
    inputs: Sequence[Any],
    opsets: Mapping[str, int],
    attributes: Mapping[str, Any] | None = None,
) -> HostArray | None:
    """Those inside a fused attention node, as (batch, heads, queries, keys).

    None for any other node, and for a form that only ONNX Runtime runs.
    """
    if Trait.ATTENDS not in traits_of(node):
        return None
    try:
        return _evaluate(node, inputs, opsets, attributes, lambda y: np.asarray(y[-1]))
    except ExecutionError:
        return None


def _evaluate(
    node: Node,
    inputs: Sequence[Any],
    opsets: Mapping[str, int],
    attributes: Mapping[str, Any] | None,
    take: Callable[[Any], T],
) -> T | None:
    opset = opset_of(node, opsets)
    operator = registry().find(node.domain, node.op_type, opset)
    settings = node.attributes if attributes is None else attributes
    if operator is None or operator.custom or unhandled(operator, node, settings):
        return None
    binding = bind_any_opset(operator, node, settings, opset)
    if binding.random:
        return None
    try:
        with np.errstate(all="ignore"):
            return take(binding.bind(binding.operator.kernel, _PORTABLE.xp)(*inputs))
    except KernelError as error:
        raise ExecutionError(f"{node} {error}.") from None
    except Exception as error:
        raise ExecutionError(f"{node} failed: {error}") from error
