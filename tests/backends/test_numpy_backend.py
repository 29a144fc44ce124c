"""What the CPU's fast paths promise beyond the right numbers."""

import contextlib
import ctypes
import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import workbench as wb
from tests.support.cpu import LAYER, normal, outputs_on, run_python
from tests.support.oracle import assert_matches_ort, one_node, run_node
from workbench.backends import get_backend
from workbench.backends.numpy.loops.processor import MULTIPLIES_FAST
from workbench.ops import registry
from workbench.support import usable_cores


@pytest.fixture(scope="module")
def block():
    """A layer of a transformer, roughly, with a batch of any size."""
    graph = wb.Graph()
    x = graph.add_input("x", "float32", ("rows", 300))
    # Where products are BLAS's, its threads may change the order of a sum, so that must be exact.
    matrix = normal((300, 300), 1) / 16 if MULTIPLIES_FAST else np.eye(300, k=1, dtype=np.float32)
    weight = graph.add_initializer("w", matrix)
    y = graph.add_node("MatMul", [x, weight]).outputs[0]
    y = graph.add_node("Add", [graph.add_node("Erf", [y]).outputs[0], x]).outputs[0]
    graph.add_output(graph.add_node("Softmax", [y]).outputs[0])
    return wb.Model(graph)


def result(model, x):
    (y,) = model.run({"x": x}).values()
    return y


def test_the_examples_never_load_numba():
    run_python("""
        import sys, workbench as wb
        for name in wb.examples():
            model = wb.example(name)
            model.run(model.sample_inputs())
        assert "numba" not in sys.modules
    """)


