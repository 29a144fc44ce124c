"""One grammar behind every argument that names a part of a model."""

import numpy as np
import pytest

import workbench as wb
from workbench.errors import InputError

TEXT = """g (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
    ["/enc/layer.0/attention/MatMul"] m0 = MatMul(x, w)
    ["/enc/layer.0/attention/Softmax"] s0 = Softmax(m0)
    ["/enc/layer.1/attention/MatMul"] m1 = MatMul(s0, w)
    ["/enc/layer.1/attention/Softmax"] s1 = Softmax(m1)
    n = Neg(s1)
    ["/head/Exp"] y = Exp(n)
}"""
X = {"x": np.eye(2, dtype=np.float32)}
ONE_NODE = ["/head/Exp", "y", "Exp", "/head", "head", "*/Exp", "/he?d/*"]


@pytest.fixture
def model():
    return wb.parse(TEXT)


def outputs(nodes):
    return " ".join(node.outputs[0].name for node in nodes)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("/enc/layer.1/attention/MatMul", "m1"),
        ("Neg#1", "n"),
        ("s0", "s0"),
        ("x", "m0"),
        ("w", "m0 m1"),
        ("/enc/layer.1", "m1 s1"),
        ("enc.layer.1", "m1 s1"),
        ("layer.0", "m0 s0"),
        ("layer.[1-2]", "m1 s1"),
        ("attention", "m0 s0 m1 s1"),
        ("Softmax", "s0 s1"),
        ("*/attention/Softmax", "s0 s1"),
        ("enc.layer.[1-9]", "m1 s1"),
        ("m?", "m0 m1"),
        ("Soft*", "s0 s1"),
        ("*", "m0 s0 m1 s1 n y"),
    ],
)
def test_select_reads_every_kind_of_name(model, name, expected):
    assert outputs(model.select(name)) == expected


def test_select_takes_objects_of_its_own_model(model):
    node = model.graph.nodes[1]
    assert model.select(node) == model.select(node.outputs[0]) == [node]
    with pytest.raises(InputError, match="not a node of this model"):
        model.copy().select(node)


def test_nodes_come_in_running_order_with_bodies_after_their_node():
    model = wb.parse("""g (float[2] x, bool c) => (float[2] y) {
        y = Neg(b)
        b = If(c) <then_branch = t () => (float[2] p) { p = Neg(a) },
                   else_branch = e () => (float[2] q) { q = Abs(a) }>
        a = Neg(x)
    }""")
    assert outputs(model.select("Neg")) == "a p y"
    body = model.graph.node("b").attributes["then_branch"]
    assert outputs([body.node("Neg#3")]) == "p"
    with pytest.raises(InputError, match="outside"):
        body.node("Neg#1")


def test_a_name_with_brackets_or_stars_is_first_taken_as_it_is():
    model = wb.parse('g (float[2] x) => (float[2] y) { ["a[0]"] t = Neg(x) [a0] y = Neg(t) }')
    assert outputs(model.select("a[0]")) == "t"


@pytest.mark.parametrize("name", ONE_NODE)
def test_every_argument_takes_the_same_names(model, name):
    exp, expected = model.graph.nodes[-1], model.run(X)["y"]
    assert model.graph.node(name) is exp
    assert model.graph.value(name) is exp.outputs[0]
    assert list(model.run(X, outputs=[name])) == ["y"]
    assert "/head/Exp" in model.to_svg(focus=name)
    assert "777" in model.to_svg({name: 777}, open=name)
    assert "Kept in float32, as asked (1): '/head/Exp'." in model.to_float16(keep=name).changes
    assert model.extract(name).output_names == model.extract(outputs=name).output_names == ["y"]
    report = model.analyze()
    assert (report.total(name).flops, report.shape(name)) == (report.costs[exp].flops, (2, 2))
    dbg = model.debug(X)
    dbg.run_to(name)
    assert dbg.next_node is exp
    dbg.step()
    np.testing.assert_array_equal(dbg[name], expected)
    np.testing.assert_array_equal(wb.compare(model, model, X).tensors(name).other, expected)
    assert wb.compare(model, model, X, mapping={name: None}).aligned == 5


def test_the_labels_that_tables_print_lead_back_to_their_nodes(model):
    assert [model.graph.node(label) for label in model.analyze().table().index] == model.graph.nodes


@pytest.mark.parametrize("name", ["Softmax", "*/Softmax"])
def test_where_one_is_needed_the_error_lists_the_matches(model, name):
    for use in (model.graph.node, model.extract, lambda name: model.to_svg(focus=name)):
        with pytest.raises(InputError, match=r"layer.0/attention/Softmax', '/enc/layer.1/.*one is"):
            use(name)


def test_where_several_will_do_all_are_taken(model):
    assert model.analyze().total("MatMul").macs == 2 * 2**3
    assert list(model.run(X, outputs="Softmax")) == ["s0", "s1"]
    dbg = model.debug(X)
    assert [dbg.run_to("*/Softmax") or dbg.position for _ in range(2)] == [1, 3]


def test_a_total_counts_a_body_once():
    report = wb.example("loop").analyze({"x": [2.0, 9.0]})
    assert report.total("*").flops == report.flops > 0


@pytest.mark.parametrize("name", ["Softmx", "*/Gelu", ""])
def test_a_name_that_fits_nothing_is_an_error(model, name):
    with pytest.raises(KeyError, match="There is no node"):
        model.select(name)
