"""Charts and static HTML of benchmarks and profiles."""

import re
import sys
import warnings
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

import workbench as wb
from tests.support.results import AWKWARD, MACHINE, around, dot_timings, made_up_profile
from tests.support.variants import chain
from workbench.bench import Timings
from workbench.bench.grid import Design, Point
from workbench.errors import InputError
from workbench.profiling import Profile
from workbench.profiling.data import Span
from workbench.render.charts import INK, chart, figure_to_svg, plain
from workbench.render.profiling.lanes import typical_run
from workbench.timing import Ceilings, Measurement


def dots(figure, curve):
    lines = figure.axes[0].lines
    return [tuple(x.get_xydata()[0]) for x in lines if f"{x.get_gid()}".startswith(f"dot-{curve}-")]


def texts(figure):
    root = ElementTree.fromstring(figure_to_svg(figure))
    return [element.text for element in root.iter() if element.tag.endswith("text")]


def sweep_of(*places):
    points = [Point("f", at, around(1.0), 1, MACHINE) for at in places]
    return Timings(Design("sweep", "f", "function", ("f",), "f"), points)


@pytest.mark.parametrize(
    ("metric", "value", "label"),
    [
        ("time", 0.005, "time of one call"),
        ("throughput", 40, "throughput (GFLOP/s)"),
        ("speedup", 4, "speed-up over numpy"),
    ],
)
def test_curves_are_log_log_with_labelled_axes(metric, value, label):
    figure = dot_timings().plot(metric)
    (axes,) = figure.axes
    assert isinstance(figure, Figure)
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("size", label)
    assert dots(figure, 1)[-1] == pytest.approx((10**6, value))


def test_the_band_lies_between_the_quartiles_and_ticks_have_units():
    figure = dot_timings().plot()
    corners = figure.axes[0].collections[0].get_paths()[0].vertices
    assert sorted({y for x, y in corners if x == 10**6}) == pytest.approx([0.019, 0.021])
    assert {"1 ms", "10⁶", "numpy", "cupy"} <= set(texts(figure))


def test_published_figures_are_per_call_labelled_and_never_in_the_table():
    timings = dot_timings()
    figure = timings.plot(published=True)
    assert dots(figure, 2)[-1] == pytest.approx((10**8, 0.245101 / 3))
    assert "Cumo on a V100 (published, not measured)" in texts(figure)
    assert set(timings.table()["backend"]) == {"numpy", "cupy"}
    added = wb.benchmark("elementwise", sizes=[10], budget=0).plot("throughput", published=True)
    assert dots(added, 1)[-1] == pytest.approx((10**8, 1.2 / (0.449699 / 100)))


def test_the_finest_dimension_is_the_axis_and_the_others_make_curves():
    timings = sweep_of(*({"n": n, "k": k, "fixed": 5} for n in (1, 2, 4) for k in (8, 16)))
    assert timings.plot().axes[0].get_xlabel() == "n"
    assert [text.get_text() for text in timings.plot().legends[0].texts] == ["k=8", "k=16"]
    assert [x for x, _ in dots(timings.plot(x="k"), 0)] == [8, 16]


@pytest.mark.parametrize(
    ("places", "shown"),
    [
        ([], "Nothing to show yet"),
        ([{}], "1 s"),
        ([{"n": 7}], "7"),
        ([{"n": 0}, {"n": 5}], "0"),
        ([{"model": "vit"}, {"model": "piper"}], "piper"),
    ],
)
def test_any_grid_can_be_drawn(places, shown):
    with warnings.catch_warnings(action="error"):
        assert shown in texts(sweep_of(*places).plot())


def test_bars_are_the_slowest_first_and_say_what_is_left_out():
    (axes,) = made_up_profile().plot(top=2).axes
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([0.0045, 0.003])
    assert axes.get_yticklabels()[0].get_text() == "/body/dense/MatMul"
    assert axes.get_xlabel() == "time in one run; 2 more nodes take 25%"


def test_two_profiles_get_a_pair_of_bars_for_each_row():
    (axes,) = made_up_profile().compare(made_up_profile(scale=2)).plot(top=1).axes
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([0.0045, 0.009])


def test_the_roofline_has_each_kernel_below_the_ceilings_of_its_own_machine():
    (axes,) = made_up_profile().roofline().axes
    slope, ridge, end = axes.lines[0].get_xydata().tolist()
    assert (slope[1] / slope[0], *ridge, end[1]) == pytest.approx((10, 10, 100, 100))
    assert axes.collections[0].get_offsets().ravel().tolist() == pytest.approx(
        [75, 50, 1 / 15, 1 / 3]
    )
    assert "Left out: 1 kernel (10%)" in axes.get_title("left")


def test_the_list_of_the_slowest_lies_below_every_dot_of_the_roofline():
    figure = made_up_profile().roofline()
    figure.draw_without_rendering()
    (axes,) = figure.axes
    (listed,) = (text for text in axes.texts if text.get_text().startswith("Slowest"))
    dots = axes.transData.transform(axes.collections[0].get_offsets())
    assert listed.get_window_extent().y1 < dots[:, 1].min()


