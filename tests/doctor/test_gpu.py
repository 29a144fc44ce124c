"""The checks of `workbench doctor --gpu`, and the rest of the interface, on a real GPU."""

import numpy as np
import pytest

import workbench as wb
from tests.support.oracle import assert_same, relative_error
from workbench.backends import get_backend
from workbench.doctor import gpu
from workbench.doctor.checks import failures
from workbench.errors import BackendError, ExecutionError

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def cupy():
    try:
        get_backend("cupy")
    except BackendError as error:
        pytest.skip(str(error).partition(".")[0])
    import cupy

    return cupy


@pytest.mark.parametrize("group", gpu.GROUPS)
def test_results_are_right(group):
    found = list(gpu.check_gpu("cupy", [group]))
    assert found
    assert failures(found) == []


@pytest.mark.parametrize("name", wb.examples())
def test_examples_step_to_the_bits_of_a_run(name):
    model = wb.example(name)
    x = model.sample_inputs()
    expected, dbg = model.run(x, backend="cupy"), model.debug(x, backend="cupy", memory="10kB")
    dbg.step()
    dbg.back()
    for output, array in dbg.finish().items():
        assert_same(array, expected[output], rtol=0, atol=0)


def test_find_nan_profile_compare_and_sweep():
    overflow, model = wb.example("overflow"), wb.example("transformer")
    assert overflow.find_nan(overflow.sample_inputs(), backend="cupy").node.op_type == "Exp"
    assert wb.compare(model, "cupy").first_divergence is None
    seconds = model.profile(backend="cupy", budget=0.2).table(by="op")["seconds"]
    assert seconds["MatMul"] > 0
    timings = wb.sweep(model, {"sequence_length": [8, 64]}, backends=["cupy"], budget=0.05)
    assert len(timings.table()) == 2


def test_device_inputs_and_results(cupy):
    class OnlyDlpack:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    model, x = wb.example("chain"), cupy.asarray([1.0, 2.0])
    for given in (x, OnlyDlpack(x)):
        y = model.run(given, backend="cupy", on_device=True)["y"]
        assert isinstance(y, cupy.ndarray)
        assert y.tolist() == [1, 3]
    assert model.run(x)["y"].tolist() == [1, 3]


def test_an_index_out_of_range_names_its_node():
    with pytest.raises(ExecutionError, match="'/embedding/Gather' got the index 10"):
        wb.example("transformer").run([[1, 10]], backend="cupy")


def test_out_of_memory_names_the_node_and_leaves_the_pool_usable():
    model = wb.parse("g (float[N,1] a, float[1,N] b) => (y) { [outer] y = MatMul(a, b) }")
    with pytest.raises(ExecutionError, match=r"'outer'.*out of memory"):
        model.run({"a": np.ones((10**6, 1)), "b": np.ones((1, 10**6))}, backend="cupy")
    assert model.run({"a": [[2]], "b": [[3]]}, backend="cupy")["y"].tolist() == [[6]]


def test_an_integer_divided_by_zero_names_its_node():
    model = wb.parse("g (int64[N] x) => (y) { [cut] y = Div(x, x) }")
    with pytest.raises(ExecutionError, match="'cut' divides an integer by zero"):
        model.run([1, 0], backend="cupy")


@pytest.mark.parametrize("shape", ["512,512", "3,512,512"])
def test_tf32_is_off_unless_asked_for(shape, cupy):
    model = wb.parse(f"g (float[{shape}] x) => (y) {{ y = MatMul(x, x) }}")
    x = model.sample_inputs()["x"]
    exact = x.astype(np.float64) @ x
    if int(cupy.cuda.Device().compute_capability) >= 80:
        assert relative_error(model.run(x, backend="cupy:0:tf32")["y"], exact) > 1e-5
    assert relative_error(model.run(x, backend="cupy")["y"], exact) < 1e-5
