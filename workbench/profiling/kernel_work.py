"""The FLOPs and bytes of what a profile has timed, from the analyzer."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from workbench import analysis
from workbench.errors import WorkbenchError
from workbench.ir import Node, Program, Value
from workbench.ir.types import static_bytes
from workbench.profiling.recording import Unit
from workbench.results import roll_up


class Work:
    """Figures for one run. One that cannot be worked out is None."""

    def __init__(
        self, program: Program, feeds: Mapping[str, Any], calls: Mapping[Unit, int]
    ) -> None:
        self.notes: list[str] = []
        self._costs: Mapping[Node, analysis.NodeCost] = {}
        self._types: Mapping[Value, Any] = {}
        # A function's node is in a kernel for each call that ONNX Runtime has inlined.
        self._uses = Counter(node for unit in calls for node in unit.members)
        self._calls: Counter[Node] = Counter()
        for unit, count in calls.items():
            self._calls.update(dict.fromkeys(unit.members, count))
        try:
            report = analysis.analyze(program, feeds)
            self._costs, self._types = report.costs, report.types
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
        if moved is None or len(unit.members) == 1:
            return moved
        members = set(unit.members)
        outer = {
            value
            for node in members
            for value in (*node.operands, *node.results)
            if value.producer not in members
            or value.is_output
            or not members.issuperset(value.consumers)
        }
        once = roll_up(static_bytes(self._types.get(value)) for value in outer).exact
        lead = unit.members[0]
        return None if once is None else min(moved, once * self._calls[lead] / self._uses[lead])

    def _total(self, unit: Unit, name: str) -> float | None:
        figures = [(self._figure(node, name), self._uses[node]) for node in unit.members]
        shares = [None if figure is None else figure / uses for figure, uses in figures]
        return roll_up(shares).exact if shares else None

    def _figure(self, node: Node, name: str) -> float | None:
        cost = self._costs.get(node)
        if cost is None or not isinstance(figure := getattr(cost, name), int):
            return None
        # Where the analyzer cannot tell how often a loop runs, its figures are for one turn.
        return float(figure * (self._calls[node] if cost.runs is None else 1))
