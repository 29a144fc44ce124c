import itertools
import math

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.support.pictures import Drawn, chain, stack
from workbench.errors import InputError, UnknownNameError
from workbench.results import Overlay

HEADER = '<ir_version: 10, opset_import: ["": 21, "my": 1, "com.microsoft": 1]>\n'


def drawn(model, *color, **options):
    return Drawn(model.to_svg(*color, **options))


class TestFolding:
    def test_identical_layers_fold_to_one_box_with_their_count(self):
        picture = drawn(stack(blocks=5))
        assert "block.0–4 ×5" in picture.titles
        assert picture.box("block.0–4").lines[1] == f"30 nodes · {5 * (8 * 8 + 8)} params"

    def test_a_layer_that_differs_is_not_counted_among_the_repeats(self):
        model = stack(blocks=5)
        model.graph.node("/body/block.4/Relu").op_type = "Sigmoid"
        assert {"block.0–3 ×4", "block.4"} <= set(drawn(model, open="/body").titles)

    def test_opening_a_layer_opens_those_around_it_and_no_other(self):
        picture = drawn(stack(), open="/body/block.2")
        assert picture.frames == ["body", "block.0–3 ×4", "block.2"]
        assert {"block.1", "dense", "Relu", "Div", "block.3", "head"} <= set(picture.titles)

    def test_a_fully_open_picture_has_exactly_the_edges_of_the_graph(self):
        model = stack(blocks=2)
        nodes = [node for node in model.graph.nodes if node.op_type not in ("Constant", "Shape")]
        expected = {
            (value.producer.name, node.name)
            for node in nodes
            for value in node.inputs
            if value.producer in nodes
        }
        edges = drawn(model, open="all").edges
        assert {edge for edge in edges if all(end[0] == "/" for end in edge)} == expected
        assert len(edges) == len(expected) + 2

    def test_a_small_model_is_shown_whole(self):
        assert not [box for box in drawn(wb.example("digits")).boxes if "wb-closed" in box.classes]

    def test_boxes_do_not_overlap_and_edges_point_down(self):
        picture = drawn(stack(), open="all")
        for (a, b, c, d), (e, f, g, h) in itertools.combinations(
            [box.rect for box in picture.boxes], 2
        ):
            assert c <= e or g <= a or d <= f or h <= b
        assert all(picture.box(a).rect[3] < picture.box(b).rect[1] for a, b in picture.edges)

    def test_focus_shows_one_layer_with_tags_for_what_lies_outside(self):
        picture = drawn(stack(), focus="/body/block.1")
        assert picture.frames[0] == "block.1"
        assert [box.lines[0] for box in picture.boxes if "wb-node" in box.classes] == [
            "MatMul", "Add", "Relu", "Div", "Add",
        ]  # fmt: skip
        assert sum("wb-stub" in box.classes for box in picture.boxes) == 2

    def test_focus_on_a_node_shows_three_steps_each_way(self):
        titles = drawn(stack(), focus="/head/Sin").titles
        assert titles[:7] == ["Sqrt", "Exp", "Log", "Sin", "Cos", "Ceil", "Floor"]
        assert len(titles) == 7 + 2

    def test_a_long_graph_without_names_is_folded_and_loses_no_node(self):
        picture = drawn(chain(3000))
        counts = [box.lines[1].split()[0] for box in picture.boxes if "wb-closed" in box.classes]
        assert len(picture.boxes) < 40
        assert sum(int(count.replace(",", "")) for count in counts) == 3000

    def test_a_thousand_outputs_are_bundled(self):
        graph = wb.Graph()
        hub = graph.add_input("x", "float32", (1,))
        for index in range(1000):
            graph.add_output(graph.add_node("Neg", [hub], outputs=[f"y.{index}"]).results[0])
        picture = drawn(wb.Model(graph))
        assert len(picture.boxes) < 40
        assert "1,000 outputs" in picture.text

    def test_an_edge_that_spans_a_whole_tall_graph_becomes_two_tags(self):
        model = chain(60)
        last = model.graph.add_node("Add", [model.graph.inputs[0], model.graph.outputs[0]])
        model.graph.set_outputs(last.results)
        stubs = [box for box in drawn(model, open="all").boxes if "wb-stub" in box.classes]
        assert [box.lines for box in stubs] == [["x"], ["x"]]

    def test_a_mask_that_goes_to_every_row_is_a_tag_beside_each_far_reader(self):
        graph = wb.Graph()
        value, mask = (graph.add_input(name, "float32", (1,)) for name in ("x", "mask"))
        for _ in range(12):
            (value,) = graph.add_node("Mul", [value, mask]).results
        graph.add_output(value)
        edges = drawn(wb.Model(graph)).edges
        assert len([source for source, _ in edges if "mask" in source and source != "mask"]) == 4
        assert len([target for source, target in edges if source == "mask"]) == 9

    def test_loose_nodes_between_large_layers_fold_to_one_box(self):
        model = stack(blocks=6)
        for op_type in ["Abs", "Sqrt", "Exp", "Log", "Sin"]:
            model.graph.node(f"/head/{op_type}").name = f"/{op_type}"
        assert "Abs … Sin" in drawn(model, open=False).titles

    def test_an_empty_graph_draws(self):
        assert drawn(wb.Model(wb.Graph())).boxes == []


