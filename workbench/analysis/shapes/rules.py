"""The operators that do arithmetic on dimensions, which ONNX's inference cannot do on formulas.

A rule gives the shape of each output. It raises `KernelError` for inputs that cannot run.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

from workbench.analysis import sizes
from workbench.analysis.shapes.facts import Sizes
from workbench.analysis.shapes.query import Query, Undetermined
from workbench.errors import KernelError
from workbench.ir.types import format_shape
from workbench.ops.einsum import plan_contraction
from workbench.ops.machinery import Size, normalize_axis

Shapes: TypeAlias = Sequence[Sequence[Size] | None]
ShapeRule: TypeAlias = Callable[[Query], Shapes]

RULES: dict[tuple[str, str], ShapeRule] = {}

_ENDLESS = 2**31 - 1  # Exporters write at least this for "to the end".
_BROADCASTING = (
    "Add", "And", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "Equal", "Greater",
    "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Mean", "Min", "Mod", "Mul", "Or", "Pow",
    "StringConcat", "Sub", "Sum", "Where", "Xor",
)  # fmt: skip


def rule(*op_types: str, domain: str = "") -> Callable[[ShapeRule], ShapeRule]:
    def register(function: ShapeRule) -> ShapeRule:
        RULES.update({(domain, op_type): function for op_type in op_types})
        return function

    return register


def broadcast(*shapes: Sequence[Size]) -> Sizes:
    rank = max(map(len, shapes))
    result: list[Size] = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if differ(result[axis], size) and 1 not in (result[axis], size):
                raise KernelError(f"cannot broadcast {' with '.join(map(format_shape, shapes))}")
            result[axis] = _broadcast_size(result[axis], size)
    return tuple(result)


def _broadcast_size(a: Size, b: Size) -> Size:
    if a == 1 or a == b:
        return b
    if b == 1 or isinstance(a, int):
        return a
    if isinstance(b, int):
        return b
    if a is None or b is None:
        return None
    is_minimum_of = sizes.symbolic().is_minimum_of  # as when a table of positions is cut to length
    return b if is_minimum_of(a, b) else a if is_minimum_of(b, a) else sizes.larger(a, b)


def differ(a: Size, b: Size) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a != b


def exact_number(number: Any) -> Size:
    """A float as a size, if float32 multiplies sizes by it without rounding."""
    if not isinstance(number, float):
        return number
    if number.is_integer():
        return int(number)
    return sizes.symbolic().fraction(Fraction(number)) if (number * 256).is_integer() else None


def _checked(shape: Sequence[Size]) -> Sequence[Size]:
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise KernelError(f"would give the shape {format_shape(shape)}")
    return shape


def axes_of(query: Query, slot: int, count: int) -> list[int]:
    """The `axes` of the first input, from 0 up. Without any, the first `count`."""
    rank = len(query.shape())
    return [normalize_axis(axis, rank) for axis in query.integers(slot, "axes") or range(count)]


@rule(*_BROADCASTING)
def _elementwise(query: Query) -> Shapes:
    if query.settings.get("broadcast"):  # Before opset 7, only the second operand stretched.
        return [query.shape()]
    return [broadcast(*map(query.shape, range(len(query.inputs))))]


@rule("Cast", "CastLike")
def same_shape(query: Query) -> Shapes:
    return [query.shape()]


@rule("Dropout")
def _dropout(query: Query) -> Shapes:
    """Before opset 10, ONNX's inference forgets the mask."""
    return [query.shape()] * 2


