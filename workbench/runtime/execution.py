"""The state of one run, and the step function that running, stepping and profiling share."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from workbench.errors import ExecutionError, KernelError, SizeConflictError, WorkbenchError
from workbench.ir import Node, Value, describe
from workbench.ir.labels import node_key
from workbench.runtime.inputs import checked_seed
from workbench.runtime.inputs.feeds import size_conflict
from workbench.runtime.plan import Constants, Enter, Plan, Shortcut, Step

Observer: TypeAlias = Callable[[Step, Sequence[Any], Sequence[Any] | None], None]
"""Called after each step with its inputs and outputs, before anything is freed.

The outputs are None when the step only entered a frame.
"""


class Values(dict[Value | None, Any]):
    """A frame's live values. Constants are not among them, but can be read through it."""

    __slots__ = ("constants",)

    def __init__(self, live: Mapping[Any, Any], constants: Constants) -> None:
        super().__init__(live)
        self.constants = constants

    def __missing__(self, value: Value | None) -> Any:
        return self.constants[value]

    def store(self, outputs: Sequence[Value | None], results: Sequence[Any]) -> None:
        self.update((value, data) for value, data in zip(outputs, results, strict=True) if value)


@dataclass(slots=True, eq=False)
class Frame:
    """One graph being run: the main graph, a branch, a function or one iteration of a loop."""

    plan: Plan
    values: Values
    position: int = 0  # the index of its next step
    iteration: int = 0
    collected: list[tuple[Any, ...]] = field(default_factory=list)  # from earlier iterations

    @property
    def finished(self) -> bool:
        return self.position == len(self.plan.steps)

    @property
    def step(self) -> Step:
        return self.plan.steps[self.position]

    def copy(self) -> Frame:
        values = Values(self.values, self.plan.constants)
        return Frame(self.plan, values, self.position, self.iteration, list(self.collected))


