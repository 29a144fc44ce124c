"""One output element worked out by hand: which inputs it came from, and the sum in numbers."""

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from workbench.backends import Backend
from workbench.debug.explain.notation import (
    ELEMENTWISE,
    EXPONENTIALS,
    REDUCTIONS,
    SUM,
    TERMS_SHOWN,
    operand,
    powers,
)
from workbench.debug.timeline import Operation
from workbench.errors import InputError
from workbench.ir import Value
from workbench.ir.types import describe, format_shape
from workbench.ops.routines import Windows, sliding_windows
from workbench.support import format_element

Index: TypeAlias = tuple[int, ...]

_MOST_SOURCES = 1 << 16


@dataclass(frozen=True, repr=False)
class Derivation:
    """`text` is the worked sum. `sources` has the indices read from each input, in order.

    `steps` work out figures that the sum uses, such as a mean.
    """

    text: str
    sources: tuple[tuple[Index, ...], ...]
    steps: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "\n".join([*self.steps, self.text])


def can_derive(operation: Operation) -> bool:
    node = operation.step.node
    is_plain = not node.domain and operation.step.control is None
    return is_plain and operation.outputs is not None and node.op_type in _RULES


def derive(
    operation: Operation, value: Value, index: Sequence[int] | int, backend: Backend
) -> Derivation:
    """How the element at `index` of one of the operation's results came about."""
    node = operation.step.node
    if not can_derive(operation) or operation.outputs is None or value is not node.outputs[0]:
        raise InputError(
            f"There is no worked sum for {value.name!r}, from {node}. There are for elementwise "
            "operators, MatMul, Gemm, Conv, pooling, Softmax, reductions, and layer, RMS and "
            "batch normalization."
        )
    output = operation.outputs[0]
    sheet = _Sheet(operation, checked_index(value.name, output, index), backend)
    with backend.running():
        working = _RULES[node.op_type](sheet)
        result = format_element(sheet.fetch(output, [sheet.index])[0])
    element = value.name + (format_shape(sheet.index) if sheet.index else "")
    sources = tuple(map(tuple, sheet.sources))
    return Derivation(f"{element} = {working} = {result}", sources, tuple(sheet.steps))


class _Sheet:
    """Reads elements of a step's inputs for a rule, and notes which."""

    def __init__(self, operation: Operation, index: Index, backend: Backend) -> None:
        self.op_type, self.index = operation.step.node.op_type, index
        self.inputs, self.attributes = operation.inputs, operation.attributes
        self.opset, self.backend = operation.opset, backend
        self.sources: list[dict[Index, None]] = [{} for _ in operation.inputs]
        self.output_count = len(operation.step.node.results)
        self.steps: list[str] = []

    def has(self, slot: int) -> bool:
        return slot < len(self.inputs) and self.inputs[slot] is not None

    def fetch(self, array: Any, indices: Sequence[Index]) -> list[Any]:
        if not array.ndim:
            return [self.backend.download(array)[()]] * len(indices)
        xp = self.backend.namespace_of(array)
        columns = np.array(indices, np.int64).reshape(-1, array.ndim).T
        return list(xp.to_host(array[tuple(xp.asarray(column) for column in columns)]))

    def read(self, slot: int, indices: Iterable[Index]) -> list[Any]:
        wanted = list(itertools.islice(indices, _MOST_SOURCES + 1))
        if len(wanted) > _MOST_SOURCES:
            raise InputError(f"The sum has over {_MOST_SOURCES:,} terms, too many to work out.")
        self.sources[slot].update(dict.fromkeys(wanted))
        return self.fetch(self.inputs[slot], wanted)

    def aligned(self, slot: int) -> Any:
        """The element of an input that broadcasting pairs with the output's."""
        shape, index = self.inputs[slot].shape, self.index
        if slot and self.opset < 7:
            axis = self.attributes.get("axis", 1 if self.op_type == "PRelu" else None)
            index = index if axis is None else (*index, 0)[axis:][: len(shape)]
        return self.read(slot, [_broadcast_index(index, shape)])[0]


def _elementwise(sheet: _Sheet) -> str:
    operands = [
        operand(sheet.aligned(slot)) if sheet.has(slot) else None
        for slot in range(len(sheet.inputs))
    ]
    return ELEMENTWISE[sheet.op_type](operands, sheet.attributes)


