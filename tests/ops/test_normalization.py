import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.support.layers import flags, noise, tolerance
from tests.support.operands import assert_refused
from tests.support.oracle import assert_matches_ort, assert_same, one_node, run_node

dtypes = st.sampled_from([np.float32, np.float16])
epsilons = st.sampled_from([1e-3, 0.1])


def shapes(lowest_rank, highest_rank=5):
    return st.lists(st.integers(2, 4), min_size=lowest_rank, max_size=highest_rank)


def per_channel(count, *shape, dtype=np.float32):
    return [np.abs(noise(*shape, dtype=dtype, seed=seed)) for seed in range(1, count + 1)]


@given(shapes(2), dtypes, epsilons, st.sampled_from([7, 9, 14, 15]))
def test_batch_normalization_matches_onnxruntime(shape, dtype, epsilon, opset):
    inputs = [noise(*shape, dtype=dtype), *per_channel(4, shape[1], dtype=dtype)]
    settings = {"opset": opset, "epsilon": epsilon, "momentum": 0.5, **tolerance(dtype)}
    assert_matches_ort("BatchNormalization", inputs, **settings)


def test_batch_normalization_that_is_not_spatial_has_statistics_for_each_position():
    inputs = [noise(2, 3, 4), *per_channel(4, 3, 4)]
    assert_matches_ort("BatchNormalization", inputs, opset=7, spatial=0)


@pytest.mark.parametrize(
    "settings", [{"opset": 9, "outputs": 5}, {"opset": 15, "outputs": 3, "training_mode": 1}]
)
def test_batch_normalization_in_training_uses_the_batch(settings):
    x, (scale, bias, mean, var) = noise(4, 3), per_channel(4, 3)
    y, new_mean, new_var, *_ = run_node(
        "BatchNormalization", [x, scale, bias, mean, var], momentum=0.75, **settings
    )
    assert_same(y, (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5) * scale + bias)
    assert_same(new_mean, 0.75 * mean + 0.25 * x.mean(0))
    assert_same(new_var, 0.75 * var + 0.25 * x.var(0))


@pytest.mark.parametrize(("opset", "skipped"), [(9, 4), (15, 2)])
def test_skipped_outputs_do_not_turn_training_on(opset, skipped):
    inputs = [np.float32([[1], [5]]), *np.ones((4, 1), np.float32)]
    proto, feeds = one_node("BatchNormalization", inputs, opset=opset)
    proto.graph.node[0].output.extend([""] * skipped)
    assert_same(wb.load(proto).run(feeds)["y0"], inputs[0])


def test_batch_normalization_keeps_the_input_type_among_wider_statistics():
    inputs = [np.float16([1, 5]), *np.float32([[2], [1]]), *np.float64([[3], [4]])]
    assert_same(run_node("BatchNormalization", inputs, epsilon=0.0), np.float16([-1, 3]))


@given(shapes(1), dtypes, epsilons, flags, st.data())
def test_layer_normalization_matches_onnxruntime(shape, dtype, epsilon, biased, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    inputs = [noise(*shape, dtype=dtype), *per_channel(1 + biased, *shape[axis:], dtype=dtype)]
    settings = {"axis": axis, "epsilon": epsilon, **tolerance(dtype)}
    assert_matches_ort("LayerNormalization", inputs, outputs=3, **settings)
    assert_matches_ort("RMSNormalization", inputs[:2], opset=23, **settings)


@given(shapes(3), dtypes, epsilons, st.sampled_from([7, 22]))
def test_instance_normalization_matches_onnxruntime(shape, dtype, epsilon, opset):
    inputs = [noise(*shape, dtype=dtype), *per_channel(2, shape[1], dtype=dtype)]
    settings = {"opset": opset, "epsilon": epsilon, **tolerance(dtype)}
    assert_matches_ort("InstanceNormalization", inputs, **settings)


@pytest.mark.parametrize(("opset", "scales"), [(18, 2), (21, 6)])
def test_group_normalization_scales_groups_at_18_and_channels_from_21(opset, scales):
    x, (scale, bias) = noise(2, 6, 5), per_channel(2, scales)
    groups = x.reshape(2, 2, 15)
    standard = (groups - groups.mean(2, keepdims=True)) / groups.std(2, keepdims=True)
    expected = standard.reshape(2, scales, -1) * scale[:, None] + bias[:, None]
    y = run_node("GroupNormalization", [x, scale, bias], opset=opset, num_groups=2, epsilon=0.0)
    assert_same(y, expected.reshape(x.shape))


@given(shapes(1), st.integers(1, 2), st.data())
def test_lp_normalization_matches_onnxruntime(shape, p, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    assert_matches_ort("LpNormalization", [np.maximum(noise(*shape), 0)], axis=axis, p=p)


@pytest.mark.parametrize("axes", [[0, 2, 3], [1], [-1, 0]])
def test_mean_variance_normalization_follows_its_formula(axes):
    x, over = noise(3, 4, 2, 5), {"axis": tuple(axes), "keepdims": True}
    y = run_node("MeanVarianceNormalization", [x], axes=axes)
    assert_same(y, (x - x.mean(**over)) / x.std(**over))


@pytest.mark.parametrize("size", [1, 3, 5, 9])
def test_lrn_matches_onnxruntime(size):
    assert_matches_ort("LRN", [noise(2, 6, 3, 2)], size=size, alpha=0.5, beta=0.6, bias=2.0)


def test_an_even_lrn_window_reaches_further_up_than_down():
    y = run_node("LRN", [np.float32([[1, 2, 3]])], size=2, alpha=2.0, beta=1.0, bias=0.0)
    assert_same(y, np.float32([[1 / 5, 2 / 13, 3 / 9]]))


@pytest.mark.parametrize(
    "x",
    [
        np.float16([[-6e4, 6e4]]),
        np.array([[256, 258]], ml_dtypes.bfloat16),
        np.float32([[1e6, 1e6 + 2]]),
    ],
)
def test_variance_survives_overflow_and_a_large_mean(x):
    y = run_node("LayerNormalization", [x, np.ones(2, x.dtype)])
    assert_same(y, np.array([[-1, 1]], x.dtype))


def test_an_empty_batch_flows_through():
    x = noise(0, 2, 2)
    assert_same(run_node("LayerNormalization", [x, noise(2)]), x)
    assert_same(run_node("GroupNormalization", [x, *per_channel(2, 2)], num_groups=2), x)
    assert_same(run_node("BatchNormalization", [x, *per_channel(4, 2)]), x)


def test_parameters_of_the_wrong_size_are_named():
    x = noise(2, 4, 3)
    assert_refused("cannot broadcast the scale", "LayerNormalization", [x, noise(4)])
    assert_refused(r"a scale of shape \[4\]", "BatchNormalization", [x, *per_channel(4, 3)])
    assert_refused("into 3 groups", "GroupNormalization", [x, *per_channel(2, 4)], num_groups=3)
