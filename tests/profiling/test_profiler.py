"""Profiles of the workbench's own executor, and what holds on every backend."""

import itertools
import time

import numpy as np
import pytest

import workbench as wb
from tests.support.results import registered
from workbench.backends import Backend
from workbench.errors import ExecutionError, InputError

BACKENDS = ["numpy", "onnxruntime"]

DENSE = """g (float[2, 3] x) => (float[8] y) <float[3, 4] w = {1,2,3,4,5,6,7,8,9,10,11,12}> {
    ["/a/neg"] minus = Neg(w)
    ["/a/product"] p = MatMul(x, minus)
    ["/b/tanh"] t = Tanh(p)
    ["/b/shape"] s = Constant<value_ints = [8]>()
    ["/b/flat"] y = Reshape(t, s)
}"""

CALLS = """<ir_version: 10, opset_import: ["" : 21, "my" : 1]>
g (float[64] x, bool flag) => (float[64] y) {
    [first] a = my.Wave(x)
    [second] b = my.Wave(a)
    [choice] y = If(flag) <
        then_branch = yes () => (float[64] p) { [taken] p = Exp(b) },
        else_branch = no () => (float[64] q) { [other] q = Tanh(b) }
    >
}
<domain: "my", opset_import: ["" : 21]>
Wave (u) => (w) { [sine] v = Sin(u) [cosine] w = Cos(v) }"""


@pytest.fixture
def ticking(monkeypatch):
    """Each step of a watched run takes exactly one second."""
    ticks = itertools.count()
    monkeypatch.setattr(Backend, "mark", lambda self: next(ticks))


def test_a_slow_operator_comes_out_on_top():
    with registered("Tanh", lambda xp, x: time.sleep(0.05) or x):
        profile = wb.parse(DENSE).profile(budget=0)
    assert profile.table().index[0] == "/b/tanh"
    assert profile.table(by="op").index[0] == "Tanh"
    assert profile.table(by="layer")["seconds"].idxmax() == "/b"
    assert profile.total_seconds >= 0.05
    assert profile.summary[1].startswith("Tanh '/b/tanh' takes")
    assert "bound by overhead" in profile.summary[1]


def test_time_stands_beside_flops_and_bytes(ticking):
    profile = wb.parse(DENSE).profile(budget=0)
    row = profile.table().loc["/a/product"]
    assert (row["seconds"], row["flops"], row["bytes"]) == (1, 2 * 2 * 3 * 4, 4 * (6 + 12 + 8))
    assert (row["gflop_per_second"], row["gb_per_second"]) == pytest.approx((48e-9, 104e-9))
    assert (profile.backend, row["runs_on"], row["layer"]) == ("numpy", "numpy", "/a")


@pytest.mark.parametrize("backend", BACKENDS)
def test_constant_nodes_are_folded_and_views_move_no_bytes(backend):
    table = wb.parse(DENSE).profile(backend=backend, budget=0).table()
    assert (
        table.loc[["/a/neg", "/b/shape"], ["status", "seconds"]].to_numpy().tolist()
        == [["folded", 0]] * 2
    )
    assert table.loc["/b/flat", ["status", "bytes"]].tolist() == ["ran", 0]


def test_steps_in_a_loop_count_once_each(ticking):
    profile = wb.example("loop").profile(budget=0)
    seconds = profile.table()["seconds"]
    assert seconds["divide"] == 6
    assert seconds["loop"] == 7  # It decides before each of six rounds, and once more.
    assert seconds.sum() == 6 * 5 + 7 == len(profile.data.timeline)
    for by in ("op", "layer", "kernel"):
        assert profile.table(by)["seconds"].sum() == seconds.sum()


def test_stalls_are_shared_out_and_do_not_put_a_node_on_top(monkeypatch):
    # The marks of a run: its start, its inputs, and three steps, of which one stalls for 6 s.
    runs = itertools.cycle([[0, 0, 7, 2, 3], [0, 0, 1, 8, 3], [0, 0, 1, 2, 9]])
    times = itertools.accumulate(itertools.chain.from_iterable(runs))
    monkeypatch.setattr(Backend, "mark", lambda self: next(times))
    seconds = wb.parse(DENSE).profile(budget=0).table()["seconds"]
    assert seconds[["/a/product", "/b/tanh", "/b/flat"]].tolist() == [2, 4, 6]