class TestBodies:
    def test_an_if_opens_to_its_branches_which_read_outer_values(self):
        model = wb.parse(
            HEADER
            + """g (bool c, float[2] x) => (float[2] y) {
                [choice] y = If <then_branch = a () => (float[2] p) { [up] p = Exp(x) },
                                 else_branch = b () => (float[2] q) { [down] q = Log(x) }> (c)
            }"""
        )
        assert drawn(model, open=False).titles.count("If choice") == 1
        picture = drawn(model, open="all")
        assert sorted(picture.frames) == ["If choice", "else_branch", "then_branch"]
        assert {("input x: float32 2", "up"), ("input x: float32 2", "down")} <= set(picture.edges)
        assert ("input c: bool scalar", "choice") in picture.edges

    def test_a_loop_opens_like_a_layer(self):
        model = wb.example("loop")
        (loop,) = [node for node in model.graph.nodes if node.op_type == "Loop"]
        inside = {node.op_type for node in loop.subgraphs[0].nodes} - {"Constant"}
        assert not inside & {title.split()[0] for title in drawn(model, open=False).titles}
        assert inside <= {title.split()[0] for title in drawn(model, open=loop).titles}

    def test_each_call_of_a_function_opens_and_has_its_share_of_the_work(self):
        model = wb.parse(
            HEADER
            + """g (float[5] x) => (float[5] z) { [one] y = my.F(x)  [two] z = my.F(y) }
            <domain: "my", opset_import: ["": 21]>
            F (a) => (b) { b = Mul(a, a) }"""
        )
        assert drawn(model, open=["one", "two"]).titles.count("Mul") == 2
        closed = drawn(model, "flops", open=False)
        assert [closed.box(call).badge for call in ("one", "two")] == ["5", "5"]


class TestCaptions:
    def test_weights_and_constants_sit_inside_their_node(self):
        picture = drawn(stack(), open="all", dims={"batch": 3})
        assert picture.box("/body/block.0/dense/MatMul").lines == ["MatMul", "W 8×8", "→ 3×8"]
        assert picture.box("/body/block.0/Div").lines == ["Div", "B = 2", "→ 3×8"]
        assert "Constant" not in picture.titles

    @pytest.mark.parametrize(
        ("options", "shape"),
        [
            ({}, "batch×8"),
            ({"shapes": {"x": (5, 8)}}, "5×8"),
            ({"inputs": {"x": np.ones((7, 8), np.float32)}}, "7×8"),
        ],
    )
    def test_shapes_follow_the_sizes_given(self, options, shape):
        assert drawn(stack(), open=False, **options).box("/head").lines[-1] == f"→ {shape}"

    def test_shape_arithmetic_is_hidden_until_asked_for(self):
        assert "Shape" not in drawn(stack(), open="/head").titles
        assert "Shape" in drawn(stack(), open="/head", shape_arithmetic=True).titles

    def test_shape_arithmetic_and_constants_that_are_outputs_are_drawn(self):
        model = wb.parse(
            "g (float[N] x) => (int64[1] s, int64 c) { s = Shape(x) c = Constant<value_int=1>() }"
        )
        assert {"Shape", "Constant"} <= set(drawn(model).titles)

    def test_attention_looks_like_the_textbook(self, minilm):
        layer = "/encoder/layer.0/attention/self"
        sizes = {"batch_size": 1, "sequence_length": 128}
        picture = drawn(minilm, focus=layer, open="all", dims=sizes)
        assert sum("wb-node" in box.classes for box in picture.boxes) == 63 - 44
        assert picture.box(f"{layer}/Div").lines == ["Div", "B = 5.657", "→ 1×12×128×128"]
        assert "layer.0–5 ×6" in drawn(minilm, dims=sizes).titles


