"""Decide which steps run on the host, and give each step its call."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from workbench.backends import Backend
from workbench.errors import KernelError
from workbench.ir import Listed, Value, is_op
from workbench.ir.dtypes import as_dtype
from workbench.ir.queries import stored_tensor
from workbench.ir.tensor import SMALL
from workbench.ir.types import static_shape
from workbench.ops.machinery import Trait
from workbench.ops.machinery.binding import Binding
from workbench.runtime.plan import Plan, Step

_DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


def place(plan: Plan, bindings: Mapping[Step, Binding], constant: Collection[Step]) -> None:
    backend = plan.backend
    on_host = _host_steps(plan, bindings, constant) if backend.is_device else bindings.keys()
    for step, binding in bindings.items():
        step.random = binding.random
        if not backend.is_device:
            step.call = _bound(binding, backend)
        elif step in on_host:
            step.call = _host_call(binding, backend)
        else:
            subject = f"{step.node.op_type} {step.label!r}"
            step.call = backend.guard(_device_call(binding, backend), subject)
        step.runs_on = backend.host.name if step in on_host else backend.name


def _host_steps(
    plan: Plan, bindings: Mapping[Step, Binding], constant: Collection[Step]
) -> set[Step]:
    """Constant steps, shape arithmetic and what the device lacks. Also sets `device_inputs`."""
    wanted = _wanted_on_host(plan, bindings)
    steps: set[Step] = set(constant)
    small: set[Value | None] = {None, *(value for value in plan.inputs if value in wanted)}
    if (parent := plan.graph.parent) is not None and is_op(parent, "Loop"):
        # The loop itself reads its limit and its condition, and makes its counter, on the host.
        small.update(parent.inputs[:2], plan.inputs[:2])

    def is_small(value: Value | None) -> bool:
        tensor = stored_tensor(value)
        return value in small or (tensor is not None and tensor.size <= SMALL)

    for step, binding in bindings.items():
        if _is_shape_reader(binding) or (
            not binding.operator.custom
            and all(map(is_small, step.inputs))
            and (not _may_be_large(binding) or not wanted.isdisjoint(step.outputs))
        ):
            steps.add(step)
            small.update(step.outputs)
        elif binding.operator.host_only or not _device_holds_result(binding, plan.backend):
            steps.add(step)
    plan.device_inputs = frozenset(value for value in plan.inputs if value not in small)
    return steps


def _wanted_on_host(plan: Plan, bindings: Mapping[Step, Binding]) -> set[Value | None]:
    """The values that some kernel reads on the host, and those that they are computed from."""
    wanted: set[Value | None] = set()
    for step in reversed(plan.steps):
        binding = bindings.get(step)
        if binding is None:
            wanted.update(step.inputs[: {"If": 1, "Loop": 2}.get(step.node.op_type, 0)])
            continue
        wanted.update(step.inputs[host.slot] for host in binding.host_inputs)
        if not _is_shape_reader(binding) and not wanted.isdisjoint(step.node.results):
            # Large inputs are not worth holding back for the sake of one reader.
            wanted.update(v for v in step.node.operands if v.producer or _is_likely_small(v))
    return wanted - {None}


def _is_likely_small(value: Value) -> bool:
    """Of unknown size, an int32 or int64 is a mask, a length or some tokens, and not an image."""
    if (shape := static_shape(value.type)) is not None:
        return math.prod(shape) <= SMALL
    return value.dtype in (np.int32, np.int64)


def _is_shape_reader(binding: Binding) -> bool:
    return Trait.GIVES_SIZES in binding.operator.traits and not binding.operator.custom


def _may_be_large(binding: Binding) -> bool:
    tensors = [item for item in binding.settings.values() if isinstance(item, np.ndarray)]
    grows = Trait.GROWS in binding.operator.traits or binding.random
    return grows or any(item.size > SMALL for item in tensors)


def _device_holds_result(binding: Binding, backend: Backend) -> bool:
    codes = [binding.settings.get(name) for name in _DTYPE_ATTRIBUTES]
    dtypes = [as_dtype(code) for code in codes if isinstance(code, int) and code]
    dtypes += [item.dtype for item in binding.settings.values() if isinstance(item, np.ndarray)]
    return binding.operator.custom or all(map(backend.holds, dtypes))


def _bound(binding: Binding, backend: Backend) -> Callable[..., Any]:
    call = binding.bind(backend.kernel(binding.operator), backend.xp)
    return _isolated(call) if binding.operator.custom else call


def _host_call(binding: Binding, backend: Backend) -> Callable[..., Any]:
    call, download = _bound(binding, backend.host), backend.download
    if _is_shape_reader(binding):
        return call
    return lambda *inputs, **keywords: call(*map(download, inputs), **keywords)


def _device_call(binding: Binding, backend: Backend) -> Callable[..., Any]:
    call, fallback = _bound(binding, backend), _host_call(binding, backend)
    moves = [backend.download] * (len(binding.array_slots) + len(binding.host_inputs))
    for slot in binding.array_slots:
        moves[slot] = backend.upload

    def on_device(*inputs: Any, **keywords: Any) -> Any:
        moved = [move(data) for move, data in zip(moves, inputs, strict=True)]
        for slot in binding.array_slots:
            data = moved[slot]
            if type(data[0] if isinstance(data, Listed) and data else data) is np.ndarray:
                return fallback(*inputs, **keywords)  # The device lacks its dtype.
        try:
            return call(*moved, **keywords)
        except NotImplementedError:
            return fallback(*inputs, **keywords)

    return on_device


def _isolated(call: Callable[..., Any]) -> Callable[..., Any]:
    """A user's kernel cannot write to its inputs, and may go on using what it returned."""

    def locked(data: Any) -> Any:
        if isinstance(data, np.ndarray):
            data = data.view()
            data.flags.writeable = False
        return [locked(item) for item in data] if isinstance(data, Listed) else data

    def copied(data: Any) -> Any:
        if isinstance(data, list | tuple):
            return type(data)(copied(item) for item in data)
        return data.copy() if hasattr(data, "dtype") else data

    def isolated(*inputs: Any, **keywords: Any) -> Any:
        result = call(*map(locked, inputs), **keywords)
        if result is None:
            raise KernelError("has a registered function that returned nothing")
        return copied(result)

    return isolated
