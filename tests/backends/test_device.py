"""Placement, transfers and deferred errors, on a stand-in for a GPU."""

import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from tests.support.oracle import assert_same, relative_error
from tests.support.strict_device import DeviceArray, StrictBackend
from workbench.backends.cupy.diagnosis import require_cupy
from workbench.backends.cupy.fused import CheckedKernel
from workbench.errors import BackendError, ExecutionError, InputError
from workbench.ops.machinery import Namespace
from workbench.runtime import build_plan, start

LOOKUP = """g (int64[N] ids) => (float[N] y) <float[3] table = {1, 2, 3}, float[1] one = {1}> {
    [pick] rows = Gather(table, ids)
    y = Add(rows, one)
}"""


@pytest.fixture
def device():
    return StrictBackend()


def test_the_stand_in_refuses_what_cupy_refuses(device):
    x = device.upload(np.ones(2))
    for misuse in (
        lambda: x + np.ones(2),
        lambda: np.asarray(x),
        lambda: device.xp.max(x, initial=0),
    ):
        with pytest.raises(TypeError):
            misuse()
    before = device.waits
    assert x[x > 0].sum().item() == 2
    assert device.waits == before + 2


def test_minilm_reads_nothing_back_before_its_outputs_and_uploads_weights_once(minilm, device):
    x = minilm.sample_inputs({"batch_size": 2, "sequence_length": 9})
    (actual,), (expected,) = minilm.run(x, backend=device).values(), minilm.run(x).values()
    assert relative_error(actual, expected) < 1e-4

    waits, moved, seen = device.waits, device.transferred_bytes, []
    execution = start(minilm.program, x, backend=device, fold=True)
    execution.advance(observe=lambda *step: seen.append(device.waits))
    assert set(seen) == {waits}
    assert device.transferred_bytes - moved < 2 * sum(array.nbytes for array in x.values())


def test_shape_arithmetic_stays_on_the_host_and_other_integers_do_not(device):
    model = wb.parse("""g (int64[N] x) => (y) <int64[1] two = {2}> {
        [shape] size = Shape(x)
        [grow] larger = Mul(size, two)
        [fill] zeros = ConstantOfShape<value = int64[1] {0}>(larger)
        [join] y = Concat<axis = 0>(x, zeros)
    }""")
    steps = build_plan(model.program, backend=device).steps
    assert [step.label for step in steps if step.runs_on == "numpy"] == ["shape", "grow"]
    assert model.run([7], backend=device)["y"].tolist() == [7, 0, 0]


def test_an_index_out_of_range_is_an_error_by_the_end_of_the_run(device):
    model = wb.parse(LOOKUP)
    with pytest.raises(ExecutionError, match="Gather 'pick' got the index 3"):
        model.run([0, 3], backend=device)
    assert model.run([0, -1], backend=device)["y"].tolist() == [2, 4]


def test_the_check_of_an_index_can_travel_with_the_next_download(device):
    model = wb.parse(LOOKUP)

    def run(ids, then):
        with device.one_read():
            return then(model.run(ids, backend=device, on_device=True)["y"])

    before = device.waits
    assert run([2, 0], lambda y: device.download(y[::-1])).tolist() == [2, 4]
    assert device.waits == before + 1
    for then in (device.download, lambda y: None, lambda y: y[5]):
        with pytest.raises(ExecutionError, match="Gather 'pick' got the index 3"):
            run([0, 3], then)


def test_the_debugger_rests_before_an_index_out_of_range(device):
    dbg = wb.parse(LOOKUP).debug([5], backend=device)
    with pytest.raises(ExecutionError, match="index 5"):
        dbg.finish()
    assert dbg.next_node.name == "pick"


def test_inputs_may_be_on_the_device_and_results_may_stay_there(device):
    x = device.upload(np.int32([2, 0]))
    y = wb.parse(LOOKUP).run(x, backend=device, on_device=True)["y"]
    assert isinstance(y, DeviceArray)
    assert y.get().tolist() == [4, 2]


def test_a_dtype_that_the_device_lacks_runs_on_the_host(device):
    model = wb.parse("""g (float[2] x) => (float[2] y) {
        narrow = Cast<to = 16>(x)
        twice = Add(narrow, narrow)
        wide = Cast<to = 1>(twice)
        y = Neg(wide)
    }""")
    on_host = []
    execution = start(model.program, [1, 2], backend=device)
    execution.advance(observe=lambda step, _, out: on_host.append(type(out[0]) is np.ndarray))
    assert on_host == [True, True, True, False]
    assert execution.outputs()[0].get().tolist() == [-2, -4]


def test_a_loop_runs_on_the_device(device):
    assert_same(wb.example("loop").run([4, 9], backend=device)["root"], np.float32([2, 3]))


@pytest.mark.parametrize(
    "condition", ["Identity(going)", "Identity(yes)", "Identity(always)", "Less(i, n)"]
)
def test_a_counted_loop_waits_only_for_its_result(condition, device):
    model = wb.parse(f"""g (int64 n, float[2] x) => (float[2] y) {{
        yes = Constant<value = bool {{1}}>()
        always = Constant<value = bool {{1}}>()
        y = Loop<body = body (int64 i, bool going, float[2] v) => (bool more, float[2] twice) {{
            more = {condition}
            twice = Add(v, v)
        }}>(n, yes, x)
    }}""")
    before = device.waits
    assert model.run({"n": 10, "x": [1, 3]}, backend=device)["y"].tolist() == [1024, 3072]
    assert device.waits == before + 1