class TestFaults:
    def test_a_cycle_and_a_dangling_input_are_marked(self):
        model = wb.parse(
            "g (float[2] x) => (float[2] y) "
            "{ [a] p = Add(x, q)  [b] q = Neg(p)  [c] r = Abs(ghost)  [d] y = Mul(q, r) }"
        )
        picture = drawn(model, "flops")
        assert [name for name in "abcd" if "invalid" in picture.box(name).lines] == ["a", "b", "c"]
        assert {("a", "b"), ("b", "a")} <= set(picture.edges)

    def test_foreign_and_unknown_operators_are_told_apart(self):
        model = wb.parse(
            HEADER + "g (float[2] x) => (float[2] z) "
            "{ [a] y = com.microsoft.Inverse(x)  [b] z = my.Mystery(y) }"
        )
        picture = drawn(model)
        assert picture.box("a").lines[-1] == "runs in ONNX Runtime"
        assert picture.box("b").lines[-1] == "unknown operator"

    def test_a_closed_layer_tells_of_a_fault_inside(self):
        model = stack()
        model.graph.node("/head/Sin").op_type = "Mystery"
        assert "inside: unknown operator" in drawn(model, open=False).box("/head").lines

    def test_a_model_draws_without_its_data_file(self, tmp_path):
        stack(width=64).save(tmp_path / "m.onnx", external_data=True)
        (tmp_path / "m.onnx.data").unlink()
        assert "W 64×64" in drawn(wb.load(tmp_path / "m.onnx"), open="all").text


class TestColors:
    def test_families_have_colours_of_their_own_and_a_legend(self):
        picture = drawn(stack(), open="all")
        names = ["/body/block.0/dense/MatMul", "/body/block.0/Div", "/head/Sin", "/head/Reshape"]
        assert len({picture.box(name).fill for name in names}) == 4
        assert picture.box("/head/Sin").fill == picture.box("/head/Cos").fill
        assert "contraction" in picture.text
        assert "reduction" not in picture.text

    def test_costs_are_summed_over_a_folded_layer(self):
        dense = "/body/block.0/dense"
        options = {"open": "/body/block.0", "dims": {"batch": 3}}
        flops, memory = 2 * 3 * 8 * 8 + 3 * 8, 4 * (8 * 8 + 8) + 2 * 4 * 3 * 8
        assert drawn(stack(), "flops", **options).box(dense).badge == str(flops)
        assert drawn(stack(), "parameters", **options).box(dense).badge == str(8 * 8 + 8)
        assert drawn(stack(), "memory", **options).box(dense).badge == f"{memory} B"

    def test_the_legend_says_which_sizes_a_cost_assumes(self):
        assert "FLOPs at batch=1" in drawn(stack(), "flops").text

    @pytest.mark.parametrize("container", [dict, pd.Series])
    def test_own_numbers_may_name_nodes_layers_and_tensors(self, container):
        numbers = container({"/head/Sin": 2, "/head/Shape": 3, "y": 4, "/stem": -7})
        picture = drawn(stack(), numbers, open=False)
        assert [picture.box(name).badge for name in ("/stem", "/body", "/head")] == [
            "-7",
            None,
            "9",
        ]

    def test_an_error_folds_to_its_maximum_and_nan_is_the_worst(self):
        errors = {"/head/Sin": 1e-3, "/head/Cos": 0.5, "/stem/Neg": math.nan, "/stem/Tanh": 1.0}
        picture = drawn(stack(), Overlay("Error", errors, fold="max", log=True), open=False)
        assert [picture.box(name).badge for name in ("/stem", "/head")] == ["nan", "0.5"]

    def test_painting_moves_nothing(self):
        plain, painted = drawn(stack(), open="all"), drawn(stack(), "flops", open="all")
        heights = [[box.rect[1] for box in picture.boxes] for picture in (plain, painted)]
        assert heights[0] == heights[1]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"color": "flop"}, UnknownNameError, "'flops'"),
        ({"color": 3}, InputError, "not an int"),
        ({"color": {"/head/Sine": 1}}, UnknownNameError, "'/head/Sin'"),
        ({"color": {"/head": "much"}}, InputError, "must be a number"),
        ({"color": Overlay("Time", {"other": 1})}, InputError, "another model"),
        ({"focus": "/haed"}, UnknownNameError, "'/head'"),
        ({"open": 3}, InputError, "name of a node"),
        ({"dims": {"batches": 1}}, UnknownNameError, "'batch'"),
        ({"dim": {"batch": 1}}, UnknownNameError, "'dims'"),
    ],
)
def test_a_bad_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        stack().to_svg(**options)