def test_every_chart_of_a_real_profile_can_be_drawn():
    profile = wb.example("transformer").profile(budget=0)
    with warnings.catch_warnings(action="error"):
        assert "Without arithmetic" in texts(profile.roofline())
        for by in ("op", "layer", "kernel"):
            assert any(text.startswith("transformer on numpy") for text in texts(profile.plot(by)))


def test_names_stay_text_in_charts_and_in_html():
    profile, timings = made_up_profile(softmax=AWKWARD), dot_timings((AWKWARD, "_private"))
    pair = profile.compare(profile)
    for figure in profile.plot(), profile.roofline(), pair.plot("node"), timings.plot("speedup"):
        assert any(AWKWARD.replace("\n", " ") in text for text in texts(figure))
    assert "_private" in texts(timings.plot())
    for result in profile, timings:
        assert "&lt;img" in result._repr_html_()
        assert "<img" not in result._repr_html_()
    assert "within the noise" in pair._repr_html_()


def test_every_chart_carries_the_warning_about_noise():
    quiet = made_up_profile()
    noisy = Profile(replace(quiet.data, total=Measurement((0.004, 0.006, 0.01, 0.02, 0.04))), None)
    pair, timings = quiet.compare(noisy), dot_timings()
    for figure in noisy.plot(), noisy.roofline(), pair.plot():
        assert any("Do not conclude" in text for text in texts(figure))
        figure.draw_without_rendering()
        parts = figure.texts[-1], figure.legends[0], figure.axes[0].xaxis.label
        warning, legend, label = (part.get_window_extent() for part in parts)
        assert 0 <= warning.y0 < warning.y1 <= legend.y0 < legend.y1 <= label.y0
    assert "Do not conclude" in pair._repr_html_()
    assert not any("Do not conclude" in text for text in texts(quiet.plot()))
    timings.points = (replace(timings.points[0], measurement=noisy.data.total),)
    assert any("The noise is too high" in text for text in texts(timings.plot()))


def test_a_curve_without_its_baseline_is_named_in_the_chart_of_speedups():
    timings = dot_timings()
    timings.points = timings.points[1:]
    assert any("cupy has no speed-up at size=10,000:" in t for t in texts(timings.plot("speedup")))


def test_the_timeline_has_the_times_of_the_bars_and_not_those_of_a_stalled_run():
    stalled = Span(0, 0, 0.006), Span(1, 0.05, 0.09), Span(2, 0.06, 0.001), Span(2, 0.07, 0.03)
    spans = typical_run(replace(made_up_profile().data, timeline=stalled))
    milliseconds = [1000 * time for _, *times in spans for time in times]
    assert milliseconds == pytest.approx([0, 6, 6, 1 + 3, 7, 1.5, 8.5, 1.5])


def test_the_roofline_has_a_roof_for_each_type():
    ceilings = Ceilings(100e9, 10e9, {"int8": 400e9})
    figure = Profile(replace(made_up_profile().data, ceilings=ceilings), None).roofline()
    assert figure.axes[0].lines[1].get_xydata()[1].tolist() == [40, 400]
    assert "int8 product: 400 GFLOP/s" in texts(figure)


def test_a_figure_shows_itself_and_leaves_no_state_behind():
    import matplotlib

    before = dict(matplotlib.rcParams)
    assert dot_timings().plot()._repr_svg_().startswith("<svg")
    assert dict(matplotlib.rcParams) == before
    pyplot = sys.modules.get("matplotlib.pyplot")
    assert pyplot is None or pyplot.get_fignums() == []


def test_a_bare_figure_turns_dark_with_the_page_and_styles_only_itself():
    style = ElementTree.fromstring(dot_timings().plot()._repr_svg_())[-1].text
    assert style.startswith("@media (prefers-color-scheme: dark)")
    assert style.count("svg:root ") == style.count("!important") > 0


def test_a_themed_svg_follows_jupyterlab_and_styles_nothing_around_it():
    with chart() as (figure, axes):
        axes.set_title(plain(f'style="fill: {INK}"'))
    svg = figure_to_svg(figure, themed=True)
    assert "var(--jp-ui-font-color1" in svg
    assert f'style="fill: {INK}"</text>' in svg.replace("&quot;", '"')
    assert not re.search("<style", svg)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: dot_timings().plot("latency"), "no metric named"),
        (lambda: dot_timings().plot(x="n"), "no dimension named"),
        (lambda: sweep_of({}).plot(published=True), "only for elementwise"),
        (lambda: made_up_profile().plot(top=0), "number of bars"),
    ],
)
def test_bad_arguments_are_named(draw, message):
    with pytest.raises(InputError, match=message):
        draw()


def test_the_charts_of_other_results_carry_their_warnings_whole():
    model = chain("y = Sqrt(x)")
    diff = wb.compare(model, model, {"x": [-1.0, 4.0]})
    gen = wb.example("writer").generate("Once", max_tokens=2)
    gen.notes = ("The times are noisy. " * 12 + "Do not conclude.",)
    for result in diff, gen:
        assert result.notes[0] in " ".join(texts(result.plot()))
