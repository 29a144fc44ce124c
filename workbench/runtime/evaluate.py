"""Run one node on its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.backends import Backend
from workbench.errors import ExecutionError, KernelError
from workbench.ir import Node
from workbench.ir.schemas import opset_of
from workbench.ops import registry
from workbench.runtime.execution import as_outputs
from workbench.runtime.legacy import bind_any_opset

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
    opset = opset_of(node, opsets)
    operator = registry().find(node.domain, node.op_type, opset)
    if operator is None or operator.custom:
        return None
    settings = node.attributes if attributes is None else attributes
    binding = bind_any_opset(operator, node, settings, opset)
    if binding.random:
        return None
    try:
        with np.errstate(all="ignore"):
            result = binding.bind(binding.operator.kernel, _PORTABLE.xp)(*inputs)
        return as_outputs(result, node.outputs)
    except KernelError as error:
        raise ExecutionError(f"{node} {error}.") from None
    except Exception as error:
        raise ExecutionError(f"{node} failed: {error}") from error
