import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.layers import flags, int_lists, needs_opset, noise
from tests.support.operands import assert_refused
from tests.support.oracle import assert_matches_ort, assert_same, run_node


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3,), (3,)),
        ((3,), (2, 3, 4)),
        ((2, 5, 3), (3,)),
        ((2, 1, 5, 3), (4, 3, 2)),
        ((2, 2, 5, 3), (3, 4)),
        ((2, 0, 3), (3, 4)),
        ((2, 5, 0), (0, 4)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_matmul_follows_numpy_for_vectors_batches_and_empty_operands(left, right, dtype):
    a, b = noise(*left, dtype=dtype), noise(*right, dtype=dtype)
    expected = np.asarray(a.astype(np.float64) @ b).astype(dtype)
    assert_same(run_node("MatMul", [a, b]), expected, rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
@pytest.mark.parametrize("size", [3, 40])
def test_integer_products_are_exact_over_the_whole_range(dtype, size):
    a, b = noise(2, size, size, dtype=dtype), noise(size, size, dtype=dtype)
    assert_same(run_node("MatMul", [a, b]), a @ b)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_accumulate_in_float32(dtype):
    ones = np.ones(4096, dtype)
    assert_same(run_node("MatMul", [ones, ones]), np.array(4096, dtype))


def test_matmul_names_both_operands_when_they_do_not_fit():
    message = r"cannot multiply float32\[2,3\] by float32\[4,5\]"
    assert_refused(message, "MatMul", [noise(2, 3), noise(4, 5)])
    assert_refused("cannot multiply", "MatMul", [noise(2, 1, 3), noise(3, 3, 5)])


def test_mixed_element_types_are_refused():
    message = r"one element type, but got float32\[2,2\] and float16\[2,2\]"
    assert_refused(message, "MatMul", [noise(2, 2), noise(2, 2, dtype=np.float16)])


def test_a_product_too_large_for_memory_is_refused():
    assert_refused("needs 3.64 TiB", "MatMul", [noise(10**6, 1), noise(1, 10**6)])


@given(int_lists(1, 4, 3), flags, flags, st.integers(0, 3), st.sampled_from([7, 9, 11, 13]), flags)
def test_gemm_matches_onnxruntime(sizes, trans_a, trans_b, bias, opset, scaled):
    m, n, k = sizes
    a, b = noise(*(k, m) if trans_a else (m, k)), noise(*(n, k) if trans_b else (k, n), seed=1)
    c = noise(*[(), (n,), (m, 1), (m, n)][bias])
    factors = {"alpha": 0.5, "beta": -2.0} if scaled else {}
    assert_matches_ort("Gemm", [a, b, c], opset=opset, transA=trans_a, transB=trans_b, **factors)


def test_integer_gemm_keeps_every_digit():
    a, c = np.array([[2**53 + 1]]), np.array([1])
    y = run_node("Gemm", [a, np.array([[1]]), c], alpha=2.0, beta=3.0)
    assert_same(y, np.array([[2**54 + 5]]))


def test_gemm_ignores_c_when_beta_is_zero():
    a = noise(2, 2)
    assert_same(run_node("Gemm", [a, a, np.float32([np.nan])], beta=0.0), a @ a)


def test_gemm_does_not_stretch_the_product_to_fit_c():
    assert_refused("cannot broadcast C", "Gemm", [noise(1, 3), noise(3, 2), noise(4, 2)])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk,kl->il", [(2, 30), (30, 4), (4, 50)]),
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...i", [(3, 2, 3)]),
        ("iij,jk->ki", [(3, 3, 4), (4, 2)]),
        ("aB,Bc,Z", [(2, 3), (3, 4), (5,)]),
        ("ij,ij,ij->j", [(2, 3), (1, 3), (2, 3)]),
        ("ij,kl->", [(2, 3), (4, 5)]),
        ("i , -> i", [(3,), ()]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        ("ab,bc,cd,de,ef,fg,gh->ha", [(2, 2)] * 7),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_einsum_equals_the_plain_sum(equation, shapes, dtype):
    operands = [noise(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
    expected = np.asarray(np.einsum(equation, *operands))
    assert_same(run_node("Einsum", operands, equation=equation), expected)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij,jk->ik", "sizes 3 and 2 for the axis 'j'"),
        ("ij->i", "2 inputs, but 1 terms"),
        ("i,ij", "term 'i' for an input of rank 2"),
        ("ij,ij->k", "unknown letter"),
        ("i1,ij", "not of the form"),
    ],
)
def test_einsum_explains_a_bad_equation(equation, message):
    assert_refused(message, "Einsum", [noise(2, 3), noise(2, 3)], equation=equation)


@needs_opset(29)
@pytest.mark.parametrize("index", [-1, 2])
def test_grouped_matmul_refuses_a_group_that_is_not_there(index):
    inputs = [noise(1, 3), noise(2, 3, 4), np.array([[index]])]
    assert_refused(f"group index {index}", "GroupedMatMul", inputs, opset=29)


def test_det_needs_square_matrices():
    assert_refused("needs square matrices", "Det", [noise(2, 3)])
