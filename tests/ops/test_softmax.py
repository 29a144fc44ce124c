import numpy as np
import pytest

from tests.support.layers import noise
from tests.support.operands import assert_refused
from tests.support.oracle import assert_matches_ort, assert_same, run_node

FAMILY = ["Softmax", "LogSoftmax", "Hardmax"]


@pytest.mark.parametrize("op_type", FAMILY)
@pytest.mark.parametrize("opset", [7, 11, 13])
@pytest.mark.parametrize("settings", [{}, {"axis": 0}, {"axis": 2}, {"axis": -3}])
def test_each_opset_has_its_own_meaning(op_type, opset, settings):
    assert_matches_ort(op_type, [noise(2, 3, 4, 5) * 30], opset=opset, **settings)


@pytest.mark.parametrize("op_type", FAMILY)
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_empty_tensors_flow_through(op_type, opset, shape):
    assert_same(run_node(op_type, [noise(*shape)], opset=opset), noise(*shape))


def test_a_nan_spoils_its_own_row_and_minus_infinity_gets_zero():
    x = np.float32([[np.nan, 0], [-np.inf, 0]])
    assert_same(run_node("Softmax", [x]), np.float32([[np.nan, np.nan], [0, 1]]))
    assert_same(run_node("LogSoftmax", [x]), np.float32([[np.nan, np.nan], [-np.inf, 0]]))


def test_a_float16_sum_may_pass_the_largest_float16():
    y = run_node("Softmax", [np.zeros(2**17, np.float16)])
    assert_same(y, np.full(2**17, 2.0**-17, np.float16), atol=0)


def test_log_softmax_keeps_a_probability_close_to_one_apart_from_one():
    y = run_node("LogSoftmax", [np.float32([0, -30])])
    assert_same(y, np.float32([-np.exp(-30), -30]), atol=0)


def test_an_axis_out_of_range_is_named():
    assert_refused("axis 2, which is out of range", "Softmax", [noise(2, 3)], axis=2)


@pytest.mark.parametrize("op_type", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_a_loss_names_a_label_out_of_range(op_type):
    assert_refused("index 3, which is out of range", op_type, [noise(2, 3), np.array([0, 3])])


def test_an_ignored_label_adds_nothing_even_where_the_score_is_infinite():
    inputs = [np.float32([[-np.inf, -1], [-2, -3]]), np.array([-100, 1])]
    loss = run_node("NegativeLogLikelihoodLoss", inputs, ignore_index=-100)
    assert_same(loss, np.array(3, np.float32))
