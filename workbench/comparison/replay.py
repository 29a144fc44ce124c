"""Run a program again from one of its values onward, with that value changed."""

from collections.abc import Mapping, Sequence
from typing import Any

from workbench.ir import Node, Value
from workbench.runtime import Execution, Plan, Step


class Replay:
    """One run on one feed, from which others branch off. It holds only the live values.

        replay = Replay(build_plan(program), check_feeds(program.graph, feed))
        PooledError.of(replay.outputs, replay.outputs_with(value, data)).error

    Asking in the order of the run costs only the steps after each value. An earlier value starts
    the run again. Data goes in and comes out on the host.
    """

    def __init__(self, plan: Plan, feeds: Mapping[Value, Any], seed: int = 0) -> None:
        self._start = Execution(plan, feeds, seed)
        self._trunk, self._made = self._start.copy(), set[Value | None]()
        self._latest: Sequence[Value | None] = plan.inputs
        self.outputs = _finished(self._start.copy())

    def outputs_with(
        self, value: Value, data: Any, exceptions: Mapping[Node, Any] = {}
    ) -> dict[str, Any]:
        """The outputs by name, if `value` is `data` where the run first gives it.

        The readers among `exceptions` get other data. A failure raises `ExecutionError`.
        """
        self._run_until(value)
        branch = self._trunk.copy()
        frame = branch.frames[-1]
        if value not in frame.values and value.tensor is None:
            return self.outputs  # Nothing reads it.
        frame.values[value] = data
        waiting = {node for node in exceptions if node.graph is frame.plan.graph}
        while waiting and not frame.finished and value in frame.values:
            node, position = frame.step.node, frame.position
            frame.values[value] = exceptions.get(node, data)
            while frame.position == position:
                branch.advance(1)
            waiting.discard(node)
            if value in frame.values:
                frame.values[value] = data
        return _finished(branch)

    def _run_until(self, value: Value) -> None:
        if value in self._latest:
            return
        if value in self._made or value.producer is None:
            self._trunk, self._latest = self._start.copy(), self._start.frames[0].plan.inputs
            self._made.clear()
        while value.producer and value not in self._latest and not self._trunk.done:
            self._trunk.advance(1, self._observe)

    def _observe(self, step: Step, inputs: Sequence[Any], outputs: Sequence[Any] | None) -> None:
        self._latest = () if outputs is None else step.outputs
        self._made.update(self._latest)


def _finished(execution: Execution) -> dict[str, Any]:
    execution.advance()
    names = (value.name for value in execution.frames[0].plan.outputs)
    return dict(zip(names, map(execution.backend.download, execution.outputs()), strict=True))
