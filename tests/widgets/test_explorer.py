"""The explorer's Python side. A `Browser` sends the messages that the real one would."""

import functools
import re
import threading

import numpy as np
import pytest

import workbench as wb
from tests.support.browser import ask
from tests.support.pictures import AWKWARD_NAMES, Drawn, awkward, chain, stack
from workbench.errors import InputError, UnknownNameError


class Browser:
    def __init__(self, explorer):
        self.explorer = explorer
        self.ask = functools.partial(ask, explorer)

    @property
    def picture(self):
        return Drawn(self.explorer._scene["svg"])

    @property
    def panel(self):
        return " ".join(re.sub(r"<.*?>", " ", self.markup.replace("<wbr>", "")).split())

    @property
    def markup(self):
        return self.explorer._selection["details"]

    def click(self, tooltip, action="select"):
        self.ask(action, target=self.picture.box(tooltip).id)

    def marked(self, state):
        ids = self.explorer._progress[state]
        return {box.tooltip for box in self.picture.boxes if box.id in ids}


@pytest.fixture
def model():
    return stack()


@pytest.fixture
def explorer(model):
    return model.show(open=False)


@pytest.fixture
def browser(explorer):
    return Browser(explorer)


class TestSelection:
    def test_setting_it_opens_the_layers_around_the_node(self, model, explorer, browser):
        explorer.selected = model.graph.node("/body/block.2/dense/MatMul")
        assert explorer.selected == "/body/block.2/dense/MatMul"
        assert explorer._selection["id"] == browser.picture.box(explorer.selected).id
        crumbs = [name for _, name, _ in explorer._selection["crumbs"]]
        assert crumbs == ["stack", "body", "block.0–3", "block.2", "dense"]

    @pytest.mark.parametrize(
        ("given", "name"),
        [
            ("body.block.1", "/body/block.1"),
            ("w1", "/body/block.1/dense/MatMul"),
            ("/body/block.1/Constant", "/body/block.1/Constant"),
            ("x", "x"),
            ("y", "y"),
            ("/", "/"),
            (None, None),
        ],
    )
    def test_it_reads_back_as_a_label_or_a_path(self, explorer, given, name):
        explorer.selected = "/head"
        explorer.selected = given
        assert (explorer.selected, explorer.error) == (name, "")

    def test_a_tensors_name_selects_the_node_that_makes_it(self, model, explorer, browser):
        explorer.selected = model.graph.node("/head/Sin").results[0].name
        assert explorer.selected == "/head/Sin"
        assert explorer._selection["id"] == browser.picture.box("/head/Sin").id

    def test_a_wrong_name_is_refused_and_changes_nothing(self, explorer):
        explorer.selected = "/head"
        with pytest.raises(UnknownNameError, match="'/head/Sin'"):
            explorer.selected = "/head/Sine"
        with pytest.raises(InputError, match="not a node of this model"):
            explorer.selected = stack().graph.node("/head/Sin")
        assert explorer.selected == "/head"

    def test_hidden_shape_arithmetic_is_shown_when_it_is_selected(self, explorer, browser):
        explorer.selected = "/head/Shape"
        assert explorer._controls["shapeArithmetic"]
        assert "Shape" in browser.picture.titles

    def test_a_click_is_observed_and_does_not_move_the_view(self, explorer, browser):
        seen = []
        explorer.observe(lambda change: seen.append(change.new), "selected")
        explorer.observe(lambda change: setattr(explorer, "selected", change.new), "selected")
        browser.click("/head")
        browser.ask("select", target=None)
        assert (seen, explorer._selection["reveals"]) == (["/head", None], 0)

    def test_a_run_of_layers_is_named_by_the_layer_around_it(self, explorer, browser):
        browser.click("/body", "toggle")
        browser.click("block.0–3")
        assert explorer.selected == "/body"
        assert browser.panel.startswith("block.0–3")

    def test_selecting_outside_the_focus_gives_it_up(self, model):
        explorer = model.show(focus="/stem")
        explorer.selected = "/head/Sin"
        assert "Sin" in Browser(explorer).picture.titles

    def test_a_node_deep_in_a_nameless_graph_is_reached(self):
        model = chain(2000)
        explorer = model.show()
        explorer.selected = model.graph.nodes[1234]
        assert model.program.graph.node(explorer.selected) is model.graph.nodes[1234]
        assert Browser(explorer).picture.box(explorer.selected).lines[0] == "Neg"

    def test_any_name_can_be_selected_and_stays_text_in_the_panel(self):
        browser = Browser(awkward().show())
        for name in AWKWARD_NAMES:
            for label in (name, f"/{name}/Last"):
                browser.explorer.selected = label
                assert (browser.explorer.selected, browser.explorer.error) == (label, "")
                assert not re.search("<(script|img|unk)|<b>bold", browser.markup)


