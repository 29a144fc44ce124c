"""The block formats of DequantizePacked.

A decoder takes bytes of the shape (blocks, bytes per block) and gives float32 values in their
order. The layouts are those of ONNX's DequantizePacked decoding specification.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.errors import KernelError
from workbench.ops.machinery import HostArray

_IQ4_LEVELS = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
_DOUBLED_FP4 = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12])


class BlockFormat(NamedTuple):
    elements: int
    nbytes: int
    decode: Callable[[HostArray], HostArray]


def _float(b: HostArray, at: int, dtype: str = "<f2") -> HostArray:
    """The field at a byte offset, as a column."""
    return b[:, at : at + np.dtype(dtype).itemsize].copy().view(dtype).astype(np.float32)


def _fields(b: HostArray, bits: int, run: int) -> HostArray:
    """The bit fields of each run of bytes: the lowest of every byte, then the next, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields: HostArray = (b.reshape(len(b), -1, 1, run) >> shifts) & ((1 << bits) - 1)
    return fields.reshape(len(b), -1).astype(np.int8)


def _scaled(scales: HostArray, codes: HostArray) -> HostArray:
    """Each scale of a block times its equal share of the block's codes."""
    groups = codes.reshape(*scales.shape, -1).astype(np.float32)
    return (scales[..., None] * groups).reshape(len(codes), -1)


def _less_minima(values: HostArray, minima: HostArray) -> HostArray:
    result: HostArray = values.reshape(*minima.shape, -1) - minima[..., None]
    return result


def _five_bits(b: HostArray) -> HostArray:
    codes: HostArray = _fields(b[:, 4:], 4, 16) | _fields(b[:, :4], 1, 1) << 4
    return codes


def _q2_k(b: HostArray) -> HostArray:
    values = _scaled(_scaled(_float(b, 80), b[:, :16] & 15), _fields(b[:, 16:80], 2, 32))
    return _less_minima(values, _scaled(_float(b, 82), b[:, :16] >> 4))


def _q3_k(b: HostArray) -> HostArray:
    scales = (_fields(b[:, 96:104], 4, 8) | _fields(b[:, 104:108], 2, 4) << 4) - 32
    codes = (_fields(b[:, 32:96], 2, 32) | _fields(b[:, :32], 1, 32) << 2) - 4
    return _scaled(_scaled(_float(b, 108), scales), codes)


def _with_six_bit_scales(b: HostArray, codes: HostArray) -> HostArray:
    """Q4_K and Q5_K. The last four scales and minima borrow the top bits of the first four."""
    first, second, rest = b[:, 4:8], b[:, 8:12], b[:, 12:16]
    scales = np.hstack([first & 63, rest & 15 | first >> 6 << 4])
    minima = np.hstack([second & 63, rest >> 4 | second >> 6 << 4])
    values = _scaled(_scaled(_float(b, 0), scales), codes)
    return _less_minima(values, _scaled(_float(b, 2), minima))


def _q5_k(b: HostArray) -> HostArray:
    return _with_six_bit_scales(b, _fields(b[:, 48:], 4, 32) | _fields(b[:, 16:48], 1, 32) << 4)


def _q6_k(b: HostArray) -> HostArray:
    codes = (_fields(b[:, :128], 4, 64) | _fields(b[:, 128:192], 2, 32) << 4) - 32
    return _scaled(_scaled(_float(b, 208), b[:, 192:208].astype(np.int8)), codes)


def _iq4_xs(b: HostArray) -> HostArray:
    scales = (_fields(b[:, 4:8], 4, 1) | _fields(b[:, 2:4], 2, 1) << 4) - 32
    return _scaled(_scaled(_float(b, 0), scales), _IQ4_LEVELS[_fields(b[:, 8:], 4, 16)])


def _tq1_0(b: HostArray) -> HostArray:
    # A byte is a fraction of 256 in base 3. Tripling it, with overflow, brings up the next digit.
    runs = ((b[:, :32], 5), (b[:, 32:48], 5), (b[:, 48:52], 4))
    fractions = np.hstack([run * 3**place for run, digits in runs for place in range(digits)])
    return _scaled(_float(b, 52), (fractions.astype(np.int16) * 3 >> 8) - 1)


