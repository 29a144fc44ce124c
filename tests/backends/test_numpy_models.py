"""Real models on the CPU, against ONNX Runtime."""

import numpy as np
import pytest

from tests.support.oracle import relative_error


def sentences(batch, length):
    shape = (batch, length)
    mask = np.arange(length) < length - 3 * np.arange(batch)[:, None]
    return {
        "input_ids": np.random.default_rng(0).integers(1000, 20000, shape),
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": np.zeros(shape, np.int64),
    }


def phonemes(batch, length):
    return {
        "input": np.random.default_rng(0).integers(1, 100, (batch, length)),
        "input_lengths": np.full(batch, length),
        "scales": np.array([0, 1, 0], np.float32),  # No noise, so that runs can be compared.
    }


def first(outputs):
    return next(iter(outputs.values()))


def ours_and_theirs(model, inputs):
    return first(model.run(inputs)), first(model.run(inputs, backend="onnxruntime"))


@pytest.mark.parametrize(("batch", "length"), [(1, 128), (3, 37), (1, 5)])
def test_minilm_matches(minilm, batch, length):
    assert relative_error(*ours_and_theirs(minilm, sentences(batch, length))) < 1e-4


@pytest.mark.parametrize(("batch", "length"), [(1, 50), (2, 13)])
def test_piper_matches(piper, batch, length):
    assert relative_error(*ours_and_theirs(piper, phonemes(batch, length))) < 1e-3


@pytest.mark.parametrize(("batch", "length"), [(1, 128), (3, 37)])
def test_quantized_minilm_points_the_same_way(minilm_int8, batch, length):
    # A difference in the last bit flips a rounding, so no two runtimes agree closely.
    ours, theirs = map(np.ravel, ours_and_theirs(minilm_int8, sentences(batch, length)))
    assert ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs)) > 0.98


def assert_steps_give_the_bits_of_a_run(model, inputs):
    expected, debugger = first(model.run(inputs)), model.debug(inputs)
    for _ in range(200):
        debugger.step()
    np.testing.assert_array_equal(first(debugger.finish()), expected)
    np.testing.assert_array_equal(first(model.run(inputs)), expected)


def test_stepping_through_minilm_gives_the_bits_of_a_run(minilm):
    assert_steps_give_the_bits_of_a_run(minilm, sentences(1, 128))


def test_stepping_through_piper_gives_the_bits_of_a_run(piper):
    assert_steps_give_the_bits_of_a_run(piper, phonemes(1, 20))