class TestRequests:
    def test_a_layer_opens_and_closes_and_the_static_picture_follows(self, explorer, browser):
        head = browser.picture.box("/head").id
        browser.ask("toggle", target=head)
        assert "Sin" in Drawn(explorer._repr_mimebundle_()[0]["image/svg+xml"]).titles
        browser.ask("toggle", target=head)
        assert "Sin" not in browser.picture.titles

    def test_open_layers_survive_the_shape_arithmetic_switch(self, browser):
        browser.click("/head", "toggle")
        browser.ask("show_shape_arithmetic", shown=True)
        assert {"Sin", "Shape"} <= set(browser.picture.titles)

    def test_search_finds_names_operators_and_tensors_with_the_closest_first(self, browser):
        def found(query):
            return [name for _, name, _ in browser.ask("search", query=query)["hits"]]

        assert found("block.2")[0] == "/body/block.2"
        assert found("MATMUL")[:4] == [f"/body/block.{i}/dense/MatMul" for i in range(4)]
        assert found("block.3 relu")[0] == "/body/block.3/Relu"
        assert found("w2") == ["w2"]
        assert found("nothing") == found(" ") == []

    def test_shapes_and_costs_follow_a_changed_dimension(self, explorer, browser):
        explorer.color = "flops"
        browser.ask("resize", sizes=["5"])
        stem = browser.picture.box("/stem")
        assert (stem.lines[-1], stem.badge) == ("→ 5×8", str(2 * 5 * 8))
        browser.ask("resize", sizes=[""])
        assert browser.picture.box("/stem").lines[-1] == "→ batch×8"

    def test_a_dimension_without_a_name_can_be_changed_too(self):
        browser = Browser(wb.parse("g (float[?, 2] x) => (float[?, 2] y) { y = Neg(x) }").show())
        assert browser.explorer._controls["axes"] == [["x[0]", None, 1]]
        browser.ask("resize", sizes=["9"])
        assert "→ 9×2" in browser.picture.text

    def test_own_colours_stay_on_the_menu(self, explorer, browser):
        explorer.color = {"/head/Sin": 4}
        browser.ask("paint", name="parameters")
        assert (explorer.color, browser.picture.box("/head").badge) == ("parameters", None)
        browser.ask("paint", name="own")
        assert browser.picture.box("/head").badge == "4"

    def test_an_edit_of_the_graph_appears_with_the_next_change(self, model, explorer, browser):
        explorer.selected = "/head/Cos"
        model.graph.node("/head/Sin").op_type = "Tan"
        cos = model.graph.node("/head/Cos")
        model.graph.replace_all_uses(cos.results[0], cos.inputs[0])
        model.graph.remove_node(cos)
        browser.click("/stem", "toggle")
        assert "Tan" in browser.picture.titles
        assert (explorer.selected, explorer.error) == (None, "")