@pytest.mark.parametrize("backend", BACKENDS)
def test_nodes_of_functions_and_branches_have_rows_of_their_own(backend):
    x = {"x": np.ones(64, np.float32), "flag": True}
    table = wb.parse(CALLS).profile(x, backend=backend, budget=0).table()
    assert sorted(table.index) == ["choice", "cosine", "first", "other", "second", "sine", "taken"]
    assert table.loc[["sine", "cosine", "taken", "other"], "calls"].tolist() == [2, 2, 1, 0]
    assert table.loc["other", "status"] == "not run"
    assert table.loc["sine", "bytes"] == 2 * 2 * 64 * 4


@pytest.mark.parametrize("backend", BACKENDS)
def test_empty_repeated_and_awkward_names_get_a_row_each(backend):
    graph = wb.Graph()
    value = graph.add_input('in"put\\', "float32", (4,))
    for name in ["", "", "same", "same", 'quo"te\\\n', "@n0@", "(same)"]:
        (value,) = graph.add_node("Sin", [value], name=name).outputs
    graph.add_output(value)
    model = wb.Model(graph)
    table = model.profile(backend=backend, budget=0).table()
    assert sorted(table.index) == sorted(model.program.labels().values())
    assert list(table["calls"]) == [1] * 7


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_model_that_does_nothing_has_a_profile(backend, tmp_path):
    graph = wb.Graph()
    graph.add_output(graph.add_input("x", "float32", (1,)))
    profile = wb.Model(graph).profile(backend=backend, budget=0)
    assert profile.table().empty
    assert profile.total_seconds > 0
    profile.save(tmp_path / "profile.json")
    assert str(wb.load_results(tmp_path / "profile.json")) == str(profile)


def test_unknown_work_stays_unknown():
    text = (
        '<ir_version: 10, opset_import: ["my" : 1]> g (float[2] x) => (float[2] y) {y = my.Own(x)}'
    )
    with registered("Own", lambda xp, x: x + 1, domain="my"):
        profile = wb.parse(text).profile(budget=0)
    assert profile.table()["flops"].isna().all()
    assert "Its work is unknown" in profile.summary[1]


def test_a_profile_outlives_edits_of_its_model():
    model = wb.parse(DENSE)
    profile = model.profile(budget=0)
    model.graph.node("/b/tanh").name = "renamed"
    assert "/b/tanh" in profile.table().index
    assert profile.program.graph.node("/b/tanh").op_type == "Tanh"


def test_ctrl_c_keeps_the_runs_that_were_finished():
    calls = itertools.count()

    def slow(xp, x):
        if next(calls) == 8:  # the last of a survey, two warm-ups and three runs of each kind
            raise KeyboardInterrupt
        time.sleep(0.001)
        return x

    with registered("Tanh", slow):
        profile = wb.parse(DENSE).profile(budget=0)
    assert profile.notes[0].startswith("Interrupted")
    assert profile.table().loc["/b/tanh", "seconds"] >= 0.001


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_failure_names_the_users_own_node(backend):
    model = wb.parse("g (float[2] x, int64[1] i) => (float[1] y) { [pick] y = Gather(x, i) }")
    with pytest.raises(ExecutionError, match="'pick'"):
        model.profile({"x": [1, 2], "i": [5]}, backend=backend)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "tensorrt"}, "no backend named"),
        ({"budget": "long"}, "budget"),
        ({"inputs": {"z": 1}}, "not an input"),
        ({"inputs": np.ones(3), "backend": "onnxruntime"}, "has shape"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        wb.parse(DENSE).profile(**options)


def test_a_node_with_a_body_counts_a_call_each_time_that_it_runs():
    table = wb.example("loop").profile(budget=0).table()
    assert table.loc[["loop", "divide"], "calls"].tolist() == [1, 6]