def _mxfp4(b: HostArray) -> HostArray:
    half_scale = np.ldexp(np.float32(1), b[:, :1].astype(np.int32) - 128)
    return _scaled(half_scale, _DOUBLED_FP4[_fields(b[:, 1:], 4, 16)])


def _nvfp4(b: HostArray) -> HostArray:
    exponent, mantissa = (b[:, :4] >> 3 & 15).astype(np.int32), b[:, :4] & 7
    significand = np.where(exponent > 0, mantissa + 8, mantissa) * (b[:, :4] != 127)
    half_scales = np.ldexp(significand.astype(np.float32), np.maximum(exponent, 1) - 11)
    return _scaled(half_scales, _DOUBLED_FP4[_fields(b[:, 4:], 4, 8)])


def _by_codebook(name: str, b: HostArray) -> HostArray:
    """These formats index trained tables of thousands of entries, which their authors publish."""
    try:
        gguf = importlib.import_module("gguf")
    except ImportError:
        raise KernelError(
            f"needs the codebook of {name}, which comes with `pip install gguf`"
        ) from None
    return np.asarray(gguf.dequantize(b.copy(), gguf.GGMLQuantizationType[name]), np.float32)


_FORMATS: dict[str, tuple[int, int, Callable[[HostArray], HostArray]]] = {
    "q1_0": (128, 18, lambda b: _scaled(_float(b, 0), 2 * _fields(b[:, 2:], 1, 1) - 1)),
    "q2_0": (64, 18, lambda b: _scaled(_float(b, 0), _fields(b[:, 2:], 2, 1) - 1)),
    "q4_0": (32, 18, lambda b: _scaled(_float(b, 0), _fields(b[:, 2:], 4, 16) - 8)),
    "q4_1": (32, 20, lambda b: _scaled(_float(b, 0), _fields(b[:, 4:], 4, 16)) + _float(b, 2)),
    "q5_0": (32, 22, lambda b: _scaled(_float(b, 0), _five_bits(b[:, 2:]) - 16)),
    "q5_1": (32, 24, lambda b: _scaled(_float(b, 0), _five_bits(b[:, 4:])) + _float(b, 2)),
    "q8_0": (32, 34, lambda b: _scaled(_float(b, 0), b[:, 2:].astype(np.int8))),
    "q8_1": (32, 36, lambda b: _scaled(_float(b, 0), b[:, 4:].astype(np.int8))),
    "q2_k": (256, 84, _q2_k),
    "q3_k": (256, 110, _q3_k),
    "q4_k": (256, 144, lambda b: _with_six_bit_scales(b, _fields(b[:, 16:], 4, 32))),
    "q5_k": (256, 176, _q5_k),
    "q6_k": (256, 210, _q6_k),
    "q8_k": (256, 292, lambda b: _scaled(_float(b, 0, "<f4"), b[:, 4:260].astype(np.int8))),
    "iq4_nl": (32, 18, lambda b: _scaled(_float(b, 0), _IQ4_LEVELS[_fields(b[:, 2:], 4, 16)])),
    "iq4_xs": (256, 136, _iq4_xs),
    "tq1_0": (256, 54, _tq1_0),
    "tq2_0": (256, 66, lambda b: _scaled(_float(b, 64), _fields(b[:, :64], 2, 32) - 1)),
    "mxfp4": (32, 17, _mxfp4),
    "nvfp4": (64, 36, _nvfp4),
}
_CODEBOOK_BYTES = {
    "iq1_s": 50,
    "iq1_m": 56,
    "iq2_xxs": 66,
    "iq2_xs": 74,
    "iq2_s": 82,
    "iq3_xxs": 98,
    "iq3_s": 110,
}

FORMATS = {f"gguf:{name}": BlockFormat(*layout) for name, layout in _FORMATS.items()} | {
    f"gguf:{name}": BlockFormat(256, nbytes, functools.partial(_by_codebook, name.upper()))
    for name, nbytes in _CODEBOOK_BYTES.items()
}
