"""The FLOPs and bytes of what a profile has timed, from the analyzer."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from workbench import analysis
from workbench.errors import WorkbenchError
from workbench.ir import Node, Program, Value, is_op
from workbench.ir.types import static_bytes
from workbench.profiling.recording import Unit
from workbench.results import roll_up
from workbench.structure.quantization import DEQUANTIZE


class Work:
    """Figures for one run. One that cannot be worked out is None."""

    def __init__(
        self, program: Program, feeds: Mapping[str, Any], calls: Mapping[Unit, int]
    ) -> None:
        self.notes: list[str] = []
        self._costs: Mapping[Node, analysis.NodeCost] = {}
        self.types: Mapping[Value, Any] = {}
        # A function's node is in a kernel for each call that ONNX Runtime has inlined.
        self._uses = Counter(node for unit in calls for node in unit.members)
        self.skipped = {node for unit in calls for node in unit.skipped}
        self._calls: Counter[Node] = Counter()
        for unit, count in calls.items():
            self._calls.update(dict.fromkeys(unit.members, count))
        try:
            report = analysis.analyze(program, feeds)
            self._costs, self.types = report.costs, report.types
        except WorkbenchError as error:  # The times are worth having without them.
            self.notes.append(f"FLOPs and bytes are unknown: {error}")

    def flops(self, node: Node) -> float | None:
        return self._figure(node, "flops")

    def unit_flops(self, unit: Unit) -> float | None:
        return self._total(unit, "flops")

    def unit_bytes(self, unit: Unit) -> float | None:
        """What a fused kernel passes from one of its nodes to the next never reaches memory."""
        if unit.is_view:
            return 0.0
        moved = roll_up([self._total(unit, "bytes_read"), self._total(unit, "bytes_written")]).exact
        if moved is None or (len(unit.members) == 1 and not _dequantized_operands(unit)):
            return moved
        once = roll_up(static_bytes(self.types.get(value)) for value in _outer_values(unit)).exact
        lead = unit.members[0]
        return None if once is None else min(moved, once * self._calls[lead] / self._uses[lead])

    def _total(self, unit: Unit, name: str) -> float | None:
        figures = [(self._figure(node, name), self._uses[node]) for node in unit.members]
        shares = [None if figure is None else figure / uses for figure, uses in figures]
        return roll_up(shares).exact if shares else None

    def _figure(self, node: Node, name: str) -> float | None:
        if name == "flops" and node in self.skipped:
            return 0.0
        cost = self._costs.get(node)
        if cost is None or not isinstance(figure := getattr(cost, name), int):
            return None
        # Where the analyzer cannot tell how often a loop runs, its figures are for one turn.
        return float(figure * (self._calls[node] if cost.runs is None else 1))


def _outer_values(unit: Unit) -> set[Value]:
    """What a kernel reads and writes."""
    members, stored = set(unit.members), _dequantized_operands(unit)
    return {
        stored.get(value, value)
        for node in members
        for value in (*node.operands, *node.results)
        if value.producer not in members
        or value.is_output
        or not members.issuperset(value.consumers)
    }


def _dequantized_operands(unit: Unit) -> dict[Value, Value]:
    """The integers that a quantized kernel reads in the place of each float operand."""
    return {
        value: value.producer.operands[0]
        for node in unit.members
        for value in node.operands
        if unit.reads_integers and value.producer and is_op(value.producer, DEQUANTIZE)
    }
