"""Find recorded tensors among a model's values by their numbers, in one run."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench import runtime
from workbench.comparison.alignment import is_computed
from workbench.comparison.exports.recording import Recording
from workbench.comparison.tolerance import lasting_precision
from workbench.errors import ExecutionError
from workbench.ir import Node, Program, Value, is_float
from workbench.ops.machinery import HostArray
from workbench.tensors.statistics import is_numeric

_PROBED = 256  # elements of each tensor
_FLOAT32_ROUNDING = 1e-4
_NEAR = 0.05  # Beyond this error, numbers alone do not say that two tensors are one.


class Match(NamedTuple):
    value: Value
    error: float


class Survey:
    """The shape and a few elements of every value of the main graph, up to any `failure`."""

    def __init__(self, program: Program, feed: Mapping[str, Any], seed: int) -> None:
        self.program = program
        self.shapes: dict[Value, tuple[int, ...]] = {}
        self.floats: set[Value] = set()
        self.failure: Node | None = None
        self._precision = _FLOAT32_ROUNDING
        self._probes: dict[int, dict[Value, HostArray]] = defaultdict(dict)  # by size
        execution = runtime.start(program, feed, seed=seed)
        try:
            execution.advance(observe=self._observe)
        except ExecutionError:
            self.failure = execution.frames[0].step.node

    def is_same(self, error: float, data: HostArray) -> bool:
        """Whether rounding explains this error of a recorded tensor."""
        return error <= 2 * max(self._precision, lasting_precision(data))

    def error(self, data: HostArray, value: Value) -> float:
        probe = self._probes[data.size].get(value)
        return np.inf if probe is None else float(_errors(_probe(data), probe[None])[0])

    def closest(self, recording: Recording) -> dict[int, Match]:
        """For each tensor that is near a value. Of equals, one of its shape and then the first."""
        stacks = functools.cache(lambda size: np.stack([*self._probes[size].values()]))
        found = {}
        for place, observed in enumerate(recording.tensors):
            data = observed.data
            if is_telling(data) and (values := list(self._probes[data.size])):
                errors = _errors(_probe(data), stacks(data.size))
                equals = [values[index] for index in np.flatnonzero(errors == errors.min())]
                if errors.min() < _NEAR:
                    value = next((v for v in equals if self.shapes[v] == data.shape), equals[0])
                    found[place] = Match(value, float(errors.min()))
        return found

    def _observe(self, step: runtime.Step, inputs: Any, outputs: Sequence[Any] | None) -> None:
        for value, data in zip(step.outputs, outputs or (), strict=False):
            if (
                value
                and value.graph is self.program.graph
                and is_computed(value)
                and is_numeric(data)
            ):
                self.shapes[value] = data.shape
                if is_float(data.dtype):
                    self.floats.add(value)
                self._probes[data.size][value] = _probe(data)
                self._precision = max(self._precision, lasting_precision(data))


def is_telling(data: HostArray) -> bool:
    """False for masks and constants, which many tensors are like by chance."""
    return is_numeric(data) and len(np.unique(_probe(data))) > 2


def _probe(data: HostArray) -> HostArray:
    """The same elements in any shape, since exporters reshape what they pass between modules."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(
            np.real(data.flat[_positions(data.size)]).astype(np.float64), nan=0, posinf=0, neginf=0
        )


@functools.lru_cache(maxsize=256)
def _positions(size: int) -> HostArray:
    return np.random.default_rng(0).choice(size, min(size, _PROBED), replace=False)


def _errors(expected: HostArray, candidates: HostArray) -> HostArray:
    with np.errstate(all="ignore"):
        errors = np.linalg.norm(candidates - expected, axis=1) / (np.linalg.norm(expected) or 1)
    return np.asarray(np.nan_to_num(errors, nan=np.inf))
