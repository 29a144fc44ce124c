import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import workbench as wb
from workbench.errors import GraphError
from workbench.ir import CAPTURED, topological_order


@pytest.fixture
def graph():
    graph = wb.Graph()
    x = graph.add_input("x", "float32", ("N",))
    relu = graph.add_node("Relu", [x], name="relu", outputs=["h"])
    graph.add_output(
        graph.add_node("Add", [relu.outputs[0], x], name="add", outputs=["y"]).outputs[0]
    )
    return graph


def branch(value):
    body = wb.Graph("branch")
    body.add_output(body.add_node("Identity", [value]).outputs[0])
    return body


def test_producers_and_uses_follow_construction(graph):
    relu, add = graph.nodes
    assert graph.value("x").producer is None
    assert graph.value("h").producer is relu
    assert graph.value("x").uses == [(relu, 0), (add, 1)]


@pytest.mark.parametrize(
    ("name", "reason"), [("relu", "still used by 'add'"), ("add", "an output")]
)
def test_removing_a_node_whose_output_is_used_is_refused_and_changes_nothing(graph, name, reason):
    before = str(graph), graph.version
    with pytest.raises(GraphError, match=reason):
        graph.remove_node(graph.node(name))
    assert (str(graph), graph.version) == before


@pytest.mark.parametrize("outputs", [None, -1, 1.5, [3]])
def test_outputs_that_are_neither_a_number_nor_names_are_refused(graph, outputs):
    before = str(graph), graph.version
    with pytest.raises(GraphError, match="outputs= takes their number, or a list"):
        graph.add_node("Neg", [graph.value("x")], outputs=outputs)
    assert (str(graph), graph.version) == before


def test_a_removed_node_and_its_output_cannot_be_used(graph):
    node = graph.add_node("Neg", [graph.value("x")])
    graph.remove_node(node)
    with pytest.raises(GraphError, match="not in this graph"):
        graph.remove_node(node)
    with pytest.raises(GraphError, match="removed"):
        graph.add_node("Neg", node.outputs)


def test_nodes_can_be_removed_while_iterating_over_uses():
    graph = wb.Graph()
    hub = graph.add_input("x", "float32", (1,))
    for _ in range(100):
        graph.add_node("Identity", [hub])
    for node, _ in hub.uses:
        graph.remove_node(node)
    assert len(graph.nodes) == len(hub.uses) == 0


def test_inserting_a_node_takes_one_rewiring(graph):
    h = graph.value("h")
    graph.replace_all_uses(h, graph.add_node("Neg", [h], name="neg").outputs[0])
    assert [node.name for node in topological_order(graph)] == ["relu", "neg", "add"]
    assert wb.Model(graph).run([-1, 2])["y"].tolist() == [-1, 0]


def test_every_kind_of_edit_reaches_a_model_that_has_already_run(graph):
    model = wb.Model(graph)
    assert model.run([-1, 2])["y"].tolist() == [-1, 4]
    graph.node("relu").op_type = "LeakyRelu"
    graph.node("relu").attributes["alpha"] = 0.5
    assert model.run([-1, 2])["y"].tolist() == [-1.5, 4]
    weight = graph.add_initializer("w", np.float32([10, 20]))
    graph.node("add").set_input(1, weight)
    assert model.run([-1, 2])["y"].tolist() == [9.5, 22]
    weight.tensor = np.float32([0, 1])
    graph.value("y").name = "z"
    assert model.run([-1, 2])["z"].tolist() == [-0.5, 3]


def test_a_copy_shares_weights_and_nothing_else(graph):
    weight = graph.add_initializer("w", np.ones(3))
    before, copy = str(graph), graph.copy()
    assert str(copy) == before
    assert copy.value("w").tensor is weight.tensor
    copy.node("add").set_input(1, copy.value("h"))
    copy.value("w").tensor = np.zeros(2)
    assert str(graph) == before


def test_an_initializer_is_not_changed_through_the_array_it_came_from(graph):
    array = np.ones(2)
    weight = graph.add_initializer("w", array)
    array[:] = 5
    assert weight.tensor.numpy().tolist() == [1, 1]


def test_a_captured_value_is_used_by_the_enclosing_node(graph):
    (hidden,) = graph.add_node("Neg", [graph.value("x")]).outputs
    flag = graph.add_input("flag", "bool", ())
    choice = graph.add_node("If", [flag], then_branch=branch(hidden), else_branch=branch(hidden))
    assert hidden.uses == [(choice, CAPTURED)]
    with pytest.raises(GraphError, match="still used"):
        graph.remove_node(hidden.producer)
    graph.replace_all_uses(hidden, graph.value("h"))
    graph.remove_node(hidden.producer)
    assert choice.captures == [graph.value("h")]
    assert graph.copy().node(choice.name).captures != choice.captures


def test_generated_names_avoid_those_in_use(graph):
    graph.add_initializer("Neg_out", 1)
    first, second = (graph.add_node("Neg", [graph.value("x")]) for _ in range(2))
    assert len({"Neg_out", first.outputs[0].name, second.outputs[0].name}) == 3
    with pytest.raises(GraphError, match="already has a value named 'x'"):
        graph.add_input("x")


def test_a_value_of_another_graph_fails_validation(graph):
    graph.add_node("Neg", [graph.copy().value("x")], name="stray")
    with pytest.raises(GraphError, match="'stray' reads 'x', which belongs to another graph"):
        graph.validate()


