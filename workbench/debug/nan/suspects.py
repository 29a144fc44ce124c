"""Whether one step makes new NaNs or infinities, or only passes on those that it was given.

The step's own kernel is the judge: it is run again with its inputs made finite, and again in
float64. So this needs no rule for each operator, and works for a user's operators too.
"""

import enum
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.backends import Backend
from workbench.debug.nan.sources import Source, all_finite, all_true, finite_flags, is_constant
from workbench.ir import is_op, map_arrays
from workbench.ir.dtypes import DType, is_float, is_integer
from workbench.ops.machinery import Array, HostArray
from workbench.ops.routines import finite_range
from workbench.runtime import Step
from workbench.runtime.execution import as_outputs
from workbench.tensors import as_real, pieces, summarize

# An infinity that float64 gives too is an exact answer, unless its operator can outgrow float64.
_GROWING = frozenset({
    "Add", "Conv", "ConvTranspose", "Cosh", "CumProd", "CumSum", "Det", "Einsum", "Exp", "Expm1",
    "Gemm", "MatMul", "Mean", "Mul", "ReduceL1", "ReduceL2", "ReduceMean", "ReduceProd",
    "ReduceSum", "ReduceSumSquare", "Sinh", "Sub", "Sum",
})  # fmt: skip
_DIVISORS = {"Div": 1, "Pow": 0, "Reciprocal": 0}  # the input that has to be 0 for an exact one
_UNSAFE_TO_SQUARE = 1e17  # in float32, with room for a sum


class Kind(enum.Flag):
    NAN = enum.auto()
    OVERFLOW = enum.auto()  # a finite answer that its dtype cannot hold
    INFINITY = enum.auto()  # an exact one, as of 1 / 0, or one in an input or a weight
    MASK = enum.auto()  # -inf in an input or a weight that is otherwise 0


class Marks(NamedTuple):
    """The elements of one output that went wrong in this very step."""

    nan: HostArray
    overflow: HostArray
    infinity: HostArray


def is_suspect(backend: Backend, step: Step, inputs: Sequence[Any], outputs: Sequence[Any]) -> bool:
    """A quick look, on the device, that clears almost every step."""
    if is_constant(step.node):
        return False
    flags = finite_flags(backend, outputs)
    if (bounds := _safe_range(step, inputs, outputs)) is None:
        return not all_true(flags)
    if all_true(itertools.chain(flags, _within_flags(backend, inputs[0], *bounds))):
        return False
    return not all_finite(backend, outputs) or _may_overflow_silently(
        backend, step, inputs, outputs
    )


