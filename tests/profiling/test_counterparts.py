import pytest

from tests.support.residual import quantized, residual_network


@pytest.mark.parametrize(
    ("form", "twin"), [("dynamic", "ConvInteger"), ("QOperator", "QLinearConv")]
)
def test_a_quantized_operator_is_compared_with_its_float_form(form, twin):
    model = residual_network()
    plain, small = (
        each.profile(backend="onnxruntime", budget=0) for each in (model, quantized(model, form))
    )
    integer_time = small.table("op").loc[twin, "seconds"]
    by_op = plain.compare(small).table("op")
    assert twin not in by_op.index
    assert by_op.loc["Conv", "second_seconds"] >= integer_time * (1 - 1e-9)
    assert by_op["first_seconds"].sum() == pytest.approx(plain.table()["seconds"].sum())
    assert by_op["second_seconds"].sum() == pytest.approx(small.table()["seconds"].sum())
    assert plain.compare(small).table().loc[["stem", "first", "second"]].notna().all(axis=None)
    backwards = small.compare(plain).table("op").loc[twin]
    assert backwards["speedup"] == pytest.approx(1 / by_op.loc["Conv", "speedup"])