@pytest.mark.parametrize("inputs", [["x"], [np.ones(2)], 3])
def test_inputs_must_be_values(graph, inputs):
    with pytest.raises(GraphError, match="Expected a"):
        graph.add_node("Neg", inputs)


@pytest.mark.parametrize("shape", [3, "N", (1.5,)])
def test_a_shape_must_be_one(shape):
    with pytest.raises(wb.WorkbenchError, match="not a shape"):
        wb.Graph().add_input("x", "float32", shape)


def test_a_graph_built_by_hand_gets_an_opset_that_has_its_operators(graph):
    assert wb.Model(graph).opsets == {"": 21}
    graph.node("relu").op_type = "Swish"
    assert wb.Model(graph).opsets == {"": 24}
    assert wb.Model(graph, opset={"my": 2}).opsets == {"": 24, "my": 2}


def test_a_misspelt_name_gets_the_real_ones(graph):
    with pytest.raises(wb.WorkbenchError, match=re.escape("'rlu'. Choose from 'relu', 'add'.")):
        graph.node("rlu")


def test_printing(graph):
    assert str(graph).splitlines() == [
        "graph graph(%x: float32[N]) {",
        "  %h = Relu(%x)  # relu",
        "  %y = Add(%h, %x)  # add",
        "  return %y",
        "}",
    ]


def test_labels_are_unique_and_keep_real_names():
    graph = wb.Graph()
    for name in ("a", "a", "a#1", "", ""):
        graph.add_node("Neg", [], name=name)
    assert list(wb.Model(graph).program.labels().values()) == ["a", "a#2", "a#1", "Neg#1", "Neg#2"]


class RandomEdits(RuleBasedStateMachine):
    """Edits at every depth of nesting. Use lists are held to a recount from the nodes alone."""

    def __init__(self):
        super().__init__()
        self.root = wb.Graph()
        self.root.add_input("x", "float32", (1,))

    def visible(self, graph):
        outer = self.visible(graph.parent.graph) if graph.parent else []
        return outer + graph.values()

    def pick(self, data, items):
        return items[data.draw(st.integers(0, len(items) - 1))]

    def some_graph(self, data):
        return self.pick(data, list(self.root.walk()))

    @rule(
        data=st.data(), arity=st.integers(0, 3), outputs=st.integers(1, 2), bodies=st.integers(0, 2)
    )
    def add(self, data, arity, outputs, bodies):
        graph = self.some_graph(data)
        inputs = [self.pick(data, [None, *self.visible(graph)]) for _ in range(arity)]
        branches = {f"body{i}": branch(self.pick(data, self.visible(graph))) for i in range(bodies)}
        graph.add_node("Op", inputs, outputs=outputs, **branches)

    @precondition(lambda self: self.root.nodes)
    @rule(data=st.data())
    def remove(self, data):
        node = self.pick(data, self.root.all_nodes())
        graph = node.graph
        readers = {user for value in node.results for user, _ in self.recount(graph)[value]}
        if readers - {node} or set(node.results) & set(graph.outputs):
            with pytest.raises(GraphError):
                graph.remove_node(node)
        else:
            graph.remove_node(node)
            assert node not in graph.nodes

    @precondition(lambda self: self.root.nodes)
    @rule(data=st.data())
    def rewire(self, data):
        node = self.pick(data, self.root.all_nodes())
        value = self.pick(data, self.visible(node.graph))
        if node.inputs:
            node.set_input(data.draw(st.integers(0, len(node.inputs) - 1)), value)
        else:
            node.inputs = [value, value]

    @precondition(lambda self: self.root.nodes)
    @rule(data=st.data())
    def drop_a_body(self, data):
        self.pick(data, self.root.all_nodes()).attributes.pop("body0", None)

    @rule(data=st.data())
    def replace_all_uses(self, data):
        graph = self.some_graph(data)
        old, new = (self.pick(data, self.visible(graph)) for _ in range(2))
        graph.replace_all_uses(old, new)
        if old is not new:
            assert all(old not in n.inputs or n is new.producer for n in graph.nodes)

    @rule(data=st.data(), count=st.integers(0, 2))
    def set_outputs(self, data, count):
        graph = self.some_graph(data)
        graph.set_outputs([self.pick(data, self.visible(graph)) for _ in range(count)])

    @rule()
    def go_on_with_a_copy(self):
        copy = self.root.copy()
        assert str(copy) == str(self.root)
        self.root = copy

    def recount(self, graph):
        uses = {value: Counter() for value in graph.values()}
        for node in graph.nodes:
            inner = [g for body in node.attributes.values() for g in body.walk()]
            read = {v for g in inner for v in (*g.outputs, *(v for n in g.nodes for v in n.inputs))}
            for slot, value in [*enumerate(node.inputs), *((CAPTURED, v) for v in read)]:
                if value in uses:
                    uses[value][node, slot] += 1
        return uses

    @invariant()
    def use_lists_equal_a_recount(self):
        for graph in self.root.walk():
            for value, uses in self.recount(graph).items():
                assert Counter(value.uses) == uses
                assert value.is_output == (value in graph.outputs)
            assert all(value.producer is node for node in graph.nodes for value in node.results)
        assert self.root.captures == ()


RandomEdits.TestCase.settings = settings(max_examples=60, stateful_step_count=30)
TestRandomEdits = RandomEdits.TestCase
