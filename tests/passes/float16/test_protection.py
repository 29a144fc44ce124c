import numpy as np
import pytest

from tests.support.passes import parse

NORM = "c = Cast<to = 1>(h)  s = Mul(c, c)  m = ReduceMean(s)  r = Sqrt(m)  n = Div(c, r)"


def model_of(body, dtype="float"):
    return parse(f"""g ({dtype}[2, 2] x) => (float[2, 2] y)
        <{dtype}[2, 2] a = {{1, 0, 0, 1}}, float[2, 2] w = {{1, 0, 0, 1}}> {{ {body} }}""")


def wide_values(half, names):
    values = half.run(half.sample_inputs(), outputs=list(names))
    return "".join(name for name, value in values.items() if value.dtype == np.float32)


@pytest.mark.parametrize("measured", [False, True])
def test_a_norm_behind_the_models_own_cast_does_not_overflow(measured):
    model = model_of(f"h = MatMul(x, a)  {NORM}  k = Cast<to = 1>(n)  t = Neg(k)  y = MatMul(t, w)")
    half = model.to_float16(inputs=np.ones((2, 2), np.float32) if measured else None)
    assert half.run(np.full((2, 2), 1000, np.float32))["y"].tolist() == [[-1, -1], [-1, -1]]
    assert wide_values(half, "hcsmrnkt") == "csmrn"
    assert any("its own Cast" in change for change in half.changes)


@pytest.mark.parametrize(
    ("body", "names", "wide"),
    [
        (f"h = Neg(x)  {NORM}  p = MatMul(n, w)  y = Neg(p)", "hsnp", "sn"),
        ("c = Cast<to = 1>(x)  p = MatMul(c, w)  y = Neg(p)", "p", ""),
        ("c = Cast<to = 1>(w)  p = Mul(x, c)  y = Neg(p)", "p", ""),
        (
            "q = Cast<to = 1>(x)  k = Cast<to = 1>(x)  t = Transpose(k)  s = MatMul(q, t)"
            "  p = Softmax(s)  b = Cast<to = 1>(p)  o = MatMul(b, x)  y = Neg(o)",
            "spbo",
            "sp",
        ),
        (
            f"d = Cast<to = 1>(x)  e = Exp(d)  h = Add(e, x)  {NORM}  y = MatMul(n, w)",
            "ecsn",
            "ecsn",
        ),
    ],
)
def test_protection_ends_at_a_product_that_it_was_not_meant_for(body, names, wide):
    assert wide_values(model_of(body).to_float16(), names) == wide


def test_a_part_of_a_float16_model_that_is_in_float32_stays_so():
    model = model_of(f"h = MatMul(x, a)  {NORM}  p = MatMul(n, w)  y = Neg(p)", "float16")
    assert wide_values(model.to_float16(), "snp") == "snp"


def test_a_cast_of_a_float16_input_does_not_protect_the_whole_model():
    model = model_of("c = Cast<to = 1>(x)  p = MatMul(c, w)  y = Neg(p)", "float16")
    assert wide_values(model.to_float16(), "p") == ""
