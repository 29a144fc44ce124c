"""Any choice of pieces gives a valid model, whoever made the narrow one."""

import random

import numpy as np
import pytest

import workbench as wb
from tests.support import narrowing
from tests.support.narrowing import feeds_for, pooled_error, run_alone
from workbench.comparison.mending.driver import _aligned
from workbench.comparison.mending.judge import Judge
from workbench.comparison.mending.splicing import splice
from workbench.ir import is_used

BRANCHING = """
<ir_version: 8, opset_import: ["": 17]>
g (float[N,4,8,8] x) => (float[N,8,4,4] features, float[N,16] y)
<float[4,4,3,3] w1, float[4] b1, float[4,4,1,1] w2, float[8,16] w3, float[16] b3, float[16,16] w4,
 float low = {0}, float high = {6}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] rest = {-1}> {
    [conv1] c1 = Conv<pads=[1,1,1,1]>(x, w1, b1)
    [relu] r1 = Relu(c1)
    [conv2] c2 = Conv(r1, w2)
    [clip] r2 = Clip(c2, low, high)
    [add] a = Add(r1, r2)
    [sigmoid] s = Sigmoid(a)
    [concat] both = Concat<axis=1>(a, s)
    [pool] features = MaxPool<kernel_shape=[2,2], strides=[2,2]>(both)
    [mean] m = GlobalAveragePool(features)
    [shape] sizes = Shape(m)
    [slice] batch = Slice(sizes, zero, one)
    [target] flat = Concat<axis=0>(batch, rest)
    [reshape] f = Reshape(m, flat)
    [gemm] h = Gemm(f, w3, b3)
    [split] h1, h2 = Split<axis=1>(h)
    [erf] e = Erf(h1)
    [swap] j = Concat<axis=1>(h2, e)
    [first] k = MatMul(j, w4)
    [tied] y = MatMul(k, w4)
}"""

MERGED = """
<ir_version: 8, opset_import: ["": 17]>
g (float[N,16] x, bool cached) => (float[N,16] y) <float[16,16] w1, float[16,16] w2> {
    [before] h = MatMul(x, w1)
    [choose] c = If(cached) <
        then_branch = a () => (float[N,16] p) { [then] t = MatMul(h, w2) [tanh] p = Tanh(t) },
        else_branch = b () => (float[N,16] q) { [abs] u = Abs(h) [else] q = MatMul(u, w2) }>
    [after] y = MatMul(c, w1)
}"""


def with_weights(text):
    """The weights that the text declares without data are drawn at random."""
    head, _, rest = text.partition("<float[")
    declared, _, body = f"float[{rest}".partition("> {")
    rng, items = np.random.default_rng(0), []
    for item in declared.replace("\n", "").split(", "):
        if "=" not in item:
            shape = list(map(int, item[item.index("[") + 1 : item.index("]")].split(",")))
            item += f" = {{{', '.join(map(str, rng.standard_normal(shape).ravel() / 4))}}}"
        items.append(item)
    return wb.parse(f"{head}<{', '.join(items)}> {{{body}")


def pieces_of(reference, other, feeds, folder):
    judge = Judge(_aligned(reference.program, other.program, None), feeds, None, folder)
    judge.drop_false_pairs()
    return judge.pieces


