import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import workbench as wb
from tests.support.environment import hub_file
from tests.support.files import adder, everything
from tests.support.oracle import assert_same, run_in_ort
from workbench.doctor.conformance import default_domain_cases
from workbench.ir.dtypes import dtype_from_code


def holding(*tensors):
    return helper.make_model(helper.make_graph([], "g", [], [], tensors))


def test_every_corner_of_the_format_survives_a_save(tmp_path):
    wb.load(everything()).save(tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_bytes() == everything().SerializeToString()


def test_a_copy_loses_nothing():
    assert wb.load(everything()).copy().to_onnx() == everything()


def test_every_conformance_model_comes_back_equal():
    changed = [
        case.name for case in default_domain_cases() if wb.load(case.model).to_onnx() != case.model
    ]
    assert len(default_domain_cases()) > 1000
    assert changed == []


@pytest.mark.hub
@pytest.mark.parametrize("name", ["onnx/model.onnx", "onnx/model_quantized.onnx"])
def test_real_models_survive_a_save(name, tmp_path):
    path = hub_file("Xenova/all-MiniLM-L6-v2", name)
    wb.load(path).save(tmp_path / "m.onnx")
    is_equal = onnx.load(tmp_path / "m.onnx") == onnx.load(path)
    assert is_equal  # Not compared in the assert, where a failure would print both.


def test_renaming_a_value_carries_its_declarations_along():
    model = wb.load(everything())
    model.graph.value("scaled").name = "bigger"
    model.graph.value("scale").name = "step"
    model.graph.value("x").name = "image"
    graph = model.to_onnx().graph
    (annotation,) = graph.quantization_annotation
    assert annotation.tensor_name == "bigger"
    assert annotation.quant_parameter_tensor_names[0].value == "step"
    assert (graph.input[0].name, graph.input[0].type.denotation) == ("image", "TENSOR")
    assert graph.input[0].doc_string == everything().graph.input[0].doc_string
    assert graph.node[1].attribute[0].g.node[0].input[0] == "bigger"
    assert {"bigger", "never_made"} <= {info.name for info in graph.value_info}
    assert "scaled" not in {info.name for info in graph.value_info}


def test_removing_a_value_removes_its_declarations():
    model = wb.load(everything())
    model.graph.replace_all_uses(model.graph.value("scaled"), model.graph.value("x"))
    model.graph.remove_node(model.graph.nodes[0])
    graph = model.to_onnx().graph
    assert not graph.quantization_annotation
    assert "scaled" not in {info.name for info in graph.value_info}


def test_attributes_can_be_changed_added_and_removed():
    model = wb.load(everything())
    attributes = model.graph.nodes[-1].attributes
    del attributes["names"], attributes["thin"]
    attributes.update(ratios="none", blob=3, extra=[1, 2])
    saved = {item.name: item for item in model.to_onnx().graph.node[-1].attribute}
    assert list(saved) == ["ratios", "none", "blob", "tensors", "type", "extra"]
    assert saved["ratios"] == helper.make_attribute("ratios", "none")
    assert saved["blob"] == helper.make_attribute("blob", 3, doc_string="attribute doc")
    assert saved["extra"] == helper.make_attribute("extra", [1, 2])


def test_text_that_is_not_utf8_survives():
    proto = adder()
    proto.graph.node[0].name = "cafe"
    data = proto.SerializeToString().replace(b"cafe", b"caf\xe9")
    model = wb.load(data)
    assert model.graph.nodes[0].name == "caf\\xe9"
    assert model.to_onnx().SerializeToString() == data


def test_a_model_does_not_change_with_the_proto_it_came_from():
    proto = adder()
    model = wb.load(proto)
    assert proto == adder()
    proto.graph.initializer[0].raw_data = bytes(2048)
    proto.graph.node[0].op_type = "Sub"
    model.to_onnx().graph.name = "other"
    assert model.to_onnx() == adder()


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("code", sorted(set(TensorProto.DataType.values()) - {0, 8}))
def test_each_element_type_is_read_and_written(code, raw):
    array = np.array([[1, 1, 1], [1, 2, 1], [1, 1, 4]]).astype(dtype_from_code(code))
    listed = helper.make_tensor("w", code, array.shape, array.ravel().tolist())
    proto = holding(numpy_helper.from_array(array, "w") if raw else listed)
    model = wb.load(proto)
    weight = model.graph.value("w").tensor.numpy()
    assert (weight.dtype, weight.tobytes()) == (array.dtype, array.tobytes())
    assert weight.flags.aligned
    assert model.to_onnx() == proto
    model.graph.value("w").tensor = array
    assert model.to_onnx().graph.initializer[0] == numpy_helper.from_array(array, "w")


def test_strings_keep_their_nuls_and_their_bytes():
    tensor = TensorProto(name="w", data_type=8, dims=[2], string_data=[b"a\0", b"\xff"])
    model = wb.load(holding(tensor))
    weight = model.graph.value("w")
    assert weight.tensor.numpy()[0] == "a\0"
    weight.tensor = weight.tensor.numpy()
    assert model.to_onnx().graph.initializer[0] == tensor


@pytest.mark.parametrize("indices", [[1, 4], [[0, 1], [1, 1]]])
def test_a_sparse_weight_reads_as_dense(indices):
    proto = holding()
    values = numpy_helper.from_array(np.array([5, 6], ml_dtypes.bfloat16), "w")
    positions = numpy_helper.from_array(np.array(indices, np.int64))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, positions, [2, 3]))
    assert wb.load(proto).graph.value("w").tensor.numpy().tolist() == [[0, 5, 0], [0, 6, 0]]