def _matmul(sheet: _Sheet) -> str:
    a, b = sheet.inputs
    batch = list(sheet.index)
    column = (batch.pop(),) if b.ndim > 1 else ()
    row = (batch.pop(),) if a.ndim > 1 else ()
    left, right = (_broadcast_index(tuple(batch), x.shape[:-2]) for x in (a, b))
    depth = range(a.shape[-1])
    return _dot(
        sheet.read(0, ((*left, *row, k) for k in depth)),
        sheet.read(1, ((*right, k, *column) for k in depth)),
    )


def _gemm(sheet: _Sheet) -> str:
    (*row, column), settings = sheet.index, sheet.attributes
    flips_a, flips_b = settings.get("transA"), settings.get("transB")
    depth = range(sheet.inputs[0].shape[0 if flips_a else -1])
    text = _dot(
        sheet.read(0, ((k, *row) if flips_a else (*row, k) for k in depth)),
        sheet.read(1, ((column, k) if flips_b else (k, column) for k in depth)),
    )
    if (alpha := settings.get("alpha", 1)) != 1:
        text = f"{operand(alpha)} × ({text})"
    if not sheet.has(2):
        return text
    beta = settings.get("beta", 1)
    return f"{text} + {'' if beta == 1 else f'{operand(beta)} × '}{operand(sheet.aligned(2))}"


def _conv(sheet: _Sheet) -> str:
    x, w = sheet.inputs[:2]
    item, feature, *place = sheet.index
    first = feature // (w.shape[0] // sheet.attributes.get("group", 1)) * w.shape[1]
    windows = _windows(sheet, w.shape[2:])
    taps = [(tap, pixel) for tap, pixel in _taps(windows, place) if _inside(pixel, x.shape[2:])]
    channels = range(w.shape[1])
    text = _dot(
        sheet.read(0, ((item, first + c, *pixel) for c in channels for _, pixel in taps)),
        sheet.read(1, ((feature, c, *tap) for c in channels for tap, _ in taps)),
    )
    return f"{text} + {operand(sheet.read(2, [(feature,)])[0])}" if sheet.has(2) else text


def _pool(sheet: _Sheet) -> str:
    image, (item, channel, *place) = sheet.inputs[0].shape[2:], sheet.index
    windows = _windows(sheet, sheet.attributes.get("kernel_shape", image))
    pixels = [pixel for _, pixel in _taps(windows, place)]
    numbers = sheet.read(0, ((item, channel, *p) for p in pixels if _inside(p, image)))
    if "Max" in sheet.op_type:
        return _reduced("ReduceMax", numbers)
    if "Lp" in sheet.op_type:
        power = sheet.attributes["p"]
        return f"({powers(power).write(numbers)})^(1/{operand(power)})"
    count = len(numbers)
    if sheet.attributes.get("count_include_pad"):
        padded = list(map(operator.add, image, windows.ends))
        count = sum(all(map(operator.lt, pixel, padded)) for pixel in pixels)
    return f"({SUM.write(numbers)}) / {count}"


def _softmax(sheet: _Sheet) -> str:
    rank = sheet.inputs[0].ndim
    axis = sheet.attributes["axis"]
    axis = axis + rank if axis < 0 else axis
    own = format_element(sheet.aligned(0))
    row = _along(sheet, sheet.index, [axis] if sheet.opset >= 13 else range(axis, rank))
    total = EXPONENTIALS.write(row)
    return f"exp({own}) / ({total})" if sheet.op_type == "Softmax" else f"{own} − log({total})"


def _reduction(sheet: _Sheet) -> str:
    rank, settings = sheet.inputs[0].ndim, sheet.attributes
    given = settings.get("axes", [settings["axis"]] if "axis" in settings else [])
    if sheet.has(1):
        given = sheet.backend.download(sheet.inputs[1]).ravel().tolist()
    if not given and not settings.get("noop_with_empty_axes"):
        given = range(rank)
    axes, index = sorted({axis % rank for axis in given}), list(sheet.index)
    for axis in axes if len(index) < rank else ():
        index.insert(axis, 0)
    return _reduced(sheet.op_type, _along(sheet, tuple(index), axes))