class Execution:
    """A run as a stack of frames.

    A step is one kernel, or one decision of a control node. Like the `for` line in a Python
    debugger, a Loop comes up before each iteration and once more to give its outputs. A step that
    fails changes nothing. Kernels never write to their inputs, so `copy` only copies references.
    """

    def __init__(self, plan: Plan, feeds: Mapping[Value, Any], seed: int = 0) -> None:
        self.backend = plan.backend
        self.seed = checked_seed(seed)
        self.position = 0  # the number of steps taken
        self._conflict = size_conflict(feeds)  # It is a mistake only if a node fails.
        self._folded = 0  # the folded nodes of frames that have ended
        with self.backend.running():
            live = {
                value: self.backend.upload(data) if value in plan.device_inputs else data
                for value, data in feeds.items()
            }
        self.frames = [Frame(plan, Values(live, plan.constants))]

    @property
    def done(self) -> bool:
        return len(self.frames) == 1 and self.frames[0].finished

    @property
    def depth(self) -> int:
        """The index in `frames` of the frame that the next step belongs to."""
        return max(0, len(self.frames) - 1 - self.frames[-1].finished)

    @property
    def next_step(self) -> Step | None:
        return None if self.done else self.frames[self.depth].step

    @property
    def path(self) -> str:
        """Where the next step is, such as 'loop[3]/add'."""
        if self.done:
            return ""
        parts = []
        for outer, inner in zip(self.frames[: self.depth], self.frames[1:], strict=False):
            repeats = outer.step.control is not None and outer.step.control.repeats
            parts.append(f"{outer.step.label}[{inner.iteration}]" if repeats else outer.step.label)
        return "/".join([*parts, self.frames[self.depth].step.label])

    def copy(self) -> Execution:
        twin = object.__new__(Execution)
        vars(twin).update(vars(self), frames=[frame.copy() for frame in self.frames])
        return twin

    def advance(
        self, count: int | None = None, observe: Observer | None = None, *, as_run: bool = False
    ) -> None:
        """Take `count` steps, or all that remain. A failure raises `ExecutionError`.

        An observer sees every node. With `as_run` it sees the shortcuts that a plain run takes.
        """
        fuses = as_run or observe is None
        stop = sys.maxsize if count is None else self.position + count
        with self.backend.running(defer_errors=count is None):
            while self.position < stop and not self.done:
                frame = self.frames[-1]
                if frame.finished or frame.step.control is not None:
                    self._decide(observe)
                else:
                    self._compute(frame, stop, observe, fuses)

    def outputs(self) -> list[Any]:
        """The values of the plan's outputs, as they are held. See `results.hand_over`."""
        frame = self.frames[0]
        return [frame.values[value] for value in frame.plan.outputs]

    def _compute(self, frame: Frame, stop: int, observe: Observer | None, fuses: bool) -> None:
        """Run kernels up to `stop`, the next control node or the end of the frame."""
        steps, values, array_type = frame.plan.steps, frame.values, self.backend.array_type
        read = values.__getitem__
        end = min(len(steps), frame.position + stop - self.position)
        while (index := frame.position) < end:
            step = steps[index]
            if step.call is None:
                return
            if fuses and step.shortcut and self._take(step.shortcut, frame, end, observe):
                continue
            inputs = list(map(read, step.inputs))
            try:
                if step.random:
                    result = step.call(*inputs, rng=self._generator(step))
                else:
                    result = step.call(*inputs)
                if type(result) is array_type and len(step.outputs) == 1 and step.outputs[0]:
                    outputs: Sequence[Any] = (result,)
                    values[step.outputs[0]] = result
                else:
                    outputs = as_outputs(result, step.outputs)
                    values.store(step.outputs, outputs)
            except Exception as error:
                raise self._failure(step, inputs, error) from _cause(error)
            if observe is not None:
                observe(step, inputs, outputs)
            frame.position = index + 1
            self.position += 1
            for value in step.frees:
                del values[value]
            result = outputs = inputs = ()  # type: ignore[assignment]  # Let go of freed arrays.

    def _take(self, shortcut: Shortcut, frame: Frame, end: int, observe: Observer | None) -> bool:
        values, count = frame.values, len(shortcut.members)
        if frame.position + count > end or shortcut.call is None:
            return False
        inputs = list(map(values.__getitem__, shortcut.inputs))
        try:
            outputs = shortcut.call(*inputs)
        except Exception:  # The step that is at fault will say what is wrong.
            return False
        if outputs is None:
            return False
        values.update(zip(shortcut.outputs, outputs, strict=True))
        if observe is not None:
            observe(shortcut, inputs, outputs)
        frame.position += count
        self.position += count
        for value in shortcut.frees:
            del values[value]
        return True

    def _decide(self, observe: Observer | None) -> None:
        """Let a control node enter its next frame, or give its outputs."""
        depth = self.depth
        frame, inner = self.frames[depth], self.frames[depth + 1 :]
        step, control = frame.step, frame.step.control
        assert control is not None
        inputs = [frame.values[value] for value in step.inputs]
        finished, results, collected = 0, [], []
        if inner:
            finished, collected = inner[0].iteration + 1, inner[0].collected
            results = [inner[0].values[value] for value in inner[0].plan.outputs]
            if kept := control.collect(results):
                collected[finished - 1 :] = [kept]  # the same again if a failed step is retried
        try:
            outcome = control.advance(inputs, finished, results, collected)
        except Exception as error:
            raise self._failure(step, inputs, error) from _cause(error)
        if isinstance(outcome, Enter):
            plan = outcome.plan
            live = {value: frame.values[value] for value in plan.graph.captures}
            live.update(zip(plan.inputs, outcome.arguments, strict=True))
            if observe is not None:
                observe(step, inputs, None)
            self.frames[depth + 1 :] = [
                Frame(plan, Values(live, plan.constants), 0, finished, collected)
            ]
        else:
            outputs = as_outputs(tuple(outcome), step.outputs)
            frame.values.store(step.outputs, outputs)
            if observe is not None:
                observe(step, inputs, outputs)
            del self.frames[depth + 1 :]
            frame.position += 1
            for value in step.frees:
                del frame.values[value]
        self.position += 1
        self._folded += sum(len(ended.plan.folded) for ended in inner)

    def _generator(self, step: Step) -> np.random.Generator:
        entropy = [self.seed, _identity(step.node)]
        for outer, inner in zip(self.frames, self.frames[1:], strict=False):
            entropy += [_identity(outer.step.node), inner.iteration]
        return np.random.default_rng(entropy)

    def _failure(self, step: Step, inputs: Sequence[Any], error: Exception) -> ExecutionError:
        operands = ", ".join(describe(data) for data in inputs[:8]) or "no inputs"
        if isinstance(error, KernelError):
            reason = str(error)
        elif isinstance(error, MemoryError):
            reason = f"ran out of memory on {operands}: {error}"
        else:
            kind = "" if isinstance(error, WorkbenchError) else f"{type(error).__name__}: "
            reason = f"failed on {operands}: {kind}{error}"
        # The debugger folds nothing, and the number must lead there.
        number = self.position + self._folded
        for frame in self.frames:
            number += len(frame.plan.folded) if frame.finished else frame.step.folded_before
        reason = f"{step.node.op_type} {self.path!r} (step {number}) {reason.rstrip('. ')}."
        advice = "model.debug(inputs) stops just before it."
        if self._conflict:
            return SizeConflictError(f"{reason} {self._conflict}", advice)
        return ExecutionError(reason, advice)


def as_outputs(result: Any, outputs: Sequence[Value | None]) -> list[Any]:
    """A kernel's result as one run-time value for each output, and None for a skipped one."""
    results = result if isinstance(result, tuple) else (result,)
    if any(value is not None for value in outputs[len(results) :]):
        raise KernelError(f"has {len(outputs)} outputs, but its kernel gave {len(results)}")
    return [
        None if value is None else _as_value(results[slot]) for slot, value in enumerate(outputs)
    ]


def _as_value(data: Any) -> Any:
    if isinstance(data, str):
        return np.array(data, dtype=object)
    return np.asarray(data) if isinstance(data, np.generic | int | float) else data


def _identity(node: Node) -> int:
    """By its key, so that related models draw the same numbers."""
    return zlib.crc32(node_key(node).encode(errors="replace"))


def _cause(error: Exception) -> Exception | None:
    """Keep the traceback of a crash in a kernel, which may be the user's own."""
    return None if isinstance(error, WorkbenchError | MemoryError) else error