UNSORTED = """<ir_version: 10, opset_import: ["" : 21]>
    g (float[2] x) => (float[2] y) { y = Neg(t)  t = Relu(x) }"""


def test_nodes_out_of_order_stay_so_until_the_graph_is_edited(tmp_path):
    model = wb.parse(UNSORTED)
    model.save(tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx") == onnx.parser.parse_model(UNSORTED)
    model.graph.value("t").name = "u"
    assert [node.op_type for node in model.to_onnx().graph.node] == ["Relu", "Neg"]


@pytest.mark.parametrize(
    "body",
    ["y = Neg(t)  t = Neg(y)", "y = Add(x, lost)", "y = Nope(x)", "y = Neg(x)  y = Abs(x)", ""],
)
def test_an_invalid_model_opens_and_is_written_as_it_was(body):
    text = f'<ir_version: 10, opset_import: ["" : 21]> g (float[2] x) => (float[2] y) {{ {body} }}'
    assert wb.parse(text).to_onnx() == onnx.parser.parse_model(text)


def test_a_graph_built_by_hand_passes_the_checker_and_runs_elsewhere():
    graph = wb.Graph()
    x = graph.add_input("x", "float32", ("batch", 2))
    later = graph.add_value("later")
    binary = graph.add_node("Binarizer", [later], domain="ai.onnx.ml", threshold=-1)
    graph.add_node("LeakyRelu", [x], outputs=[later], alpha=2)
    graph.add_output(binary.outputs[0])
    proto = wb.Model(graph).to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    (result,) = run_in_ort(proto, {"x": np.float32([[-0.75, -0.25]])}).values()
    assert_same(result, np.float32([[0, 1]]))


def test_an_attribute_that_onnx_cannot_hold_is_named():
    graph = wb.Graph()
    graph.add_node("Custom", domain="my", options={"a": 1})
    with pytest.raises(wb.WorkbenchError, match="'options' of Custom"):
        wb.Model(graph).to_onnx()


def test_a_long_chain_needs_no_recursion():
    nodes = [helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in range(3000)]
    proto = adder()
    proto.graph.node.extend(reversed(nodes))
    proto.graph.node.append(helper.make_node("Neg", ["x"], ["v0"]))
    onnx.checker.check_model(wb.load(proto).copy().to_onnx())
