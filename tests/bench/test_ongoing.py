import time

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import workbench as wb

ENDLESS = "runs.append(endless())"


@pytest.fixture
def runs():
    started = []
    yield started
    for timings in started:
        timings.stop()


def endless():
    return wb.sweep(lambda n: time.sleep(0.001), {"n": range(9999)}, budget=0.05, background=True)


def test_running_a_cell_again_stops_its_own_runs_only(runs, capsys):
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=config, user_ns={"runs": runs, "endless": endless})
    try:
        shell.run_cell(f"{ENDLESS}; {ENDLESS}", cell_id="one")
        shell.run_cell(ENDLESS, cell_id="two")
        assert [timings.running for timings in runs] == [True] * 3
        shell.run_cell(ENDLESS, cell_id="one")
    finally:
        shell.restore_sys_module_state()
        InteractiveShell.clear_instance()
    assert [timings.running for timings in runs] == [False, False, True, True]
    assert "Stopped this cell's earlier background run" in capsys.readouterr().err


def test_timings_say_that_another_run_was_going_on(runs):
    runs.append(endless())
    notes = wb.sweep(lambda n: n, {"n": [1]}, budget=0).notes
    assert any("was going on too" in note for note in notes)
