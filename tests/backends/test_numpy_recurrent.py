"""The loop of RNN, GRU and LSTM, against ONNX Runtime and the portable kernels."""

import numpy as np
import pytest
from onnx.numpy_helper import from_array
from threadpoolctl import threadpool_limits

import workbench as wb
from tests.support.cpu import assert_agrees, normal, scattered, uses_loops
from tests.support.operands import assert_refused
from tests.support.oracle import assert_matches_ort, assert_same, one_node, run_in_ort, run_node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
each_cell = pytest.mark.parametrize(
    ("op_type", "cell"),
    [
        ("RNN", {}),
        ("RNN", {"activations": ["Relu", "Relu"]}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {}),
    ],
    ids=["tanh", "relu", "GRU", "linear GRU", "LSTM"],
)


def layer(op_type, steps=6, batch=5, hidden=37, direction="bidirectional"):
    """Inputs and attributes. The first sequence is whole, and the second is empty."""
    directions, rows = 1 + (direction == "bidirectional"), GATES[op_type] * hidden
    weights = [normal((directions, rows, size), size) / size**0.5 for size in (11, hidden)]
    lengths = np.int32([steps, 0, *np.arange(1, batch) % steps + 1][:batch])
    states = [normal((directions, batch, hidden), seed) for seed in range(1 + (op_type == "LSTM"))]
    inputs = [normal((steps, batch, 11)), *weights, normal((directions, 2 * rows)), lengths]
    settings = {"hidden_size": hidden, "direction": direction, "outputs": 1 + len(states)}
    return inputs + states, settings


@each_cell
@pytest.mark.parametrize(
    "sizes",
    [(6, 5, 37, "bidirectional"), (1, 1, 128, "forward"), (3, 200, 70, "reverse")],
    ids=["both ways", "streaming", "more sequences than fit the scratch"],
)
def test_every_cell_matches_onnxruntime(op_type, cell, sizes):
    inputs, settings = layer(op_type, *sizes)
    with uses_loops():
        assert_matches_ort(op_type, inputs, **settings, **cell)
        assert_matches_ort(op_type, inputs[:3], **settings, **cell)


@each_cell
def test_nan_and_infinity_stay_in_their_own_sequences(op_type, cell):
    inputs, settings = layer(op_type)
    inputs[0][2, 0, 3], inputs[0][1, 3, 0], inputs[0][5, 2, 0] = np.nan, np.inf, np.nan
    y = assert_agrees(op_type, inputs, **settings, **cell)
    assert np.isnan(y[2:, 0, 0]).all()
    assert np.isfinite(y[:, :, [1, 2, 4]]).all()  # The third ends before its NaN.


@each_cell
@pytest.mark.parametrize("arrangement", ["transposed", "spaced", "reversed", "misaligned"])
def test_the_batch_may_come_first_and_inputs_may_lie_anyhow(op_type, cell, arrangement):
    inputs, settings = layer(op_type)
    swapped = [x.swapaxes(0, 1) if slot in (0, 5, 6) else x for slot, x in enumerate(inputs)]
    with uses_loops():
        inputs = [scattered(x, arrangement) for x in swapped]
        assert_agrees(op_type, inputs, layout=1, **settings, **cell)


@each_cell
def test_float16_is_computed_in_float32(op_type, cell):
    inputs, settings = layer(op_type)
    halves = [x.astype(np.float16) if x.dtype == np.float32 else x for x in inputs]
    assert_agrees(op_type, halves, tolerance=1e-3, **settings, **cell)


def test_stored_weights_serve_runs_of_any_length():
    (x, *weights), settings = layer("LSTM", steps=20)
    proto, feeds = one_node("LSTM", [x, *weights[:3]], **settings)
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "steps"
    proto.graph.initializer.extend(from_array(feeds[f"x{k}"], f"x{k}") for k in (1, 2, 3))
    del proto.graph.input[1:]
    model = wb.load(proto)
    for steps in (20, 7, 20):
        feeds = {"x0": x[:steps]}
        assert_same(model.run(feeds)["y0"], run_in_ort(proto, feeds)["y0"])


def test_the_number_of_threads_changes_no_bit():
    inputs, settings = layer("LSTM", batch=7, direction="forward")
    results = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            results.append(run_node("LSTM", inputs, **settings)[0])
    np.testing.assert_array_equal(*results)


def test_tanh_keeps_its_digits_near_zero_and_far_from_it():
    sizes = np.geomspace(1e-30, 1e30, 4000, dtype=np.float32)
    x = np.concatenate([sizes, -sizes, np.linspace(-3, 3, 4000, dtype=np.float32)])
    inputs = [x.reshape(-1, 1, 1), np.ones((1, 32, 1), "f"), np.zeros((1, 32, 32), "f")]
    with uses_loops():
        y = run_node("RNN", inputs)
    np.testing.assert_allclose(y[:, 0, 0, 0], np.tanh(x.astype(np.float64)), rtol=3e-7)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"activations": ["Sigmoid", "Tanh", "Tanh", "Sigmoid", "Tanh", "Softsign"]}),
        ("GRU", {"activations": ["HardSigmoid", "Tanh"] * 2}),
        ("RNN", {"activations": ["Relu", "Tanh"]}),
    ],
)
def test_other_cells_are_left_to_the_portable_kernel(op_type, attributes):
    inputs, settings = layer(op_type)
    assert_agrees(op_type, inputs, **settings, **attributes)


def test_peepholes_are_not_overlooked():
    inputs, settings = layer("LSTM")
    assert_matches_ort("LSTM", [*inputs, normal((2, 3 * 37))], **settings)


@pytest.mark.parametrize(
    ("slot", "reason"),
    [(1, "weights W"), (2, "weights R"), (3, "bias B"), (4, "lengths"), (6, "initial state")],
)
def test_a_short_operand_is_refused_and_never_read(slot, reason):
    inputs, settings = layer("LSTM")
    inputs[slot] = inputs[slot][..., :-1]
    assert_refused(reason, "LSTM", inputs, **settings)
