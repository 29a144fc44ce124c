"""A program of one node."""

from collections.abc import Mapping, Sequence
from typing import Any

from workbench.ir.graph import Graph
from workbench.ir.program import DEFAULT_OPSET, Program
from workbench.ir.tensor import Tensor
from workbench.ir.types import ValueType


def single_node(
    op_type: str,
    inputs: Sequence[ValueType | Tensor | None],
    opsets: Mapping[str, int] | None = None,
    attributes: Mapping[str, Any] | None = None,
    *,
    domain: str = "",
    outputs: Sequence[object] = (True,),
) -> Program:
    """Its inputs are 'input0' and so on, and its outputs 'output0'. What is None is skipped."""
    graph = Graph()
    values: list[Any] = [
        item
        and (graph.add_initializer if isinstance(item, Tensor) else graph.add_input)(
            f"input{slot}", item
        )
        for slot, item in enumerate(inputs)
    ]
    names = [f"output{slot}" if output else None for slot, output in enumerate(outputs)]
    settings = {k: v.copy() if isinstance(v, Graph) else v for k, v in (attributes or {}).items()}
    graph.set_outputs(
        graph.add_node(op_type, values, domain=domain, outputs=names, attributes=settings).results
    )
    return Program(graph, dict(opsets or {"": DEFAULT_OPSET}))
