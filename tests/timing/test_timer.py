"""The timer, on a clock that only the timed functions move."""

import gc
import itertools
from types import SimpleNamespace

import pytest

from workbench.backends import Backend
from workbench.errors import InputError
from workbench.timing import Measurement, Task, measure, timer


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, log=[])

    def taking(*durations, name=""):
        """A function that takes each of these times in turn, and then the last for ever."""
        times = itertools.chain(durations, itertools.repeat(durations[-1]))

        def call(*arguments):
            clock.now += next(times)
            clock.log.append(name)

        return call

    clock.taking = taking
    monkeypatch.setattr(timer, "clock", lambda: clock.now)
    monkeypatch.setattr(timer.time, "sleep", lambda seconds: clock.log.append("pause"))
    return clock


def test_the_first_call_is_a_warm_up(clock):
    (result,) = measure(Task(clock.taking(30.0, 0.01)))
    assert max(result.samples) == pytest.approx(0.01)


@pytest.mark.parametrize("seconds", [1e-6, 1e-4, 1e-2])
def test_repeats_fill_the_budget(clock, seconds):
    (result,) = measure(Task(clock.taking(seconds)), budget=0.1)
    assert result.median == pytest.approx(seconds)
    assert len(result.samples) * result.calls_per_sample * seconds == pytest.approx(0.1, rel=0.15)


def test_a_call_longer_than_the_budget_is_made_four_times(clock):
    (result,) = measure(Task(clock.taking(5.0)), budget=0.1)
    assert (len(clock.log), result.samples) == (4, (5.0, 5.0, 5.0))


def test_setup_runs_before_every_call_outside_the_clock(clock):
    task = Task(clock.taking(0.001, name="call"), setup=clock.taking(0.1, name="setup"))
    (result,) = measure(task, budget=1)
    assert result.median == pytest.approx(0.001)
    assert clock.log == ["setup", "call"] * (len(result.samples) + 1)
    assert clock.now < 1.3  # It counts against the budget all the same.


def test_the_clock_waits_for_the_device_after_every_call(clock):
    device = Backend()
    device.host, queued = Backend(), []

    def synchronize():
        clock.now += sum(queued)
        queued.clear()

    device.synchronize = synchronize
    queued.append(60.0)  # somebody else's work
    (result,) = measure(Task(lambda: queued.append(0.002), backend=device), budget=0.02)
    assert result.samples == pytest.approx([0.002] * len(result.samples))


def test_rivals_take_turns_with_a_pause_between(clock):
    measure(Task(clock.taking(0.01, name="a")), Task(clock.taking(0.01, name="b")), pause=0.1)
    blocks = [name for name, _ in itertools.groupby(clock.log)]
    assert blocks == " pause ".join("ababab").split()


def test_the_collector_is_paused_only_while_the_clock_runs():
    states = []
    with pytest.raises(ZeroDivisionError):
        measure(Task(lambda: (states.append(gc.isenabled()), 1 / 0)))
    assert states == [False]
    assert gc.isenabled()


def test_median_and_quartiles_ignore_an_outlier():
    result = Measurement((1.0, 1.1, 100.0, 1.05, 0.95))
    assert result.quartiles == (1.0, 1.05, 1.1)
    assert result.doubt == ""


def test_noise_and_too_few_samples_raise_doubt():
    assert Measurement((1.0, 2.0, 3.0, 4.0, 5.0)).doubt == "noisy: quartiles 67% apart"
    assert Measurement((1.0,)).doubt == "too few samples"


@pytest.mark.parametrize("budget", [-1, "1s", None, float("nan"), float("inf"), True])
def test_a_budget_is_a_number_of_seconds(budget):
    with pytest.raises(InputError, match="budget"):
        measure(Task(int), budget=budget)
