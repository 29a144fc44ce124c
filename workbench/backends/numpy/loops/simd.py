"""Vector instructions for loops.

Spelling them out gives the full register width without fast-math, which may assume NaN away.
A set of lanes is an integer with a bit for each, and comparing vectors gives one.
"""

import operator
from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core import cgutils

from workbench.backends.numpy.loops import halves
from workbench.backends.numpy.loops.primitives import (
    FLOAT,
    INT32,
    INT64,
    VECTOR,
    Code,
    Emitter,
    PointerType,
    primitive,
    vector_of,
    vector_operator,
)
from workbench.backends.numpy.loops.processor import CONVERTS_FLOAT16, HAS_AVX512, LANES

ALL = (1 << LANES) - 1
_BYTE = ir.IntType(8)
_STORED = {"float32": (FLOAT, "f32"), "float16": (ir.HalfType(), "f16"), "int32": (INT32, "i32")}
_STORED |= {} if CONVERTS_FLOAT16 else {"float16": (halves.BITS, "i16")}
_STORED |= dict.fromkeys(["int8", "uint8", "bool"], (_BYTE, "i8"))

vector_operator(operator.add, VECTOR, lambda emit, a, b: emit.fadd(a, b))
vector_operator(operator.sub, VECTOR, lambda emit, a, b: emit.fsub(a, b))
vector_operator(operator.mul, VECTOR, lambda emit, a, b: emit.fmul(a, b))
vector_operator(operator.truediv, VECTOR, lambda emit, a, b: emit.fdiv(a, b))
vector_operator(
    operator.lt, types.int64, lambda emit, a, b: emit.bits(emit.fcmp_ordered("<", a, b))
)
vector_operator(
    operator.ne, types.int64, lambda emit, a, b: emit.bits(emit.fcmp_unordered("!=", a, b))
)

# Lanes


@primitive(types.int64)
def first_lanes(emit: Emitter, count: Code) -> Code:
    """The first `count` lanes, or all of them. `count` is not negative."""
    some = emit.sub(emit.shl(INT64(1), count), INT64(1))
    return emit.select(emit.icmp_signed("<", count, INT64(LANES)), some, INT64(ALL))


@primitive(types.int64)
def lanes_within(emit: Emitter, numbers: Code, shift: Code, limit: Code) -> Code:
    """The lanes where 0 <= `numbers` + `shift` < `limit`, for int32 in memory."""
    shift, limit = (emit.repeat(emit.trunc(value, INT32)) for value in (shift, limit))
    return emit.bits(emit.icmp_unsigned("<", emit.add(read(emit, numbers, "int32"), shift), limit))


@primitive(VECTOR)
def select(emit: Emitter, lanes: Code, chosen: Code, otherwise: Code) -> Code:
    return emit.select(emit.mask(lanes), emit.vector(chosen), emit.vector(otherwise))


# Memory. Elements of any type become float32, and memory outside `lanes` is never touched.


@primitive(PointerType("int32"))
def as_int32(emit: Emitter, pointer: Code) -> Code:
    return emit.bitcast(pointer, INT32.as_pointer())


@primitive(VECTOR)
def load(emit: Emitter, pointer: Code, lanes: Code) -> Code:
    """The other lanes are zero."""
    element = emit.types[0].element
    return _to_float(emit, read(emit, pointer, element, lanes), element)


@primitive(VECTOR)
def load_one(emit: Emitter, pointer: Code) -> Code:
    """One element, in every lane."""
    element = emit.types[0].element
    number = emit.load(emit.bitcast(pointer, _STORED[element][0].as_pointer()), align=1)
    return _to_float(emit, emit.repeat(number), element)


