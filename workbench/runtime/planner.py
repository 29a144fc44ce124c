"""Build plans: choose and bind a function for every node, and find every fault beforehand."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.backends import ONNXRUNTIME, Backend, get_backend, onnxruntime
from workbench.errors import (
    GraphError,
    InputError,
    KernelError,
    UnsupportedOperatorError,
    WorkbenchError,
    listing,
    warn,
)
from workbench.ir import Function, Graph, Node, Program, Value, ancestors, topological_order
from workbench.ir.attributes import resolve_attributes
from workbench.ir.liveness import last_uses
from workbench.ir.schemas import opset_of
from workbench.ir.validation import find_faults, summarize
from workbench.ops import registry
from workbench.ops.machinery.binding import Binding, unhandled
from workbench.runtime import (
    delegates,
    fusion,
    grouping,
    legacy,
    placement,
    precomputing,
    shape_cache,
)
from workbench.runtime.control import CONTROL_FLOW, Call, control_for
from workbench.runtime.execution import Execution
from workbench.runtime.inputs import Inputs, check_feeds
from workbench.runtime.plan import Constants, Plan, Step
from workbench.support import collector_paused, counted

NEWEST_OPSET = 29
"""The newest opset whose operators have been reviewed."""


def build_plan(
    program: Program,
    outputs: Sequence[str] | None = None,
    backend: str | Backend = "numpy",
    *,
    fold: bool = False,
) -> Plan:
    """The plan that computes the named values, or else runs every node. It is cached.

    With `fold`, nodes that read only constants run now, and are no steps of the plan. Runs of
    other steps get shortcuts, which give the same bits.
    """
    device = get_backend(backend)
    names = None if outputs is None else tuple(outputs)

    def build() -> Plan:
        wanted = None if names is None else find_outputs(program.graph, names)
        return Planner(program, device, fold).plan_program(wanted)

    return program.cache.get(("plan", names, device, fold, registry().version), build)


def start(
    program: Program,
    inputs: Inputs,
    *,
    outputs: Sequence[str] | None = None,
    backend: str | Backend = "numpy",
    seed: int = 0,
    fold: bool = False,
) -> Execution:
    """An execution before its first step. Without `fold`, every node is a step."""
    plan = build_plan(program, outputs, backend, fold=fold)
    return Execution(plan, check_feeds(program.graph, inputs, plan.backend, plan.inputs), seed)


def find_outputs(graph: Graph, names: Sequence[str]) -> list[Value]:
    values = [graph.value(name) for name in names]
    if inner := [value.name for value in values if value.graph is not graph]:
        raise InputError(
            f"{listing(inner)} exists only inside a subgraph, so a run cannot return it. "
            "Read it with model.debug(inputs)."
        )
    return values


def runs_on_onnxruntime(program: Program, node: Node) -> bool:
    """Whether the node is a foreign one that is handed to ONNX Runtime."""
    return not has_kernel(program, node) and onnxruntime.knows(node.domain, node.op_type)


def has_kernel(program: Program, node: Node) -> bool:
    """Whether the workbench runs the node itself: by a kernel, a frame or a function body."""
    opset = opset_of(node, program.opsets_of(node.graph or program.graph))
    operator = registry().find(node.domain, node.op_type, opset)
    return (
        (operator is not None and not unhandled(operator, node, node.attributes))
        or program.function_for(node) is not None
        or (not node.domain and node.op_type in CONTROL_FLOW)
        or delegates.has_function_body(node, opset)
    )


class Planner:
    """Plans one program's graphs for one backend."""

    def __init__(self, program: Program, backend: Backend, fold: bool = False) -> None:
        self.program, self.backend = program, backend
        self._precomputer = precomputing.Precomputer(backend, enabled=fold)
        self._takes_shortcuts = fold
        self._memory = shape_cache.SharedMemory()
        self._unsupported: dict[str, list[Node]] = defaultdict(list)
        self._function_plans: dict[Hashable, Plan] = {}
        self._callers: list[Function] = []

    @collector_paused()
    def plan_program(
        self, outputs: Sequence[Value] | None = None, arguments: Mapping[str, Any] | None = None
    ) -> Plan:
        """`arguments` are the attributes of the call, when the main graph is a function's body."""
        if faults := [fault for graph in self.program.top_graphs() for fault in find_faults(graph)]:
            raise GraphError(summarize(faults))
        if (opset := self.program.opsets.get("", 0)) > NEWEST_OPSET:
            warn(
                f"The model has opset {opset}, but the newest known here is {NEWEST_OPSET}. "
                f"Its operators run with the meaning that they have in opset {NEWEST_OPSET}."
            )
        plan = self._plan(self.program.graph, arguments or {}, outputs)
        if self._unsupported:
            raise UnsupportedOperatorError(_describe_unsupported(self._unsupported))
        return plan

    def _plan(
        self, graph: Graph, arguments: Mapping[str, Any], outputs: Sequence[Value] | None = None
    ) -> Plan:
        order: Sequence[Node] = topological_order(graph)
        inputs = graph.inputs
        if outputs is not None:
            needed = ancestors(outputs)
            order = [node for node in order if node in needed]
            read = {*outputs, *(value for node in order for value in node.operands)}
            inputs = tuple(value for value in inputs if value in read)
        labels, opsets = self.program.labels(), self.program.opsets_of(graph)
        steps = [
            Step(node, labels.get(node, node.name), node.inputs, node.outputs) for node in order
        ]
        bindings = {
            step: binding
            for step in steps
            if (binding := self._resolve(step, opsets, arguments)) is not None
        }
        plan = Plan(
            graph,
            self.backend,
            inputs,
            tuple(graph.outputs if outputs is None else outputs),
            steps,
            Constants(self.backend.host),
            arguments,
        )
        constant = precomputing.constant_steps(bindings)
        placement.place(plan, bindings, constant)
        for step, binding in bindings.items():
            if binding.operator.schema and not binding.operator.custom:
                attributes = plan.attributes(step.node)
                _fall_back(step, delegates.ForeignNode(step.node, attributes, opsets, self.backend))
        if not self._unsupported:
            self._precomputer.fold(plan, constant)
            self._schedule(plan, bindings, constant)
        return plan

    def _schedule(
        self, plan: Plan, bindings: Mapping[Step, Binding], constant: Collection[Step]
    ) -> None:
        """Settle the order of the steps, what each one frees, and the shortcuts over them."""
        shapes = shape_cache.remember_shape_arithmetic(plan, bindings)
        groups, roles = [], {}
        if self._takes_shortcuts:
            roles = fusion.roles_in(plan, bindings, excluded={*shapes, *constant})
            host = self.backend.host.name
            on_host = {step for step in shapes if step.runs_on == host and step not in constant}
            groups = grouping.regroup(plan, on_host, roles)
        _schedule_frees(plan)
        for group in groups:
            if group[0] in roles:
                fusion.add_shortcuts(plan, group, bindings, roles[group[0]])
            else:
                self._memory.add_shortcut(plan, group, bindings)

    def _resolve(
        self, step: Step, opsets: Mapping[str, int], arguments: Mapping[str, Any]
    ) -> Binding | None:
        """Give the step its control or its delegate, or else return its kernel's binding."""
        node = step.node
        opset = opset_of(node, opsets)
        attributes = resolve_attributes(node, arguments)
        operator = registry().find(node.domain, node.op_type, opset)
        function = self.program.function_for(node)
        lack = operator and unhandled(operator, node, attributes)
        if operator is not None and not lack and (operator.custom or function is None):
            binding = legacy.bind_any_opset(operator, node, attributes, opset)
            for setting in binding.settings.values():
                if isinstance(setting, np.ndarray):
                    self.backend.host.xp.mark_constant(setting)
            return binding
        step.runs_on = self.backend.name
        if function is not None:
            step.control = Call(self._plan_call(node, function, attributes))
        elif not node.domain and node.op_type in CONTROL_FLOW:
            step.control = control_for(node, attributes, opset, lambda g: self._plan(g, arguments))
        elif delegates.has_function_body(node, opset):
            step.call = delegates.FunctionBody(node, attributes, opset, self._plan_body())
        elif onnxruntime.knows(node.domain, node.op_type):
            step.call = delegates.ForeignNode(node, attributes, opsets, self.backend)
            step.runs_on = ONNXRUNTIME
        else:
            name = f"{node.domain}.{node.op_type}".lstrip(".")
            self._unsupported[f"{name} with {lack}" if lack else name].append(node)
        return None

    def _plan_call(self, node: Node, function: Function, given: Mapping[str, Any]) -> Plan:
        if function in self._callers:
            names = listing([*(caller.name for caller in self._callers), function.name])
            raise GraphError(f"Functions may not call themselves, but these do: {names}.")
        for role in ("inputs", "outputs"):
            has, allowed = len(getattr(node, role)), len(getattr(function.graph, role))
            if has > allowed:
                raise GraphError(f"{node} has {has} {role}, but its function has {allowed}.")
        arguments = {**function.attributes, **given}
        key = (function, *arguments.items())
        if key not in self._function_plans:
            self._callers.append(function)
            self._function_plans[key] = self._plan(function.graph, arguments)
            self._callers.pop()
        return self._function_plans[key]

    def _plan_body(self) -> Callable[[Program, Mapping[str, Any]], Plan]:
        backend = self.backend
        return lambda body, arguments: Planner(body, backend, True).plan_program(None, arguments)


