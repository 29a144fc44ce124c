"""The Python side of the debugger's view and of the tensor inspector."""

import base64
import json

import numpy as np
import pytest

import workbench as wb
from workbench.widgets import debugger as debugger_module
from workbench.widgets.tensors import TensorPanel

PRODUCT = """g (float[2,2] x) => (y) <float[2,2] w = {5, 6, 7, 8}> {
    [product] p = MatMul(x, w)
    [root] r = Sqrt(p)
    [negate] y = Neg(r)
}"""


def ask(widget, action, **arguments):
    replies = []
    widget.send = replies.append
    widget._handle_custom_msg({"id": 1, "action": action, "arguments": arguments}, [])
    return replies.pop()["result"]


def use_card(panel, action, card, **arguments):
    ask(panel, action, version=panel._content["version"], card=card, **arguments)
    return panel._content


def levels(card):
    codes = np.frombuffer(base64.b64decode(card["map"]["levels"]), np.uint8)
    return codes.reshape(card["map"]["size"])


@pytest.fixture
def view():
    return wb.parse(PRODUCT).debug([[1, 2], [3, -4]]).show()


def test_the_inspector_shows_the_next_steps_outputs_without_moving(view):
    output, x, w = view._panel._content["cards"]
    assert view.debugger.position == 0
    assert [card["role"] for card in (output, x, w)] == ["output", "input", "weight"]
    assert output["numbers"] == [["19", "22"], ["-13", "-14"]]
    assert x["figures"] == {
        "min": "-4", "max": "3", "mean": "0.5", "std": "2.693", "NaN": "0", "Inf": "0",
    }  # fmt: skip


def test_picking_an_output_marks_its_sources_and_works_the_sum(view):
    content = use_card(view._panel, "pick", 0, row=0, column=1)
    assert content["remark"] == "p[0,1] = 1 × 6 + 2 × 8 = 22"
    marked = [card["marked"] for card in content["cards"]]
    assert marked == [[(0, 1)], [(0, 0), (0, 1)], [(0, 1), (1, 1)]]


def test_python_and_the_browser_move_the_same_debugger(view):
    view.debugger.step()
    assert view._controls.state["position"] == 1
    assert view._panel._content["cards"][0]["figures"]["NaN"] == "2"
    ask(view._controls, "move", name="step", count=2)
    assert view.debugger.done
    assert "ended" in view._panel._content["heading"]


def test_a_flood_of_steps_in_a_cell_is_drawn_when_the_cell_ends(view, monkeypatch):
    from IPython.core.events import EventManager, available_events

    class Shell:
        events = EventManager(None, available_events)

    monkeypatch.setattr(debugger_module, "get_ipython", Shell)
    view._quiet_until = np.inf
    view.debugger.step()
    view.debugger.step()
    assert view._controls.state["position"] == 0
    Shell.events.trigger("post_execute")
    assert view._controls.state["position"] == 2


def test_playing_and_continuing_stop_at_a_breakpoint_on_the_selection(view):
    view._explorer.selected = "negate"
    ask(view._controls, "toggle_breakpoint")
    assert [ask(view._controls, "advance", is_playing=True) for _ in range(2)] == [True, False]
    ask(view._controls, "goto", position=0)
    while ask(view._controls, "advance", is_playing=False):
        pass
    assert view.debugger.path == "negate"
    assert "Breakpoint" in view._panel._content["heading"]
    ask(view._controls, "toggle_breakpoint")
    assert view.debugger.breakpoints == []


def test_selecting_a_node_that_has_run_shows_its_tensors(view):
    view.debugger.finish()
    view._explorer.selected = "product"
    assert view._panel._content["cards"][0]["name"] == "p"
    assert view.debugger.done


def test_a_failure_is_shown_with_the_inputs_of_its_node():
    model = wb.parse("g (int64[1] i) => (y) <float[2] t = {5, 6}> { j = Neg(i) y = Gather(t, j) }")
    view = model.debug([-7]).show()
    ask(view._controls, "move", name="finish")
    assert "out of range" in view._panel._content["heading"]
    assert view._panel._content["cards"][1]["numbers"] == [["7"]]


def test_the_slider_may_overshoot_a_loop_whose_length_is_not_known():
    view = wb.example("loop").debug([4.0]).show()
    ask(view._controls, "goto", position=500)
    assert (view.debugger.done, view._controls.error) == (True, "")


def test_a_closed_view_stops_following(view):
    view.close()
    view.debugger.step()
    assert view._controls.state["position"] == 0


def test_names_stay_text_in_every_display():
    graph, name = wb.Graph(), "<img src=x onerror=alert(1)>"
    x = graph.add_input(name, "float32", (1,))
    graph.add_output(graph.add_node("Log", [x], name=name, outputs=[name + "!"]).outputs[0])
    finding = wb.Model(graph).find_nan([-1])
    view = finding.show()
    displays = [finding._repr_html_(), view._repr_mimebundle_()["text/html"]]
    for markup in [*displays, view._panel._content["heading"]]:
        assert "<img" not in markup
        assert "&lt;img" in markup


def test_a_large_tensor_is_sent_small_and_keeps_its_lone_nan_and_outlier():
    x = np.ones((2, 1000, 2000), np.float32)
    x[1, 999, 5], x[1, 500, 1999] = np.nan, -50
    panel = TensorPanel()
    panel.inspect([("input", "x", x)])
    content = use_card(panel, "turn", 0, rows=1, columns=2, index=[1, 0, 0])
    assert len(json.dumps(content, allow_nan=False)) < 20_000
    cells = levels(content["cards"][0])
    (nan,), (outlier,) = np.argwhere(cells == 255).tolist(), np.argwhere(cells == 0).tolist()
    picks = [use_card(panel, "pick", 0, row=r, column=c)["remark"] for r, c in (nan, outlier)]
    assert picks == ["x[1,999,5] = NaN", "x[1,500,1999] = -50"]


def test_any_two_axes_can_be_the_rows_and_columns():
    x, panel = np.arange(24).reshape(2, 3, 4), TensorPanel()
    panel.inspect([("input", "x", x)])
    (card,) = use_card(panel, "turn", 0, rows=2, columns=0, index=[0, 1, 0])["cards"]
    assert card["numbers"] == x[:, 1].T.astype(str).tolist()
    use_card(panel, "turn", 0, rows=2, columns=2, index=[0, 0, 0])
    assert "two axes" in panel.error


def test_linked_tensors_turn_and_are_picked_together():
    x, panel = np.arange(8).reshape(2, 2, 2), TensorPanel(linked=True)
    panel.inspect([("left", "x", x), ("right", "x", -x)])
    use_card(panel, "turn", 0, rows=1, columns=2, index=[1, 0, 0])
    remark = use_card(panel, "pick", 1, row=0, column=1)["remark"]
    assert remark == "left[1,0,1] = 5 · right[1,0,1] = -5"


def test_values_that_are_no_plain_tensors_are_shown():
    panel = TensorPanel()
    values = [[np.array(True)], None, np.zeros((0, 3)), np.array(["a", "b"], object), {"k": 1.0}]
    panel.inspect([("input", "v", value) for value in values])
    assert [(card["type"], card.get("numbers")) for card in panel._content["cards"]] == [
        ("sequence<bool[...]>", None),
        ("bool[]", [["True"]]),
        ("nothing", None),
        ("float64[0,3]", None),
        ("string[2]", [["'a'", "'b'"]]),
        ("map<?, ?>", None),
    ]
