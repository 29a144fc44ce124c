"""Small model files, written by onnx itself."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIZE = 512
X = {"x": np.zeros(SIZE, np.float32)}


def adder(fill=1.0):
    """y = x + a + b, where every element of a and b is `fill`."""
    proto = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 21]>
        adder (float[{SIZE}] x) => (float[{SIZE}] y) {{ t = Add(x, a)  y = Add(t, b) }}
    """)
    weights = np.full(SIZE, fill, np.float32)
    proto.graph.initializer.extend(numpy_helper.from_array(weights, name) for name in "ab")
    return proto


def export(path, fill=1.0, location="weights.bin"):
    """Write `adder(fill)` with external data, in place, as exporters do."""
    proto = pointing_at(location, fill)
    (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
    (path.parent / location).write_bytes(np.full(2 * SIZE, fill, np.float32).tobytes())
    path.write_bytes(proto.SerializeToString())
    return path


def pointing_at(location, fill=1.0):
    """`adder`, with its weights said to be at `location`."""
    proto = adder(fill)
    for index, tensor in enumerate(proto.graph.initializer):
        onnx.external_data_helper.set_external_data(tensor, location, index * SIZE * 4, SIZE * 4)
        tensor.ClearField("raw_data")
    return proto


def fill_of(model):
    """The `fill` of an adder, as running it shows."""
    return float(model.run(X)["y"][0]) / 2


def folder_content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def everything():
    """A valid model that uses each corner of the format."""
    proto = onnx.parser.parse_model("""
        <ir_version: 11, opset_import: ["" : 21, "local" : 1, "vendor" : 3], producer_name: "p",
         producer_version: "1.2", domain: "org.example", model_version: 7, doc_string: "model doc">
        main (float[N, 2] x, bool flag, float[2] w, seq(float[?]) items) => (float[N, 2] y)
            <float[2] w = {1, 2}, int64[2] listed = {3, 4}, string[2] words = {"a", "b"},
             float[1] scale = {0.5}, float[N, 2] scaled, float[3] never_made>
        {
            [first] scaled = local.Scale <alpha = 2.0> (x)
            [first] branch = If (flag) <
                then_branch = yes () => (float[N, 2] a) <float[1] k = {3}> { a = Mul(scaled, k) },
                else_branch = no () => (float[N, 2] b) { b = Add(scaled, w) }
            >
            clipped = Clip(branch, , )
            y = vendor.Mystery <names = ["x", "y"], ratios = [0.1, 0.2]> (clipped)
        }
        <domain: "local", opset_import: ["" : 21], doc_string: "function doc">
        Scale <alpha, beta: float = 1.5> (v) => (r) {
            k = Constant <value_float: float = @alpha> ()
            r = Mul(v, k)
        }
    """)
    graph, function = proto.graph, proto.functions[0]
    values = helper.make_tensor("thin", TensorProto.FLOAT, [2], [5, 6])
    indices = helper.make_tensor("thin_at", TensorProto.INT64, [2], [1, 4])
    sparse = helper.make_sparse_tensor(values, indices, [2, 3])
    graph.sparse_initializer.append(sparse)
    graph.node[-1].attribute.extend([
        helper.make_attribute("none", [], attr_type=onnx.AttributeProto.FLOATS),
        helper.make_attribute("blob", b"\xff\x00", doc_string="attribute doc"),
        helper.make_attribute("thin", sparse),
        helper.make_attribute("tensors", [values, indices]),
        helper.make_attribute("type", graph.input[3].type),
    ])  # fmt: skip
    graph.quantization_annotation.add(tensor_name="scaled").quant_parameter_tensor_names.add(
        key="SCALE_TENSOR", value="scale"
    )
    graph.input[0].type.denotation = "TENSOR"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    function.value_info.append(helper.make_tensor_value_info("k", TensorProto.FLOAT, []))
    proto.configuration.add(name="pair", num_devices=2)
    graph.node[0].device_configurations.add(configuration_id="pair", pipeline_stage=1)
    described = [graph, graph.node[0], graph.input[0], graph.value_info[-1], graph.initializer[0]]
    for index, message in enumerate([proto, function, function.node[0], *described]):
        message.doc_string = f"doc {index}"
        message.metadata_props.add(key="index", value=str(index))
        message.MergeFromString(b"\xf8\x3f\x2a")  # Field 1023, from a format yet to come.
    return proto
