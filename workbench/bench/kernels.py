"""One operator on one backend as a task for the timer, without the run loop around it."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.backends import ONNXRUNTIME, get_backend, onnxruntime
from workbench.bench.timer import Task
from workbench.ir import DEFAULT_OPSET, Graph, Program
from workbench.ops import registry
from workbench.runtime.legacy import bind_any_opset


def kernel_task(backend: str, op_type: str, arrays: Sequence[np.ndarray[Any, Any]]) -> Task:
    """The kernel that a model's node would run, on arrays that are already on its device."""
    graph = Graph()
    feeds = {f"input{slot}": array for slot, array in enumerate(arrays)}
    inputs = [graph.add_input(name, array.dtype, array.shape) for name, array in feeds.items()]
    node = graph.add_node(op_type, inputs)
    graph.add_output(node.outputs[0])
    if backend == ONNXRUNTIME:
        return _session_task(Program(graph), feeds)
    device = get_backend(backend)
    operator = registry().find("", op_type, DEFAULT_OPSET)
    assert operator is not None
    call = bind_any_opset(operator, node, {}, DEFAULT_OPSET).bind(
        device.kernel(operator), device.xp
    )
    with device.running():
        return Task(functools.partial(call, *map(device.upload, arrays)), backend=device)


def result_of(task: Task) -> np.ndarray[Any, Any]:
    """What a `kernel_task` computes, on the host."""
    if task.backend is None:
        return np.asarray(task.call())
    with task.backend.running():
        return np.asarray(task.backend.download(task.call()))


def _session_task(program: Program, feeds: Mapping[str, Any]) -> Task:
    session = onnxruntime.Session(program).native
    return Task(lambda: session.run(None, feeds)[0])
