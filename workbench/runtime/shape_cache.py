"""Repeat no shape arithmetic while the shapes stay the same.

Half the nodes of a model with dynamic axes only work out sizes. Here `Shape` gives the very same
array as last time if the shape is the same, and each node downstream does so if its inputs are.
So do the constant nodes of a plan that is not folded, such as a debugger's.

In decoding the shapes never repeat, but every layer does the same arithmetic on the same ones. So
a plain run takes each run of it in one step, and runs that are alike share what they remember.
"""

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.ir import Value
from workbench.ops.machinery import Trait
from workbench.ops.machinery.binding import Binding
from workbench.runtime.execution import Values, as_outputs
from workbench.runtime.plan import Plan, Shortcut, Step, outliving

_MOST_BYTES = 1 << 13  # of an array that is kept between runs
_MOST_KEPT = 64  # results of one piece of arithmetic


def remember_shape_arithmetic(plan: Plan, bindings: Mapping[Step, Binding]) -> set[Step]:
    """Wrap the calls of the steps that read nothing but shapes and constants, and return those."""
    steps = set()
    from_shapes: set[Value | None] = set()
    for step in plan.steps:
        binding = bindings.get(step)
        if step.call is None or binding is None or binding.random or binding.operator.custom:
            continue
        variable = [slot for slot, value in enumerate(step.inputs) if not plan.is_fixed(value)]
        if Trait.GIVES_SIZES in binding.operator.traits:
            step.call = _by_shape(step.call)
        elif all(step.inputs[slot] in from_shapes for slot in variable):
            step.call = _by_identity(step.call, variable)
        else:
            continue
        from_shapes.update(step.outputs)
        steps.add(step)
    return steps


class SharedMemory:
    """The results of runs of shape arithmetic, by what they compute and then by their inputs."""

    def __init__(self) -> None:
        self._results: dict[Hashable, dict[Hashable, list[Any]]] = {}

    def add_shortcut(
        self, plan: Plan, steps: Sequence[Step], bindings: Mapping[Step, Binding]
    ) -> None:
        made = [value for step in steps for value in step.node.results]
        measuring = {step for step in steps if Trait.GIVES_SIZES in bindings[step].operator.traits}
        given = {value: None for step in steps for value in step.node.operands}
        for value in (*made, *filter(plan.is_fixed, given)):
            given.pop(value, None)
        read = {value for step in steps if step not in measuring for value in step.inputs}
        inputs = sorted(given, key=read.__contains__)  # first those whose shapes are enough
        numbers = {value: number for number, value in enumerate([*inputs, *made])}

        def name(value: Value | None) -> Hashable:
            if value is None or value in numbers:
                return value and numbers[value]
            return _content(plan.constants[value]) or value

        def work(step: Step) -> Hashable:
            binding = bindings[step]
            settings = [(key, _setting(item)) for key, item in binding.settings.items()]
            values = tuple(map(name, step.inputs)), tuple(map(name, step.outputs))
            return (
                binding.operator.kernel,
                repr(binding.padding),
                binding.array_slots,
                values,
                *settings,
            )

        outputs = outliving(steps)
        form = (*map(work, steps), tuple(map(name, outputs)))
        results = self._results.setdefault(form, {})
        call = _by_content(plan, steps, inputs, outputs, len(given.keys() - read), results)
        steps[0].shortcut = Shortcut.over(steps, inputs, call)


def _by_content(
    plan: Plan,
    steps: Sequence[Step],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    measured: int,
    results: dict[Hashable, list[Any]],
) -> Callable[..., Any]:
    constants = plan.constants

    def remembering(*arrays: Any) -> list[Any]:
        key = (*[x.shape for x in arrays[:measured]], *map(_content, arrays[measured:]))
        if (known := results.get(key)) is not None:
            return known
        values = Values(dict(zip(inputs, arrays, strict=True)), constants)
        for step in steps:
            assert step.call is not None
            result = step.call(*map(values.__getitem__, step.inputs))
            values.store(step.outputs, as_outputs(result, step.outputs))
            for value in step.frees:
                values.pop(value, None)
        computed = [values[value] for value in outputs]
        if None not in key and all(map(_is_small, computed)):
            for array in computed:
                array.flags.writeable = False
            if len(results) >= _MOST_KEPT:
                results.clear()
            results[key] = computed
        return computed

    return remembering


def _content(data: Any) -> Hashable:
    """What equals only that of an equal array. None for a large one, or for anything else."""
    if type(data) is np.ndarray and data.nbytes <= _MOST_BYTES and not data.dtype.hasobject:
        return data.tobytes(), data.shape, data.dtype
    return None


def _setting(item: Any) -> Hashable:
    """Text tells 0.0 from -0.0, but leaves out most of an array."""
    return (_content(item) or id(item)) if isinstance(item, np.ndarray) else repr(item)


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
