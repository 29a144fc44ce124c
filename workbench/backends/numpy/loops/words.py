"""Instructions that take the bits of each lane for an int32, or for four bytes.

Such vectors are loaded and stored as float32, which changes no bit.
"""

from workbench.backends.numpy.loops import simd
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
)
from workbench.backends.numpy.loops.processor import LANES

_WORDS = vector_of(INT32)


def _words(emit: Emitter, *vectors: Code) -> list[Code]:
    return [emit.bitcast(vector, _WORDS) for vector in vectors]


def _vector(emit: Emitter, words: Code) -> Code:
    return emit.bitcast(words, vector_of(FLOAT))


@primitive(PointerType("float32"))
def pointer(emit: Emitter, start: Code) -> Code:
    return emit.bitcast(start, FLOAT.as_pointer())


@primitive(VECTOR)
def repeat(emit: Emitter, number: Code) -> Code:
    return _vector(emit, emit.repeat(emit.trunc(number, INT32)))


@primitive(VECTOR)
def whole(emit: Emitter, floats: Code) -> Code:
    return _vector(emit, emit.fptosi(floats, _WORDS))


@primitive(VECTOR)
def add(emit: Emitter, a: Code, b: Code) -> Code:
    return _vector(emit, emit.add(*_words(emit, a, b)))


@primitive(VECTOR)
def less_product(emit: Emitter, total: Code, a: Code, b: Code) -> Code:
    total, a, b = _words(emit, total, a, b)
    return _vector(emit, emit.sub(total, emit.mul(a, b)))


@primitive(VECTOR)
def flip(emit: Emitter, x: Code, bits: Code) -> Code:
    return _vector(emit, emit.xor(*_words(emit, x, bits)))


@primitive(VECTOR)
def lane_sum(emit: Emitter, x: Code) -> Code:
    return _vector(emit, simd.across_lanes(emit, emit.bitcast(x, _WORDS), emit.add))


@primitive(VECTOR)
def interleave(emit: Emitter, start: Code, row_step: Code, lanes: Code) -> Code:
    """A byte from each of four rows, in each word."""
    words = _WORDS(None)
    for row in range(4):
        at = emit.gep(start, [emit.mul(row_step, INT64(row))])
        widened = emit.zext(simd.read(emit, at, "uint8", lanes), _WORDS)
        words = emit.or_(words, emit.shl(widened, emit.repeat(INT32(8 * row))))
    return _vector(emit, words)


@primitive(VECTOR)
def load_nibbles(emit: Emitter, start: Code, shift: Code, lanes: Code) -> Code:
    """Four bits of each byte, as floats."""
    words = emit.zext(simd.read(emit, start, "uint8", lanes), _WORDS)
    moved = emit.lshr(words, emit.repeat(emit.trunc(shift, INT32)))
    return emit.sitofp(emit.and_(moved, emit.repeat(INT32(15))), vector_of(FLOAT))


@primitive(VECTOR)
def dot(emit: Emitter, like_left: Code, total: Code, left: Code, right: Code) -> Code:
    """`left` has bytes of the type that `like_left` points to, and `right` of the other type."""
    return add_byte_products(emit, emit.types[0].element, total, left, right)


def add_byte_products(emit: Emitter, element: str, total: Code, left: Code, right: Code) -> Code:
    """Emit the sum of `total` and four products in each lane. `element` is the type of `left`."""
    unsigned, signed = (left, right) if element == "uint8" else (right, left)
    name = f"llvm.x86.avx512.vpdpbusd.{32 * LANES}"
    return _vector(emit, emit.intrinsic(name, _WORDS, *_words(emit, total, unsigned, signed)))
