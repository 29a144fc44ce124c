import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

import workbench as wb
from tests.support.passes import parse

NORM = """g (float[2] x) => (float[2] y) {
    [square] s = Mul(x, x)  [size] z = Shape(s)  [mean] m = ReduceMean(s)  [root] r = Sqrt(m)
    [div] d = Div(x, r)  [shape] y = Reshape(d, z) }"""


def assert_names(finding, node, value):
    assert (finding.node.name, finding.value.name) == (node, value), finding
    assert finding.debug().next_node is finding.node
    assert finding.path == node or finding.path.endswith(f"/{node}")
    assert "Cast" not in finding.cause
    assert "_float16" not in finding.cause


def test_an_overflow_in_an_inserted_cast_is_blamed_on_its_reader(tmp_path):
    parse(NORM).to_float16(keep="square").save(tmp_path / "half.onnx")
    finding = wb.load(tmp_path / "half.onnx").find_nan(np.float32([1, 400]))
    assert_names(finding, "mean", "s")
    assert finding.cause == (
        "ReduceMean 'mean' reads 's', which overflows float16 as it is converted in 1 of the 2 "
        "elements (at [1]): it reaches 160000, beyond the largest float16, 65504."
    )
    assert "ReduceMean" in finding._repr_html_()


def test_keeping_what_is_named_leads_to_a_healthy_model():
    model, x, keep = parse(NORM), np.float32([1, 400]), []
    while finding := model.to_float16(keep=keep).find_nan(x):
        keep.append(finding.node.name)
    assert keep == ["square", "mean", "root"]


@pytest.mark.parametrize(("x", "words"), [(1e5, "reaches 100000"), (np.nan, "holds 1 NaN")])
def test_a_bad_input_is_followed_through_its_cast(x, words):
    model = parse("g (float[2] x) => (float[2] y) { [flip] y = Neg(x) }")
    finding = model.to_float16().find_nan(np.float32([1, x]))
    assert_names(finding, "flip", "x")
    assert words in finding.cause


def test_an_output_that_overflows_is_blamed_on_its_maker():
    model = parse("g (float[1] x) => (float[1] y) { [exp] y = Exp(x) }")
    finding = model.to_float16(keep="exp", keep_io=False).find_nan(np.float16([12]))
    assert finding.node.name == "exp"
    assert finding.debug().next_node is finding.node


def test_the_iteration_is_that_of_the_overflow():
    model = parse("""g (float[1] x) => (float[1] y) <int64 count = {6}> {
        [loop] y = Loop(count, "", x) <body = b (int64 i, bool go, float[1] v) => (bool on, w) {
            [square] s = Mul(v, v)  [flip] w = Neg(s)  on = Identity(go) }> }""")
    finding = model.to_float16(keep="square").find_nan(np.float32([3]))
    assert finding.path == "loop[3]/flip"  # 9, 81, 6561, then 43 million


def test_a_scaled_product_is_named_and_not_its_scale():
    model = parse("""g (float[1, 1] x) => (float[1, 1] y) <float[1, 1] w = {1}> {
        [product] y = MatMul(x, w) }""")
    half = model.to_float16(inputs=np.float32([[1e6]]))
    assert_names(half.find_nan(np.float32([[1e9]])), "product", "x")


def test_the_casts_of_onnx_runtimes_converter_are_known():
    proto = convert_float_to_float16(
        onnx.shape_inference.infer_shapes(parse(NORM).to_onnx()),
        keep_io_types=True,
        node_block_list=["square"],
    )
    assert wb.load(proto).find_nan(np.float32([1, 400])).node.name == "mean"


def test_the_users_own_cast_is_blamed():
    model = parse("g (float[1] x) => (float16[1] y) { [mine] h = Cast<to = 10>(x)  y = Neg(h) }")
    assert model.find_nan(np.float32([1e5])).node.name == "mine"
