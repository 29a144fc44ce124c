"""Convert float16 with integer instructions, on processors that have none for it."""

from llvmlite import ir

from workbench.backends.numpy.loops.primitives import FLOAT, INT32, Code, Emitter, vector_of

BITS = ir.IntType(16)

_WORDS, _FLOATS = vector_of(INT32), vector_of(FLOAT)
_EXTRA_DIGITS = 13  # of float32

# Magnitudes, as the bits of float32
_REBIAS = (127 - 15) << 23
_SMALLEST_NORMAL, _ONE_HALF, _TOO_LARGE, _INFINITY = (n << 23 for n in (113, 126, 143, 255))


def widen(emit: Emitter, halves: Code) -> Code:
    words = emit.zext(halves, _WORDS)
    sign, size = emit.and_(words, _WORDS(0x8000)), emit.and_(words, _WORDS(0x7FFF))
    moved = emit.shl(size, _WORDS(_EXTRA_DIGITS))
    denormal = emit.bitcast(emit.fmul(emit.sitofp(size, _FLOATS), _FLOATS(2.0**-24)), _WORDS)
    bits = emit.select(_is_below(emit, size, 0x400), denormal, emit.add(moved, _WORDS(_REBIAS)))
    bits = emit.select(_is_below(emit, size, 0x7C00), bits, emit.or_(moved, _WORDS(_INFINITY)))
    return emit.bitcast(emit.or_(bits, emit.shl(sign, _WORDS(16))), _FLOATS)


def narrow(emit: Emitter, floats: Code) -> Code:
    """To the nearest, and a tie to even."""
    words = emit.bitcast(floats, _WORDS)
    size = emit.and_(words, _WORDS(0x7FFFFFFF))
    is_odd = emit.and_(emit.lshr(size, _WORDS(_EXTRA_DIGITS)), _WORDS(1))
    nudged = emit.add(emit.add(size, is_odd), _WORDS((1 << (_EXTRA_DIGITS - 1)) - 1 - _REBIAS))
    normal = emit.lshr(nudged, _WORDS(_EXTRA_DIGITS))
    # The numbers just above one half are as far apart as the denormal ones of float16.
    lifted = emit.bitcast(emit.fadd(emit.bitcast(size, _FLOATS), _FLOATS(0.5)), _WORDS)
    denormal = emit.sub(lifted, _WORDS(_ONE_HALF))
    bits = emit.select(_is_below(emit, size, _SMALLEST_NORMAL), denormal, normal)
    bits = emit.select(_is_below(emit, size, _TOO_LARGE), bits, _WORDS(0x7C00))
    bits = emit.select(_is_below(emit, size, _INFINITY + 1), bits, _WORDS(0x7E00))
    sign = emit.and_(emit.lshr(words, _WORDS(16)), _WORDS(0x8000))
    return emit.trunc(emit.or_(bits, sign), vector_of(BITS))


def _is_below(emit: Emitter, words: Code, limit: int) -> Code:
    return emit.icmp_signed("<", words, _WORDS(limit))
