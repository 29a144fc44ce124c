import itertools

import pytest

from tests.support.results import registered
from workbench.timing import Measurement, ceilings


@pytest.fixture
def measure_ceilings(monkeypatch):
    """On a clock by which the best call takes one second."""

    def measure(task, budget):
        task.call()
        return [Measurement((3.0, 1.0, 2.0))]

    monkeypatch.setattr(ceilings, "measure", measure)
    monkeypatch.setattr("workbench.runtime.engines.blas_threads", lambda: 2)
    monkeypatch.setattr(ceilings, "_HOST_COPY_BYTES", 4096)
    return ceilings.measure_ceilings


def test_ceilings_come_from_the_best_product_and_the_best_copy(measure_ceilings):
    assert measure_ceilings("numpy") == ceilings.Ceilings(2 * 1024**3, 2 * 4096)


def test_a_users_kernel_has_no_say_in_the_ceiling(measure_ceilings):
    calls = []
    with registered("MatMul", lambda xp, a, b: calls.append(a) or a):
        measure_ceilings("numpy")
    assert calls == []


@pytest.mark.parametrize(
    ("samples", "others", "is_noisy"),
    [((1.0, 1.0, 1.1), 0, False), ((1.0, 2.0, 3.0), 0, True), ((1.0, 1.0, 1.1), 1000, True)],
)
def test_a_spread_or_a_steady_load_is_noise(samples, others, is_noisy, monkeypatch):
    monkeypatch.setattr(ceilings, "measure", lambda task, budget: [Measurement(samples)])
    monkeypatch.setattr(ceilings, "_seconds_of_others", itertools.count(0, others).__next__)
    monkeypatch.setattr(ceilings, "_HOST_COPY_BYTES", 4096)
    assert ceilings.measure_ceilings("onnxruntime").noisy is is_noisy
