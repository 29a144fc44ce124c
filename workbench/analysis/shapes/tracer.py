"""Walk a program in running order, and infer each node from those before it."""

import contextlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.analysis.shapes import control_flow
from workbench.analysis.shapes.demand import wanted_values
from workbench.analysis.shapes.facts import Certainty, Fact, Gap, from_data
from workbench.analysis.shapes.node_inference import (
    MALFORMED,
    Answer,
    describe_failure,
    has_inference,
    infer_node,
)
from workbench.analysis.shapes.query import Query
from workbench.analysis.shapes.stored import StoredShapes
from workbench.analysis.shapes.trace import Entry, Frame, Visit
from workbench.errors import LoadError
from workbench.ir import Graph, Node, Program, Tensor, Value, is_op, ordering
from workbench.ir.attributes import resolve_attributes
from workbench.ir.dtypes import STRING
from workbench.ops import registry, traits_of
from workbench.ops.machinery import Size, Trait
from workbench.runtime import delegates
from workbench.runtime.evaluate import evaluate_node

_MAX_NESTING = 80
_UNROLLING_BUDGET = 50_000  # node visits, for all the loops of a model


class Tracer:
    """Infers the frames of one program. `sizes` has the inputs' dimensions by name."""

    def __init__(self, program: Program, sizes: Mapping[str, Size], depth: int = 0) -> None:
        self.program = program
        self.budget = _UNROLLING_BUDGET
        self._wanted = wanted_values(program)
        self._stored = StoredShapes(sizes)
        self._answers: dict[Query, tuple[Query, Answer, Frame | None]] = {}
        self._frames: dict[Hashable, Frame] = {}
        self._depth = depth

    def trace(
        self,
        graph: Graph,
        given: Mapping[Value, Fact],
        arguments: Mapping[str, Any],
        settle: Callable[[Visit], Visit] | None = None,
    ) -> Frame:
        """`given` has the inputs and captures, and `arguments` the enclosing call's attributes.

        `settle` may replace a visit with what a real run did.
        """
        facts = {value: self._constant(value, value.tensor) for value in graph.initializers}
        for value, fact in given.items():
            facts[value] = fact if value in self._wanted else fact.bare
        frame, opsets = Frame(graph, facts), self.program.opsets_of(graph)
        for node in ordering(graph).nodes:
            visit = self._visit(node, frame, opsets, arguments)
            if settle is not None:
                visit = settle(visit)
            frame.visits.append(visit)
            for output, fact in zip(node.outputs, visit.outputs, strict=True):
                if output is not None:
                    facts[output] = fact
        for value in graph.outputs:
            self._read(value, frame)
        return frame

    def enter(
        self,
        graph: Graph,
        inputs: Sequence[Fact | None],
        outer: Frame,
        arguments: Mapping[str, Any],
    ) -> Frame:
        """The frame of a body or a function. Inputs that are None or left out are skipped ones."""
        given = {value: self._read(value, outer) for value in graph.captures}
        for slot, value in enumerate(graph.inputs):
            fact = inputs[slot] if slot < len(inputs) else None
            if fact is not None or value.tensor is None:
                given[value] = fact or control_flow.SKIPPED
        key = graph, *given.values(), *arguments.items()
        if key not in self._frames:
            if self._depth >= _MAX_NESTING:
                raise RecursionError("functions that call themselves, or are nested too deeply")
            self._depth += 1
            self.budget -= len(graph.nodes) + 1
            try:
                self._frames[key] = self.trace(graph, given, arguments)
            finally:
                self._depth -= 1
        return self._frames[key]

    def _read(self, value: Value, frame: Frame) -> Fact:
        if value not in frame.facts:
            fault = "comes from a cycle" if value.producer else "is not defined"
            gap = Gap(None, Certainty.UNKNOWN, f"The value {value.name!r} {fault}")
            frame.facts[value] = Fact(gap=gap)
        return frame.facts[value]

    def _constant(self, value: Value | None, tensor: Tensor | None) -> Fact:
        assert tensor is not None
        fact = Fact(STRING if tensor.dtype.kind == "O" else tensor.dtype, tuple(tensor.shape))
        if value not in self._wanted or not fact.is_small:
            return fact
        try:
            return from_data(tensor.numpy())
        except LoadError as error:
            return fact.with_gap(Gap(None, Certainty.UNKNOWN, str(error).rstrip(".")))

    def _visit(
        self, node: Node, frame: Frame, opsets: Mapping[str, int], arguments: Mapping[str, Any]
    ) -> Visit:
        settings = resolve_attributes(node, arguments)
        facts = [self._read(value, frame) if value else None for value in node.inputs]
        inputs = tuple([None if fact is control_flow.SKIPPED else fact for fact in facts])
        query = Query(node, opsets, settings, inputs, not self._wanted.isdisjoint(node.outputs))
        if is_op(node, "Constant") and len(node.outputs) == 1:
            return Visit(node, query, [self._constant_node(query)])
        if node.subgraphs or self.program.function_for(node) is not None:
            visit = self._visit_bodies(query, frame, arguments)
            if visit is not None:
                return visit
        if query not in self._answers:
            self._answers[query] = query, *self._answer(query)
        query, answer, definition = self._answers[query]
        outputs = _with_gaps(node, query, answer)
        if answer.kind is Certainty.UNKNOWN and not has_inference(query):
            outputs = self._stored.assume(node, outputs, frame)
        return Visit(node, query, outputs, definition=definition)

    def _constant_node(self, query: Query) -> Fact:
        node = query.node
        tensor = query.settings.get("value") or query.settings.get("sparse_value")
        if isinstance(tensor, Tensor):
            return self._constant(node.outputs[0], tensor)
        try:
            (data,) = evaluate_node(node, [], query.opsets, query.settings) or [None]
        except MALFORMED:
            data = None
        if not isinstance(data, np.ndarray):
            return Fact(gap=Gap(node, Certainty.UNKNOWN, "has no value"))
        return from_data(data, keep=query.folds)

    def _visit_bodies(
        self, query: Query, frame: Frame, arguments: Mapping[str, Any]
    ) -> Visit | None:
        node = query.node
        function = self.program.function_for(node)
        operator = registry().find(node.domain, node.op_type, query.opset)
        try:
            if function is not None and not (operator and operator.custom):
                settings = {**function.attributes, **query.settings}
                body = self.enter(function.graph, query.inputs, frame, settings)
                results = control_flow.results_of(body)
                return control_flow.finish(query, results, [Entry(body, 1)])
            if not node.domain and node.op_type in control_flow.CONTROLS:
                site = control_flow.Site(query, self, frame, arguments)
                return control_flow.CONTROLS[node.op_type](site)
        except MALFORMED as error:
            gap = Gap(node, Certainty.UNKNOWN, describe_failure(error))
            return Visit(node, query, [Fact(gap=gap)] * len(node.outputs), [], gap)
        return None

    def _answer(self, query: Query) -> tuple[Answer, Frame | None]:
        answer, definition = infer_node(query), self._definition(query)
        if definition is not None and answer.kind is not Certainty.EXACT:
            results = control_flow.results_of(definition)[: len(answer.outputs)]
            if len(results) == len(answer.outputs) and all(fact.is_complete for fact in results):
                answer = Answer(results)
        return answer, definition

    def _definition(self, query: Query) -> Frame | None:
        """The frame of the function in the schema, which stands in for a missing cost rule."""
        node, opset = query.node, query.opset
        if registry().find(node.domain, node.op_type, opset) is not None:
            return None
        types = [fact.type if fact else None for fact in query.inputs]
        if delegates.has_function_body(node, opset) and all(f.is_complete for f in query.operands):
            with contextlib.suppress(*MALFORMED):
                body, arguments = delegates.function_body(node, query.settings, opset, types)
                tracer = Tracer(body, {}, self._depth + 1)
                return tracer.enter(body.graph, query.inputs, Frame(body.graph, {}), arguments)
        return None


