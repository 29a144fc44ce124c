"""float16, bfloat16 and TF32 in the CuPy backend, on a stand-in. These are no results of a GPU."""

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests.support.cuda_on_cpu import EmulatedBackend
from tests.support.oracle import assert_same, one_node, relative_error
from tests.support.strict_device import DeviceArray
from workbench.doctor.conformance import check_case, default_domain_cases, exclusion
from workbench.errors import ExecutionError
from workbench.runtime import start

pytestmark = pytest.mark.filterwarnings("error::workbench.WorkbenchWarning")
HALVES = pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])

# From cublas_api.h.
COMPUTE_32F, COMPUTE_32F_FAST_TF32, DISALLOW_REDUCED_PRECISION_REDUCTION = 68, 77, 16


@pytest.fixture
def backend():
    return EmulatedBackend()


def run(op_type, inputs, backend, **attributes):
    proto, feeds = one_node(op_type, inputs, opset=23, **attributes)
    return wb.load(proto).run(feeds, backend=backend)["y0"]


@pytest.mark.parametrize("name", ["digits", "transformer"])
def test_a_model_in_float16_agrees_with_the_cpu(name, backend):
    model = wb.example(name).to_float16()
    x = model.sample_inputs()
    actual = model.run(x, backend=backend)
    for output, expected in model.run(x).items():
        assert relative_error(actual[output], expected) < 2e-3


def test_the_conformance_cases_in_half_precision_pass(backend):
    cases = [c for c in default_domain_cases() if not exclusion(c) and is_half(c.data_sets[0][0])]
    assert len(cases) > 30
    for case in cases:
        check_case(case, backend)


def is_half(inputs):
    return any("float16" in str(getattr(x, "dtype", "")) for x in inputs)


@HALVES
@pytest.mark.parametrize(
    "op_type", ["Add", "Sub", "Mul", "Div", "Abs", "Neg", "Reciprocal", "Sqrt", "Exp", "Log"]
)
def test_arithmetic_is_rounded_once_from_the_exact_answer(op_type, dtype, backend):
    x = np.array([[0.1], [3], [200], [0], [np.inf], [np.nan], [-7]], dtype)
    inputs = [x, np.array([0.3, 60_000, 0], dtype)][: 1 + (op_type in ("Add", "Sub", "Mul", "Div"))]
    with np.errstate(all="ignore"):
        expected = run(op_type, [x.astype(float) for x in inputs], "numpy").astype(dtype)
    actual = run(op_type, inputs, backend)
    assert actual.dtype == dtype
    np.testing.assert_array_equal(actual.astype(float), expected.astype(float))


@HALVES
def test_long_sums_neither_stall_nor_overflow(dtype, backend):
    """Added up in half precision, ones stop at 2,048 or 256, and 4,096 × 64 overflows float16."""
    ones = np.ones((2, 4096), dtype)
    assert run("ReduceSum", [ones, [1]], backend).tolist() == [[4096]] * 2
    assert run("ReduceMean", [ones * dtype(64)], backend, keepdims=0).tolist() == 64
    assert run("MatMul", [ones, ones.T], backend).tolist() == [[4096] * 2] * 2


def test_a_bias_is_added_before_the_product_is_rounded(backend):
    x, bias = np.full((1, 2), 256, np.float16), np.float16([-60_000])
    w = x * np.float16(0.75)
    expected = float(np.float16(2 * 256 * 192 - 60_000))  # The product alone is over 65,504.
    assert run("Gemm", [x, w, bias], backend, transB=1).item() == expected
    assert run("Conv", [x[..., None], w[..., None], bias], backend).item() == expected


@HALVES
def test_products_reach_cublas_in_half_precision_and_must_be_summed_in_float32(dtype, backend):
    for op_type, shapes in [
        ("MatMul", [(2, 3, 4), (4, 5)]),
        ("MatMul", [(2, 3, 4), (2, 4, 5)]),
        ("Gemm", [(3, 4), (4, 5)]),
        ("Conv", [(1, 4, 5), (2, 2, 3)]),
    ]:
        group = {"group": 2} if op_type == "Conv" else {}
        run(op_type, [np.ones(shape, dtype) for shape in shapes], backend, **group)
    expected = np.dtype(dtype).name, COMPUTE_32F, DISALLOW_REDUCED_PRECISION_REDUCTION
    assert backend.cublas.calls == [expected] * 4
    assert backend.cublas.mode == 0


def test_tf32_reaches_batched_products_only_when_it_is_asked_for(backend):
    q, with_tf32 = np.ones((1, 2, 3, 4), np.float32), EmulatedBackend(tf32=True)
    for device in (backend, with_tf32):
        assert_same(run("Attention", [q, q, q], device), q)
        assert_same(run("MatMul", [q, q.mT], device), np.full((1, 2, 3, 3), 4, np.float32))
    assert backend.cublas.calls == []
    assert [compute for _, compute, _ in with_tf32.cublas.calls] == [COMPUTE_32F_FAST_TF32] * 3


LAYOUTS = {
    "contiguous": lambda x: x[:2, :3, :4, :4].copy(),
    "part of a larger array": lambda x: x[:2, :3, :4, :4],
    "transposed": lambda x: x[:2, :3, :4, :4].copy().swapaxes(2, 3),
    "heads of one item": lambda x: x[:1, :4, :3, :4].swapaxes(1, 2),
    "heads of two items": lambda x: x[:2, :4, :3, :4].swapaxes(1, 2),
    "one matrix": lambda x: x[0, 0, :4, :4],
    "shared by heads": lambda x: x[:2, :1, :4, :4],
    "every other column": lambda x: x[:2, :3, :4, ::2],
    "items backwards": lambda x: x[0, 2::-1, :4, :4],
    "rows backwards": lambda x: x[:2, :3, 3::-1, :4],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cublas_is_told_the_layout_of_any_view(layout, backend):
    x = np.random.default_rng(0).integers(-4, 5, (3, 4, 5, 8)).astype(np.float16)
    for other in LAYOUTS.values():
        a, b = LAYOUTS[layout](x), other(x)
        for left, right in [(a, b), (a[..., :1, :], b[..., :1]), (a[..., :1], b[..., :1, :3])]:
            y = backend.xp.cublas.product(DeviceArray(left), DeviceArray(right), x.dtype)
            assert_same(y.get(), left @ right, rtol=0, atol=0)


def test_bfloat16_stays_on_the_device(backend):
    model = wb.parse("""g (float[2] x) => (float[2] y) {
        narrow = Cast<to = 16>(x)
        twice = Add(narrow, narrow)
        y = Cast<to = 1>(twice)
    }""")
    kinds, execution = [], start(model.program, [1, 2], backend=backend)
    execution.advance(observe=lambda step, _, outputs: kinds.append(type(outputs[0])))
    assert kinds == [DeviceArray] * 3
    assert execution.outputs()[0].tolist() == [2, 4]


@pytest.mark.parametrize("op_type", ["Add", "MatMul", "Gemm"])
def test_shapes_that_do_not_fit_get_the_message_of_the_cpu(op_type, backend):
    inputs = [np.ones((2, 3), np.float16), np.ones((4, 5), np.float16)]
    with pytest.raises(ExecutionError, match=r"cannot (broadcast|multiply) float\d+\[2,3\]"):
        run(op_type, inputs, backend)
