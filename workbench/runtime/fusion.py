"""Offer the backend runs of nodes to compute as one kernel, with the bits that they give apart."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from workbench.backends.base import Member, Role
from workbench.ir import Value
from workbench.ops.machinery.binding import Binding
from workbench.runtime.plan import Plan, Shortcut, Step


def roles_in(
    plan: Plan, bindings: Mapping[Step, Binding], excluded: Collection[Step]
) -> dict[Step, Role]:
    """The steps that may be fused: they have one result, and their settings are known now."""
    roles = {}
    for step in plan.steps:
        if (binding := bindings.get(step)) is None or step in excluded:
            continue
        role = plan.backend.fusion_role(binding.operator)
        if role is None or len(step.outputs) != 1 or not step.outputs[0]:
            continue
        is_settled = all(plan.is_fixed(step.inputs[host.slot]) for host in binding.host_inputs)
        if is_settled and all(item is None for item in binding.padding):
            roles[step] = role
    return roles


def add_shortcuts(
    plan: Plan, group: Sequence[Step], bindings: Mapping[Step, Binding], first: Role
) -> None:
    """Where a product cannot finish its own tiles, the nodes after it may still be fused."""
    for steps in (group, group[1:]) if first is Role.PRODUCT and len(group) > 2 else (group,):
        arrays = [[step.inputs[slot] for slot in bindings[step].array_slots] for step in steps]
        results = [step.outputs[0] for step in steps]
        inputs = list(dict.fromkeys(v for own in arrays for v in own if v and v not in results))
        numbers = {value: number for number, value in enumerate([*inputs, *results])}
        try:
            members = tuple(
                Member(
                    bindings[step].operator.kernel,
                    (*map(numbers.get, own), *bindings[step].padding),
                    _settings(plan, step.inputs, bindings[step]),
                )
                for step, own in zip(steps, arrays, strict=True)
            )
        except ValueError:  # A setting has the wrong shape, which its own node will say.
            return
        call = plan.backend.fuse(members, [plan.is_fixed(value) for value in inputs])
        steps[0].shortcut = Shortcut.over(steps, inputs, call)


def _settings(
    plan: Plan, inputs: Sequence[Value | None], binding: Binding
) -> tuple[tuple[str, Any], ...]:
    settings = dict(binding.settings)
    for slot, parameter, convert in binding.host_inputs:
        if inputs[slot] is not None:
            settings[parameter] = convert(plan.constants[inputs[slot]])
    return tuple(
        (key, tuple(item) if type(item) is list else item) for key, item in settings.items()
    )
