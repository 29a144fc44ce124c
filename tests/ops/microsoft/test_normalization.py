import numpy as np
import pytest

from tests.support.contrib import assert_agrees, normal

DTYPES = [("float32", {}), ("float16", {"rtol": 4e-3, "atol": 4e-3})]


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
@pytest.mark.parametrize("attributes", [{}, {"axis": 1, "epsilon": 0.3}])
def test_simplified(attributes, dtype, tolerance):
    inputs = [normal(2, 3, 8, dtype=dtype), normal(*(3, 8)[-1 - bool(attributes) :], dtype=dtype)]
    settings = {"domain": "", "outputs": 2, **attributes, **tolerance}
    assert_agrees("SimplifiedLayerNormalization", inputs, **settings)


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
@pytest.mark.parametrize("skip", [(2, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize(
    ("op_type", "vectors"),
    [("SkipLayerNormalization", n) for n in (1, 2, 3)]
    + [("SkipSimplifiedLayerNormalization", n) for n in (1, 2)],
)
def test_skip(op_type, vectors, skip, dtype, tolerance):
    shapes = [(2, 3, 8), skip, *[(8,)] * vectors]
    inputs = [normal(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
    assert_agrees(op_type, inputs, outputs=4, epsilon=0.1, **tolerance)


@pytest.mark.parametrize("segments", [False, True])
@pytest.mark.parametrize("mask", [None, np.int32([[1, 1, 1], [1, 0, 0]])])
@pytest.mark.parametrize("positions", [None, np.int32([[4, 0, 2]])])
def test_embedding(segments, mask, positions):
    ids = np.int32([[5, 0, 6], [1, 1, 3]])
    tables = [normal(7, 8), normal(5, 8), normal(2, 8) if segments else None]
    inputs = [ids, ids % 2 if segments else None, *tables, normal(8), normal(8, seed=1)]
    assert_agrees("EmbedLayerNormalization", [*inputs, mask, positions], outputs=3, epsilon=0.01)
