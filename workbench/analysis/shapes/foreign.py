"""Answer the questions of the rules that stand beside the kernels in `ops/microsoft/`."""

from collections.abc import Mapping
from typing import Any

from workbench.analysis import sizes
from workbench.analysis.shapes.facts import Fact
from workbench.analysis.shapes.query import Query
from workbench.analysis.shapes.rules import RULES
from workbench.ir.building import single_node
from workbench.ir.dtypes import DType, as_dtype
from workbench.ops.machinery import Shape, Size


class QueryTypes:
    """A query as `NodeTypes`, which describes each method."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self.attributes: Mapping[str, Any] = query.settings
        self.input_count = len(query.inputs)

    def has_input(self, slot: int) -> bool:
        return self._query.input(slot) is not None

    def shape(self, slot: int = 0) -> Shape:
        return self._query.shape(slot)

    def dtype(self, slot: int = 0, default: str | None = None) -> DType | None:
        if fact := self._query.input(slot):
            return fact.dtype
        return None if default is None else as_dtype(default)

    def scalar(self, slot: int) -> Size:
        data = self._query.fact(slot).data
        return None if data is None else data.item()

    def larger(self, a: Size, b: Size) -> Size:
        return sizes.larger(a, b)

    def like(self, op_type: str, *shapes: Shape, **attributes: Any) -> Shape:
        program, facts = single_node(op_type, []), tuple(Fact(shape=shape) for shape in shapes)
        query = Query(program.graph.nodes[0], program.opsets, attributes, facts)
        return tuple(RULES["", op_type](query)[0] or ())
