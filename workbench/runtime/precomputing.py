"""Compute once what does not depend on a run's inputs."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from workbench.backends import Backend
from workbench.ir import Value, arrays_in
from workbench.ops.machinery import Namespace
from workbench.ops.machinery.binding import Binding
from workbench.runtime.execution import as_outputs
from workbench.runtime.plan import Plan, Step

# Folded values stay in memory, and a dequantized weight is four times its source. A device has a
# larger allowance because whatever is not folded must be uploaded again in every run.
_HOST_BUDGET = 128 << 20
_DEVICE_BUDGET = 8 << 30


def constant_steps(bindings: Mapping[Step, Binding]) -> set[Step]:
    """The steps that always give the same result. A user's kernel is never assumed to."""
    steps: set[Step] = set()
    values: set[Value | None] = {None}
    for step, binding in bindings.items():
        if binding.random or binding.operator.custom:
            continue
        if all(value in values or (value and value.is_constant) for value in step.inputs):
            steps.add(step)
            values.update(step.outputs)
    return steps


class Precomputer:
    """Moves the results of constant steps into a plan's constants, within one budget."""

    def __init__(self, backend: Backend, enabled: bool) -> None:
        self._host = backend.host
        self._enabled = enabled
        self._budget = _DEVICE_BUDGET if backend.is_device else _HOST_BUDGET

    def fold(self, plan: Plan, constant: Collection[Step]) -> None:
        remaining, folded = [], []
        for step in plan.steps:
            if step in constant and step.call is not None:
                # Folded or not, kernels must see the same weights as constant, or they could
                # take different paths and stepping would not give the bits of running.
                step.call = _marking_constants(step.call, self._host.xp)
                if self._enabled and self._fold_step(plan, step, step.call):
                    folded.append(step.node)
                    continue
            step.folded_before = len(folded)
            remaining.append(step)
        plan.steps, plan.folded = remaining, tuple(folded)
        if folded:
            read = {None, *plan.outputs, *(v for step in remaining for v in step.node.operands)}
            for value in plan.constants.keys() - read:
                del plan.constants[value]

    def _fold_step(self, plan: Plan, step: Step, call: Callable[..., Any]) -> bool:
        if not all(map(plan.is_fixed, step.inputs)):
            return False
        inputs = [plan.constants[value] for value in step.inputs]
        try:
            with self._host.running():
                outputs = as_outputs(call(*inputs), step.outputs)
        except Exception:  # A run reports it, if it ever reaches this node.
            return False
        cost = 0 if step.node.op_type == "Constant" else _new_bytes(outputs, inputs)
        if cost > self._budget:
            return False
        self._budget -= cost
        plan.constants.update(zip(step.outputs, outputs, strict=True))
        return True


def _new_bytes(outputs: list[Any], inputs: list[Any]) -> int:
    sources = list(arrays_in(inputs))
    return sum(
        array.nbytes
        for array in arrays_in(outputs)
        if not any(array.size <= x.size and np.may_share_memory(array, x) for x in sources)
    )


def _marking_constants(call: Callable[..., Any], xp: Namespace) -> Callable[..., Any]:
    def marking(*inputs: Any) -> Any:
        result = call(*inputs)
        result = np.asarray(result) if isinstance(result, np.generic) else result
        for array in arrays_in(result):
            array.flags.writeable = False
            xp.mark_constant(array)
        return result

    return marking
