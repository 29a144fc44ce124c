import json

import pytest

import workbench as wb

FORK = """
fork (float[n, 6] x, float[3, 3] w) => (float[n, 3] y, float[n, 1] z) {
    ["/split/Split"] a, b = Split<axis = 1, num_outputs = 2>(x)
    ["/mix/inner/MatMul"] c = MatMul(a, w)
    ["/mix/Relu"] d = Relu(c)
    ["/mix/Add"] y = Add(d, a)
    axes = Constant<value_ints = [1]>()
    z = ReduceSum(a, axes)
}
"""


def test_structure_is_counted():
    report = wb.parse(FORK).analyze()
    counts = report.node_count, report.tensor_count, report.input_count, report.output_count
    assert counts == (6, 9, 2, 2)
    assert report.op_counts["MatMul"] == 1
    assert report.family_counts == dict.fromkeys(
        ["contraction", "unary", "binary", "reduction", "data movement", "other"], 1
    )
    assert [node.op_type for node in report.longest_path] == ["Split", "MatMul", "Relu", "Add"]
    assert (report.depth, report.avg_fanout) == (4, 7 / 6)
    assert (report.avg_consumers, report.max_consumers) == (8 / 9, 3)


def test_depth_is_no_limit():
    graph = wb.Graph()
    x = graph.add_input("x", "float32", (2,))
    for _ in range(5000):
        (x,) = graph.add_node("Neg", [x]).outputs
    report = wb.Model(graph).analyze()
    assert (report.depth, report.flops) == (5000, 10_000)


def test_an_empty_graph_has_a_report():
    report = wb.Model(wb.Graph()).analyze()
    assert (report.depth, report.avg_fanout, report.flops, report.peak_activation_bytes) == (0,) * 4
    assert all(report.table(by).index.name == by for by in ("node", "op", "family", "layer"))
    assert report.to_dict()["peak_node"] is None
    assert "Nodes" in str(report)


@pytest.mark.parametrize("dims", [{"n": 5}, {}])
def test_every_table_adds_up_to_the_totals(dims):
    report = wb.parse(FORK).analyze(dims=dims)
    for by in ("node", "op", "family"):
        assert report.table(by)["flops"].sum() == report.flops
    layers = report.table("layer")
    assert layers.loc["/", "flops"] == report.flops
    assert layers.loc["/mix", "macs"] == layers.loc["/mix/inner", "macs"] == report.macs


def test_a_table_by_node_has_a_unique_label_for_each():
    table = wb.parse(FORK).analyze(dims={"n": 5}).table()
    assert table.index.is_unique
    assert table.loc["/mix/Relu", ["op", "layer", "shape"]].tolist() == ["Relu", "/mix", (5, 3)]


def test_an_unknown_kind_of_table_lists_the_real_ones():
    with pytest.raises(wb.WorkbenchError, match="'layer'"):
        wb.parse(FORK).analyze().table("module")


def test_text_uses_human_units():
    text = str(wb.parse(FORK).analyze(dims={"n": 1000}))
    assert "n=1000" in text
    assert "9.00K" in text  # MACs
    assert "KiB" in text
    assert "at least" not in text


def test_text_holds_no_control_characters_from_the_model():
    model = wb.parse(FORK)
    model.graph.inputs[0].name = "x\x1b[2J\n" + "y" * 20_000
    text = str(model.analyze(dims={"n": 1}))
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) < 200


@pytest.mark.parametrize(("dims", "macs"), [({"n": 5}, 45), ({}, "9*n")])
def test_the_dictionary_survives_json(dims, macs):
    data = wb.parse(FORK).analyze(dims=dims).to_dict()
    assert json.loads(json.dumps(data, allow_nan=False)) == data
    assert (data["format"], data["version"], data["macs"]) == ("workbench.report", 1, macs)
