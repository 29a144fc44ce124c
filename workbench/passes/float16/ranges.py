"""How large each value gets in float32 runs, and which nodes that rules out of float16."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from workbench import runtime
from workbench.ir import Graph, Node, Value, is_op
from workbench.ir.schemas import attributes_with_defaults
from workbench.ops.machinery import Cost, NodeShapes, UnknownCost
from workbench.ops.machinery.registry import operator_of
from workbench.passes.float16.flow import Flow
from workbench.passes.float16.narrowing import LARGEST, ROOMY, SMALLEST_NORMAL, Extent
from workbench.passes.float16.scaling import Scaling, can_scale, scaling_for
from workbench.runtime import Step
from workbench.runtime.inputs import Inputs
from workbench.support import format_element


class _Watch(NamedTuple):
    """The slots of a step that are measured each time that it runs."""

    inputs: list[tuple[int, Value]]
    outputs: list[tuple[int, Value]]
    is_product: bool


class Ranges:
    """Two numbers for each float32 value, and the `macs` of each product, over any runs."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._extents: dict[Value, Extent] = {}
        self._watches: dict[Step, _Watch] = {}
        self._costs: dict[Step, tuple[list[Any], int]] = {}  # for the last shapes
        self.macs: Counter[Node] = Counter()

    def add(self, feed: Inputs) -> None:
        runtime.start(self._flow.program, feed, fold=True).advance(observe=self._observe)

    def masks(self) -> set[Value]:
        """The values that are large only for the mask in them, which may be clamped."""
        flow = self._flow
        large = {value for value in flow.masks if self._peak(value) > ROOMY}
        sources = {value: large.intersection(flow.passed_on(value)) for value in large}
        masks = {
            value
            for value in large
            if (sources[value] or value.producer is None or value not in flow.data)
            and self._is_one_sided(value)
            and not self._scales_scores(value, sources[value])
        }
        while real := {value for value in masks if not sources[value] <= masks}:
            masks -= real
        return masks

    def large_peaks(self) -> dict[Value, float]:
        """Of the values that overflow float16, or leave too little room for other inputs."""
        masks = self.masks()
        peaks = {value: self._peak(value) for value in self._extents if value not in masks}
        return {value: peak for value, peak in peaks.items() if peak > ROOMY}

    def scalings(self) -> dict[Node, Scaling]:
        products = filter(can_scale, self._flow.nodes)
        return {node: found for node in products if (found := scaling_for(node, self._peak))}

    def reasons(self) -> dict[Node, str]:
        """As `full_precision_nodes` gives them."""
        flow, masks, unreached = self._flow, self.masks(), set(self._unreached())
        beyond: dict[Node, float] = {}
        near: dict[Node, float] = {}
        tiny: dict[Node, float] = {}
        for node in itertools.filterfalse(can_scale, flow.nodes):
            values = [
                value for value in (*flow.operands(node), *node.results) if value not in masks
            ]
            varying = [self._peak(value) for value in values if not flow.is_constant(value)]
            if (peak := max(map(self._peak, values), default=0)) > LARGEST:
                beyond[node] = peak
            elif (peak := max(varying, default=0)) > ROOMY:
                near[node] = peak
            elif flow.is_product(node):
                continue  # The check shows whether an underflow matters.
            elif (peak := min(filter(None, varying), default=1)) < SMALLEST_NORMAL:
                tiny[node] = peak
        reasons = {n: "for no feed runs them" for n in flow.nodes if n.graph in unreached}
        for peaks, sentence in (
            (beyond, "for they would overflow: their values reach {}, and float16 ends at 65,504"),
            (near, "for headroom: their values reach {}, and float16 ends at 65,504"),
            (tiny, "for they would underflow: values stay within ±{}, where float16 loses digits"),
        ):
            peak = max(peaks.values(), default=0.0)
            reasons |= dict.fromkeys(peaks, sentence.format(format_element(peak, 3)))
        return reasons

    def _peak(self, value: Value) -> float:
        return max(self._extents.get(value, (0.0,)))

    def _is_one_sided(self, value: Value) -> bool:
        """A mask that is to be subtracted is positive, until it meets the scores."""
        below, above = self._extents[value]
        return above <= ROOMY or (below <= ROOMY and value not in self._flow.learned)

    def _scales_scores(self, value: Value, large_sources: set[Value]) -> bool:
        learned = self._flow.learned
        is_product = is_op(value.producer, "Div", "Mul")
        return is_product and value in learned and learned.isdisjoint(large_sources)

    def _unreached(self) -> Iterator[Graph]:
        for plan in runtime.build_plan(self._flow.program, fold=True).walk():
            if plan.steps and plan.steps[0] not in self._watches:
                yield plan.graph

    def _observe(self, step: Step, inputs: Sequence[Any], outputs: Sequence[Any] | None) -> None:
        if (watch := self._watches.get(step)) is None:
            watch = self._watches[step] = self._watch(step, inputs)
        for slot, value in watch.inputs:
            self._note(value, inputs[slot])
        if outputs is None:
            return
        for slot, value in watch.outputs:
            self._note(value, outputs[slot])
        if watch.is_product:
            shapes = [getattr(data, "shape", None) for data in inputs]
            if step not in self._costs or self._costs[step][0] != shapes:
                self._costs[step] = shapes, self._macs(step.node, inputs, outputs)
            self.macs[step.node] += self._costs[step][1]

    def _macs(self, node: Node, inputs: Sequence[Any], outputs: Sequence[Any]) -> int:
        operator = operator_of(node)
        shapes = NodeShapes(
            [getattr(data, "shape", None) for data in inputs],
            [getattr(data, "shape", None) for data in outputs],
            attributes_with_defaults(node, self._flow.opsets),
            {slot: data for slot, data in enumerate(inputs) if data is not None},
            frozenset(slot for slot, data in enumerate(inputs) if data is None),
        )
        try:
            cost = operator.cost(shapes) if operator and operator.cost else None
        except UnknownCost:
            return 0
        return int(cost.macs) if isinstance(cost, Cost) else 0

    def _watch(self, step: Step, inputs: Sequence[Any]) -> _Watch:
        """Constants, and what the plan has folded, are measured now and never again."""
        read, given = (
            [(slot, v) for slot, v in enumerate(values) if v and self._flow.is_full(v)]
            for values in (step.inputs, step.outputs)
        )
        for slot, value in read:
            if value not in self._extents:
                self._note(value, inputs[slot])
        entering = [(slot, value) for slot, value in read if value.is_input]
        return _Watch(entering, given, self._flow.is_product(step.node))

    def _note(self, value: Value, array: Any) -> None:
        extent, known = Extent.of(array), self._extents.get(value)
        self._extents[value] = extent if known is None else extent.merged(known)
