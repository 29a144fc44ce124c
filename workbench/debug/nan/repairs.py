"""Runs in which faults are repaired from some step on, to see which of them matter."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.debug.nan.sources import Source
from workbench.debug.nan.survey import Survey
from workbench.debug.nan.suspects import (
    Kind,
    Suspect,
    epsilon_of,
    is_suspect,
    replaced,
    source_kinds,
)
from workbench.errors import ExecutionError
from workbench.ir import DType, is_float, map_arrays
from workbench.ops.machinery import HostArray
from workbench.ops.routines import finite_range
from workbench.runtime import Step

_BEYOND_FLOAT64 = 1e300  # stands in for a result that not even float64 holds


class RepairedRun:
    """A NaN or an exact infinity is repaired by a plain number.

    An overflow is repaired by keeping the true result in float64 beside the array, and computing
    both ways from there on, until the two agree again. An overflow that does no harm, as in a mask
    or in 1 / (1 + exp(-x)), then leaves the outputs as they were to the last bit.
    """

    def __init__(self, survey: Survey, kinds: Kind, sign: int = 1) -> None:
        self._survey, self._kinds, self._sign = survey, kinds, sign
        self._backend = survey.subject.backend
        self._execution = survey.subject.start()
        self._true: dict[int, HostArray] = {}  # by the id of the array that it corrects
        self._stop: str | None = None
        self._stopped_with: Sequence[Any] | None = None

    def run(self, repair_from: int, stop: str | None = None) -> Sequence[Any] | None:
        """The model's outputs, or those of the step with the path `stop`. None if it fails."""
        execution, self._stop = self._execution, stop
        limit = 4 * self._survey.length + 1000  # A loop may never end once its values differ.
        try:
            execution.advance(repair_from)
            while self._stopped_with is None and not execution.done and execution.position < limit:
                execution.advance(1, self._observe)
        except ExecutionError:
            return None
        return execution.outputs() if stop is None and execution.done else self._stopped_with

    def _observe(self, step: Step, inputs: Sequence[Any], outputs: Sequence[Any] | None) -> None:
        sources = self._survey.sources.read_by(step, inputs)
        if outputs is None or step.control is not None:
            return
        path = self._execution.path
        sources = {slot: s for slot, s in sources.items() if source_kinds(s) & self._kinds}
        true = {slot: self._true[id(x)] for slot, x in enumerate(inputs) if id(x) in self._true}
        guard = self._survey.guards.get(path)
        is_troubled = sources or true or guard is not None
        if is_troubled or is_suspect(self._backend, step, inputs, outputs):
            suspect = Suspect(self._backend, step, inputs, outputs, sources)
            outputs = self._repaired(suspect, true, self._backend.download(guard))
            self._execution.frames[-1].values.store(step.outputs, outputs)
        if path == self._stop:
            self._stopped_with = outputs

    def _repaired(self, suspect: Suspect, true: dict[int, HostArray], guard: Any) -> list[Any]:
        inputs = list(suspect.inputs)
        for slot, source in suspect.sources.items():
            inputs[slot] = self._repaired_source(source, inputs[slot])
        # What the model threw away as bad must stay thrown away, now that it looks good.
        if guard is not None and suspect.step.node.op_type != "Where":
            return [guard] if guard.shape == suspect.outputs[0].shape else suspect.outputs
        if guard is not None:
            inputs[0] = guard
        if (suspect.sources or guard is not None) and (again := suspect.rerun(inputs)):
            suspect = Suspect(self._backend, suspect.step, inputs, again, {})
        outputs = list(suspect.outputs)
        if true or Kind.OVERFLOW in self._kinds & suspect.kinds:
            exact = suspect.in_float64([true.get(slot, x) for slot, x in enumerate(suspect.inputs)])
            for slot, result in enumerate(exact or ()):
                marks = suspect.marks.get(slot)
                outputs[slot] = self._corrected(outputs[slot], result, marks and marks.overflow)
        for slot, marks in suspect.marks.items():
            outputs[slot] = self._filled(outputs[slot], marks.nan, marks.infinity)
        return outputs

    def _repaired_source(self, source: Source, data: Any) -> Any:
        kinds = source_kinds(source) & self._kinds

        def repaired(array: HostArray) -> HostArray:
            if not is_float(array.dtype):
                return array
            nan = self._numbers(np.count_nonzero(np.isnan(array))) if Kind.NAN in kinds else None
            return replaced(array, nan=nan, inf=_large(array.dtype) if kinds & ~Kind.NAN else None)

        return map_arrays(repaired, data)

    def _filled(self, output: HostArray, nan: HostArray, infinity: HostArray) -> HostArray:
        nan, infinity = nan & (Kind.NAN in self._kinds), infinity & (Kind.INFINITY in self._kinds)
        if not (nan.any() or infinity.any()):
            return output
        result = np.array(np.where(infinity, replaced(output, inf=_large(output.dtype)), output))
        nan = nan & np.isnan(result)
        result[nan] = self._numbers(np.count_nonzero(nan))
        if id(output) in self._true:
            self._remember(result, np.where(nan | infinity, result, self._true[id(output)]))
        return result

    def _corrected(self, output: Any, exact: Any, overflow: HostArray | None) -> Any:
        """`output`, with the true result wherever that differs by more than rounding."""
        if not isinstance(output, np.ndarray):
            return output
        if not is_float(output.dtype):
            return exact if exact.dtype == output.dtype else output
        actual, exact = output.astype(np.float64), exact.astype(np.float64)
        if overflow is not None:
            exact = np.where(overflow, np.clip(exact, -_BEYOND_FLOAT64, _BEYOND_FLOAT64), exact)
        _, largest = finite_range(output.dtype)
        fits = np.abs(exact) <= largest
        rounding = 2 * max(self._survey.epsilon, epsilon_of(output.dtype))
        result = np.where(fits & ~np.isclose(actual, exact, rounding, rounding), exact, actual)
        if Kind.INFINITY in self._kinds:  # Infinities are being counted, so none may be left.
            result = np.where(np.isfinite(exact) & ~fits, np.sign(exact) * largest, result)
        agrees = np.isclose(result, exact, rounding, 0, equal_nan=True)
        corrected = np.array(result, output.dtype)
        if not agrees.all():
            self._remember(corrected, np.where(agrees, result, exact))
        return corrected

    def _remember(self, array: HostArray, true: HostArray) -> None:
        self._true[id(array)] = true
        weakref.finalize(array, self._true.pop, id(array), None)

    def _numbers(self, count: Any) -> HostArray:
        """What replaces NaNs. They differ from each other, or an ArgMax would not notice."""
        return self._sign * np.linspace(0.5, 1, count)


def _large(dtype: DType) -> float:
    """What replaces an infinity: enough to mask with, and yet safe to add up."""
    return min(1e9, float(finite_range(dtype)[1]) / 4)
