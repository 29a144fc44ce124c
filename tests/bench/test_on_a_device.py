"""backend="cupy", on the strict stand-in for a GPU. Its times mean nothing."""

import numpy as np
import pytest

import workbench as wb
from tests.support.strict_device import StrictBackend
from workbench import backends
from workbench.timing import ceilings
from workbench.timing.ceiling_memory import forget_ceilings


@pytest.fixture(autouse=True)
def device(monkeypatch):
    device, named = StrictBackend(), backends._named
    device.name, device.describe = "cupy", lambda: {"device": "Stand-in"}
    monkeypatch.setattr(backends, "_named", lambda name: device if name == "cupy" else named(name))
    monkeypatch.setattr(ceilings, "_DEVICE_COPY_BYTES", 4096)
    monkeypatch.setattr(ceilings, "_DEVICE_SIDE", 16)
    yield device
    forget_ceilings()


@pytest.mark.parametrize("name", ["elementwise", "reduction", "dot"])
def test_a_suite_moves_its_operands_once_outside_the_clock(name, device):
    timings = wb.benchmark(name, backends=["cupy"], sizes=[10**4], budget=0)
    operands, result = {"elementwise": (2, 10**4), "reduction": (1, 1), "dot": (2, 10**4)}[name]
    assert device.transferred_bytes == 4 * (operands * 10**4 + result)
    assert len(timings.points) == 1
    assert "Stand-in" in str(timings)


def test_a_sweep_runs_on_the_device(device):
    timings = wb.sweep(wb.example("digits"), {"batch": [1, 2]}, backends=["cupy"], budget=0)
    assert list(timings.table()["backend"]) == ["cupy"] * 2
    assert device.transferred_bytes > 0


def test_a_profile_shows_what_ran_on_the_host_and_what_that_moved():
    model = wb.parse("""g (float[2000] x) => (float[2000] y) {
        [before] a = Sin(x)
        [narrow] b = Cast<to = 17>(a)
        [widen] c = Cast<to = 1>(b)
        [after] y = Cos(c)
    }""")
    profile = model.profile(np.ones(2000), backend="cupy", budget=0)
    assert profile.table()[["runs_on", "transferred_bytes"]].T.to_dict("list") == {
        "(upload inputs)": ["cupy", 8000],
        "before": ["cupy", 0],
        "narrow": ["numpy", 8000],  # The device has no float8.
        "widen": ["numpy", 0],
        "after": ["cupy", 8000],
        "(download outputs)": ["cupy", 8000],
    }
    assert "2 nodes (1 on the host) moved 15.62 KiB" in profile.summary[-1]
    assert profile.machine["devices"] == {"cupy": {"device": "Stand-in"}}