class Suspect:
    """A step with its data on the host."""

    def __init__(
        self,
        backend: Backend,
        step: Step,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        sources: Mapping[int, Source],
    ) -> None:
        self.backend, self.step, self.sources = backend, step, sources
        self.inputs = [backend.download(data) for data in inputs]
        self.outputs = [backend.download(data) for data in outputs]

    @functools.cached_property
    def exact(self) -> list[Any] | None:
        """The outputs without any overflow."""
        return self.in_float64(self.inputs)

    @functools.cached_property
    def marks(self) -> dict[int, Marks]:
        """By output slot, for the outputs that have any."""
        nans, infs = self._new(np.isnan, infinities=False), self._new(np.isinf, infinities=True)
        is_silent = _may_overflow_silently(self.backend, self.step, self.inputs, self.outputs)
        found = {}
        for slot, output in enumerate(self.outputs):
            if not isinstance(output, np.ndarray) or not (slot in nans or is_silent):
                continue
            nan, inf = (new.get(slot, np.zeros(output.shape, bool)) for new in (nans, infs))
            if not (nan.any() or inf.any() or is_silent):
                continue
            overflow = inf & (not self._may_be_exact())
            if self.exact is not None:
                exact, actual = self.exact[slot].astype(np.float64), output.astype(np.float64)
                is_off = np.isfinite(actual) & ~np.isclose(actual, exact, rtol=0.05, atol=0.05)
                overflow = overflow | (np.isfinite(exact) & (nan | inf | (is_off & is_silent)))
            if self.step.node.op_type == "Attention":
                inf = inf & (output > 0)  # Its scores hold the -inf of its own causal mask.
            marks = Marks(*map(np.asarray, (nan, overflow, inf & ~overflow)))
            if any(mask.any() for mask in marks):
                found[slot] = marks
        return found

    @property
    def kinds(self) -> Kind:
        """What the step itself makes."""
        kinds = Kind(0)
        for marks in self.marks.values():
            for kind, mask in zip((Kind.NAN, Kind.OVERFLOW, Kind.INFINITY), marks, strict=True):
                kinds |= kind if mask.any() else Kind(0)
        return kinds

    def rerun(self, inputs: Sequence[Any]) -> list[Any] | None:
        """The outputs for other inputs, or None when the kernel cannot tell."""
        if self.step.call is None or self.step.random:
            return None
        try:
            outputs = as_outputs(self.step.call(*inputs), self.step.outputs)
        except Exception:  # It may refuse these inputs in any way: they are not the model's.
            return None
        outputs = [self.backend.download(data) for data in outputs]
        pairs = zip(outputs, self.outputs, strict=True)
        is_alike = all(getattr(a, "shape", ()) == getattr(b, "shape", ()) for a, b in pairs)
        return outputs if is_alike else None

    def in_float64(self, inputs: Sequence[Any]) -> list[Any] | None:
        wide = [map_arrays(_widened, data) for data in inputs]
        dtype = self.outputs[0].dtype if is_op(self.step.node, "Cast", "CastLike") else None
        if dtype is not None and wide[0].dtype.kind != "O":
            if is_float(dtype):
                return [wide[0].astype(np.float64)]
            if is_integer(dtype) and is_float(wide[0].dtype):
                low, high = map(float, finite_range(dtype))
                wide[0] = np.asarray(np.clip(wide[0], low, np.nextafter(high + 1, 0)))
        return self.rerun(wide)

    def _new(self, test: np.ufunc, *, infinities: bool) -> dict[int, HostArray]:
        """Where each float output passes `test`, and would even if its inputs had been clean."""
        masks = {
            slot: np.asarray(test(output))
            for slot, output in enumerate(self.outputs)
            if isinstance(output, np.ndarray) and is_float(output.dtype)
        }
        if not any(mask.any() for mask in masks.values()) or all_finite(self.backend, self.inputs):
            return masks
        clean = functools.partial(replaced, nan=1.0, inf=1.0 if infinities else None)
        again = self.rerun([map_arrays(clean, data) for data in self.inputs])
        return {
            slot: mask & (again is not None and test(again[slot])) for slot, mask in masks.items()
        }

    def _may_be_exact(self) -> bool:
        node = self.step.node
        if node.op_type in _DIVISORS and not node.domain:
            return bool((self.inputs[_DIVISORS[node.op_type]] == 0).any())
        return bool(node.domain) or node.op_type not in _GROWING


def source_kinds(source: Source) -> Kind:
    infinity = Kind.MASK if source.is_mask else Kind.INFINITY
    return (Kind.NAN if source.nans else Kind(0)) | (infinity if source.infs else Kind(0))


def epsilon_of(dtype: DType) -> float:
    """The gap between 1 and the next number. Integers count as float32."""
    return float(np.spacing(np.ones((), dtype if is_float(dtype) else np.float32)))


def replaced(array: HostArray, *, nan: Any = None, inf: float | None = None) -> HostArray:
    """A float array with `nan` for each NaN and ±`inf` for each infinity, where those are given."""
    if not is_float(array.dtype) or np.isfinite(array).all():
        return array
    result = array.copy()
    if nan is not None:
        result[np.isnan(array)] = nan
    if inf is not None:
        mask = np.isinf(array)
        result[mask] = np.sign(array[mask].astype(np.float64)) * inf
    return result


def _widened(array: HostArray) -> HostArray:
    return array.astype(np.float64) if is_float(array.dtype) else array


def _safe_range(
    step: Step, inputs: Sequence[Any], outputs: Sequence[Any]
) -> tuple[float, float] | None:
    """What the first input must lie strictly within, for a step that overflows without a trace.

    A cast to integers wraps, and a normalization whose square overflows gives zeros.
    """
    if not inputs or not hasattr(inputs[0], "dtype") or not is_float(inputs[0].dtype):
        return None
    if is_op(step.node, "Cast", "CastLike") and is_integer(outputs[0].dtype):
        lowest, highest = finite_range(outputs[0].dtype)
        return lowest - 1, highest + 1
    if step.node.op_type.endswith("Normalization") or step.node.op_type == "LRN":
        return -_UNSAFE_TO_SQUARE, _UNSAFE_TO_SQUARE
    return None


def _within_flags(backend: Backend, array: Array, low: float, high: float) -> Iterator[Array]:
    xp = backend.namespace_of(array)
    for piece in pieces(array):
        real = as_real(xp, piece)
        yield ((real > float(low)) & (real < float(high))).all()


def _may_overflow_silently(
    backend: Backend, step: Step, inputs: Sequence[Any], outputs: Sequence[Any]
) -> bool:
    if (bounds := _safe_range(step, inputs, outputs)) is None:
        return False
    (low, high), found = bounds, summarize(inputs[0], backend)
    return any(bound is not None and not low < bound < high for bound in (found.min, found.max))
