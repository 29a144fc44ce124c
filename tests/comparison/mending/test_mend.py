import json
import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from tests.support import narrowing
from tests.support.narrowing import WEAK, error_in_onnxruntime, feeds_for, perceptron
from tests.support.residual import residual_network
from tests.support.variants import chain, parse
from workbench.comparison.mending import wording
from workbench.comparison.mending.judge import Judge
from workbench.errors import InputError
from workbench.timing import Measurement

TOOLS = {
    "qdq": narrowing.static,
    "qoperator": lambda model, feeds, **options: narrowing.static(
        model, feeds, "QOperator", **options
    ),
    "dynamic": lambda model, _, **options: narrowing.dynamic(model, **options),
}


@pytest.fixture(scope="module")
def reference():
    return perceptron()


@pytest.fixture(scope="module")
def feeds(reference):
    return feeds_for(reference)


@pytest.fixture(scope="module")
def int8(reference, feeds):
    return narrowing.static(reference, feeds)


@pytest.fixture(scope="module")
def fix(reference, int8, feeds):
    return wb.mend(reference, int8, feeds, error=0.1)


def largest_difference(expected, actual):
    return np.abs(actual["y"] - expected["y"]).max()


class TestFinding:
    @pytest.mark.parametrize("tool", TOOLS)
    def test_only_the_weak_node_is_restored(self, reference, feeds, tool):
        other = TOOLS[tool](reference, feeds)
        fix = wb.mend(reference, other, feeds, error=0.1)
        assert fix.restored == [WEAK]
        assert fix.reached
        assert fix.error == pytest.approx(error_in_onnxruntime(reference, fix.model, feeds))
        assert fix.error < 0.1 < 0.5 < error_in_onnxruntime(reference, other, feeds)
        assert fix.figures["mended"].narrow_share == 4 / 5
        names = [value.name for value in fix.model.graph.initializers]
        assert [name for name in names if name.startswith(f"{WEAK}.weight")] == [f"{WEAK}.weight"]
        weights = (model.graph.value(f"{WEAK}.weight").tensor for model in (fix.model, reference))
        assert next(weights) is next(weights)

    @pytest.mark.parametrize("tool", TOOLS)
    def test_a_quantizer_takes_the_names(self, reference, feeds, fix, tool):
        again = TOOLS[tool](reference, feeds, nodes_to_exclude=fix.restored)
        assert error_in_onnxruntime(reference, again, feeds) < 0.1

    @pytest.mark.parametrize("form", ["QOperator", "QDQ"])
    def test_four_bits_of_a_later_opset(self, reference, feeds, form):
        other = narrowing.four_bit(reference, form)
        fix = wb.mend(reference, other, feeds, error=0.3)
        assert fix.restored == [WEAK]
        assert error_in_onnxruntime(reference, fix.model, feeds) < 0.3

    @pytest.mark.parametrize("form", ["QDQ", "QOperator"])
    def test_a_coarse_tensor_brings_back_its_node_and_its_reader(self, form):
        reference = perceptron(outlier=0)
        for name, place, number in [("/layer1/Add", 5, 500), ("/layer2/MatMul", 5, 0)]:
            weight = reference.graph.value(f"{name}.weight")
            data = weight.tensor.numpy().copy()
            data[place] = number  # a huge activation that nothing reads
            weight.tensor = data
        feeds = feeds_for(reference)
        fix = wb.mend(reference, narrowing.static(reference, feeds, form), feeds, error=0.1)
        assert fix.restored == ["/layer1/Add", "/layer1/Relu", "/layer2/MatMul"]
        assert error_in_onnxruntime(reference, fix.model, feeds) < 0.1
        assert "It reads '/layer1/Relu_out'" in fix.table().loc["/layer2/MatMul", "reason"]

    @pytest.mark.parametrize("keeps_io", [True, False])
    def test_an_overflow_of_float16_that_onnxruntime_hides(self, keeps_io):
        reference = chain(
            "[mix] a = MatMul(x, w) [square] b = Mul(a, a) [root] c = Sqrt(b) y = MatMul(c, v)",
            "float[N,2] y",
            "float[N,2] x",
            "float[2,2] w = {900, 1, 2, 800}, float[2,2] v = {0.1, 0.2, 0.3, 0.4}",
        )
        feeds = feeds_for(reference)
        half = narrowing.foreign_float16(reference, keep_io_types=keeps_io)
        fix = wb.mend(reference, half, feeds, error=0.01)
        assert fix.figures["other"].error == np.inf
        assert fix.restored == ["square", "root"]
        assert fix.figures["mended"].narrow_share == 1
        assert any("The times are a CPU's" in note for note in fix.notes)
        assert "breaks the outputs" in fix.table().loc["square", "reason"]
        given = {"x": feeds[0]["x"].astype(half.graph.inputs[0].dtype)}
        for (result,) in (fix.model.run(given).values(), *narrowing.run_alone(fix.model, [given])):
            assert result.dtype == half.graph.outputs[0].dtype
            np.testing.assert_allclose(result, reference.run(feeds[0])["y"], rtol=0.01)

    def test_a_float16_value_that_only_just_fits_is_restored_for_other_inputs(self):
        body = "[weak] a = %s(x) [up] b = Mul(a, k) [down] c = Div(b, k) [sound] y = Sin(c)"
        reference, other = (chain(body % op, weights="float k = {60000}") for op in ("Abs", "Neg"))
        half = narrowing.foreign_float16(other, keep_io_types=True, max_finite_val=65504)
        fix = wb.mend(reference, half, {"x": np.float32([0.5, 1])})
        assert fix.restored == ["weak", "up", "down"]
        assert "Its result reaches 60000" in fix.table().loc["up", "reason"]
        np.testing.assert_allclose(fix.model.run(np.float32([2]))["y"], np.sin(2), rtol=0.01)

    def test_a_weak_node_inside_a_loop(self):
        text = """g (float[N] x) => (float[N] y) <int64 n = {3}, bool go = {1}> {
            [loop] y = Loop(n, go, x) <body = b (int64 i, bool c, float[N] s)
            => (bool d, float[N] t) {
                d = Identity(c) [weak] u = %s(s) [sound] t = Sin(u) }> }"""
        reference, other = parse(text % "Abs"), parse(text % "Neg")
        fix = wb.mend(reference, other, feeds_for(reference))
        assert (fix.restored, fix.error) == (["weak"], 0)

    def test_functions_of_one_name_that_differ(self):
        text = """g (float[N] x) => (float[N] y) { [call] h = local.F(x) [last] y = Sin(h) }
            <domain: "local", opset_import: ["": 21]> F (a) => (b) { [inner] b = %s(a) }"""
        reference, other = parse(text % "Abs"), parse(text % "Neg")
        feeds = feeds_for(reference)
        assert error_in_onnxruntime(reference, wb.mend(reference, other, feeds).model, feeds) == 0

    def test_a_name_that_means_something_else_is_no_seam(self):
        """The other model has moved a factor from one node to the next, as SmoothQuant does."""
        weights = "float a = {%s}, float b = {%s}, float c = {%s}"
        body = "[one] h = Mul(x, a) [two] k = %s(h, b) [three] y = Mul(k, c)"
        reference = chain(body % "Mul", weights=weights % (2, 3, 5))
        other = chain(body % "Div", weights=weights % (12, 2, 6))
        assert wb.mend(reference, other, feeds_for(reference)).restored == ["three"]

    def test_nothing_is_restored_when_nothing_is_needed(self, reference, int8, feeds):
        fix = wb.mend(reference, int8, feeds, error=100)
        assert (fix.restored, len(fix.table())) == ([], 0)
        assert fix.model.to_onnx().graph == int8.to_onnx().graph
        assert fix.verdict.startswith("Nothing needed restoring")

    def test_the_two_models_stay_as_they_were(self, reference, int8, feeds):
        before = reference.to_onnx(), int8.to_onnx()
        wb.mend(reference, int8, feeds[0], error=0.1)
        assert (reference.to_onnx(), int8.to_onnx()) == before

    def test_a_mended_model_is_mended_further(self, reference, feeds, fix):
        further = wb.mend(reference, fix.model, feeds, error=fix.error * 0.8)
        assert error_in_onnxruntime(reference, further.model, feeds) <= fix.error * 0.8
        assert 0 < further.figures["mended"].narrow_share <= 4 / 5