@primitive(VECTOR)
def load_alternate(emit: Emitter, pointer: Code, lanes: Code) -> Code:
    """`pointer[2 * lane]`, for float32. The other lanes are zero."""
    mask, halves = emit.mask(lanes), []
    for half in (0, 1):
        spread = [LANES if i % 2 else (half * LANES + i) // 2 for i in range(LANES)]
        wanted = emit.bits(emit.shuffle(mask, mask.type(None), spread))
        halves.append(read(emit, emit.gep(pointer, [INT64(half * LANES)]), "float32", wanted))
    return emit.shuffle(halves[0], halves[1], range(0, 2 * LANES, 2))


@primitive(VECTOR)
def gather(emit: Emitter, pointer: Code, offsets: Code, lanes: Code) -> Code:
    """`pointer[offsets[lane]]`, for float32 data and int32 offsets. The other lanes are zero."""
    indices = read(emit, offsets, "int32")
    addresses = emit.gep(pointer, [INT32(0)])  # LLVM takes a vector here, but llvmlite does not.
    addresses.indices, addresses.type = [indices], vector_of(pointer.type)
    floats = vector_of(FLOAT)
    name = f"llvm.masked.gather.v{LANES}f32.v{LANES}p0"
    return emit.intrinsic(name, floats, addresses, INT32(1), emit.mask(lanes), floats(None))


@primitive()
def store(emit: Emitter, pointer: Code, value: Code, lanes: Code) -> None:
    """A value for an integer type must be in its range."""
    element = emit.types[0].element
    write(emit, pointer, element, from_float(emit, value, element), lanes)


@primitive()
def store_transposed(
    emit: Emitter, target: Code, target_step: Code, source: Code, source_step: Code
) -> None:
    """Copy a square of `LANES` rows into float32 columns."""
    element, half = emit.types[2].element, LANES // 2

    def row(pointer: Code, step: Code, index: int) -> Code:
        return emit.gep(pointer, [emit.mul(step, INT64(index))])

    stored = [read(emit, row(source, source_step, index), element) for index in range(LANES)]
    rows = [_to_float(emit, vector, element) for vector in stored]
    # Interleaving the upper rows with the lower ones, log2(LANES) times, transposes.
    zips = [[at + i // 2 + i % 2 * LANES for i in range(LANES)] for at in (0, half)]
    for _ in range(half.bit_length()):
        rows = [emit.shuffle(rows[i], rows[i + half], zip_) for i in range(half) for zip_ in zips]
    for index, column in enumerate(rows):
        write(emit, row(target, target_step, index), "float32", column)


@primitive()
def prefetch(emit: Emitter, address: Code) -> None:
    """Start to bring a line into the L2 cache. An address beyond an array is harmless."""
    for_reading, into_l2, as_data = INT32(0), INT32(2), INT32(1)
    arguments = emit.inttoptr(address, cgutils.voidptr_t), for_reading, into_l2, as_data
    emit.intrinsic("llvm.prefetch.p0", ir.VoidType(), *arguments)


def read(emit: Emitter, pointer: Code, element: str, lanes: Code = None) -> Code:
    """Emit a load of a vector, as it is stored."""
    stored, suffix = _STORED[element]
    kind = vector_of(stored)
    address = emit.bitcast(pointer, kind.as_pointer())
    if lanes is None:
        return emit.load(address, align=1)
    result = cgutils.alloca_once(emit.builder, kind)
    name, arguments = f"llvm.masked.load.v{LANES}{suffix}.p0", (address, INT32(1), emit.mask(lanes))
    _whole_or_masked(
        emit,
        element,
        lanes,
        lambda: emit.store(emit.load(address, align=1), result),
        lambda: emit.store(emit.intrinsic(name, kind, *arguments, kind(None)), result),
    )
    return emit.load(result)


def write(emit: Emitter, pointer: Code, element: str, value: Code, lanes: Code = None) -> None:
    """Emit a store of a vector that has the stored type."""
    address = emit.bitcast(pointer, value.type.as_pointer())
    if lanes is None:
        emit.store(value, address, align=1)
        return
    name = f"llvm.masked.store.v{LANES}{_STORED[element][1]}.p0"
    _whole_or_masked(
        emit,
        element,
        lanes,
        lambda: emit.store(value, address, align=1),
        lambda: emit.intrinsic(name, ir.VoidType(), value, address, INT32(1), emit.mask(lanes)),
    )


def _whole_or_masked(
    emit: Emitter, element: str, lanes: Code, whole: Callable[[], Code], masked: Callable[[], Code]
) -> None:
    if HAS_AVX512 and element != "float16":  # Only here does a mask cost nothing.
        masked()
        return
    with emit.if_else(emit.icmp_signed("==", lanes, INT64(ALL)), likely=True) as (then, otherwise):
        with then:
            whole()
        with otherwise:
            masked()


def _to_float(emit: Emitter, stored: Code, element: str) -> Code:
    if element == "float16" and not CONVERTS_FLOAT16:
        return halves.widen(emit, stored)
    if element.startswith("float"):
        return emit.fpext(stored, vector_of(FLOAT))
    convert = emit.sitofp if element.startswith("int") else emit.uitofp
    return convert(stored, vector_of(FLOAT))


def from_float(emit: Emitter, value: Code, element: str) -> Code:
    kind = vector_of(_STORED[element][0])
    if element == "float16" and not CONVERTS_FLOAT16:
        return halves.narrow(emit, value)
    if element.startswith("float"):
        return emit.fptrunc(value, kind)
    return emit.trunc(emit.fptosi(value, vector_of(INT32)), kind)


# Arithmetic. A number may stand for a vector.


@primitive(VECTOR)
def repeat(emit: Emitter, number: Code) -> Code:
    return emit.vector(number)


@primitive(VECTOR)
def multiply_add(emit: Emitter, a: Code, b: Code, c: Code) -> Code:
    return emit.float_intrinsic("fmuladd", a, b, c)


@primitive(VECTOR)
def polynomial(emit: Emitter, x: Code, coefficients: Code) -> Code:
    """`coefficients` is a tuple that starts with the constant term."""
    *lower, total = cgutils.unpack_tuple(emit.builder, coefficients)
    for coefficient in reversed(lower):
        total = emit.float_intrinsic("fmuladd", total, x, coefficient)
    return total


@primitive(VECTOR)
def square_root(emit: Emitter, x: Code) -> Code:
    return emit.float_intrinsic("sqrt", x)


@primitive(VECTOR)
def with_sign(emit: Emitter, magnitude: Code, sign: Code) -> Code:
    return emit.float_intrinsic("copysign", magnitude, sign)


@primitive(VECTOR)
def power_of_two(emit: Emitter, exponent: Code) -> Code:
    """For whole exponents from -126 to 127."""
    # In a number near 2**23, the lowest bits are the whole part.
    biased = emit.fadd(exponent, emit.vector(FLOAT(2.0**23 + 127)))
    moved = emit.shl(emit.bitcast(biased, vector_of(INT32)), emit.repeat(INT32(23)))
    return emit.bitcast(moved, vector_of(FLOAT))


@primitive(VECTOR)
def lane_sum(emit: Emitter, x: Code) -> Code:
    """The sum of the lanes, in every lane."""
    return across_lanes(emit, x, emit.fadd)


@primitive(VECTOR)
def lane_maximum(emit: Emitter, x: Code) -> Code:
    """The largest of lanes that hold no NaN, in every lane."""
    return across_lanes(emit, x, lambda a, b: emit.select(emit.fcmp_ordered("<", a, b), b, a))


def across_lanes(emit: Emitter, x: Code, combine: Callable[[Code, Code], Code]) -> Code:
    for level in range(LANES.bit_length() - 1):
        x = combine(x, emit.shuffle(x, x, [lane ^ (1 << level) for lane in range(LANES)]))
    return x
