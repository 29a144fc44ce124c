"""One operator on one backend as a task for the timer, without the run loop around it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.ir.building import single_node
from workbench.ir.types import type_of
from workbench.runtime import Runner, get_engine
from workbench.timing.timer import Task


def kernel_task(backend: Runner, op_type: str, arrays: Sequence[np.ndarray[Any, Any]]) -> Task:
    """The kernel that a model's node would run, on arrays that are already on its device."""
    engine, program = get_engine(backend), single_node(op_type, list(map(type_of, arrays)))
    return Task(engine.bare_call(program, arrays), backend=engine.open())


def result_of(task: Task) -> np.ndarray[Any, Any]:
    """What a `kernel_task` computes, on the host."""
    assert task.backend is not None
    with task.backend.running():
        return np.asarray(task.backend.download(task.call()))
