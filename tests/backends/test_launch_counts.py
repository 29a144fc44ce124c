"""Counts of what the real CuPy asks of a driver that runs nothing. They are no results of a GPU.

`dry` calls a function in the process that has that driver.
"""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests.support.dry_driver import counted, dry_process
from tests.support.environment import hub_file
from tests.support.oracle import one_node
from workbench.backends import get_backend
from workbench.doctor import networks
from workbench.errors import BackendError
from workbench.tensors import summarize

cupy = pytest.importorskip("cupy")


@pytest.fixture(scope="module")
def dry():
    with dry_process() as process:
        yield lambda function, *arguments: process.submit(function, *arguments).result()


def count_in_both_precisions(path):
    model = wb.load(path) if path else wb.Model(networks.resnet50())
    x = model.sample_inputs(None if path else {"batch": 2})
    pool, found = cupy.get_default_memory_pool(), []
    for each in (model, model.to_float16()):
        get_backend("cupy").release_memory()
        before = pool.used_bytes()
        counts = counted(functools.partial(each.run, x, backend="cupy"))
        found.append({**counts, "kept": pool.used_bytes() - before})
    return found


@pytest.mark.parametrize("name", ["resnet50", pytest.param("minilm", marks=pytest.mark.hub)])
def test_float16_takes_the_launches_of_float32_and_half_its_memory(name, dry):
    path = name == "minilm" and hub_file("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    wide, half = dry(count_in_both_precisions, path)
    assert 200 < wide["launches"] < 400
    assert half["launches"] <= 1.15 * wide["launches"]
    assert half["waits"] == wide["waits"] <= 2  # for the index checks, and for the output
    assert half["kept"] < 0.52 * wide["kept"]


def count_one_node(op_type, inputs):
    proto, feeds = one_node(op_type, inputs, opset=23)
    run = functools.partial(wb.load(proto).run, feeds, backend="cupy")
    return counted(run)["launches"], run()["y0"].dtype


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("op_type", "shapes"),
    [
        ("Softmax", [(3, 7)]),
        ("LayerNormalization", [(3, 7), (7,), (7,)]),
        ("Div", [(3, 7), (3, 1)]),
        ("Sigmoid", [(3, 8)]),
        ("MatMul", [(2, 3, 7), (2, 7, 5)]),
    ],
)
def test_an_operator_in_half_precision_is_one_launch(op_type, shapes, dtype, dry):
    assert dry(count_one_node, op_type, [np.ones(shape, dtype) for shape in shapes]) == (1, dtype)


def test_where_keeps_bfloat16(dry):
    x = np.ones(2, ml_dtypes.bfloat16)
    assert dry(count_one_node, "Where", [[True, False], x, x])[1] == x.dtype


def feed_the_cpu_from_the_device(x):
    model = wb.parse("g (bfloat16[2] x) => (y) { y = Neg(x) }")
    return model.run(cupy.asarray(x))["y"].tolist()


def test_bfloat16_on_the_device_can_be_fed_to_the_cpu(dry):
    assert dry(feed_the_cpu_from_the_device, np.array([1, 2], ml_dtypes.bfloat16)) == [-1, -2]


def count_summary_on_the_second_device():
    x = get_backend("cupy:1").upload(np.arange(20))
    return x.device.id, counted(lambda: summarize(x, "cupy:1"))


def test_an_array_is_summarized_on_its_own_device(dry):
    device, counts = dry(count_summary_on_the_second_device)
    assert (device, counts["launches on 0"]) == (1, 0)
    assert counts["launches on 1"] > 0


def count_pooled_bytes():
    wb.example("chain").run(np.ones(1 << 20, np.float32), backend="cupy")
    pool = cupy.get_default_memory_pool()
    get_backend("cupy").release_memory()
    held = pool.total_bytes()
    wb.example("chain").run(np.ones(1 << 20, np.float32), backend="cupy")
    after_run = pool.total_bytes()
    get_backend("cupy").release_memory()
    return after_run - held, pool.total_bytes() - held


def test_the_memory_of_a_run_can_be_given_back(dry):
    after_run, after_release = dry(count_pooled_bytes)
    assert after_run >= 4 << 20
    assert after_release < 1 << 20


def run_chain():
    wb.example("chain").run([1], backend="cupy")


def run_before_and_after_a_fork():
    run_chain()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        pool.submit(run_chain).result()


def test_a_forked_worker_is_told_to_spawn(dry):
    with pytest.raises(BackendError, match=r"forked.*get_context\('spawn'\)"):
        dry(run_before_and_after_a_fork)