def product_shape(a: Sizes, b: Sizes) -> Sizes:
    """The shape of a matrix product, as NumPy has it."""
    if not a or not b or differ(a[-1], b[-2:][0]):
        raise KernelError(f"cannot multiply {format_shape(a)} by {format_shape(b)}")
    return (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


@rule("MatMul", "MatMulInteger", "QLinearMatMul")
def matmul(query: Query) -> Shapes:
    second = 3 if query.node.op_type == "QLinearMatMul" else 1
    return [product_shape(query.shape(), query.shape(second))]


@rule("Gemm")
def gemm(query: Query) -> Shapes:
    a, b = (
        (*shape[:-2], *shape[-2:][:: -1 if query.attributes.get(flag) else 1])
        for shape, flag in ((query.shape(0), "transA"), (query.shape(1), "transB"))
    )
    return [product_shape(a, b)]


@rule("Einsum")
def _einsum(query: Query) -> Shapes:
    """An axis of size 1 broadcasts, which ONNX's inference overlooks."""
    shapes = [query.shape(slot) for slot in range(len(query.inputs))]
    # A plan for sizes of 1 has a letter for every axis.
    plan = plan_contraction(query.attributes["equation"], tuple((1,) * len(s) for s in shapes))
    found: dict[str, Sizes] = {}
    for term, shape in zip(plan.terms, shapes, strict=True):
        for label, size in zip(term, shape, strict=True):
            found[label] = broadcast(found.get(label, ()), [size])
    return [[found[label][0] for label in plan.output]]


@rule("Attention")
def _attention(query: Query) -> Shapes:
    """The result, the present keys and values, and the scores."""
    q, k, v = (
        _by_head(query.shape(slot), query.attributes.get("kv_num_heads" if slot else "q_num_heads"))
        for slot in range(3)
    )
    keys = sizes.total([k[2], query.shape(4)[2] if query.input(4) else 0])
    merged = (q[0], q[2], sizes.product([q[1], v[3]]))
    result = merged if len(query.shape()) == 3 else (*q[:3], v[3])
    return [result, (*k[:2], keys, k[3]), (*v[:2], keys, v[3]), (*q[:3], keys)]


def _by_head(shape: Sizes, heads: int | None) -> Sizes:
    if len(shape) == 4:
        return shape
    batch, length, width = shape
    return batch, heads, length, sizes.floor_divide(width, heads)


@rule("STFT")
def _stft(query: Query) -> Shapes:
    batch, samples = query.shape()[:2]
    window = query.shape(2) if query.input(2) else None
    length = (query.elements(3) or window or [samples])[0]
    later_frames = sizes.floor_divide(sizes.difference(samples, length), query.required(1)[0])
    onesided = query.attributes["onesided"]
    bins = sizes.total([sizes.floor_divide(length, 2), 1]) if onesided else length
    return [_checked((batch, sizes.total([later_frames, 1]), bins, 2))]


@rule("Reshape")
def _reshape(query: Query) -> Shapes:
    source, wanted = query.fact(), query.required(1, "shape")
    target = list(wanted)
    for axis, size in enumerate(wanted):
        if size == 0 and not query.attributes.get("allowzero"):
            target[axis] = None if source.shape is None else source.shape[axis]
    if target.count(-1) == 1:
        rest = sizes.product(size for size in target if size != -1)
        target[target.index(-1)] = sizes.floor_divide(source.size, rest) if rest != 0 else None
    if differ(sizes.product(target), source.size):
        raise KernelError(f"cannot reshape {source} to {format_shape(wanted)}")
    return [_checked(target)]


@rule("Flatten")
def _flatten(query: Query) -> Shapes:
    shape, axis = query.shape(), query.attributes["axis"]
    return [(sizes.product(shape[:axis]), sizes.product(shape[axis:]))]


@rule("Squeeze")
def _squeeze(query: Query) -> Shapes:
    shape, axes = query.shape(), query.integers(1, "axes")
    if axes is None:
        if not all(isinstance(size, int) or sizes.at_least(size, 2) for size in shape):
            raise Undetermined  # The rank depends on which sizes are 1.
        return [[size for size in shape if size != 1]]
    dropped = {normalize_axis(axis, len(shape)) for axis in axes}
    if any(differ(shape[axis], 1) for axis in dropped):
        raise KernelError(f"cannot remove the axes {axes} of {query.fact()}")
    return [[size for axis, size in enumerate(shape) if axis not in dropped]]


@rule("Expand")
def _expand(query: Query) -> Shapes:
    return [broadcast(query.shape(), _checked(query.required(1)))]


@rule("ConstantOfShape")
def _constant_of_shape(query: Query) -> Shapes:
    return [_checked(query.required(0))]


@rule("Tile")
def _tile(query: Query) -> Shapes:
    if query.opset < 6:
        raise Undetermined
    pairs = zip(query.shape(), query.required(1), strict=True)
    return [_checked([sizes.product(pair) for pair in pairs])]


@rule("Range")
def _range(query: Query) -> Shapes:
    bounds = [query.required(slot)[0] for slot in range(3)]
    if bounds[2] == 0:
        raise KernelError("has a step of 0")
    if None in bounds:
        return [(None,)]
    if all(isinstance(bound, float) for bound in bounds):
        return [(max(0, -int((bounds[0] - bounds[1]) / bounds[2] // 1)),)]
    start, limit, step = map(exact_number, bounds)
    backwards = sizes.floor_divide(sizes.difference(start, limit), step)
    return [(sizes.larger(sizes.difference(0, backwards), 0),)]


def _steps(start: Size, end: Size, step: int) -> Size:
    """How many of start, start + step, ... come before `end`."""
    span = sizes.difference(end, start) if step > 0 else sizes.difference(start, end)
    return sizes.ceil_divide(sizes.larger(span, 0), abs(step))


@rule("Concat")
def _concat(query: Query) -> Shapes:
    return [concatenated([fact.shape for fact in query.operands], query.attributes.get("axis", 1))]


def concatenated(shapes: Sequence[Sizes | None], axis: int) -> Sizes:
    ranked = [shape for shape in shapes if shape is not None]
    if not ranked:
        raise Undetermined
    mismatch = KernelError(f"cannot join {', '.join(map(format_shape, ranked[:4]))}")
    if len(set(map(len, ranked))) > 1:
        raise mismatch
    axis, result = normalize_axis(axis, len(ranked[0])), []
    for index, column in enumerate(zip(*ranked, strict=True)):
        numbers = {size for size in column if isinstance(size, int)}
        if index == axis:
            result.append(sizes.total(column) if len(ranked) == len(shapes) else None)
        elif len(numbers) > 1:
            raise mismatch
        else:
            result.append(next((size for size in (*numbers, *column) if size is not None), None))
    return tuple(result)


@rule("Split")
def _split(query: Query) -> Shapes:
    shape, count = query.shape(), len(query.node.outputs)
    axis = normalize_axis(query.attributes.get("axis", 0), len(shape))
    size, parts = shape[axis], query.elements(1, "split")
    if not parts and "num_outputs" in query.attributes:
        chunk = sizes.ceil_divide(size, count)
        left = [sizes.difference(size, sizes.product([part, chunk])) for part in range(count)]
        parts = [chunk, *(sizes.larger(0, sizes.smaller(chunk, rest)) for rest in left[1:])]
    parts = parts or [sizes.floor_divide(size, count)] * count
    if len(parts) != count or differ(sizes.total(parts), size):
        raise KernelError(f"cannot split axis {axis} of {query.fact()} into {count} such parts")
    return [_checked((*shape[:axis], part, *shape[axis + 1 :])) for part in parts]


@rule("Slice")
def _slice(query: Query) -> Shapes:
    shape = list(query.shape())
    starts, ends = query.required(1, "starts"), query.required(2, "ends")
    steps = query.elements(4) or [1] * len(starts)
    try:
        axes = axes_of(query, 3, len(starts))
    except Undetermined:
        return [[None] * len(shape)]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        shape[axis] = _slice_length(shape[axis], start, end, step)
    return [shape]


def _slice_length(size: Size, start: Size, end: Size, step: Size) -> Size:
    if step == 0:
        raise KernelError("has a step of 0")
    if size == 0 or not isinstance(step, int):
        return 0 if size == 0 else None
    if step > 0:
        return _steps(_clamped(start, size, 0, size), _clamped(end, size, 0, size), step)
    last = sizes.difference(size, 1)
    return _steps(_clamped(start, size, 0, last), _clamped(end, size, -1, last), step)


def _clamped(index: Size, size: Size, low: int, high: Size) -> Size:
    if isinstance(index, int) and abs(index) >= _ENDLESS and not sizes.at_least(size, _ENDLESS):
        return high if index > 0 else low
    if index == 0:
        return 0
    if index == -1:  # No axis is empty here, which a formula such as n - 2 does not show.
        return sizes.difference(size, 1)
    if sizes.at_least(index, 0):
        return sizes.smaller(index, high)
    return sizes.larger(sizes.total([index, size]), low) if sizes.at_least(-1, index) else None


@rule("Pad")
def _pad(query: Query) -> Shapes:
    shape = list(query.shape())
    pads = query.required(1, "paddings" if query.opset < 2 else "pads")
    try:
        axes = axes_of(query, 3, len(pads) // 2)
    except Undetermined:
        return [[None] * len(shape)]
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        shape[axis] = sizes.total([before, shape[axis], after])
    return [_checked(shape)]


@rule("TopK")
def _top_k(query: Query) -> Shapes:
    shape = list(query.shape())
    shape[normalize_axis(query.attributes["axis"], len(shape))] = query.required(1, "k")[0]
    return [shape, shape]


@rule("OneHot")
def _one_hot(query: Query) -> Shapes:
    shape, depth = list(query.shape()), query.required(1)[0]
    axis = normalize_axis(query.attributes["axis"], len(shape) + 1)
    shape.insert(axis, int(depth) if isinstance(depth, float) else depth)
    return [shape]


@rule("NonZero")
def _non_zero(query: Query) -> Shapes:
    return [(len(query.shape()), None)]
