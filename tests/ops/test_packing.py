import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto

from tests.support.layers import needs_opset, noise
from tests.support.operands import assert_refused
from tests.support.oracle import assert_same, run_node
from workbench.ops.routines.gguf_blocks import FORMATS

pytestmark = needs_opset(29)

NOT_IN_GGUF_PACKAGE = {"gguf:q1_0", "gguf:q2_0", "gguf:q8_1", "gguf:q8_k"}


def decoded(name, data, *shape):
    return run_node("DequantizePacked", [data], opset=29, format=name, shape=shape)


@given(st.integers(2, 256), st.integers(1, 7), st.integers(0, 20), st.sampled_from([1, 4]))
def test_pack_writes_one_long_little_endian_number_and_unpack_reads_it(radix, group, count, width):
    codes = (noise(count, dtype="u2") % radix).astype(np.uint8)
    bits = (radix**group - 1).bit_length()
    number = sum(int(c) * radix ** (i % group) << i // group * bits for i, c in enumerate(codes))
    length = -(-(-(-count // group) * bits) // (8 * width)) * width
    expected = np.frombuffer(number.to_bytes(length, "little"), f"<u{width}")
    settings = {"opset": 29, "radix": radix, "group_size": group, "axis": 0}
    word = TensorProto.UINT8 if width == 1 else TensorProto.UINT32
    assert_same(run_node("Pack", [codes[:, None]], output_type=word, **settings), expected[:, None])
    assert_same(run_node("Unpack", [expected, np.array(count)], **settings), codes)


def test_unpack_refuses_a_count_that_the_words_do_not_hold():
    inputs = [np.uint8([1, 2]), np.array(6)]
    assert_refused("cannot unpack 6 codes from 2 words", "Unpack", inputs, opset=29, bits=3)


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - NOT_IN_GGUF_PACKAGE))
def test_blocks_decode_as_their_authors_decode_them(name):
    gguf = pytest.importorskip("gguf")
    kind = gguf.GGMLQuantizationType[name.removeprefix("gguf:").upper()]
    elements, nbytes = gguf.GGML_QUANT_SIZES[kind]
    data = noise(300, nbytes, dtype="u1")
    with np.errstate(all="ignore"):  # Random scales include NaN and infinity.
        expected = gguf.dequantize(data, kind)
    assert_same(decoded(name, data.ravel(), 300, elements), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "block", "values"),
    [
        ("q1_0", np.float16(2).tobytes() + b"\x03" * 16, ([2, 2] + [-2] * 6) * 16),
        ("q2_0", np.float16(2).tobytes() + b"\xe4" * 16, [-2, 0, 2, 4] * 16),
        ("q8_1", np.float16([2, 9]).tobytes() + b"\x01\xff" * 16, [2, -2] * 16),
        ("q8_k", np.float32(2).tobytes() + b"\x01\xff" * 128 + b"\x09" * 32, [2, -2] * 128),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_other_blocks_follow_the_spec(name, block, values):
    y = decoded(f"gguf:{name}", np.frombuffer(block, np.uint8), len(values))
    assert_same(y, np.float32(values))


def test_a_codebook_format_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gguf", None)
    settings = {"opset": 29, "format": "gguf:iq1_s", "shape": [256]}
    assert_refused("pip install gguf", "DequantizePacked", [noise(50, dtype="u1")], **settings)
