"""The Python side of the debugger's panel."""

import gc
import threading
import weakref

import numpy as np
import pytest

import workbench as wb
from tests.runtime.test_long_sequences import X, appending
from tests.support.browser import ask, words
from tests.support.pictures import Drawn, stack
from workbench.errors import ExecutionError
from workbench.widgets.panels import debugger as debugger_module

PRODUCT = """g (float[2,2] x) => (y) <float[2,2] w = {5, 6, 7, 8}> {
    [product] p = MatMul(x, w)
    [root] r = Sqrt(p)
    [negate] y = Neg(r)
}"""


def use_card(panel, action, card, **arguments):
    ask(panel, action, version=panel._content["version"], card=card, **arguments)
    return panel._content


def heading(view):
    return words(view._front.inspector._content["heading"])


def cards(view):
    return [(card["role"], card["name"]) for card in view._front.inspector._content["cards"]]


@pytest.fixture
def view():
    return wb.parse(PRODUCT).debug([[1, 2], [3, -4]]).show()


def test_the_inspector_shows_the_next_steps_outputs_without_moving(view):
    output, x, w = view._front.inspector._content["cards"]
    assert view.debugger.position == 0
    assert [card["role"] for card in (output, x, w)] == ["output", "input", "weight"]
    assert output["numbers"] == [["19", "22"], ["-13", "-14"]]
    assert x["figures"] == {
        "min": "-4", "max": "3", "mean": "0.5", "std": "2.693", "NaN": "0", "Inf": "0",
    }  # fmt: skip


def test_picking_an_output_marks_its_sources_and_works_the_sum(view):
    content = use_card(view._front.inspector, "pick", 0, row=0, column=1)
    assert content["remark"] == "p[0,1] = 1 × 6 + 2 × 8 = 22"
    marked = [card["marked"] for card in content["cards"]]
    assert marked == [[(0, 1)], [(0, 0), (0, 1)], [(0, 1), (1, 1)]]


def test_python_and_the_browser_move_the_same_debugger(view):
    view.debugger.step()
    assert view._front.transport.state["position"] == 1
    assert view._front.inspector._content["cards"][0]["figures"]["NaN"] == "2"
    ask(view._front.transport, "move", name="step", count=2)
    assert view.debugger.done
    assert "ended" in view._front.inspector._content["heading"]


def test_a_flood_of_steps_in_a_cell_is_drawn_when_the_cell_ends(view, monkeypatch):
    from IPython.core.events import EventManager, available_events

    class Shell:
        events = EventManager(None, available_events)

    monkeypatch.setattr(debugger_module, "get_ipython", Shell)
    view._quiet_until = np.inf
    view.debugger.step()
    view.debugger.step()
    assert view._front.transport.state["position"] == 0
    Shell.events.trigger("post_execute")
    assert view._front.transport.state["position"] == 2


def test_playing_and_continuing_stop_at_a_breakpoint_on_the_selection(view):
    view.selected = "negate"
    ask(view._front.transport, "toggle_breakpoint")
    assert [ask(view._front.transport, "advance", is_playing=True) for _ in range(2)] == [
        True,
        False,
    ]
    ask(view._front.transport, "goto", position=0)
    while ask(view._front.transport, "advance", is_playing=False):
        pass
    assert view.debugger.path == "negate"
    assert "Breakpoint" in view._front.inspector._content["heading"]
    ask(view._front.transport, "toggle_breakpoint")
    assert view.debugger.breakpoints == []


def test_selecting_a_node_that_has_run_shows_its_tensors(view):
    view.debugger.finish()
    view.selected = "product"
    assert view._front.inspector._content["cards"][0]["name"] == "p"
    assert view.debugger.done


def test_a_failure_is_shown_with_the_inputs_of_its_node():
    model = wb.parse("g (int64[1] i) => (y) <float[2] t = {5, 6}> { j = Neg(i) y = Gather(t, j) }")
    view = model.debug([-7]).show()
    ask(view._front.transport, "move", name="finish")
    assert "out of range" in view._front.inspector._content["heading"]
    assert view._front.inspector._content["cards"][1]["numbers"] == [["7"]]


def test_the_slider_may_overshoot_a_loop_whose_length_is_not_known():
    view = wb.example("loop").debug([4.0]).show()
    ask(view._front.transport, "goto", position=500)
    assert (view.debugger.done, view._front.transport.error) == (True, "")


def test_a_closed_view_stops_following(view):
    debugger, transport = view.debugger, view._front.transport
    view.close()
    debugger.step()
    assert transport.state["position"] == 0


def test_names_stay_text_in_every_display():
    graph, name = wb.Graph(), "<img src=x onerror=alert(1)>"
    x = graph.add_input(name, "float32", (1,))
    graph.add_output(graph.add_node("Log", [x], name=name, outputs=[name + "!"]).outputs[0])
    finding = wb.Model(graph).find_nan([-1])
    view = finding.show()
    displays = [finding._repr_html_(), view._repr_mimebundle_()[0]["text/html"]]
    for markup in [*displays, view._front.inspector._content["heading"]]:
        assert "<img src=x" not in markup
        assert "&lt;img" in markup


def test_a_later_node_says_so_and_its_button_runs_through_it(view):
    view.selected = "root"
    assert (heading(view), cards(view)) == ("Not run yet Sqrt root Run through it", [])
    ask(view, "tell_panel", action="run_through")
    assert view.debugger.position == 2
    assert cards(view) == [("output", "r"), ("input", "p")]


