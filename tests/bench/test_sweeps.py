import io
import multiprocessing
import os
import sys
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from tests.support.results import around, registered
from workbench.bench import Timings
from workbench.bench.grid import Design, Point
from workbench.errors import ExecutionError, InputError
from workbench.support import progress
from workbench.timing import Measurement

RELU = "g (float[batch, length] x) => (float[batch, length] y) { y = Relu(x) }"


def test_a_model_runs_at_every_point_on_every_backend():
    shapes, backends = set(), ["numpy", "onnxruntime"]
    with registered("Relu", lambda xp, x: shapes.add(x.shape) or x):
        dims = {"batch": 2, "length": np.array([8, 4])}
        timings = wb.sweep(wb.parse(RELU), dims=dims, backends=backends, budget=0)
    assert shapes == {(2, 8), (2, 4)}
    assert timings.table()[["backend", "batch", "length"]].to_numpy().tolist() == [
        [backend, 2, length] for backend in backends for length in (8, 4)
    ]
    (machine,) = timings.machines
    assert machine["versions"]["numpy"] == np.__version__
    assert machine["cores"] >= 1 <= machine["threads"]["blas"]


def test_setup_can_make_the_inputs_of_a_model():
    seen = set()
    with registered("Relu", lambda xp, x: seen.add(x.item()) or x):
        wb.sweep(wb.parse(RELU), {"fill": [1.5, 2.5]}, setup=lambda fill: [[fill]], budget=0)
    assert seen == {1.5, 2.5}


def test_a_function_gets_each_point_as_keywords():
    seen = {}
    grid = {"n": range(1, 3), "dtype": [np.int8, "text"]}
    table = wb.sweep(lambda **at: seen.setdefault((*at.values(),)), grid, budget=0).table()
    assert list(seen) == [(1, np.int8), (1, "text"), (2, np.int8), (2, "text")]
    assert list(table["dtype"]) == ["int8", "text"] * 2


def test_functions_share_what_setup_makes_once_for_each_point():
    made, seen = [], set()
    functions = {name: lambda a, b, name=name: seen.add((name, a, b)) for name in ("f", "g")}
    table = wb.sweep(
        functions, {"n": [1, 2]}, setup=lambda n: made.append(n) or (n, -n), budget=0
    ).table()
    assert made == [1, 2]
    assert seen == {(name, n, -n) for name in "fg" for n in (1, 2)}
    assert list(table["function"]) == ["f", "f", "g", "g"]


def test_a_dimension_cannot_hide_a_column():
    table = wb.sweep(lambda seconds: None, {"seconds": [30]}, budget=0).table()
    assert table["dim_seconds"].item() == 30
    assert table["seconds"].item() != 30


def test_a_point_that_fails_is_a_note():
    timings = wb.sweep(lambda n: 1 / n, {"n": [1, 0, 2]}, budget=0)
    assert list(timings.table()["n"]) == [1, 2]
    assert timings.notes[0] == "Skipped lambda at n=0: ZeroDivisionError: division by zero."


def test_it_is_an_error_when_every_point_fails():
    with pytest.raises(ExecutionError, match="unexpected keyword argument 'n'") as caught:
        wb.sweep(lambda size: size, {"n": [1, 2]})
    assert isinstance(caught.value.__cause__, TypeError)


def test_ctrl_c_keeps_what_was_measured():
    def work(n):
        if n == 3:
            raise KeyboardInterrupt

    timings = wb.sweep(work, {"n": [1, 2, 3, 4]}, budget=0)
    assert list(timings.table()["n"]) == [1, 2]
    assert timings.notes[0].startswith("Interrupted")


def test_noise_is_a_note_and_not_a_warning():
    samples = [Measurement((1.0, 2.0, 3.0)), around(1.0)]
    points = [Point("f", {"n": n}, each, 1, {}) for n, each in enumerate(samples)]
    with warnings.catch_warnings(action="error"):
        timings = Timings(Design("sweep", "f", "function", ("f",), "f"), points)
        assert "too high to conclude from 1 of 2 points" in timings.notes[0]
    assert list(timings.table()["note"]) == ["noisy: quartiles 50% apart", ""]


