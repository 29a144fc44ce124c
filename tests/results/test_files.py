import csv
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import workbench as wb
from tests.support.results import AWKWARD, dot_timings, made_up_profile
from workbench.errors import InputError, LoadError, SaveError

# These files are never to be changed or made again: every release must open them.
SAVED = Path(__file__).parent / "saved"


def saved(result, path):
    result.save(path)
    return path


def test_version_1_of_timings_opens():
    timings = wb.load_results(SAVED / "timings-1.json")
    row = timings.table().iloc[-1]
    assert row[["backend", "size", "machine"]].tolist() == ["cupy", 10**6, "example"]
    assert row[["seconds", "gflop_per_second", "speedup"]].tolist() == pytest.approx([0.005, 40, 4])
    assert "does not fit" in timings.notes[0]
    assert timings.plot().axes[0].get_xlabel() == "size"


def test_version_1_of_a_profile_opens_with_its_graph():
    profile = wb.load_results(SAVED / "profile-1.json")
    assert profile.total_seconds == 0.01
    assert profile.table().loc["/body/dense/MatMul", "seconds"] == pytest.approx(0.0045)
    assert profile.ceilings.ridge == 10
    assert "4.5 ms" in profile.show().explorer.to_svg()


@pytest.mark.parametrize("make", [dot_timings, made_up_profile])
def test_results_survive_json_and_pickle(make, tmp_path):
    result = make()
    for copy in (
        wb.load_results(saved(result, tmp_path / "r.json")),
        pickle.loads(pickle.dumps(result)),
    ):
        assert copy.to_dict() == result.to_dict()
        assert_frame_equal(copy.table(), result.table())


def test_a_saved_profile_has_the_graph_but_no_large_weights(tmp_path):
    graph = wb.Graph()
    weight = graph.add_initializer("w", np.random.default_rng(0).random((256, 256), np.float32))
    product = graph.add_node("MatMul", [graph.add_input("x", "float32", ("n", 256)), weight])
    graph.add_output(product.outputs[0])
    path = saved(wb.Model(graph).profile(np.ones((7, 256)), budget=0), tmp_path / "p.json")
    assert path.stat().st_size < 10_000
    assert "7×256" in wb.load_results(path).show().explorer.to_svg()


def test_sweeps_from_several_files_are_overlaid(tmp_path):
    paths = [
        saved(dot_timings(("numpy",)), tmp_path / "laptop.json"),
        saved(dot_timings(), tmp_path / "server.json"),
    ]
    table = wb.load_results(*paths).table()
    assert table.groupby("backend")["speedup"].mean().to_dict() == pytest.approx(
        {"numpy (laptop)": 1, "numpy (server)": 1, "cupy (server)": 4}
    )
    assert wb.load_results(paths[0], paths[0]).table()["backend"].nunique() == 2


def test_two_saved_profiles_are_set_side_by_side(tmp_path):
    before = saved(made_up_profile(), tmp_path / "before.json")
    after = saved(made_up_profile(scale=2), tmp_path / "after.json")
    assert wb.load_results(before, after).summary.startswith("before is 2 times as fast as after")


def test_unlike_results_are_not_overlaid(tmp_path):
    by_n, by_m = (saved(wb.sweep(dict, {n: 1}, budget=0), tmp_path / f"{n}.json") for n in "nm")
    for others, message in [
        ([by_m], "same dimensions"),
        ([SAVED / "timings-1.json"], "one kind"),
        ([SAVED / "profile-1.json"], "two profiles"),
    ]:
        with pytest.raises(InputError, match=message):
            wb.load_results(by_n, *others)


@pytest.mark.parametrize("name", [AWKWARD, "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1"])
def test_a_name_cannot_become_a_formula(name, tmp_path):
    results = (
        made_up_profile(softmax=name),
        dot_timings((name,)),
        wb.sweep(dict, {name: name}, budget=0),
    )
    for result in results:
        with saved(result, tmp_path / "r.csv").open(newline="", encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert f"'{name}" in cells
        assert name not in cells


def test_csv_has_the_figures_of_the_table(tmp_path):
    rows = list(csv.DictReader(dot_timings().to_csv().splitlines()))
    assert [float(row["seconds"]) for row in rows] == list(dot_timings().table()["seconds"])


def test_a_trace_has_an_event_for_each_call_in_microseconds(tmp_path):
    made_up_profile(softmax=AWKWARD).save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"] == [
        ("fused", 0, 6000),
        ("ReorderOutput", 6000, 1000),
        (AWKWARD, 7000, 3000),
    ]
    with pytest.raises(LoadError, match="Perfetto"):
        wb.load_results(tmp_path / "trace.json")


def test_json_that_is_for_other_programs_says_so(tmp_path):
    model = wb.example("chain")
    results = {"report": model.analyze(), "comparison": wb.compare(model, model, [1.0, 2.0])}
    for name, result in results.items():
        with pytest.raises(LoadError, match=f"benchmark or sweep.*workbench.{name}.*json.load"):
            wb.load_results(saved(result, tmp_path / "r.json"))


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "r.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SaveError, match="No space left"):
        dot_timings().save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["missing/r.json", "."])
def test_a_place_that_cannot_be_written_is_named(name, tmp_path):
    with pytest.raises(SaveError, match="Cannot write"):
        dot_timings().save(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (b"", "not JSON"),
        (b"\xff\xfe\x00", "not JSON"),
        (b"backend,size\n", "not JSON"),
        (b"[1]", "not a saved profile"),
        (b'{"format": []}', "not a saved profile"),
        (b'{"format": "workbench.timings", "version": 99}', "version 99.*Upgrade"),
        (b'{"format": "workbench.profile", "version": 1}', "damaged: it lacks 'model'"),
    ],
)
def test_a_file_that_holds_no_results_says_so(content, message, tmp_path):
    if content is not None:
        (tmp_path / "r.json").write_bytes(content)
    with pytest.raises(LoadError, match=message):
        wb.load_results(tmp_path / "r.json")


@pytest.mark.parametrize("name", ["timings-1.json", "profile-1.json"])
def test_a_damaged_field_is_refused_or_does_no_harm(name, tmp_path):
    def places(item):
        keys = (
            item if isinstance(item, dict) else range(1) if item and isinstance(item, list) else ()
        )
        for key in keys:
            yield item, key
            yield from places(item[key])

    data, refused = json.loads((SAVED / name).read_text()), 0
    for holder, key in list(places(data)):
        whole = holder[key]
        for holder[key] in (None, "text", [], 0):
            (tmp_path / name).write_text(json.dumps(data))
            try:
                result = wb.load_results(tmp_path / name)
            except LoadError:
                refused += 1
            else:
                assert str(result)
                assert result.to_csv()
        holder[key] = whole
    assert refused > 30
