import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import workbench as wb
from tests.support.rounding import FLOAT, FORMS, SCALES, X, model_of, pair, rounded
from tests.support.variants import batch, blamed, chain, network, peak_bytes, relative_error, scaled
from workbench.comparison.replay import Replay
from workbench.errors import InputError

SUM = "[faint] f = Mul(x, a) [loud] g = Mul(x, b) [sum] y = Add(f, g)"
MODEL = chain(SUM, weights="float a = {0.01}, float b = {0.99}")
OTHER = scaled(MODEL, a=1.5, b=1.02)


def effects(*arguments, **options):
    return wb.compare(*arguments, effects=True, **options)


def test_a_large_error_that_nothing_depends_on_ranks_below_a_small_one():
    plain, diff = wb.compare(MODEL, OTHER), effects(MODEL, OTHER)
    assert (plain.worst.name, diff.worst.name) == ("faint", "loud")
    assert "Local error is not effect" in plain.verdict
    assert "effect" not in plain.table()
    assert "that of Mul 'loud', which alone puts them off by 1.98%" in diff.verdict
    assert "not effect" not in diff.verdict
    assert diff.verdict.index("'loud'") < diff.verdict.index("first at Mul 'faint'")
    table = diff.table()
    assert list(table.index) == ["loud", "faint", "sum"]
    assert list(table.effect) == pytest.approx([0.0198, 0.005, 0], rel=1e-3)
    assert list(table.local_error) == list(plain.table().local_error[table.index])


def test_a_layer_is_named_where_the_name_of_the_node_hides_it():
    assert "Layer" not in str(effects(MODEL, OTHER))
    model = MODEL.copy()
    scopes = "['', 'head', 'head.gain', 'mul']"
    model.graph.node("loud").metadata["pkg.torch.onnx.name_scopes"] = scopes
    diff = effects(model, OTHER)
    assert "that of Mul 'loud' in '/head/gain', which" in diff.verdict
    assert "loud   /head/gain  Mul" in str(diff)
    assert "/head/gain" in wb.mend(model, OTHER, model.sample_inputs(), error=0.01)._repr_html_()


def test_the_effect_is_in_every_table_text_and_colour():
    diff = effects(MODEL, OTHER)
    for by in ("value", "layer", "op"):
        assert diff.table(by=by).effect.iloc[0] == pytest.approx(0.0198, rel=1e-3)
    assert json.loads(json.dumps(diff.to_dict()))["values"][0]["effect"] > 0.019
    assert "Effect" in str(diff)
    assert "Effect" in diff._repr_html_()
    assert diff.overlay().values == diff.overlay("effect").values == dict(diff.table().effect)
    assert diff.overlay("local").values["faint"] == pytest.approx(0.5, rel=1e-3)
    with pytest.raises(InputError, match="effects=True"):
        wb.compare(MODEL, OTHER).overlay("effect")


@pytest.mark.parametrize("backend", ["numpy", "onnxruntime"])
def test_it_is_the_error_of_a_model_with_that_fault_alone_over_all_feeds(backend):
    model, factors = network(), {"w0": 1.1, "w1": 0.97, "w2": 1.02}
    feeds = [batch(seed, rows=seed + 1) for seed in range(3)]
    table = effects(model, scaled(model, **factors), iter(feeds), backend=backend).table()
    whole = {"x": np.concatenate([feed["x"] for feed in feeds])}
    for index, (name, factor) in enumerate(factors.items()):
        alone = scaled(model, **{name: factor})
        outputs = (m.run(whole, backend="onnxruntime")["a2"] for m in (alone, model))
        expected = pytest.approx(relative_error(*outputs), rel=1e-3)
        assert table.effect[f"/layer{index}/MatMul"] == expected


@pytest.mark.parametrize("form", FORMS)
def test_the_effect_of_a_rounding_is_the_same_in_both_forms(form):
    x, table = X["x"], effects(model_of(FLOAT), model_of(FORMS[form]), X).table()
    expected = [relative_error(y, x) for y in (rounded(np.sqrt(x), 0.25) ** 2, rounded(x, 1 / 64))]
    assert list(table.effect) == pytest.approx([*expected, 0], rel=1e-3)


def test_a_reader_that_stays_in_float_is_replayed_without_the_rounding():
    body = "[a] h = Sqrt(x) {} [b] k = Neg({}) [c] y = Sum(k, h, h)"
    diff = effects(model_of(body.format("", "h")), model_of(body.format(pair("h", "d"), "d")), X)
    h = np.sqrt(X["x"])
    expected = relative_error(2 * h - rounded(h, 0.25), h)
    assert diff.table().effect["a"] == pytest.approx(expected, rel=1e-3)
    assert diff.table().effect["a"] == pytest.approx(diff.table().total_error["c"], rel=1e-3)