def test_long_work_shows_a_progress_bar_and_short_work_none(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 3600)
    wb.sweep(lambda: None, budget=0)
    assert terminal.getvalue() == ""
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    wb.sweep(lambda: None, budget=0)
    assert "sweep   0%" in terminal.getvalue()


def test_background_work_fills_in_and_can_be_waited_for():
    reached, gate = threading.Event(), threading.Event()

    def setup(n):
        if n == 2:
            reached.set()
            gate.wait()

    timings = wb.sweep(id, {"n": [1, 2]}, setup=setup, budget=0, background=True)
    reached.wait()
    assert timings.wait(timeout=0).running
    assert list(timings.table()["n"]) == [1]
    gate.set()
    assert list(timings.wait().table()["n"]) == [1, 2]
    assert not timings.running


def test_background_work_can_be_stopped():
    timings = wb.sweep(lambda n: n, {"n": range(10**5)}, budget=0.01, background=True).stop()
    assert not timings.running
    assert timings.notes[0].startswith("Interrupted")


def test_a_failure_in_the_background_is_raised_by_wait():
    timings = wb.sweep(lambda: 1 / 0, background=True)
    with pytest.raises(ExecutionError, match="ZeroDivisionError"):
        timings.wait()
    assert timings.notes[-1].startswith("Failed")


def test_points_keep_their_order_and_say_when_they_shared_a_machine():
    second_has_started = threading.Event()

    def setup(n):
        second_has_started.set() if n == 2 else second_has_started.wait()

    with ThreadPoolExecutor(2) as pool:
        timings = wb.sweep(id, {"n": [1, 2]}, setup=setup, budget=0, executor=pool)
    assert list(timings.table()["n"]) == [1, 2]
    assert "at the same time on one machine" in timings.notes[0]


def test_a_function_that_cannot_travel_is_a_clear_error():
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        pytest.raises(ExecutionError, match=r"The executor could not run a point.*(pickle|local)"),
    ):
        wb.sweep(lambda: None, executor=pool)


def test_points_run_on_a_dask_cluster_and_record_its_machine():
    from distributed import Client, LocalCluster

    def pretend():
        import platform

        platform.node = lambda: "worker"

    def elsewhere(n, home=os.getpid()):  # noqa: B008
        assert os.getpid() != home

    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        client.run(pretend)
        there = {"executor": client.get_executor(), "budget": 0}
        results = [
            wb.sweep(wb.example("digits"), {"batch": [2, 1]}, **there),
            wb.sweep(elsewhere, {"n": [1, 2]}, **there),
            wb.benchmark("reduction", sizes=[10, 100], **there),
        ]
        with pytest.raises(InputError, match=r"client.get_executor\(\)"):
            wb.sweep(elsewhere, executor=client)
    assert list(results[0].table()["batch"]) == [2, 1]
    for timings in results:
        assert list(timings.table()["machine"]) == ["worker"] * 2


@pytest.mark.parametrize(
    ("subject", "options", "message"),
    [
        (RELU, {"dims": {"lenght": [1]}}, "no input dimension named 'lenght'"),
        (RELU, {"dims": {"length": [4, -1]}}, "whole number"),
        (RELU, {"dims": {"length": []}}, "no values"),
        (RELU, {"dims": [1, 2]}, "by name"),
        (RELU, {"setup": 3}, "setup must be a function"),
        (RELU, {"budget": -1}, "budget"),
        ({"f": 3}, {}, "a Model, a function or a dictionary"),
        (id, {"backends": ["numpy", "cupy"]}, "one backend"),
    ],
)
def test_bad_arguments_are_named(subject, options, message):
    with pytest.raises(InputError, match=message):
        wb.sweep(wb.parse(subject) if subject is RELU else subject, **options)
