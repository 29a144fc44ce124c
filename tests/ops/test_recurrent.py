import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.layers import flags, int_lists, noise
from tests.support.operands import assert_refused
from tests.support.oracle import assert_matches_ort, assert_same, run_node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
TAKE_ALPHA = ["LeakyRelu", "ThresholdedRelu", "Elu"]
TAKE_BOTH = ["Affine", "ScaledTanh", "HardSigmoid"]
ACTIVATIONS = ["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", *TAKE_ALPHA, *TAKE_BOTH]


def operands(op_type, steps=3, batch=2, features=4, hidden=5, directions=1):
    rows, state = GATES[op_type] * hidden, (directions, batch, hidden)
    weights = [
        noise(directions, rows, size, seed=k) / 3 for k, size in enumerate([features, hidden])
    ]
    inputs = [noise(steps, batch, features), *weights, noise(directions, 2 * rows) / 3]
    inputs += [np.full(batch, steps, np.int32), noise(*state, seed=2)]
    return inputs + [noise(*state, seed=3), noise(directions, 3 * hidden) / 3] * (op_type == "LSTM")


def outputs(op_type):
    return 3 if op_type == "LSTM" else 2


@pytest.mark.parametrize("op_type", GATES)
@given(
    sizes=int_lists(1, 4, 4),
    direction=st.sampled_from(["forward", "reverse", "bidirectional"]),
    opset=st.sampled_from([7, 14, 22]),
    data=st.data(),
)
def test_recurrent_layers_match_onnxruntime(op_type, sizes, direction, opset, data):
    steps, batch, _, hidden = sizes
    inputs = operands(op_type, *sizes, directions=1 + (direction == "bidirectional"))
    inputs[4] = np.int32(data.draw(int_lists(0, steps, batch)))
    inputs[3:] = [x if data.draw(flags) else None for x in inputs[3:]]
    settings = {"hidden_size": hidden, "direction": direction, "opset": opset}
    if data.draw(flags):
        settings["clip"] = 0.7
    if special := {"GRU": "linear_before_reset", "LSTM": "input_forget"}.get(op_type):
        settings[special] = data.draw(flags)
    assert_matches_ort(op_type, inputs, outputs=outputs(op_type), **settings)


@pytest.mark.parametrize("op_type", ["GRU", "LSTM"])
@given(data=st.data())
def test_each_activation_takes_the_next_alpha_and_beta(op_type, data):
    names = [data.draw(st.sampled_from(ACTIVATIONS)) for _ in range(2 * FUNCTIONS[op_type])]
    settings = {"activations": names, "hidden_size": 5, "direction": "bidirectional"}
    for attribute, takers in [("alpha", TAKE_ALPHA + TAKE_BOTH), ("beta", TAKE_BOTH)]:
        if count := sum(name in takers for name in names):
            settings[f"activation_{attribute}"] = np.linspace(0.2, 0.6, count).tolist()
    inputs = operands(op_type, steps=2, directions=2)
    assert_matches_ort(op_type, inputs, outputs=outputs(op_type), rtol=1e-3, atol=1e-4, **settings)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("LeakyRelu", [-0.01, 0.5]), ("ThresholdedRelu", [0, 0]), ("HardSigmoid", [0.3, 0.6])],
)
def test_alpha_and_beta_default_to_those_of_the_operator_of_that_name(name, expected):
    inputs = [np.float32([[[-1], [0.5]]]), np.float32([[[1]]]), np.float32([[[0]]])]
    assert_same(run_node("RNN", inputs, activations=[name]).ravel(), np.float32(expected))


@pytest.mark.parametrize("op_type", GATES)
def test_layout_1_puts_the_batch_first_everywhere(op_type):
    inputs = operands(op_type, steps=4, batch=3, directions=2)
    inputs[4] = np.int32([2, 4, 1])
    settings = {"direction": "bidirectional", "outputs": outputs(op_type)}
    y, *states = run_node(op_type, inputs, **settings)
    swapped = [x.swapaxes(0, 1) if slot in (0, 5, 6) else x for slot, x in enumerate(inputs)]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    for pair in zip(run_node(op_type, swapped, layout=1, **settings), expected, strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("op_type", GATES)
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_float_types_are_kept(op_type, dtype):
    inputs = operands(op_type)
    y = run_node(op_type, [x.astype(dtype) if x.dtype == np.float32 else x for x in inputs])
    assert_same(y, run_node(op_type, inputs).astype(dtype), atol=3e-3)


@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (3, 0)])
def test_empty_sequences_and_batches_flow_through(steps, batch):
    y, h, _ = run_node("LSTM", operands("LSTM", steps, batch), outputs=3)
    assert (y.shape, h.shape) == ((steps, 1, batch, 5), (1, batch, 5))


def test_mistakes_are_named():
    inputs = operands("GRU")
    assert_refused(r"weights W of shape \[2, 15, 4\]", "GRU", inputs, direction="bidirectional")
    assert_refused("needs 2 activations", "GRU", inputs, activations=["Tanh"])
    assert_refused(r"lengths from 0 to 3, but got \[1, 4\]", "GRU", [*inputs[:4], np.int32([1, 4])])