class TestMetric:
    def test_its_mean_is_the_error(self, reference, int8, feeds):
        fix = wb.mend(reference, int8, feeds, metric=largest_difference, error=0.5)
        runs = (narrowing.run_alone(model, feeds) for model in (reference, fix.model))
        largest = [np.abs(b - a).max() for (a,), (b,) in zip(*runs, strict=True)]
        assert fix.error == pytest.approx(np.mean(largest))
        assert fix.restored == [WEAK]

    def test_it_decides_what_matters(self):
        body = (
            "[wide] boxes = Mul(x, a) [small] scores = Mul(x, b) y = Concat<axis=0>(boxes, scores)"
        )
        reference = chain(body, "float[M] y", weights="float a = {500}, float b = {1}")
        other = chain(body, "float[M] y", weights="float a = {510}, float b = {2}")
        feeds = feeds_for(reference)

        def score_error(expected, actual):
            return np.abs(actual["y"][8:] - expected["y"][8:]).max()

        assert wb.mend(reference, other, feeds, error=0.01).restored == ["wide"]
        assert wb.mend(reference, other, feeds, metric=score_error).restored == ["small"]

    def test_one_that_moves_in_steps_and_writes_to_its_arguments(self, reference, int8, feeds):
        def is_far(expected, actual):
            expected["y"] -= actual["y"]
            return np.abs(expected["y"]).max() > 1

        fix = wb.mend(reference, int8, feeds, metric=is_far, error=0)
        assert (fix.restored, fix.error) == ([WEAK], 0)

    def test_an_error_that_cannot_be_reached_is_said(self, reference, int8, feeds):
        with pytest.warns(wb.WorkbenchWarning, match="cannot be reached"):
            fix = wb.mend(
                reference, int8, feeds, metric=lambda *both: max(largest_difference(*both), 0.6)
            )
        assert not fix.reached
        assert (fix.restored, fix.error) == ([WEAK], pytest.approx(0.6))
        assert "cannot be reached" in str(fix)
        assert "cannot be reached" in fix._repr_html_()

    def test_an_error_that_only_the_reference_meets_is_said(self, reference, int8, feeds):
        fix = wb.mend(reference, int8, feeds, error=1e-9)
        assert "cannot be reached while any node stays narrow" in fix.verdict
        assert fix.figures["mended"].narrow_share == 0


