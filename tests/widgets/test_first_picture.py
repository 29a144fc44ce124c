"""The first picture fits its room at a size that can be read, whatever the graph."""

import itertools

import numpy as np
import pytest

import workbench as wb
from tests.support.browser import ask
from tests.support.pictures import Drawn, chain, fan, stack

SMALLEST_READABLE = 0.45  # as in lettering.js


def scale(view, width=650, height=450):
    size = view._scene["size"]
    return min(width / size[0], height / size[1])


def titles(view):
    return Drawn(view._scene["svg"]).titles


def many_ports(count):
    graph = wb.Graph("ports")
    for name in ("abcdefgh"[index] * 30 for index in range(count)):
        value = graph.add_input(name, "float32", (4,))
        graph.add_output(graph.add_node("Neg", [value], outputs=[name.upper()]).results[0])
    return wb.Model(graph)


@pytest.mark.parametrize(
    ("make", "count"),
    [(chain, 20), (chain, 60), (chain, 130), (chain, 600), (fan, 25), (fan, 120), (many_ports, 8)],
)
def test_any_graph_fits_and_then_fits_a_smaller_room(make, count):
    model = make(count)
    view = model.show()
    assert scale(view) >= SMALLEST_READABLE
    ask(view, "make_room", width=400, height=200)
    assert scale(view, 400, 200) >= SMALLEST_READABLE
    view.selected = list(model.graph.nodes)[count // 2]
    assert "Neg" in [title.split()[0] for title in titles(view)]
    assert not view.error


def test_a_chain_keeps_its_nodes_and_its_edges_and_reads_from_left_to_right():
    model = chain(30)
    view = model.show()
    drawing = view._picture.drawing()
    assert titles(view).count("Neg") == 30
    assert len(drawing.layout.routes) == 31
    places = [drawing.layout.rects[box.id] for box in drawing.diagram.boxes]
    middles = [(round(x + width / 2, -1), y) for x, y, width, _ in places]
    assert middles == sorted(middles)
    assert 1 < len({x for x, _ in middles}) < 6
    assert "constraint" not in model.to_graphviz().source


def stages():
    """Like ResNet, it has nearly all of its boxes in one frame."""
    graph = wb.Graph()
    value = graph.add_input("x", "float32", (4,))
    layers = ["net/stem", *(f"net/body/{name}" for name in "abcd"), "net/pool", "head"]
    for layer in layers:
        for index in range(5):
            (value,) = graph.add_node("Neg", [value], name=f"/{layer}/Neg_{index}").results
    graph.add_output(value)
    return wb.Model(graph)


@pytest.mark.parametrize("height", [180, 220, 260, 300])
def test_columns_that_cut_a_frame_still_read_in_running_order(height):
    view = stages().show()
    ask(view, "make_room", width=650, height=height)
    drawn = Drawn(view._scene["svg"])
    assert drawn.titles == ["x", "stem", *"abcd", "pool", "head", drawn.titles[-1]]
    assert len(drawn.edges) == 8
    assert "net, continued" in drawn.text
    for before, after in itertools.pairwise(box.rect for box in drawn.boxes):
        is_below = after[1] > before[3] and after[0] < before[2] and before[0] < after[2]
        assert is_below or after[0] > before[2]


def test_an_opened_layer_ends_the_columns_and_closing_it_brings_them_back():
    view = stages().show()
    ask(view, "make_room", width=650, height=260)
    first = view._scene
    stem = next(box.id for box in Drawn(first["svg"]).boxes if box.lines[0] == "stem")
    ask(view, "toggle", target=stem)
    tops = [box.rect[1] for box in Drawn(view._scene["svg"]).boxes]
    assert tops == sorted(set(tops))
    ask(view, "toggle", target=stem)
    assert view._scene["svg"] == first["svg"]


def test_what_the_user_has_opened_stays():
    view = stack().show()
    view.selected = "/body/block.2/Div"
    view.selected = None
    before = view._scene
    ask(view, "make_room", width=200, height=200)
    assert view._scene == before


def test_a_debugger_opens_a_tall_layer_only_when_it_steps():
    graph = wb.Graph()
    value = graph.add_input("x", "float32", (4,))
    for index in range(80):
        name = f"/{'first' if index < 40 else 'second'}/Neg_{index}"
        (value,) = graph.add_node("Neg", [value], name=name).results
    graph.add_output(value)
    debugger = wb.Model(graph).debug(np.ones(4, np.float32))
    view = debugger.show()
    assert scale(view) >= SMALLEST_READABLE
    assert len(view._progress["current"]) == 1
    debugger.step()
    assert titles(view).count("Neg") == 40


def test_what_prepares_a_weight_is_folded_with_its_reader():
    graph = wb.Graph()
    value = graph.add_input("x", "float32", (4, 4))
    stored = [graph.add_initializer(f"w{i}", np.eye(4, dtype=np.int8)) for i in range(100)]
    for weight in [graph.add_node("Cast", [each], to=1).results[0] for each in stored]:
        (value,) = graph.add_node("MatMul", [value, weight]).results
    graph.add_output(value)
    diagram = wb.Model(graph).show()._picture.drawing().diagram
    assert len(diagram.edges) == len(diagram.boxes) - 1
