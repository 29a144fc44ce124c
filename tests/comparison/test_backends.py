import numpy as np
import pytest

import workbench as wb
from tests.support.strict_device import StrictBackend
from tests.support.variants import batch, blamed, chain, network, scaled
from workbench.backends import onnxruntime
from workbench.errors import InputError


@pytest.fixture
def wrong_tanh():
    wb.register_op("Tanh")(lambda xp, x: xp.tanh(x) * 1.01)
    yield
    wb.unregister_op("Tanh")


@pytest.mark.parametrize("name", ["digits", "transformer"])
def test_the_examples_agree_with_onnx_runtime_on_every_value(name):
    diff = wb.compare(wb.example(name), "onnxruntime")
    assert (diff.agrees, diff.notes, diff.aligned) == (True, (), diff.value_count)


@pytest.mark.usefixtures("wrong_tanh")
@pytest.mark.parametrize("backends", [("numpy", "onnxruntime"), ("onnxruntime", "numpy")])
def test_a_wrong_kernel_is_found_with_onnx_runtime_on_either_side(backends):
    diff = wb.compare(network(), backends[1], batch(), backend=backends[0])
    assert diff.first_divergence.name == "/layer0/Tanh"
    assert diff.table(by="op").status.to_dict() == {"Tanh": "cause", "MatMul": "inherits"}
    assert diff.table(by="op").local_error["Tanh"] == pytest.approx(0.01, rel=0.02)


def test_two_models_can_both_run_on_onnx_runtime():
    diff = wb.compare(network(), scaled(network(), w1=1.01), batch(), backend="onnxruntime")
    assert blamed(diff) == ("/layer1/MatMul", "/layer1/MatMul")


def test_a_fault_of_the_optimized_model_alone_is_found(monkeypatch):
    model = network()
    session = onnxruntime.cached_session(model.program)
    monkeypatch.setattr(session, "run", lambda feeds: {"a2": model.run(feeds)["a2"] * 2})
    diff = wb.compare(model, "onnxruntime", batch())
    assert blamed(diff) == ("/layer2/Tanh", "/layer2/Tanh")
    assert "only when ONNX Runtime runs and optimizes the whole model" in diff.verdict
    reference, other, _ = diff.tensors("a2")
    np.testing.assert_allclose(other, reference * 2, rtol=1e-6)


def test_a_node_that_onnx_runtime_cannot_run_alone_is_named():
    model = chain(
        "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)",
        weights="float s = {0.5}, int4 z = {0}",
    )
    diff = wb.compare(model, "onnxruntime")
    assert diff.agrees
    assert "cannot run some 'DequantizeLinear' nodes alone" in diff.notes[0]


def test_a_device_can_be_on_either_side_or_both():
    model, device = wb.example("transformer"), StrictBackend()
    x = model.sample_inputs()
    assert wb.compare(model, device, x).agrees
    assert wb.compare(model, "onnxruntime", x, backend=device).agrees
    assert device.transferred_bytes
    other = scaled(network(), w1=1.01)
    diff = wb.compare(network(), other, batch(), backend=device)
    assert blamed(diff) == ("/layer1/MatMul", "/layer1/MatMul")
    assert all(type(array) is np.ndarray for array in diff.tensors(diff.worst))


def test_a_path_in_place_of_a_model_is_explained():
    with pytest.raises(InputError, match=r"no backend named 'other.onnx'.*wb.load\(path\)"):
        wb.compare(network(), "other.onnx")


def test_a_product_that_onnx_runtime_rounds_to_8_bits_is_the_cause():
    graph, rng = wb.Graph(), np.random.default_rng(0)
    x = graph.add_input("x", "float32", (4, 64))
    packed = graph.add_initializer("packed", rng.integers(256, size=(32, 2, 16), dtype=np.uint8))
    scales = graph.add_initializer("scales", rng.random(64, np.float32))
    sizes = {"K": 64, "N": 32, "bits": 4, "block_size": 32, "accuracy_level": 4}
    product = graph.add_node("MatMulNBits", [x, packed, scales], domain="com.microsoft", **sizes)
    graph.add_output(graph.add_node("Neg", product.outputs).outputs[0])
    diff = wb.compare(wb.Model(graph, opset={"": 21, "com.microsoft": 1}), "onnxruntime")
    assert diff.first_divergence is diff.worst is product
