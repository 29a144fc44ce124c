import json

import pytest

import workbench as wb
from tests.support.variants import batch, chain, network, scaled
from workbench.errors import InputError


@pytest.fixture
def model():
    return network()


@pytest.fixture
def diff(model):
    return wb.compare(model, scaled(model, w1=1.01, w2=1.05), batch())


def test_the_text_opens_with_the_verdict_and_ranks_the_causes(diff):
    lines = str(diff).splitlines()
    assert lines[1].startswith(
        "The models differ, first at MatMul '/layer1/MatMul', and the largest local error (5%) is "
        "at MatMul '/layer2/MatMul'. The output 'a2' is off by "
    )
    assert lines[2:4] == ["6 of 6 values were aligned.", "Structure: 2 weights changed."]
    assert [line.split()[:3] for line in lines[-2:]] == [
        ["/layer2/MatMul", "MatMul", "5%"],
        ["/layer1/MatMul", "MatMul", "1%"],
    ]


def test_a_layer_has_the_figures_of_its_worst_node(diff):
    table = diff.table(by="layer")
    assert list(table.index) == ["/layer2", "/layer1", "/layer0"]
    assert list(table.local_error) == pytest.approx([0.05, 0.01, 0], rel=1e-3)
    assert table.node["/layer2"] == "/layer2/MatMul"
    with pytest.raises(InputError, match="not by 'tensor'"):
        diff.table(by="tensor")


def test_every_node_has_one_row_whatever_its_name_and_outputs():
    model = chain("c = Constant<value_float=1.0>() a, b = Split<num_outputs=2>(x) y = Sum(a, b, c)")
    diff = wb.compare(model, model)
    assert sorted(diff.table().index) == ["Constant#1", "Split#1", "Sum#1"]
    assert sorted(diff.table(by="value").index) == ["a", "b", "y"]


def test_the_dictionary_is_strict_json_even_with_nans():
    diff = wb.compare(chain("[f] y = Abs(x)"), chain("y = Sqrt(x)"), {"x": [-1.0]})
    data = json.loads(json.dumps(diff.to_dict(), allow_nan=False))
    assert (data["format"], data["version"]) == ("workbench.comparison", 1)
    assert (data["agrees"], data["first_divergence"], data["worst"]) == (False, "f", "f")
    assert data["values"][0]["local_error"] is None
    assert data["values"][0]["note"] == "1 NaN on one side only"


def test_it_paints_the_graph(model, diff):
    assert "Local error" in model.to_svg(color=diff)
    assert diff.overlay().values["/layer2/Tanh"] == 0
    assert diff.overlay("total").values["/layer2/Tanh"] > 0.01


def test_the_findings_outlive_an_edit_but_the_tensors_are_refused(model, diff):
    before = str(diff)
    model.graph.node("/layer2/MatMul").name = "renamed"
    assert str(diff) == before
    with pytest.raises(InputError, match="edited since"):
        diff.tensors("h2")


def test_an_unknown_value_lists_the_real_ones(diff):
    with pytest.raises(InputError, match="no aligned value named 'h9'"):
        diff.tensors("h9")
