import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import workbench as wb
from tests.support.operands import assert_refused, floats
from tests.support.oracle import assert_same, one_node, run_node

MANY = 20_000  # Means of so many draws are within 0.03 standard deviations, at four sigma.


def draws(run_seed, **attributes):
    proto, _ = one_node("RandomNormal", [], shape=[8], **attributes)
    return wb.load(proto).run({}, seed=run_seed)["y0"].tolist()


def test_the_seed_of_the_run_decides_unless_the_node_has_its_own():
    assert draws(1) == draws(1) != draws(2)
    assert draws(1, seed=0.25) == draws(2, seed=0.25) != draws(1, seed=0.5)


def test_normal_draws_have_their_mean_scale_and_type():
    x = np.zeros(MANY, np.int32)
    y = run_node("RandomNormalLike", [x], mean=3.0, scale=2.0, dtype=TensorProto.DOUBLE)
    assert y.dtype == np.float64
    assert (y.mean(), y.std()) == pytest.approx((3, 2), abs=0.06)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_uniform_draws_never_round_up_to_their_upper_end(dtype):
    y = run_node("RandomUniformLike", [np.zeros(MANY, dtype)], opset=22, low=-1.0, high=3.0)
    wide = y.astype(np.float64)
    assert y.dtype == dtype
    assert -1 <= wide.min() < wide.max() < 3
    assert wide.mean() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("op_type", ["RandomNormalLike", "RandomUniformLike", "Bernoulli"])
@pytest.mark.parametrize("shape", [(), (0, 2)])
def test_scalars_and_empty_tensors_keep_their_type(op_type, shape):
    y = run_node(op_type, [np.zeros(shape, np.float32)])
    assert (type(y), y.dtype, y.shape) == (np.ndarray, np.float32, shape)


def test_bernoulli_gives_1_with_the_given_probability():
    y = run_node("Bernoulli", [np.tile(floats(0, 0.2, 1), (MANY, 1))], dtype=TensorProto.BOOL)
    assert y.mean(axis=0).tolist() == [0, pytest.approx(0.2, abs=0.012), 1]


def test_multinomial_reads_unnormalized_log_probabilities():
    logits = floats([-np.inf, 1000, 1000 + np.log(3), -np.inf], [0, -np.inf, -np.inf, -np.inf])
    y = run_node("Multinomial", [logits], sample_size=MANY)
    assert (y.dtype, set(y[0]), set(y[1])) == (np.int32, {1, 2}, {0})
    assert (y[0] == 2).mean() == pytest.approx(0.75, abs=0.013)
    assert_refused("has NaN", "Multinomial", [floats([np.nan, 0])])


@pytest.mark.parametrize(("opset", "mask_type"), [(7, np.float32), (10, np.bool_), (13, np.bool_)])
def test_dropout_keeps_everything_outside_training(opset, mask_type):
    y, mask = run_node("Dropout", [floats(1, 2)], opset=opset, outputs=2)
    assert_same(y, floats(1, 2))
    assert_same(mask, np.ones(2, mask_type))


def test_dropout_in_training_scales_what_it_keeps():
    inputs = [np.ones(MANY, np.float16), np.float32(0.75), np.bool_(True)]
    y, mask = run_node("Dropout", inputs, outputs=2)
    assert_same(y, mask.astype(np.float16) * 4)
    assert mask.mean() == pytest.approx(0.25, abs=0.013)