class TestRunning:
    def test_an_interrupt_keeps_the_best_so_far(self, reference, int8, feeds, monkeypatch):
        attempt, seen = Judge.attempt, []

        def interrupted(judge, **options):
            if seen:
                raise KeyboardInterrupt
            seen.append(attempt(judge, **options))
            return seen[0]

        monkeypatch.setattr(Judge, "attempt", interrupted)
        fix = wb.mend(reference, int8, feeds, error=0.001)
        assert WEAK in fix.restored
        assert fix.error == pytest.approx(error_in_onnxruntime(reference, fix.model, feeds))
        assert not fix.reached
        assert fix.verdict.startswith("Interrupted before the 0.1% asked for was reached")
        assert fix.figures["mended"].time is None

    @pytest.mark.parametrize(
        "pool",
        [
            lambda: ThreadPoolExecutor(3),
            lambda: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")),
        ],
    )
    def test_workers_change_no_result(self, reference, int8, feeds, pool):
        alone = wb.mend(reference, int8, feeds, error=0.035)
        with pool() as executor:
            spread = wb.mend(reference, int8, feeds, error=0.035, executor=executor)
        assert len(alone.restored) > 1
        assert (spread.restored, spread.attempts) == (alone.restored, alone.attempts)

    def test_memory_does_not_grow_with_the_feeds(self):
        body = "[weak] h = %s(x) y = Expand(h, size)"
        models = [
            chain(body % op, "float[M,N] y", weights="int64[2] size = {256, 1}")
            for op in ("Abs", "Neg")
        ]

        def peak(count):
            feeds = feeds_for(models[0], count, rows=256)
            tracemalloc.start()
            try:
                wb.mend(*models, feeds)
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

        peak(1)
        one_output = 256 * 256 * 4
        assert peak(48) - peak(8) < 4 * one_output

    def test_a_loader_may_reuse_its_buffer(self, reference, int8, feeds, fix):
        def loader(buffer):
            for feed in feeds:
                buffer[...] = feed["x"]
                yield {"x": buffer}

        again = wb.mend(reference, int8, loader(np.empty_like(feeds[0]["x"])), error=0.1)
        assert again.error == fix.error

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"error": -1}, "from 0 up"),
            ({"error": "5%"}, "from 0 up"),
            ({"error": float("nan")}, "from 0 up"),
            ({"metric": "top1"}, "takes a function"),
            ({"metric": lambda expected, actual: actual["y"]}, "one number"),
            ({"executor": 4}, "concurrent.futures"),
            ({"feeds": []}, "no feeds"),
            ({"feeds": None}, "real inputs"),
            ({"feeds": [{"z": 1}]}, "'z' is not an input"),
            ({"other": "int8.onnx"}, "Expected a Model"),
            ({"other": perceptron().extract("/layer2")}, "same inputs and outputs"),
        ],
    )
    def test_mistakes_are_named(self, reference, int8, feeds, options, message):
        with pytest.raises(InputError, match=message):
            wb.mend(reference, **{"other": int8, "feeds": feeds, **options})