def _fall_back(step: Step, foreign: delegates.ForeignNode) -> None:
    """Let ONNX Runtime try the inputs that our kernel refuses, since it defines the operator.

    Some forms, such as the layout of a mask, show only in a run.
    """
    own, node = step.call, step.node
    assert own is not None

    def call(*inputs: Any) -> Any:
        try:
            return own(*inputs)
        except KernelError:
            if onnxruntime.knows(node.domain, node.op_type):
                with contextlib.suppress(WorkbenchError):  # Our own error says more.
                    results = foreign(*inputs)
                    step.runs_on = ONNXRUNTIME
                    return results
            raise

    step.call = call


def _schedule_frees(plan: Plan) -> None:
    order = [step.node for step in plan.steps]
    keep = [*plan.outputs, *filter(None, plan.constants)]
    for step, dying in zip(plan.steps, last_uses(order, keep), strict=True):
        step.frees = tuple(dying)


def _describe_unsupported(unsupported: Mapping[str, Sequence[Node]]) -> str:
    lines = [
        f"  {name}, in {counted(len(nodes), 'node')} such as {nodes[0]}"
        for name, nodes in sorted(unsupported.items())
    ]
    first = next(iter(unsupported.values()))[0]
    domain = f", domain={first.domain!r}" if first.domain else ""
    other_way = (
        "The installed onnxruntime, which runs foreign operators, does not have them either."
        if onnxruntime.is_installed()
        else "Or let ONNX Runtime run those that it has: pip install onnxruntime"
    )
    return "\n".join(
        [
            "The model uses operators that have no kernel:",
            *lines,
            f"Write each one with @wb.register_op({first.op_type!r}{domain}).",
            other_way,
        ]
    )
