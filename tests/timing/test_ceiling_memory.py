import functools

import pytest

from workbench.runtime import get_engine
from workbench.timing import ceiling_memory
from workbench.timing.ceilings import Rate


@pytest.fixture
def product_ceiling(monkeypatch):
    """It is given what the next measurements of a product will show."""
    due = []

    def measure_rate(engine, kind):
        return Rate(1, False) if kind == "copy" else due.pop(0)

    def ceiling(*rates, reached=0):
        due[:] = rates
        found = ceiling_memory.known_ceilings(get_engine("numpy"), {"float32": reached})
        assert not due
        return found.flops_per_second, found.noisy

    monkeypatch.setattr(ceiling_memory, "_ceiling", functools.cache(ceiling_memory._Ceiling))
    monkeypatch.setattr(ceiling_memory, "measure_rate", measure_rate)
    monkeypatch.setattr(ceiling_memory, "clock", lambda: 0.0)
    return ceiling


def test_a_ceiling_from_a_busy_moment_is_replaced(product_ceiling):
    assert product_ceiling(Rate(40, True)) == (40, True)
    assert product_ceiling(Rate(100, False)) == (100, False)
    assert product_ceiling() == (100, False)


def test_a_machine_that_stays_busy_is_measured_less_and_less(product_ceiling, monkeypatch):
    product_ceiling(Rate(40, True))
    assert product_ceiling(Rate(30, True)) == (40, True)
    assert product_ceiling() == (40, True)
    monkeypatch.setattr(ceiling_memory, "clock", lambda: 100.0)
    assert product_ceiling(Rate(90, False)) == (90, False)


def test_a_kernel_above_a_ceiling_has_it_measured_again_once(product_ceiling):
    product_ceiling(Rate(40, False))
    assert product_ceiling(reached=39) == (40, False)
    assert product_ceiling(Rate(60, False), reached=80) == (60, False)
    assert product_ceiling(reached=80) == (60, False)
