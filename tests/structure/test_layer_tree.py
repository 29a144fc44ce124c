import numpy as np
import pytest

import workbench as wb
from workbench import structure


def chain(*specifications):
    """Each node is a name, or a dictionary with its name, its weight's name or its metadata."""
    graph = wb.Graph()
    x = graph.add_input("x", "float32", (2,))
    for item in specifications:
        item = {"name": item} if isinstance(item, str) else item
        weights = [graph.add_initializer(name, np.ones(2, "f")) for name in item.get("weights", ())]
        node = graph.add_node(
            "Sum", [x, *weights], name=item.get("name", ""), outputs=[graph.fresh_name("v")]
        )
        node.metadata.update(item.get("metadata", {}))
        (x,) = node.outputs
    graph.add_output(x)
    return wb.Model(graph)


def paths(model):
    tree = structure.layers(model.program)
    return [tree.layer_of(node).path for node in model.graph.nodes]


def test_slashes_in_names_give_the_layers():
    model = chain("/Cast", "/enc/layer.0/Add", "/enc/layer.0/norm/Mul", "model/dense/BiasAdd;x/y")
    assert paths(model) == ["/", "/enc/layer.0", "/enc/layer.0/norm", "/model/dense"]


@pytest.mark.parametrize(
    "metadata",
    [
        {"pkg.torch.onnx.name_scopes": "['', 'net', 'net.blocks.2', 'net.blocks.2.fc', 'addmm']"},
        {"namespace": ": Top/net: a.Net/net.blocks.2: a.Block/net.blocks.2.fc: Linear/addmm: aten"},
    ],
)
def test_metadata_comes_before_names(metadata):
    assert paths(chain({"name": "/other/Add", "metadata": metadata})) == ["/net/blocks.2/fc"]


def test_weight_names_give_the_layers_when_nodes_have_none():
    model = chain(
        {"weights": ["layer1.0.conv1.weight"]},
        {},
        {"weights": ["layer1.0.conv2.weight"]},
        {},
        {"weights": ["layer1.1.conv1.weight"]},
    )
    assert paths(model) == [
        "/layer1.0/conv1", "/layer1.0", "/layer1.0/conv2", "/layer1.0", "/layer1.1/conv1"
    ]  # fmt: skip


def test_a_node_without_a_scope_joins_its_neighbours():
    model = chain("/a/b/Add", "Tanh_1", "/a/b/Mul", "Slice_2", "/a/c/Mul")
    assert paths(model) == ["/a/b", "/a/b", "/a/b", "/a", "/a/c"]


def test_a_nameless_graph_is_cut_into_its_residual_blocks():
    graph = wb.Graph()
    x = graph.add_input("x", "float32", (2,))
    (x,) = graph.add_node("Neg", [x], name="").outputs
    for _ in range(20):
        (inner,) = graph.add_node("Relu", [x], name="").outputs
        (inner,) = graph.add_node("Neg", [inner], name="").outputs
        (x,) = graph.add_node("Add", [x, inner], name="").outputs
    blocks = structure.layers(wb.Model(graph).program).root.children
    assert [[n.op_type for n in block.nodes] for block in blocks] == [["Relu", "Neg", "Add"]] * 20


def test_a_layer_is_found_by_any_spelling_of_its_path():
    tree = structure.layers(chain("/enc/layer.3/fc/A", "/enc/layer.4/fc/B").program)
    spellings = ["/enc/layer.3", "enc/layer.3/", "enc.layer.3", "layer.3"]
    assert {tree.find(path).path for path in spellings} == {"/enc/layer.3"}
    assert [node.name for node in tree.find("layer.3").all_nodes()] == ["/enc/layer.3/fc/A"]
    with pytest.raises(wb.WorkbenchError, match=r"any of.*'/enc/layer\.4/fc'"):
        tree.find("fc")
    with pytest.raises(wb.WorkbenchError, match=r"no layer named.*'/enc/layer\.3'"):
        tree.find("/enc/layers.3")


def test_a_body_is_a_layer_owned_by_its_node():
    program = wb.example("loop").program
    tree = structure.layers(program)
    (loop,) = [node for node in program.graph.nodes if node.subgraphs]
    body = tree.body_of(loop.subgraphs[0])
    assert (body.owner, body.parent) == (loop, tree.layer_of(loop))
    assert set(body.all_nodes()) == set(loop.subgraphs[0].nodes)
    assert sorted(map(id, tree.root.all_nodes())) == sorted(map(id, program.all_nodes()))


def test_shape_arithmetic_stops_where_data_begins():
    model = wb.parse("""
        g (float[n, 4] x) => (float[n] y) <int64 zero = {0}> {
            one = Constant<value_int = 1>()
            shape = Shape(x)
            rows = Gather(shape, zero)
            positions = Range(zero, rows, one)
            y = Cast<to = 1>(positions)
        }""")
    found = structure.shape_arithmetic(model.program)
    assert {node.op_type for node in found} == {"Constant", "Shape", "Gather"}


def test_a_quantizers_nodes_get_their_layers_back_from_their_weights():
    graph = wb.Graph()
    zero = graph.add_initializer("zero", np.uint8(0))

    def levels():
        return graph.add_initializer(graph.fresh_name("getitem_scale"), np.float32(1)), zero

    def conv(x, module):
        weight = graph.add_initializer(f"net.{module}.weight_quantized", np.ones((2, 2, 1), "u1"))
        inputs = [x, *levels(), weight, *levels(), *levels()]
        return graph.add_node("QLinearConv", inputs).outputs[0]

    def kept(x, *modules):
        node = graph.add_node("MaxPool", [x], kernel_shape=[1])
        node.metadata["pkg.torch.onnx.name_scopes"] = repr(["", "net", *modules, "max_pool"])
        return node.outputs[0]

    x = kept(graph.add_input("x", "uint8", (1, 2, 4)), "net.stem")
    for block in ("body.blocks.0", "body.blocks.1"):
        inputs = [conv(x, f"{block}.conv"), *levels(), x, *levels(), *levels()]
        (x,) = graph.add_node("QLinearAdd", inputs, domain="com.microsoft").outputs
    graph.add_output(conv(kept(x, "net.head", "net.head.0"), "head.1"))
    blocks = [f"/net/body/blocks.{index}{part}" for index in (0, 1) for part in ("/conv", "")]
    assert paths(wb.Model(graph)) == ["/net/stem", *blocks, "/net/head/0", "/net/head/1"]