class TestResult:
    def test_the_table_gives_the_effect_and_the_cost(self, reference, feeds, fix):
        row = fix.table().loc[WEAK]
        only_weak = narrowing.static(reference, feeds, nodes_to_quantize=[WEAK])
        assert row["effect"] == pytest.approx(
            error_in_onnxruntime(reference, only_weak, feeds), rel=0.05
        )
        assert row["macs"] == 8 * 32 * 32
        assert row["added_bytes"] == pytest.approx(3 * 32 * 32, abs=16)
        assert fix.table(by="layer").loc["/layer2", "total_nodes"] == 1

    def test_added_weights_count_for_the_conv_and_not_for_its_relu(self):
        model = residual_network()
        feeds = [model.sample_inputs()]
        table = wb.mend(model, narrowing.static(model, feeds), feeds, error=0).table()
        assert table.loc[table["op"] == "Relu", "added_bytes"].tolist() == [0, 0, 0]
        weight = model.graph.node("first").inputs[1].tensor
        assert table.loc["first", "added_bytes"] == pytest.approx(3 * weight.size, abs=32)

    def test_swapped_models_get_a_note(self, reference, int8, feeds, fix):
        assert "swapped" in " ".join(wb.mend(int8, reference, feeds, error=100).notes)
        assert "swapped" not in " ".join(fix.notes)

    def test_the_verdict_tells_what_the_weights_gain(self, fix):
        before, after = (fix.figures[name].weight_bytes / 1024 for name in ("other", "mended"))
        assert fix.verdict.endswith(f"The weights grow from {before:.2f} KiB to {after:.2f} KiB.")

    def test_it_is_saved_and_pickled(self, fix, feeds, tmp_path):
        fix.save(tmp_path / "fix.json")
        data = json.loads((tmp_path / "fix.json").read_text())
        assert (data["format"], data["restored"]) == ("workbench.mending", [WEAK])
        assert all(figures["time"]["seconds"] > 0 for figures in data["figures"].values())
        twin = pickle.loads(pickle.dumps(fix))
        assert str(twin) == str(fix)
        np.testing.assert_array_equal(twin.model.run(feeds[0])["y"], fix.model.run(feeds[0])["y"])

    @pytest.mark.parametrize(
        ("samples", "sentence"),
        [
            ((1, 1, 1), "2.00 times as fast as the float32 reference: 1 s against 2 s."),
            ((3, 3, 3), "no faster than the float32 reference, but 1.50 times as slow: 3 s"),
            ((1, 2, 4), "no faster than the float32 reference: 2 s against 2 s, though these"),
            ((1, 1.5, 4), "the runs vary too much to tell: 1.5 s against 2 s, though these"),
        ],
    )
    def test_speed_is_told_plainly(self, reference, int8, feeds, monkeypatch, samples, sentence):
        times = {"reference": Measurement((2, 2, 2)), "mended": Measurement(samples)}
        monkeypatch.setattr("workbench.comparison.mending.driver.time_models", lambda *_: times)
        fix = wb.mend(reference, int8, feeds, error=100)
        assert sentence in fix.speed
        assert any("noisy" in note for note in fix.notes) == ("though" in sentence)
        assert ("(noisy)" in str(fix)) == ("though" in sentence)

    def test_a_share_is_never_rounded_to_all_or_nothing(self):
        shares = map(wording.format_share, [0, 1e-6, 0.99999, 1, None])
        assert list(shares) == ["0%", "0.1%", "99.9%", "100%", "unknown"]
