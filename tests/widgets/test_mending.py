import math

import pytest
from playwright.sync_api import expect

import workbench as wb
from tests.support import narrowing
from tests.support.narrowing import WEAK, feeds_for
from tests.support.variants import chain
from workbench.render.charts import figure_to_svg

SETUP = """
import workbench as wb
model = wb.example("digits")
other = model.copy()
weight = other.graph.value("conv2.weight")
weight.tensor = weight.tensor.numpy().round()
view = wb.mend(model, other, model.sample_inputs()).show()
view
"""


@pytest.fixture(scope="module")
def models():
    reference = narrowing.perceptron()
    return reference, narrowing.dynamic(reference), feeds_for(reference, 2)


@pytest.fixture(scope="module")
def fix(models):
    return wb.mend(*models, error=0.1)


def points(figure):
    return {line.get_label(): line.get_xydata().tolist() for line in figure.axes[0].lines}


def test_the_chart_has_each_model_at_its_size_and_error(models, fix):
    drawn = points(fix.plot())
    for label, model in (("Other", models[1]), ("Mended", fix.model)):
        size = sum(value.tensor.nbytes for value in model.graph.initializers)
        error = narrowing.error_in_onnxruntime(models[0], model, models[2])
        assert drawn[label] == [[size, pytest.approx(error)]]
    assert drawn["Reference"][0][0] == 5 * (32 * 32 + 32) * 4
    assert drawn["Asked for"][0][1] == 0.1


def test_the_chart_warns_about_its_errors_and_not_about_times(fix):
    (warning,) = fix.plot().texts
    assert warning.get_text().startswith("The choice rests on 2 feeds")
    assert "time" not in warning.get_text()


def test_the_errors_of_the_chart_keep_to_one_notation():
    reference, other = (chain("y = Mul(x, k)", weights=f"float k = {{{k}}}") for k in (1, 1.001))
    figure = wb.mend(reference, other, feeds_for(reference), error=1e-5).plot()
    labels = {tick.get_text() for tick in figure.axes[0].get_yticklabels()}
    assert {"0.001%", "0.01%"} <= labels
    assert not any("e-" in label for label in labels)


@pytest.mark.parametrize("metric", [None, lambda a, b: abs(a["y"] - b["y"]).max()])
def test_the_chart_has_a_place_for_no_error_and_an_infinite_one(metric):
    reference, other = (chain(f"y = {op}(x)") for op in ("Abs", "Log"))
    fix = wb.mend(reference, other, feeds_for(reference), metric=metric)
    assert (fix.figures["other"].error, fix.error) == (math.inf, 0)
    axes = fix.plot().axes[0]
    ticks = {tick.get_position()[1]: tick.get_text() for tick in axes.get_yticklabels()}
    drawn = points(axes.figure)
    assert [ticks[drawn[label][0][1]] for label in ("Other", "Mended")] == ["∞", "0"]


def test_names_stay_text():
    reference, other = (chain(f"y = {op}(x)") for op in ("Abs", "Neg"))
    next(iter(reference.graph.nodes)).name = "<script>"
    card = wb.mend(reference, other, feeds_for(reference))._repr_html_()
    assert "<script>" not in card
    assert "&lt;script&gt;" in card


def test_the_view_paints_what_was_restored_and_says_why(models, fix):
    assert list(fix.overlay().on(models[0].program).values) == [models[0].graph.node(WEAK)]
    view = fix.show()
    assert view.selected == WEAK
    assert "moves the outputs by" in view._selection["answers"]["Restored"][1]
    view.selected = "/layer0/MatMul"
    assert "as in the other model" in view._selection["answers"]["Restored"][1]


def test_a_model_that_needed_nothing_is_shown_too(models):
    fix = wb.mend(*models, error=100)
    assert fix.show().selected is None
    assert "Asked for" in figure_to_svg(fix.plot())
    assert "Nothing needed restoring" in fix._repr_html_()


def test_in_jupyterlab_the_verdict_and_the_reason_appear(lab):
    notebook = lab.run([SETUP], width=1280, height=720)
    expect(notebook.output(0).get_by_text("Restoring 1 node").last).to_be_visible()
    expect(notebook.output(0).get_by_text("alone moves the outputs").last).to_be_visible()
    assert notebook.errors == []
