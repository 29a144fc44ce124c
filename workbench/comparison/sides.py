"""One side of a comparison: a program on a backend, planned so that it can run in step."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from workbench.backends import onnxruntime
from workbench.comparison.alignment import Alignment, GraphMatch
from workbench.comparison.randomness import depends_on_chance, random_twins
from workbench.errors import BackendError, WorkbenchError
from workbench.ir import Node, Program, Value, is_op
from workbench.ir.dtypes import stored_bits
from workbench.ir.liveness import last_uses
from workbench.ops import own_schema_of
from workbench.runtime import Engine, Plan, Step
from workbench.runtime.delegates import ForeignNode
from workbench.runtime.planner import Planner
from workbench.structure import is_random


class Side:
    """A plan of its own, since it is rearranged. Threads may share it once that is done.

    ONNX Runtime is given one node at a time, which lets it be fed the reference's values and
    holds only the live ones. Its graph optimizations act on whole models, so `whole_run` adds the
    outputs that a user would get.
    """

    def __init__(self, program: Program, engine: Engine) -> None:
        self.program, self.engine, self.backend = program, engine, engine.open()
        self.plan = Planner(program, self.backend).plan_program()
        self.stand_ins: set[Node] = set()  # nodes that ONNX Runtime cannot run alone
        self._plans = self.plan.walk()
        self._places = {plan: _places_in(plan) for plan in self._plans}
        self.sources = {step: _sources_of(step) for plan in self._plans for step in plan.steps}
        if not engine.can_step:
            self._hand_over_each_node()

    def place_of(self, node: Node, plan: Plan) -> int:
        """The index of the node's step."""
        return self._places[plan][node]

    def follow(self, alignment: Alignment) -> None:
        """Give the aligned values in the reference's order, and draw its random numbers."""
        matches = {match.twin: match for match in alignment.matches.values()}
        for plan in self._plans:
            if match := matches.get(plan.graph):
                _reorder(plan, match)
                self._places[plan] = _places_in(plan)
                _borrow_seeds(plan, match)

    def whole_run(self, feeds: Mapping[Value, Any]) -> dict[Value, Any]:
        """The outputs under the engine's optimizations, less those that it draws anew."""
        if not self.engine.optimizes:
            return {}
        results = self.engine.run(self.program, {value.name: x for value, x in feeds.items()})
        unseeded = depends_on_chance(self.program)
        return {v: results[v.name] for v in self.program.graph.outputs if v not in unseeded}

    def loads_unoptimized(self) -> bool:
        if self.engine.settings is None:
            return False
        try:
            settings = dataclasses.replace(self.engine.settings, optimization="none")
            onnxruntime.cached_session(self.program, None, settings)
        except BackendError:
            return False
        return True

    def _hand_over_each_node(self) -> None:
        shared: dict[Any, ForeignNode] = {}
        for plan in self._plans:
            opsets = self.program.opsets_of(plan.graph)
            for step in plan.steps:
                node = step.node
                stays = step.call is None or is_random(node) or is_op(node, "Constant")
                if stays or isinstance(step.call, ForeignNode):
                    continue
                attributes = plan.attributes(node)
                key = _signature(node, attributes, opsets)
                if key not in shared:
                    shared[key] = ForeignNode(
                        node, attributes, opsets, self.backend, key is node, self.engine.settings
                    )
                self._prefer(shared[key], step)

    def _prefer(self, foreign: ForeignNode, step: Step) -> None:
        node, own = step.node, step.call
        assert own is not None

        def call(*inputs: Any, **keywords: Any) -> Any:
            if node not in self.stand_ins:
                try:
                    return foreign(*inputs)
                except WorkbenchError:  # It cannot take 4-bit values or empty sequences as inputs.
                    result = own(*inputs, **keywords)
                    self.stand_ins.add(node)
                    return result
            return own(*inputs, **keywords)

        step.call = call


def _places_in(plan: Plan) -> dict[Node, int]:
    return {step.node: index for index, step in enumerate(plan.steps)}


def _sources_of(step: Step) -> list[Value]:
    """All that a step's results are made from: its operands, and the results of its bodies."""
    bodies = step.control.plans if step.control else ()
    return [*step.node.operands, *(value for body in bodies for value in body.outputs)]


def _signature(node: Node, attributes: Mapping[str, Any], opsets: Mapping[str, int]) -> Any:
    """Nodes of one signature share a session. Packed weights must be built into their own."""
    if (schema := own_schema_of(node)) and schema.parameters:
        return node  # Only then does MatMulNBits follow its `accuracy_level`.
    if any(value.tensor and stored_bits(value.tensor.dtype) < 8 for value in node.operands):
        return node
    slots = tuple(map(bool, node.inputs)), tuple(map(bool, node.outputs))
    return node.domain, node.op_type, slots, repr(opsets), *map(_hashable, attributes.items())


def _hashable(attribute: tuple[str, Any]) -> Any:
    try:
        hash(attribute)
    except TypeError:
        return attribute[0], id(attribute[1])
    return attribute


def _reorder(plan: Plan, match: GraphMatch) -> None:
    """Run each step just when the first aligned value that needs it is due."""
    pairs = [*match.rounded_inputs, *(pair for pairs in match.pairs.values() for pair in pairs)]
    due = {form.value.producer: pair.index for pair in reversed(pairs) for form in pair.forms}
    never = 1 + max(due.values(), default=0)
    for step in reversed(plan.steps):
        time = due.setdefault(step.node, never)
        for value in step.node.operands:
            due[value.producer] = min(time, due.get(value.producer, never))
    plan.steps.sort(key=lambda step: due[step.node])
    dying = last_uses([step.node for step in plan.steps], plan.outputs)
    for step, values in zip(plan.steps, dying, strict=True):
        step.frees = tuple(values)


def _borrow_seeds(plan: Plan, match: GraphMatch) -> None:
    """A step's draws are seeded by its node and those around it, so it takes the reference's."""
    random = {twin: node for node, twin in random_twins(match).items()}
    controls = {twin: node for node, twin in match.nodes.items()}
    for step in plan.steps:
        step.node = (controls if step.control else random).get(step.node, step.node)
