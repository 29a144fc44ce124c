import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.layers import flags, int_lists, noise
from tests.support.operands import assert_refused
from tests.support.oracle import assert_matches_ort, assert_same, run_node


@given(int_lists(2, 7, 3), st.integers(1, 9), st.integers(0, 2), flags, flags, flags)
def test_dft_is_the_sum_in_the_spec(sizes, length, axis, is_complex, inverse, as_input):
    x = noise(*sizes, 1 + is_complex, dtype=np.float64)
    signal = np.moveaxis(x @ [1, 1j][: 1 + is_complex], axis, -1)[..., :length]
    turns = np.outer(range(signal.shape[-1]), range(length)) / length
    waves = np.exp(2j * np.pi * turns) / length if inverse else np.exp(-2j * np.pi * turns)
    spectrum = np.moveaxis(signal @ waves, -1, axis)
    inputs = [x, np.array(length), *[np.array(axis - 4)] * as_input]
    settings = {"opset": 20} if as_input else {"opset": 17, "axis": axis}
    y = run_node("DFT", inputs, inverse=inverse, **settings)
    assert_same(y, np.stack([spectrum.real, spectrum.imag], -1))


@pytest.mark.parametrize(("opset", "shape"), [(17, (2, 3, 6, 2)), (20, (2, 4, 4, 2))])
def test_the_default_axis_moved_at_opset_20(opset, shape):
    assert run_node("DFT", [noise(2, 4, 6, 1)], opset=opset, onesided=1).shape == shape


@pytest.mark.parametrize("length", [7, 8])
def test_a_one_sided_transform_can_be_undone(length):
    x = noise(2, length, 1)
    spectrum = run_node("DFT", [x], onesided=1)
    assert_same(run_node("DFT", [spectrum, np.array(length)], onesided=1, inverse=1), x)


@given(st.integers(2, 16), st.integers(1, 9), flags, flags)
def test_stft_matches_onnxruntime(length, step, windowed, onesided):
    inputs = [
        noise(2, 40, 1),
        np.array(step),
        noise(length) if windowed else None,
        np.array(length),
    ]
    assert_matches_ort("STFT", inputs, onesided=onesided, atol=1e-4)


def test_stft_windows_each_frame_of_a_complex_signal():
    x, window = noise(1, 8, 2), noise(4)
    spectrum = np.fft.fft((x[0, :, 0] + 1j * x[0, :, 1]).reshape(1, 2, 4) * window)
    y = run_node("STFT", [x, np.array(4), window], onesided=0)
    assert_same(y, np.stack([spectrum.real, spectrum.imag], -1))


@pytest.mark.parametrize("op_type", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("periodic", [0, 1])
def test_windows_match_onnxruntime(op_type, periodic):
    assert_matches_ort(op_type, [np.array(11)], periodic=periodic)


@pytest.mark.parametrize(("bands", "length"), [(8, 16), (40, 400), (80, 512)])
def test_mel_weights_match_onnxruntime(bands, length):
    inputs = [*np.array([bands, length, 16000]), *np.float32([20, 7600])]
    assert_matches_ort("MelWeightMatrix", inputs)


def test_mistakes_are_explained():
    assert_refused("last axis of 1 .real. or 2", "DFT", [noise(2, 8)])
    assert_refused("needs a real signal", "DFT", [noise(1, 8, 2)], onesided=1)
    assert_refused("frames of 9", "STFT", [noise(1, 8, 1), np.array(2), noise(9)])
