"""The classic networks that ship with onnx, against ONNX Runtime.

The files fill each weight with one constant, which makes nearly every output a constant too. So
the weights are drawn at random here.
"""

import math
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import workbench as wb
from tests.support.oracle import relative_error, run_in_ort

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
NAMES = [
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
]

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="This onnx has no light models.")


def random_weight(rng, shape, op_type, slot):
    """Of a size that neither kills the signal nor lets it explode."""
    noise = rng.random(shape, np.float32)
    noise -= 0.5
    if op_type in ("Conv", "Gemm") and slot == 1:
        noise *= math.sqrt(24 / math.prod(shape[1:]))  # He's variance, 2 / fan-in
        return noise
    is_factor = op_type == "Mul" or (op_type == "BatchNormalization" and slot in (1, 4))
    return 1 + noise / 2 if is_factor else noise / 5


def with_random_weights(name):
    """The network without its last Softmax, and feeds that have an image and every weight."""
    proto, rng = onnx.load(FOLDER / f"light_{name}.onnx"), np.random.default_rng(0)
    graph = proto.graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    (image,) = (info for info in graph.input if info.name not in stored)
    shape = [dim.dim_value for dim in image.type.tensor_type.shape.dim]
    feeds = {image.name: rng.standard_normal(shape, np.float32)}
    readers = {name: (node, slot) for node in graph.node for slot, name in enumerate(node.input)}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        weight, shape = node.output[0], stored[node.input[0]].tolist()
        reader, slot = readers[weight]
        used = shape
        while reader.op_type in ("Unsqueeze", "Reshape"):
            used = stored[reader.input[1]] if reader.op_type == "Reshape" else used
            reader, slot = readers[reader.output[0]]
        feeds[weight] = random_weight(rng, used, reader.op_type, slot).reshape(shape)
        graph.input.append(onnx.helper.make_tensor_value_info(weight, 1, shape))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":  # It would hide all but the largest logits.
        graph.node[-1].op_type = "Identity"
        del graph.node[-1].attribute[:]
    return proto, feeds


def error_against_onnxruntime(proto, feeds):
    (expected,) = run_in_ort(proto, feeds).values()
    model = wb.load(proto)
    for name in list(feeds)[1:]:  # Constant weights take other paths through the kernels.
        model.graph.value(name).tensor = feeds.pop(name)
        model.graph.remove_input(model.graph.value(name))
    (actual,) = model.run(feeds).values()
    assert actual.shape == expected.shape
    assert len(np.unique(expected)) > expected.size / 3
    return relative_error(actual, expected)


@pytest.mark.parametrize("name", NAMES)
def test_a_light_model_equals_onnxruntime(name):
    assert error_against_onnxruntime(*with_random_weights(name)) < 1e-5


def test_a_slightly_wrong_relu_would_be_seen():
    wb.register_op("Relu")(lambda xp, x: xp.maximum(x, x / 1000))
    try:
        assert error_against_onnxruntime(*with_random_weights("squeezenet")) > 1e-4
    finally:
        wb.unregister_op("Relu")
