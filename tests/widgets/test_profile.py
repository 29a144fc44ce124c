"""The Python side of the widgets for profiles and timings."""

import pytest

import workbench as wb
from tests.support.results import dot_timings, made_up_profile
from workbench.errors import InputError


@pytest.fixture
def view():
    return made_up_profile().show()


def selections(view):
    return [part.selected for part in (view, view.timeline, view.bars, view.explorer)]


@pytest.mark.parametrize("name", ["/body/Relu", "/head", "/head/Identity"])
def test_a_selection_in_any_part_reaches_the_others(view, name):
    for part in (view, view.timeline, view.bars, view.explorer):
        part.selected = name
        assert selections(view) == [name] * 4
        part.selected = None
        assert selections(view) == [None] * 4


def test_a_kernel_that_belongs_to_no_node_is_selected_outside_the_graph(view):
    view.selected = "/body/Relu"
    view.bars.selected = "(ReorderOutput)"
    assert selections(view) == ["(ReorderOutput)"] * 4
    assert view._selection["id"] is None
    view.explorer.selected = "x"
    assert (view.selected, view.bars._marked, view.timeline._marked) == ("x", [], [])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("/body/Relu", "Fused with 1 other node into one FusedMatMul kernel, which takes 6 ms."),
        ("/head/Identity", "Folded away"),
        ("(ReorderOutput)", "belongs to no node"),
        ("/body", "6 ms (60.0%), of which 1.5 ms in its own nodes"),
    ],
)
def test_the_details_say_what_became_of_the_selection(view, name, words):
    view.selected = name
    assert words in view._selection["answers"]["Time"][1]


def test_a_profile_paints_its_model():
    model = wb.example("digits")
    assert "Time on numpy" in model.to_svg(color=model.profile(budget=0))


def test_both_widgets_leave_a_picture_for_static_pages(view):
    for widget in view, dot_timings().show():
        bundle = widget._repr_mimebundle_()
        data = bundle[0] if isinstance(bundle, tuple) else bundle
        assert data["image/svg+xml"].startswith("<svg")


def test_wrong_settings_are_refused_and_change_nothing(view):
    chart = dot_timings().show()
    for widget, trait in (view, "selected"), (view.bars, "by"), (chart, "metric"):
        before = getattr(widget, trait)
        with pytest.raises(InputError, match="named 'nothing'"):
            setattr(widget, trait, "nothing")
        assert getattr(widget, trait) == before