def check_any_choice(reference, other, feeds, folder):
    pieces, expected = pieces_of(reference, other, feeds, folder), run_alone(reference, feeds)
    before = pooled_error(expected, run_alone(other, feeds, check=False))
    everything, draw = sorted(pieces.everything), random.Random(0)
    halves = (draw.sample(everything, len(everything) // 2) for _ in range(6))
    for choice in (*([index] for index in everything), *halves, everything):
        mended = wb.Model(splice(pieces, frozenset(choice)))
        assert pooled_error(expected, run_alone(mended, feeds)) < 2 * before + 1e-3
        for role in ("inputs", "outputs"):
            own, theirs = (getattr(model.graph, role) for model in (mended, other))
            assert [(v.name, v.type) for v in own] == [(v.name, v.type) for v in theirs]
        assert all(is_used(v) for graph in mended.graph.walk() for v in graph.initializers)
    assert pooled_error(expected, run_alone(mended, feeds)) < 1e-6
    return mended


TOOLS = {
    "qdq": narrowing.static,
    "signed": lambda model, feeds: narrowing.static(model, feeds, activations="QInt8"),
    "16 bits": lambda model, feeds: narrowing.static(model, feeds, activations="QUInt16"),
    "per channel": lambda model, feeds: narrowing.static(model, feeds, per_channel=True),
    "a pair for each reader": lambda model, feeds: narrowing.static(
        model, feeds, extra_options={"DedicatedQDQPair": True, "AddQDQPairToWeight": True}
    ),
    "contrib pairs": lambda model, feeds: narrowing.static(
        model, feeds, extra_options={"UseQDQContribOps": True}
    ),
    "qoperator": lambda model, feeds: narrowing.static(model, feeds, "QOperator"),
    "dynamic": lambda model, _: narrowing.dynamic(model, op_types_to_quantize=["MatMul"]),
    "4 bits": lambda model, _: narrowing.four_bit(model),
    "4 bits in qdq": lambda model, _: narrowing.four_bit(
        model.to_opset(21), "QDQ", nodes_to_exclude=["tied"]
    ),
    "our float16": lambda model, _: model.to_float16(),
    "their float16": lambda model, _: narrowing.foreign_float16(
        model, keep_io_types=True, op_block_list=["Erf"]
    ),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_any_choice_is_valid_and_all_of_them_give_the_reference(tool, tmp_path):
    reference = with_weights(BRANCHING)
    feeds = feeds_for(reference, 2)
    mended = check_any_choice(reference, TOOLS[tool](reference, feeds), feeds, tmp_path)
    own = {node.name: node.op_type for node in mended.graph.nodes if node.op_type != "Constant"}
    assert own == {node.name: node.op_type for node in reference.graph.nodes}


@pytest.mark.parametrize(
    "tool",
    [
        lambda model: narrowing.dynamic(model, extra_options={"EnableSubgraph": True}),
        narrowing.four_bit,
        wb.Model.to_float16,
    ],
)
def test_nodes_are_restored_inside_branches(tool, tmp_path):
    reference = with_weights(MERGED)
    feeds = [feed | {"cached": np.array(n == 0)} for n, feed in enumerate(feeds_for(reference, 2))]
    other = tool(reference)
    check_any_choice(reference, other, feeds, tmp_path)
    names = {piece.node.name for piece in pieces_of(reference, other, feeds, tmp_path).all}
    assert {"then", "else"} <= names


def test_onnxruntime_does_not_quantize_a_restored_convolution_again(tmp_path):
    """Its optimizer rounds the float weights of a node between two conversions."""
    reference = with_weights(BRANCHING)
    weight = reference.graph.value("w2").tensor.numpy().copy()
    weight[0, 0] = -300  # The Clip hides its channel, but as int8 all other weights would be 0.
    reference.graph.value("w2").tensor = weight
    feeds = feeds_for(reference, 2)
    pieces = pieces_of(reference, narrowing.static(reference, feeds), feeds, tmp_path)
    choice = frozenset([pieces.givers[pieces.reference.graph.value("r2")]])
    mended = wb.Model(splice(pieces, choice))
    plain = [list(mended.run(feed).values()) for feed in feeds]
    assert pooled_error(plain, run_alone(mended, feeds)) < 0.01


def test_names_that_clash_are_kept_apart(tmp_path):
    """The other model uses the names of the reference's weights and nodes for other things."""
    reference = narrowing.perceptron(outlier=0)
    feeds = feeds_for(reference, 2)
    other = narrowing.dynamic(reference)
    for index in range(narrowing.DEPTH):
        taken = f"/layer{(index + 1) % narrowing.DEPTH}/MatMul"
        other.graph.value(f"/layer{index}/MatMul.weight_quantized").name = f"{taken}.weight"
        other.graph.node(f"/layer{index}/MatMul_quant").name = taken
    check_any_choice(reference, other, feeds, tmp_path)