class TestErrors:
    def test_a_bad_size_is_shown_in_the_widget_until_the_next_request(self, explorer, browser):
        browser.ask("resize", sizes=["-1"])
        assert "batch must be a whole number" in explorer.error
        browser.ask("resize", sizes=["1"])
        assert explorer.error == ""

    def test_an_observers_exception_is_shown_in_the_widget(self, explorer, browser):
        explorer.observe(lambda change: 1 / 0, "selected")
        browser.click("/head")
        assert explorer.error.startswith("ZeroDivisionError")

    def test_only_requests_can_be_called(self, explorer, browser):
        browser.ask("publish")
        assert "no action 'publish'" in explorer.error

    def test_a_flood_of_updates_is_thinned_and_ends_on_the_last(self, explorer):
        sent, arrived = [], threading.Event()

        def receive(message, buffers=None):
            sent.append(message)
            if message["state"].get("height") == 8000:
                arrived.set()

        explorer._send = receive
        for height in range(200, 8001):
            explorer.height = height
        assert arrived.wait(30)
        assert len(sent) < 4000


class TestPanel:
    def test_a_weight_has_statistics_and_a_histogram(self, explorer, browser):
        explorer.selected = "/body/block.0/dense/MatMul"
        assert f"0 min 63 max 31.5 mean {np.arange(64).std():.3g} std" in browser.panel
        assert sum(map(int, re.findall(r'title="(\d+) from [^"]* to [^"]*"', browser.markup))) == 64
        assert f"{2 * 8 * 8} FLOPs" in browser.panel
        assert "Matrix product" in browser.panel

    def test_defaults_are_told_from_attributes_that_are_set(self):
        model = wb.parse("g (float[2,2] a) => (float[2,2] y) { [m] y = Gemm<transB=1>(a, a) }")
        browser = Browser(model.show())
        browser.explorer.selected = "m"
        assert re.search(r"alpha 1 default .*transB 1 Operator", browser.panel)

    def test_inputs_and_outputs_are_links(self, explorer, browser):
        for position, neighbour in enumerate(["/head/Log", "/head/Cos"]):
            explorer.selected = "/head/Sin"
            link = re.findall(r'data-go="(\w+)"', browser.markup)[position]
            browser.ask("select", target=link, reveal=True)
            assert explorer.selected == neighbour

    def test_the_source_line_is_the_innermost_outside_pytorch(self, model, explorer, browser):
        model.graph.node("/head/Sin").metadata["pkg.torch.onnx.stack_trace"] = (
            'File "/app/train.py", line 3, in main\n    net(x)\n'
            '  File "/app/net.py", line 12, in forward\n    return self.act(x)\n'
            '  File "/lib/torch/nn/modules/activation.py", line 99, in forward\n    return x.sin()'
        )
        explorer.selected = "/head/Sin"
        assert "net.py:12, in forward return self.act(x)" in browser.panel

    def test_a_missing_data_file_is_named(self, tmp_path):
        stack(width=64).save(tmp_path / "m.onnx", external_data=True)
        (tmp_path / "m.onnx.data").unlink()
        browser = Browser(wb.load(tmp_path / "m.onnx").show())
        browser.explorer.selected = "w0"
        assert "m.onnx.data" in browser.panel


class TestProgress:
    def test_closed_layers_take_the_states_of_their_nodes(self, model, explorer, browser):
        nodes, picture = list(model.graph.nodes), explorer._scene
        explorer.mark(nodes[4], nodes[:4], nodes[1:2], nodes[-1:], follow=False)
        assert browser.marked("current") == {"/body"}
        assert browser.marked("live") == {"/stem"}
        assert browser.marked("breakpoint") == {"/head"}
        assert browser.marked("ahead") == {"/head", "output y: float32 batch×8"}
        assert explorer._scene is picture
        explorer.mark()
        assert browser.marked("ahead") == browser.marked("current") == set()

    def test_following_lays_out_again_only_to_open_a_layer(self, model, explorer, browser):
        explorer.mark(model.graph.node("/head/Sin"))
        picture = explorer._scene
        explorer.mark(model.graph.node("/head/Cos"))
        assert browser.marked("current") == {"/head/Cos"}
        assert explorer._scene is picture
        assert explorer.selected is None

    def test_a_hidden_node_is_marked_at_the_one_that_reads_it(self, model, explorer, browser):
        explorer.mark(model.graph.node("/body/block.1/Constant"))
        assert browser.marked("current") == {"/body/block.1/Div"}
