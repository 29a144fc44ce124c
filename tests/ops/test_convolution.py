import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support.layers import auto_pads, flags, int_lists, noise, tolerance
from tests.support.operands import assert_refused
from tests.support.oracle import assert_matches_ort, assert_same, one_node, run_in_ort, run_node
from workbench.ops import convolution


@st.composite
def geometries(draw, ranks=(1, 3)):
    """The spatial sizes of an input and a kernel, and attributes under which they fit."""
    rank = draw(st.integers(*ranks))
    kernel, dilations = draw(int_lists(1, 3, rank)), draw(int_lists(1, 2, rank))
    sizes = [(k - 1) * d + draw(st.integers(1, 5)) for k, d in zip(kernel, dilations, strict=True)]
    attributes = {"strides": draw(int_lists(1, 3, rank)), "dilations": dilations}
    return sizes, kernel, attributes | {"pads": draw(int_lists(0, 2, 2 * rank))}


def with_auto_pad(attributes, auto_pad):
    if auto_pad == "NOTSET":
        return attributes
    return {name: v for name, v in attributes.items() if name != "pads"} | {"auto_pad": auto_pad}


@given(
    geometries(),
    auto_pads,
    int_lists(1, 3, 4),
    flags,
    st.sampled_from([np.float32, np.float16]),
    st.sampled_from([7, 11, 22]),
)
def test_conv_matches_onnxruntime(geometry, auto_pad, counts, biased, dtype, opset):
    (sizes, kernel, attributes), (batch, group, inputs, outputs) = geometry, counts
    if auto_pad.startswith("SAME"):
        # ONNX Runtime refuses dilations here, and shifts where a stride exceeds the kernel.
        attributes = attributes | {"dilations": [1] * len(sizes)}
        attributes["strides"] = list(map(min, attributes["strides"], kernel))
    x = noise(batch, group * inputs, *sizes, dtype=dtype)
    w = noise(group * outputs, inputs, *kernel, dtype=dtype, seed=1)
    bias = [noise(group * outputs, dtype=dtype)] * biased
    settings = with_auto_pad(attributes, auto_pad) | tolerance(dtype)
    assert_matches_ort("Conv", [x, w, *bias], opset=opset, group=group, **settings)


def test_same_padding_allows_for_dilation():
    x, w = noise(1, 2, 7), noise(3, 2, 2)
    y = run_node("Conv", [x, w], auto_pad="SAME_LOWER", dilations=[3])
    assert_same(y, run_node("Conv", [x, w], pads=[2, 1], dilations=[3]))


def test_same_padding_never_crops_when_the_stride_exceeds_the_kernel():
    x = noise(1, 1, 8)
    y = run_node("Conv", [x, np.ones((1, 1, 1), np.float32)], auto_pad="SAME_UPPER", strides=[4])
    assert_same(y, x[..., ::4])


def test_a_large_image_is_unrolled_in_bands(monkeypatch):
    monkeypatch.setattr(convolution, "_UNROLLED_BYTES", 3000)
    assert_matches_ort("Conv", [noise(2, 2, 11, 7), noise(4, 1, 3, 3)], group=2, pads=[1] * 4)


@pytest.mark.parametrize(("op_type", "shape"), [("Conv", (3, 3)), ("ConvTranspose", (7, 7))])
def test_an_empty_batch_flows_through(op_type, shape):
    y = run_node(op_type, [noise(0, 2, 5, 5), noise(2, 2, 3, 3), noise(2)])
    assert_same(y, noise(0, 2, *shape))


def test_a_nan_reaches_only_the_windows_that_hold_it():
    x = np.float32([[[0, 0, np.nan, 0, 0, 0]]])
    assert_same(run_node("Conv", [x, noise(1, 1, 2)]), np.float32([[[0, np.nan, np.nan, 0, 0]]]))


@pytest.mark.parametrize(
    ("x", "w", "attributes", "message"),
    [
        ((1, 8, 8, 3), (4, 3, 3, 3), {}, "8 channels on axis 1, but its weights .* are for 3"),
        ((3, 8, 8), (4, 3, 3, 3), {}, "needs weights of rank 3"),
        ((1, 2, 8), (3, 1, 3), {"group": 2}, "cannot split the weights"),
        ((1, 1, 8), (1, 1, 3), {"kernel_shape": [2]}, r"kernel_shape=\[2\]"),
        ((1, 1, 8), (1, 1, 3), {"pads": [0, 2**42]}, "of memory is free"),
    ],
)
def test_conv_explains_what_does_not_fit(x, w, attributes, message):
    assert_refused(message, "Conv", [noise(*x), noise(*w)], **attributes)