def test_a_branch_counts_only_for_the_feeds_that_take_it():
    model = chain(
        "y = If(c) <then_branch = t () => (float[N] p) { [inside] p = Mul(x, a) },"
        "else_branch = e () => (float[N] q) { q = Neg(x) }>",
        inputs="float[N] x, bool c",
        weights="float a = {1}",
    )
    feeds = [{"x": [3.0], "c": True}, {"x": [4.0], "c": False}]
    table = effects(model, scaled(model, a=1.5), feeds).table(by="value")
    assert list(table.effect[["p", "q", "y"]]) == pytest.approx([1.5 / 5, 0, 0])


def test_a_loop_is_one_piece_and_the_effects_inside_it_are_unknown():
    model = chain(
        "[loop] y = Loop(n, go, x) <body = b (int64 i, bool c, float[N] s) => (bool d, float[N] t)"
        "{ d = Identity(c) [inside] t = Mul(s, a) }>",
        weights="float a = {1}, int64 n = {3}, bool go = {1}",
    )
    diff = effects(model, scaled(model, a=1.1))
    table = diff.table(by="value")
    assert table.effect["y"] == pytest.approx(1.1**3 - 1, rel=1e-3)
    assert np.isnan(table.effect["t"])
    assert "The effect of 2 values is unknown. Inside a loop" in diff.notes[0]
    assert "unknown" in str(diff).splitlines()[-1]


def test_a_result_that_breaks_the_reference_has_an_infinite_effect():
    weights = "int64 a = {1}, float[2] w = {1, 2}"
    model = chain("[pick] i = Add(x, a) y = Gather(w, i)", inputs="int64[N] x", weights=weights)
    diff = effects(model, scaled(model, a=9), {"x": [0]})
    assert blamed(diff) == ("pick", "pick")
    assert diff.table().effect["pick"] == np.inf


def test_float16_rounding_has_an_effect_on_a_float32_reference():
    model = network()
    table = effects(model, model.to_float16(), batch()).table()
    assert table.effect.between(1e-5, 5e-3).all()


def test_workers_find_the_same_effects():
    feeds = [{"x": [1.0 + seed, 2]} for seed in range(3)]
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        diff = effects(MODEL, OTHER, feeds, executor=pool)
    assert diff.to_dict() == effects(MODEL, OTHER, feeds).to_dict()


def test_memory_does_not_grow_with_the_feeds():
    size = 1 << 18

    def peak(count):
        feeds = (np.ones((size // 32, 8), np.float32) for _ in range(count))
        return peak_bytes(lambda: effects(model, scaled(model, w0=1.1, w1=1.1), feeds))

    model = network()
    peak(1)
    assert peak(24) < peak(3) + 2 * size


def test_an_interrupt_keeps_the_effects_that_are_measured(monkeypatch):
    calls, replay = [], Replay.outputs_with

    def once(*arguments):
        if calls:
            raise KeyboardInterrupt
        calls.append(1)
        return replay(*arguments)

    monkeypatch.setattr(Replay, "outputs_with", once)
    diff = effects(MODEL, OTHER)
    assert diff.table().effect["faint"] == pytest.approx(0.005, rel=1e-3)
    assert np.isnan(diff.table().effect["loud"])
    assert diff.notes[0].startswith("Interrupted")
    assert "largest known effect" in diff.verdict


def test_a_recording_cannot_be_replayed():
    recording = {"x": np.ones(2, np.float32), "y": np.full(2, 5, np.float32)}
    assert "effect" not in wb.compare(recording, MODEL).verdict
    with pytest.raises(InputError, match="a module or a recording"):
        effects(recording, MODEL)


@pytest.mark.parametrize(("gain", "is_tipped"), [(1.0000002, True), (1.5, False)])
def test_effects_of_a_tipped_rounding_come_with_a_warning(gain, is_tipped):
    """0.125 is half a step, which rounds to 0, and anything more rounds to 1."""
    body = f"h = Mul(x, gain) {pair('h', 'y')}"
    models = [model_of(body, f"{SCALES}, float gain = {{{each}}}") for each in (1.0, gain)]
    x = np.full((4, 8), 0.125, np.float32)
    diff = wb.compare(*models, x, effects=True)
    assert not diff.agrees
    assert any("happened to tip" in warning for warning in diff.warnings) == is_tipped
    assert not wb.compare(*models, x).warnings
