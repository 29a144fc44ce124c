"""A `Backend` object works wherever a backend's name does."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import pytest

import workbench as wb
from workbench.backends import Backend
from workbench.ops.activations import relu


class Leaky(Backend):
    def kernel(self, operator):
        return (lambda xp, x: x) if operator.kernel is relu else operator.kernel


@pytest.fixture
def model():
    return wb.parse("g (float[N] x) => (float[N] y) { [f] t = Relu(x) y = Neg(t) }")


def test_it_is_compared_on_either_side(model):
    for diff in (
        wb.compare(model, Leaky(), [-1.0]),
        wb.compare(model, "numpy", [-1.0], backend=Leaky()),
    ):
        assert diff.first_divergence.name == "f"
        assert "Leaky" in diff.title
        assert pickle.loads(pickle.dumps(diff)).tensors("t").other == diff.tensors("t").other


def test_it_reaches_other_processes(model):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert wb.compare(model, Leaky(), [-1.0], executor=pool).worst.name == "f"


def test_it_is_a_series_of_its_own(model, tmp_path):
    backends = ["numpy", Leaky(), Leaky()]
    for timings in (
        wb.sweep(model, {"N": 4}, backends=backends, budget=0),
        wb.benchmark("dot", backends=backends, sizes=[100], budget=0),
    ):
        timings.save(tmp_path / "t.json")
        series = wb.load_results(tmp_path / "t.json").table()["backend"]
        assert list(series) == ["numpy", "Leaky", "Leaky 3"]


def test_its_profile_is_saved(model, tmp_path):
    model.profile(backend=Leaky(), budget=0).save(tmp_path / "p.json")
    assert wb.load_results(tmp_path / "p.json").backend == "Leaky"
