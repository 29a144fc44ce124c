import numpy as np

from tests.lessons.claim import claim


def marks(text):
    """The KiB and the mistakes of the last `examine` in an output."""
    words = next(line for line in text.splitlines()[::-1] if "sequences wrong" in line).split()
    return int(words[0]), int(words[4])


def weight_bytes(model):
    return model.analyze().weight_bytes


def error(model, other, feeds):
    exact, got = (each.run(np.concatenate(feeds))["logits"] for each in (model, other))
    return np.linalg.norm(got - exact) / np.linalg.norm(exact)


@claim("its mistakes on 1,000 random sequences")
def _(exam, below):
    assert (len(exam), marks(below)[1]) == (1000, 0)


@claim("the levels −7 to 7")
def _(small):
    levels = [node.inputs[0].tensor.numpy() for node in small.select("DequantizeLinear")]
    assert {abs(matrix.astype(int)).max() for matrix in levels} == {7}


@claim("under a fifth of the size", "about one sequence in a hundred wrong")
def _(model, small, above):
    assert weight_bytes(small) < weight_bytes(model) / 5
    assert 7 <= marks(above)[1] <= 13


@claim(
    "The `query` of `layer.0` has the largest local error, 17%, and an effect of under 2%",
    "The coding of positions matters most, with an effect of 10%",
    "the `/head`, with the smallest local error of all, comes third",
)
def _(products):
    local, effect = products.local_error, products.effect
    query = "/encoder/layer.0/attention/query/MatMul"
    assert (local.idxmax(), round(local.max())) == (query, 17)
    assert effect[query] < 2
    assert (effect.idxmax(), round(effect.max())) == ("/embedding/position/MatMul", 10)
    assert local.idxmin() == effect.nlargest(3).index[-1] == "/head/MatMul"


@claim("Together they put the output 20% off", "until the error is within what you ask")
def _(model, small, fix, feeds):
    assert f"{error(model, small, feeds):.0%}" == "20%"
    assert error(model, fix.model, feeds) <= fix.goal


@claim(
    "Restoring 4 of the 14 matrices is enough",
    "passed without a mistake again, at a third of the original size",
)
def _(model, small, fix, above):
    assert (len(fix.restored), len(small.select("DequantizeLinear"))) == (4, 14)
    assert marks(above)[1] == 0
    assert round(weight_bytes(model) / weight_bytes(fix.model)) == 3


@claim("float16 only halves the size", "For this model that is plenty")
def _(model, below):
    assert marks(below) == (round(weight_bytes(model) / 2 / 1024), 0)


@claim("it ends at 65,504")
def _():
    assert np.finfo(np.float16).max == 65_504


@claim("Silence, and not even a NaN to warn you: the squares overflowed")
def _(leveller, loud):
    assert leveller.to_float16().run(loud)["y"].tolist() == [0] * 4
    assert leveller.to_float16().find_nan(loud).node.name == "square"


@claim("The answer is right again, and the product is still in float16")
def _(leveller, careful, loud):
    results = careful.run(loud, outputs=["y", "filtered"])
    assert np.allclose(results["y"], leveller.run(loud)["y"], rtol=2e-3)
    assert results["filtered"].dtype == np.float16


@claim("For 2 KiB of scales, the error falls from 20% to 14%, and the mistakes are gone")
def _(model, small, finer, feeds, above):
    assert round((weight_bytes(finer) - weight_bytes(small)) / 1024) == 2
    assert [f"{error(model, each, feeds):.0%}" for each in (small, finer)] == ["20%", "14%"]
    assert marks(above)[1] == 0
