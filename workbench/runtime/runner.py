"""Run a program from a caller's inputs to the caller's results."""

from collections.abc import Iterable
from typing import Any

from workbench.backends import ONNXRUNTIME, Backend, onnxruntime
from workbench.errors import InputError
from workbench.ir import Program, Value
from workbench.runtime.execution import Execution
from workbench.runtime.feeds import Inputs, check_feeds
from workbench.runtime.planner import build_plan, find_outputs
from workbench.runtime.results import hand_over


def start(
    program: Program,
    inputs: Inputs,
    *,
    outputs: Iterable[str] | None = None,
    backend: str | Backend = "numpy",
    seed: int = 0,
    fold: bool = False,
) -> Execution:
    """An execution before its first step. Without `fold`, every node is a step."""
    plan = build_plan(program, None if outputs is None else list(outputs), backend, fold=fold)
    return Execution(plan, check_feeds(program.graph, inputs, plan.backend, plan.inputs), seed)


def _name_of(value: str | Value) -> str:
    return value.name if isinstance(value, Value) else value


def run(
    program: Program,
    inputs: Inputs = None,
    *,
    outputs: Iterable[str | Value] | str | Value | None = None,
    backend: str | Backend = "numpy",
    seed: int = 0,
    on_device: bool = False,
) -> dict[str, Any]:
    """See `Model.run`."""
    if isinstance(outputs, str | Value):
        outputs = [outputs]
    names = None if outputs is None else [_name_of(item) for item in outputs]
    if backend == ONNXRUNTIME:
        if on_device:
            raise InputError("on_device=True needs backend='cupy'.")
        find_outputs(program.graph, names or [])
        feeds = {value.name: data for value, data in check_feeds(program.graph, inputs).items()}
        return onnxruntime.cached_session(program, names).run(feeds)
    execution = start(
        program, inputs, outputs=names, backend=backend, seed=seed, fold=names is None
    )
    try:
        execution.advance()
        return hand_over(execution, on_device=on_device)
    finally:
        # A notebook keeps the last traceback, which must not keep the activations.
        for frame in execution.frames:
            frame.values.clear()