def test_a_length_that_comes_of_a_mask_is_worked_out_on_the_host(device):
    model = wb.parse("""g (int64[N] mask, float[M] x) => (y) <int64[1] zero = {0}> {
        length = ReduceSum(mask)
        y = Slice(x, zero, length)
    }""")
    before = device.waits
    assert model.run({"mask": [1, 1, 0], "x": [5, 6, 7]}, backend=device)["y"].tolist() == [5, 6]
    assert device.waits == before + 1


@pytest.mark.parametrize("op_type", ["Div", "Mod"])
def test_an_integer_divided_by_zero_is_an_error_that_costs_no_wait_midway(op_type, device):
    model = wb.parse(f"g (int64[N] a, int64[N] b) => (y) {{ [cut] y = {op_type}(a, b) }}")
    bad = {"a": [7, 7], "b": [2, 0]}
    for attempt in (model.run, lambda *x, **where: model.debug(*x, **where).step()):
        with pytest.raises(ExecutionError, match=f"{op_type} 'cut'.* divides an integer by zero"):
            attempt(bad, backend=device)
    before, seen = device.waits, []
    execution = start(model.program, {"a": [7], "b": [4]}, backend=device)
    execution.advance(observe=lambda *step: seen.append(device.waits))
    assert seen == [before]


def test_a_constant_square_is_a_product_on_a_device_too(device):
    device.xp.power = None
    model = wb.parse("g (float[N] x) => (y) <float two = {2}> { y = Pow(x, two) }")
    before = device.waits
    assert model.run([3, -4], backend=device)["y"].tolist() == [9, 16]
    assert device.waits == before + 1


def test_a_large_weight_leaves_no_float32_copy_on_the_device(device):
    weight = device.upload(np.ones((512, 512), np.float16))
    device.xp.mark_constant(weight)
    wide = weakref.ref(device.xp.widen(weight))
    assert wide() is None


def double(xp, x):
    return 2 * x


def refuse_to_compile(xp, x):
    raise RuntimeError("no such type")


@pytest.mark.parametrize(
    ("fused", "reason"),
    [
        (lambda xp, x: 2.01 * x, "disagreed"),
        (lambda xp, x: np.nan_to_num(2 * x), "disagreed"),
        (refuse_to_compile, "no such type"),
    ],
)
def test_a_faulty_fused_kernel_warns_once_and_steps_aside(fused, reason):
    kernel, x = CheckedKernel(double, fused, 1e-4), np.float32([1, np.nan])
    with pytest.warns(wb.WorkbenchWarning, match=f"for double .*{reason}") as warned:
        results = [kernel(Namespace(), x) for _ in range(2)]
    assert len(warned) == 1
    for result in results:
        assert_same(result, np.float32([2, np.nan]))


def test_a_fused_kernel_is_checked_on_the_first_input_that_it_accepts():
    checked = []

    def portable(xp, x):
        checked.append(x.size)
        return 2 * x

    kernel = CheckedKernel(portable, lambda xp, x: x + x if x.size > 1 else None, 1e-4)
    assert [kernel(Namespace(), np.ones(size)).sum() for size in (1, 2, 3, 1)] == [2, 4, 6, 2]
    assert checked == [1, 2, 1]


class CudaError(Exception):
    def __init__(self, status):
        self.status = status


def broken_cupy(driver=12_040, devices=1):
    def count():
        if isinstance(devices, Exception):
            raise devices
        return devices

    def load_library(index):
        raise ImportError("libcublas.so not found")

    runtime = SimpleNamespace(
        driverGetVersion=lambda: driver, getDeviceCount=count, CUDARuntimeError=CudaError
    )
    return SimpleNamespace(cuda=SimpleNamespace(runtime=runtime, Device=load_library))


@pytest.mark.parametrize(
    ("module", "index", "message"),
    [
        (None, 0, r"CuPy, which is not installed.*cupy-cuda13x\[ctk\].*cupy-cuda12x\[ctk\]"),
        (broken_cupy(driver=0), 0, "no NVIDIA driver"),
        (broken_cupy(devices=CudaError(35)), 0, r"driver supports CUDA 12\.4.*cupy-cuda12x"),
        (broken_cupy(devices=CudaError(100)), 0, "finds no GPU"),
        (broken_cupy(devices=CudaError(3)), 0, "forked.*spawn"),
        (broken_cupy(devices=2), 2, "no GPU 2.* 0 to 1"),
        (broken_cupy(driver=13_000), 0, r"CUDA libraries \(libcublas.*cupy-cuda13x\[ctk\]"),
    ],
)
def test_each_thing_that_can_be_missing_has_its_own_message(module, index, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", module)
    with pytest.raises(BackendError, match=message):
        require_cupy(index)


def test_asking_for_a_gpu_never_runs_on_the_cpu():
    with pytest.raises(BackendError, match=r"GPU|driver"):
        wb.example("chain").run([1], backend="cupy:99")


@pytest.mark.parametrize("name", ["cuda", "cupy:fast", "cupy:0:1"])
def test_an_unknown_backend_gets_the_real_ones(name):
    with pytest.raises(InputError, match="'cupy'"):
        wb.example("chain").run([1], backend=name)