def _layer_normalization(sheet: _Sheet) -> str:
    """RMS normalization is the same without the mean."""
    rank, own = sheet.inputs[0].ndim, operand(sheet.aligned(0))
    axes = range(sheet.attributes.get("axis", -1) % rank, rank)
    row, name = np.array(_along(sheet, sheet.index, axes), np.float64), "mean square"
    with np.errstate(all="ignore"):
        if sheet.op_type == "LayerNormalization":
            mean = row.mean()
            sheet.steps.append(f"mean = {_reduced('ReduceMean', [*row])} = {format_element(mean)}")
            row, name, own = row - mean, "variance", f"({own} − {operand(mean)})"
        spread = format_element(np.mean(row * row))
    sheet.steps.append(f"{name} = ({_reduced('ReduceSumSquare', [*row])}) / {row.size} = {spread}")
    epsilon = operand(sheet.attributes.get("epsilon", 1e-5))
    text = f"{own} / sqrt({spread} + {epsilon}) × {operand(sheet.aligned(1))}"
    return f"{text} + {operand(sheet.aligned(2))}" if sheet.has(2) else text


def _batch_normalization(sheet: _Sheet) -> str:
    if sheet.attributes.get("training_mode") or sheet.output_count > 1:
        raise InputError("There is no worked sum for BatchNormalization in training mode.")
    place = (*sheet.index[1:], 0)
    scale, bias, mean, variance = (
        operand(sheet.read(slot, [place[: sheet.inputs[slot].ndim]])[0]) for slot in range(1, 5)
    )
    own, epsilon = operand(sheet.aligned(0)), operand(sheet.attributes["epsilon"])
    return f"({own} − {mean}) / sqrt({variance} + {epsilon}) × {scale} + {bias}"


_RULES: dict[str, Callable[[_Sheet], str]] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(REDUCTIONS, _reduction),
    **{
        f"{reach}{kind}Pool": _pool for reach in ("", "Global") for kind in ("Max", "Average", "Lp")
    },
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Conv": _conv,
    "Softmax": _softmax,
    "LogSoftmax": _softmax,
    "BatchNormalization": _batch_normalization,
    "LayerNormalization": _layer_normalization,
    "RMSNormalization": _layer_normalization,
    "SimplifiedLayerNormalization": _layer_normalization,
}


def checked_index(name: str, array: Any, index: Sequence[int] | int) -> Index:
    items = tuple(index) if isinstance(index, Iterable) else (index,)
    if len(items) != array.ndim or not all(
        isinstance(item, int | np.integer) and -size <= item < size
        for item, size in zip(items, array.shape, strict=True)
    ):
        raise InputError(f"{name!r} is {describe(array)}, so it has no element {index!r}.")
    return tuple(int(item) % size for item, size in zip(items, array.shape, strict=True))


def _broadcast_index(index: Index, shape: Sequence[int]) -> Index:
    tail = (0,) * (len(shape) - len(index)) + index[max(len(index) - len(shape), 0) :]
    return tuple(0 if size == 1 else item for item, size in zip(tail, shape, strict=True))


def _along(sheet: _Sheet, index: Index, axes: Iterable[int]) -> list[Any]:
    """The elements of the first input that differ from `index` only on `axes`."""
    ranges: list[Iterable[int]] = [(item,) for item in index]
    for axis in axes:
        ranges[axis] = range(sheet.inputs[0].shape[axis])
    return sheet.read(0, itertools.product(*ranges))


def _windows(sheet: _Sheet, kernel: Sequence[int]) -> Windows:
    names = ("auto_pad", "pads", "strides", "dilations", "ceil_mode")
    settings: dict[str, Any] = {name: sheet.attributes.get(name) for name in names}
    return sliding_windows(sheet.inputs[0].shape[2:], kernel, **settings)


def _taps(windows: Windows, place: Sequence[int]) -> Iterable[tuple[Index, Index]]:
    """Each tap of one window with its pixel, which may lie in the padding."""
    axes = list(zip(place, windows.strides, windows.dilations, windows.begins, strict=True))
    for tap in itertools.product(*map(range, windows.kernel)):
        yield tap, tuple(i * s + k * d - b for k, (i, s, d, b) in zip(tap, axes, strict=True))


def _inside(pixel: Index, image: Sequence[int]) -> bool:
    return all(0 <= item < size for item, size in zip(pixel, image, strict=True))


def _dot(left: Sequence[Any], right: Sequence[Any]) -> str:
    pairs = list(zip(left, right, strict=True))
    terms = [f"{operand(a)} × {operand(b)}" for a, b in pairs[:TERMS_SHOWN]]
    if rest := pairs[TERMS_SHOWN:]:
        total = sum(float(a) * float(b) for a, b in rest)
        terms.append(f"{operand(total)} (from {len(rest):,} more)")
    return " + ".join(terms) or "0"


def _reduced(op_type: str, numbers: Sequence[Any]) -> str:
    series, whole = REDUCTIONS[op_type]
    return whole.format(series.write(numbers), count=len(numbers))
