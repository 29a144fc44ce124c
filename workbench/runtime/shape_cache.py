"""Repeat no shape arithmetic while the shapes stay the same.

Half the nodes of a model with dynamic axes only work out sizes. Here `Shape` gives the very same
array as last time if the shape is the same, and each node downstream does so if its inputs are.
So do the constant nodes of a plan that is not folded, such as a debugger's.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from workbench.ir import Value
from workbench.ops.machinery import Trait
from workbench.ops.machinery.binding import Binding
from workbench.runtime.plan import Plan, Step

_MOST_BYTES = 1 << 13  # of an array that is kept between runs


def remember_shape_arithmetic(plan: Plan, bindings: Mapping[Step, Binding]) -> None:
    """Wrap the calls of the steps that read nothing but shapes and constants."""
    from_shapes: set[Value | None] = set()
    for step in plan.steps:
        binding = bindings.get(step)
        if step.call is None or binding is None or binding.random or binding.operator.custom:
            continue
        variable = [
            slot
            for slot, value in enumerate(step.inputs)
            if value is not None and not value.is_constant and value not in plan.constants
        ]
        if Trait.GIVES_SIZES in binding.operator.traits:
            step.call = _by_shape(step.call)
        elif all(step.inputs[slot] in from_shapes for slot in variable):
            step.call = _by_identity(step.call, variable)
        else:
            continue
        from_shapes.update(step.outputs)


def _by_shape(call: Callable[..., Any]) -> Callable[..., Any]:
    last: tuple[Any, Any] = (None, None)  # One assignment replaces both, so threads may share it.

    def remembering(x: Any) -> Any:
        nonlocal last
        shape, result = last
        if x.shape != shape:
            result = call(x)
            result.flags.writeable = False
            last = x.shape, result
        return result

    return remembering


def _by_identity(call: Callable[..., Any], variable: list[int]) -> Callable[..., Any]:
    last: tuple[Any, Any] = (None, None)

    def remembering(*inputs: Any) -> Any:
        nonlocal last
        earlier, result = last
        if earlier is not None and all(map(operator.is_, inputs, earlier)):
            return result
        result = call(*inputs)
        if _is_small(result) and all(_is_small(inputs[slot]) for slot in variable):
            result = np.asarray(result)
            result.flags.writeable = False
            last = inputs, result
        return result

    return remembering


def _is_small(data: Any) -> bool:
    return isinstance(data, np.ndarray | np.generic) and data.nbytes <= _MOST_BYTES