def test_without_numba_a_large_model_runs_with_a_warning():
    run_python(
        "import sys, warnings; sys.modules['numba'] = None",
        LAYER,
        """
        with warnings.catch_warnings(record=True) as caught:
            assert is_right()
        assert "Numba cannot be imported" in str(caught[0].message)
        """,
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_runs_loops_too():
    fork = """
        import os
        assert is_right()
        if (child := os.fork()) == 0:
            os._exit(0 if is_right() else 1)
        assert os.waitpid(child, 0)[1] == 0 and is_right()
    """
    run_python(LAYER, fork, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")


def test_helpers_take_tasks_on_every_processor():
    """The first of two tasks cannot end until another thread has begun the second."""
    from workbench.backends.numpy.loops.team import TEAM

    if usable_cores() < 2:
        pytest.skip("needs two cores")
    both, met = threading.Barrier(2, timeout=0.2), set()

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
    def task(job, number, scratch):
        with contextlib.suppress(threading.BrokenBarrierError):
            both.wait()
            met.add(scratch)

    request = TEAM.request(ctypes.cast(task, ctypes.c_void_p).value, 2, 0, b"")
    with threadpool_limits(2):
        TEAM.follow_blas()
        for _ in range(100):  # A helper may fall asleep just as the job is posted.
            both.reset()
            TEAM.run(request, np.empty(1), ())
            if met:
                break
    assert len(met) == 2


@pytest.mark.parametrize(
    ("limit", "most"), [("", 1 << 20), ("1", 1), ("1,4", 1), ("many", 1 << 20)]
)
def test_beside_a_blas_that_hides_its_threads_the_environment_sets_ours(monkeypatch, limit, most):
    from workbench.backends.numpy.loops import team

    monkeypatch.setattr(team.ThreadpoolController, "_load_libraries", lambda self: None)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert team.Team().size == min(most, usable_cores())


def test_the_number_of_threads_changes_no_bit(block):
    x = normal((333, 300))
    with threadpool_limits(1):
        alone = result(block, x)
    with threadpool_limits(2):
        for _ in range(20):
            np.testing.assert_array_equal(result(block, x), alone)


def test_threads_may_run_one_model_on_different_shapes_at_once(block):
    inputs = [normal((200 + 50 * (seed % 3), 300), seed) for seed in range(60)]
    expected = [result(block, x) for x in inputs]
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        for actual, wanted in zip(
            pool.map(lambda x: result(block, x), inputs), expected, strict=True
        ):
            np.testing.assert_array_equal(actual, wanted)


def test_later_runs_leave_a_result_and_its_views_alone(block):
    row = result(block, normal((200, 300)))[7]
    before = row.copy()
    result(block, normal((200, 300), 1))
    np.testing.assert_array_equal(row, before)


def test_a_weight_gives_the_bits_of_the_same_array_as_an_input():
    x, w = normal((1, 8, 5000)), normal((8, 4, 4), 1)
    graph = wb.Graph()
    operands = [graph.add_input("x", "float32", x.shape), graph.add_initializer("w", w)]
    graph.add_output(graph.add_node("ConvTranspose", operands, strides=[2]).outputs[0])
    expected = run_node("ConvTranspose", [x, w], strides=[2])
    np.testing.assert_array_equal(result(wb.Model(graph), x), expected)


def test_a_node_follows_axes_that_change_between_runs():
    x = normal((40, 40, 40))
    proto, feeds = one_node("ReduceSum", [x, np.array([2])], keepdims=0)
    model = wb.load(proto)
    for axis in (2, 0, 2):
        actual = model.run({**feeds, "x1": np.array([axis])})["y0"]
        np.testing.assert_allclose(actual, x.sum(axis, dtype=np.float64), atol=1e-5)


def test_a_numpy_scalar_may_take_the_place_of_an_array():
    backend, x = get_backend("numpy"), normal(1 << 16)
    add = backend.kernel(registry().find("", "Add", 21))
    for one in (np.ones((), np.float32), np.float32(1)):
        np.testing.assert_array_equal(add(backend.xp, x, one), x + 1)


def test_a_users_operator_is_never_replaced():
    wb.register_op("Erf")(lambda xp, x: x + 1)
    try:
        assert (run_node("Erf", [np.zeros(1 << 16, np.float32)]) == 1).all()
    finally:
        wb.unregister_op("Erf")


def test_float16_rounds_to_even_on_both_sides_of_every_tie():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    x = np.concatenate([x, -x, np.array([1e-45, 3e38, np.inf, -np.inf], np.float32)])
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16)
    np.testing.assert_array_equal(run_node("Cast", [x], to=10).view("u2"), expected.view("u2"))


def test_erf_is_as_accurate_as_float32_allows():
    x = np.concatenate([np.linspace(-6, 6, 50_001), np.geomspace(1e-30, 1, 1000)]).astype("f")
    expected = [math.erf(number) for number in x.tolist()]
    np.testing.assert_allclose(run_node("Erf", [x]), expected, rtol=3e-7)


def test_sigmoid_keeps_its_digits_down_to_the_denormal_numbers():
    x = np.linspace(-110, 30, 50_001, dtype=np.float32)
    expected = 1 / (1 + np.exp(-x.astype(np.float64)))
    np.testing.assert_allclose(run_node("Sigmoid", [x]), expected, rtol=4e-7, atol=2e-45)


def test_softmax_of_a_row_that_is_all_masked_is_nan():
    x = np.zeros((300, 128), np.float32)
    x[0], x[1, 64:] = -np.inf, np.finfo(np.float32).min
    y = run_node("Softmax", [x])
    assert np.isnan(y[0]).all()
    np.testing.assert_array_equal(y[1], [1 / 64] * 64 + [0] * 64)


def test_a_long_row_loses_no_digits_in_its_sum():
    x = np.full((1, 1 << 22), 0.1, np.float32)
    np.testing.assert_allclose(run_node("ReduceMean", [x, np.array([1])]), [[0.1]], rtol=1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_random_convolutions_match_onnx_runtime(seed):
    rng = np.random.default_rng(seed)
    rank, group = int(rng.integers(1, 4)), int(rng.integers(1, 4))

    def per_axis(low, high, count=rank):
        return rng.integers(low, high + 1, count).tolist()

    image = per_axis(*{1: (400, 900), 2: (9, 40), 3: (9, 12)}[rank])
    channels = -(-(1 << 15) // (2 * group * math.prod(image)))
    x, strides = normal((2, group * channels, *image)), per_axis(1, 3)
    settings = {"group": group, "strides": strides, "pads": per_axis(0, 3, 2 * rank), "atol": 1e-3}
    w = normal((group * 5, channels, *per_axis(1, 4)), 1)
    assert_matches_ort("Conv", [x, w], dilations=per_axis(1, 2), **settings)
    w = normal((group * channels, 2, *np.multiply(strides, per_axis(1, 2))), 1)
    assert_matches_ort("ConvTranspose", [x, w, normal(2 * group, 2)], **settings)


@pytest.mark.parametrize(
    ("op_type", "shapes", "message"),
    [
        ("Add", [(300, 300), (299,)], "cannot broadcast"),
        ("MatMul", [(300, 300), (299, 300)], "cannot multiply"),
        ("Gemm", [(300, 300), (300, 300), (299,)], "cannot broadcast C"),
        ("Conv", [(1, 8, 99, 99), (4, 7, 3, 3)], "8 channels"),
        ("Conv", [(1, 8, 99, 99), (4, 8, 3, 3), (3,)], "a bias of shape"),
        ("LayerNormalization", [(300, 300), (299,)], "cannot broadcast the scale"),
        ("Mul", [(1 << 20, 1), (1, 1 << 20)], "of memory is free"),
    ],
)
def test_large_operands_that_do_not_fit_are_refused(op_type, shapes, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        outputs_on(get_backend("numpy"), op_type, [normal(shape) for shape in shapes])