@given(geometries(), auto_pads, int_lists(1, 3, 4), flags, st.sampled_from([7, 11, 22]), st.data())
def test_conv_transpose_matches_onnxruntime(geometry, auto_pad, counts, biased, opset, data):
    (sizes, kernel, attributes), (batch, group, inputs, outputs) = geometry, counts
    strides, rank = attributes["strides"], len(sizes)
    extra = [data.draw(st.integers(0, stride - 1)) for stride in strides]
    spans = (np.array(kernel) - 1) * attributes["dilations"] + 1
    full = (np.array(sizes) - 1) * strides + spans + extra
    assume(all(full > np.add(attributes["pads"][:rank], attributes["pads"][rank:])))
    settings = with_auto_pad(attributes, auto_pad) | {"output_padding": extra}
    if auto_pad != "VALID" and data.draw(flags):
        settings.pop("pads", None)
        settings["output_shape"] = [max(1, int(n) - data.draw(st.integers(0, 3))) for n in full]
    elif auto_pad.startswith("SAME"):
        assume(all(spans + extra >= strides))  # The next test has the rest.
    x, w = noise(batch, group * inputs, *sizes), noise(group * inputs, outputs, *kernel, seed=1)
    bias = [noise(group * outputs)] * biased
    assert_matches_ort("ConvTranspose", [x, w, *bias], opset=opset, group=group, **settings)


def test_same_conv_transpose_multiplies_the_size_by_the_stride_even_for_a_short_kernel():
    """The spec says so. ONNX Runtime leaves out the zeros at the end."""
    inputs = [np.float32([[[1, 2]]]), np.float32([[[1]]])]
    y = run_node("ConvTranspose", inputs, strides=[2], auto_pad="SAME_UPPER")
    assert_same(y, np.float32([[[1, 0, 2, 0]]]))


@given(geometries(), int_lists(1, 3, 2))
def test_col2im_is_conv_transpose_with_a_filter_for_each_tap(geometry, counts):
    """ONNX Runtime's own Col2Im is no oracle: it misplaces dilated blocks in three dimensions."""
    (sizes, kernel, attributes), (batch, channels) = geometry, counts
    blocks = run_node("Conv", [noise(1, 1, *sizes), noise(1, 1, *kernel)], **attributes).shape[2:]
    taps, rank, pads = math.prod(kernel), len(sizes), attributes["pads"]
    x = noise(batch, channels * taps, *blocks)
    w = np.tile(np.eye(taps, dtype=np.float32), (channels, 1)).reshape(-1, 1, *kernel)
    spans = (np.array(kernel) - 1) * attributes["dilations"] + 1
    unused = (np.array(sizes) + pads[:rank] + pads[rank:] - spans) % attributes["strides"]
    settings = attributes | {"group": channels, "output_padding": unused.tolist()}
    inputs = [x.reshape(batch, channels * taps, -1), np.array(sizes), np.array(kernel)]
    y = run_node("Col2Im", inputs, **attributes)
    assert_same(y, run_in_ort(*one_node("ConvTranspose", [x, w], **settings))["y0"])


@given(geometries(), st.integers(1, 2), st.integers(1, 2), st.integers(-2, 2))
def test_deform_conv_with_whole_offsets_is_conv_with_moved_padding(geometry, group, fields, shift):
    sizes, kernel, attributes = geometry
    rank = len(sizes)
    x, w = noise(2, 4, *sizes), noise(2, 4 // group, *kernel, seed=1)
    moved = attributes | {"pads": [2 - shift] * rank + [2 + shift] * rank}
    expected = run_node("Conv", [x, w], group=group, **moved)
    offsets = np.full((2, fields * math.prod(kernel) * rank, *expected.shape[2:]), shift, "float32")
    settings = attributes | {"pads": [2] * 2 * rank, "group": group, "offset_group": fields}
    assert_same(run_node("DeformConv", [x, w, offsets], **settings), expected)


def test_deform_conv_with_a_mask_and_groups_matches_onnxruntime():
    inputs = [
        noise(2, 4, 6, 5),
        noise(6, 2, 3, 2),
        noise(2, 24, 4, 4),
        noise(6),
        noise(2, 12, 4, 4),
    ]
    assert_matches_ort("DeformConv", inputs, opset=22, group=2, offset_group=2)