def _with_gaps(node: Node, query: Query, answer: Answer) -> Sequence[Fact]:
    """Give each incomplete output its cause. Missing data keeps one too, should a shape need it."""
    gaps = [fact.gap for fact in query.inputs if fact and fact.gap]
    if not gaps and answer.kind is Certainty.EXACT and not query.folds:
        return answer.outputs
    assumption = next((gap for gap in gaps if gap.kind is Certainty.ASSUMED), None)
    cause = _cause(node, query, answer)
    return [
        fact.with_gap(cause if cause and _lacks_something(fact, query) else assumption)
        for fact in answer.outputs
    ]


def _cause(node: Node, query: Query, answer: Answer) -> Gap | None:
    """The gap of an input whose shape is open, or else of one whose data is, or else its own."""
    operands = sorted(query.operands, key=lambda fact: fact.is_complete)
    if Trait.SIZED_BY_DATA in traits_of(node):
        operands = [fact for fact in operands if not fact.is_complete]
    gaps = (fact.gap for fact in operands if fact.gap and fact.gap.kind is not Certainty.ASSUMED)
    if (inherited := next(gaps, None)) and (answer.kind is Certainty.EXACT or has_inference(query)):
        return inherited
    if answer.kind is not Certainty.EXACT:
        return Gap(node, answer.kind, answer.reason)
    if all(fact.has_all_data for fact in operands) and any(f.has_formulas for f in operands):
        return Gap(node, Certainty.UNKNOWN, "has no formula for its result (try dims=)")
    return None


def _lacks_something(fact: Fact, query: Query) -> bool:
    if not fact.is_complete or not fact.is_typed:
        return True
    return query.folds and fact.is_small and not fact.has_all_data