def test_an_input_and_an_output_show_themselves(view):
    view.selected = "x"
    assert cards(view) == [("input", "x")]
    view.selected = "y"
    assert heading(view).startswith("Not run yet")
    ask(view, "tell_panel", action="run_through")
    assert cards(view) == [("output", "y")]


def test_a_layer_shows_what_enters_and_leaves_it():
    model = stack()
    view = model.debug(model.sample_inputs()).show()
    piece = model.extract("/body/block.1")
    view.selected = "/body/block.1"
    assert (heading(view).startswith("Not run yet"), cards(view)) == (True, [])
    ask(view, "tell_panel", action="run_through")
    assert heading(view) == "Has run Layer /body/block.1"
    assert cards(view) == [("output", *piece.output_names), ("input", *piece.input_names)]


def test_a_branch_that_was_not_taken_offers_no_button():
    model = wb.parse("""g (bool c, float[1] x) => (float[1] y) { y = If(c) <
        then_branch = a () => (float[1] p) { [taken] p = Neg(x) },
        else_branch = b () => (float[1] q) { [other] q = Abs(x) }> }""")
    view = model.debug({"c": True, "x": [1.0]}).show()
    view.selected = "other"
    ask(view, "tell_panel", action="run_through")
    assert heading(view) == "Does not run with these inputs Abs other"


def test_an_assigned_value_shows_its_new_data_everywhere(view):
    view.debugger.step()
    view.selected = "product"
    view.debugger["p"] = 4
    card = view._front.inspector._content["cards"][0]
    assert (card["role"], card["numbers"]) == ("assigned", [["4", "4"], ["4", "4"]])
    assert view.debugger.explain("p", (0, 1)).text == "p[0,1] = 4, as assigned at step 1"
    view.debugger.undo()
    assert view.debugger.explain("p", (0, 1)).text.endswith("= 22")


def test_the_selected_node_answers_every_click(view):
    view.debugger.step()
    product = Drawn(view._scene["svg"]).box("product").id
    ask(view, "select", target=product)
    ask(view._front.transport, "toggle_breakpoint")
    assert cards(view)[0] == ("output", "p")
    view.debugger.step()
    assert (cards(view)[0], view.selected) == (("output", "y"), None)
    ask(view, "select", target=product)
    assert cards(view)[0] == ("output", "p")


def test_a_failed_step_is_told_from_a_healthy_one():
    model = wb.parse("g (int64[1] i) => (y) <float[2] t = {5, 6}> { y = Gather(t, i) }")
    debugger = model.debug([7])
    view = debugger.show()
    assert heading(view).startswith("Will fail")
    with pytest.raises(ExecutionError):
        debugger.step()
    assert heading(view).startswith("Failed")
    assert "out of range" in repr(debugger)
    assert "out of range" in debugger._repr_html_()
    debugger["i"] = [1]
    assert (heading(view)[:4], "fail" in repr(debugger)) == ("Next", False)


def test_a_loop_shows_its_iteration_and_what_it_carries():
    debugger = wb.parse("""g (float[1] x) => (float[1] y) <int64 n = {9}, bool go = {1}> {
        [loop] y = Loop(n, go, x) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] s) {
            d = Identity(c)  [double] s = Add(a, a) }> }""").debug([1.0])
    view = debugger.show()

    def carried():
        found = view._front.inspector._content["cards"]
        return [card["numbers"] for card in found if card["role"] == "carried"]

    debugger.run_to("loop[3]/double")
    assert (view._front.transport.state["place"], carried()) == ("iteration 3 of loop", [[["8"]]])
    debugger.step()
    assert view._front.transport.state["place"] == "after iteration 3 of loop"
    assert carried() == [[["16"]]]


def test_a_long_sequence_is_shown():
    debugger = appending().debug(X)
    debugger.run_to("loop[80]/append")
    view = debugger.show()
    assert "80 items" in debugger._repr_html_()
    assert (view.error, view._front.inspector._content["cards"][0]["text"]) == ("", "81 items")


def test_a_move_does_not_wait_for_a_click_that_waits_for_it(view):
    with view._lock:
        mover = threading.Thread(target=view.debugger.step)
        mover.start()
        mover.join(30)
        assert not mover.is_alive()


def test_the_sliders_thumb_never_moves_back_in_a_loop():
    view, shares = wb.example("loop").debug([4.0]).show(), []
    while not view.debugger.done:
        view.debugger.step()
        state = view._front.transport.state
        shares.append(state["position"] / state["extent"])
    assert (shares, shares[-1]) == (sorted(set(shares)), 1)


def test_old_views_let_their_debuggers_go_and_make_them_again():
    model, views, debuggers = wb.parse(PRODUCT), [], []
    for number in range(3):
        views.append(model.debug([[1, 2], [3, 4]]).show())
        views[-1].debugger.step()
        views[-1].debugger["p"] = number**2
        views[-1].debugger.add_breakpoint("negate")
        debuggers.append(weakref.ref(views[-1].debugger))
    gc.collect()
    assert [each() is not None for each in debuggers] == [False, False, True]
    ask(views[1]._front.transport, "advance", is_playing=False)
    assert (views[1].debugger.path, views[1].debugger["r"].max()) == ("negate", 1)


def test_a_debugger_that_the_user_keeps_stays_the_same(view):
    kept = view.debugger
    wb.parse(PRODUCT).debug([[1, 2], [3, 4]]).show()
    kept.step()
    assert (view.debugger, view._front.transport.state["position"]) == (kept, 1)
