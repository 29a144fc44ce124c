import numpy as np
import pytest

import workbench as wb
from tests.support.oracle import one_node

HEADER = '<ir_version: 10, opset_import: ["" : 21, "my" : 1]>'
INF, NAN = np.inf, np.nan


def search(body, x, *, dtype="float", functions="", **weights):
    """Look for trouble in `y = ...` of the input `x`. Weights have the input's dtype."""
    x = np.array(x, {"float": np.float32, "float16": np.float16, "double": np.float64}[dtype])
    declared = "".join(f", {name}" for name in weights)
    model = wb.parse(f"{HEADER} g (x{declared}) => (y) {{ {body} }} {functions}")
    for name, data in weights.items():
        value = model.graph.value(name)
        value.tensor = data if isinstance(data, np.ndarray) else np.array(data, x.dtype)
        model.graph.remove_input(value)
    return model.find_nan({"x": x})


def assert_blames(finding, node, value, *words):
    assert (finding.node.name, finding.value.name) == (node, value), finding
    assert [word for word in words if word not in finding.cause] == [], finding


@pytest.mark.parametrize(
    ("node", "x", "words"),
    [
        ("Log(x)", [1, -2], "log of a negative number, -2"),
        ("Log(x)", [1, 0], "log of zero"),
        ("Sqrt(x)", [1, -2], "root of a negative number, -2"),
        ("Pow(x, half)", [1, -2], "root of a negative number"),
        ("Div(half, x)", [1, 0], "divides 0.5 by zero"),
        ("Div(x, x)", [1, 0], "divides 0 by zero"),
        ("Reciprocal(x)", [1, 0], "divides 1 by zero"),
        ("Acos(x)", [1, 2], "outside its domain"),
        ("Exp(x)", [1, 100], "overflows float32"),
        ("Exp(x)", [1, 1000], "overflows float32"),
    ],
)
def test_the_cause_is_named_with_the_first_bad_element(node, x, words):
    finding = search(f"[bad] h = {node} [after] y = Mul(h, half)", x, half=0.5)
    assert_blames(finding, "bad", "h", words, "[1]")


@pytest.mark.parametrize("bad", [NAN, INF, -INF])
def test_a_bad_input_is_named_with_the_node_that_takes_it_up(bad):
    body = "[size] s = Shape(x) [take] h = Neg(x) [spread] d = Sub(h, h) y = Reshape(d, s)"
    assert_blames(search(body, [1, bad]), "take", "x", "input 'x'", "at [1]")


@pytest.mark.parametrize("bad", [NAN, INF, -INF])
def test_a_bad_weight_is_named(bad):
    body = "a = Relu(x) [dense] h = MatMul(a, w) y = LayerNormalization(h, one)"
    finding = search(body, [[1, 2]], w=[[1, 2], [bad, 4]], one=[1, 1])
    assert_blames(finding, "dense", "w", "weight 'w'", "at [1,0]")


def test_a_bad_row_of_an_embedding_matters_only_when_it_is_looked_up():
    body, table = "i = Cast<to=7>(x) [look] y = Gather(table, i)", [1, NAN, 3]
    assert search(body, [0, 2], table=table) is None
    assert_blames(search(body, [0, 1], table=table), "look", "table")


def test_a_bad_input_that_is_itself_the_output_is_found():
    finding = wb.parse("g (float[1] x) => (float[1] x) {}").find_nan([NAN])
    assert (finding.node, finding.value.name) == (None, "x")


def test_a_bad_input_that_only_a_scan_moves_is_found():
    finding = search("y = Scan<num_scan_inputs=1, body = b (row) => (row) {}>(x)", [[1], [NAN]])
    assert (finding.node, finding.value.name) == (None, "x")


def test_a_negative_variance_is_named():
    body = "[norm] y = BatchNormalization(x, one, one, one, var)"
    assert_blames(search(body, [[1, 2]], one=[1, 1], var=[1, -1]), "norm", "y", "'var'")


def test_an_overflow_is_blamed_and_not_the_nan_that_it_later_makes():
    body = "[exp] e = Exp(x) s = ReduceSum(e) [div] y = Div(e, s)"
    finding = search(body, [1, 12], dtype="float16")
    assert_blames(finding, "exp", "e", "overflows float16", f"{np.exp(12):.0f}", "65504")


def test_a_division_by_zero_is_blamed_and_not_the_nan_that_it_later_makes():
    assert_blames(search("[div] q = Reciprocal(x) y = Softmax(q)", [1, 0]), "div", "q", "zero")


NORMALIZE = "[square] s = Mul(x, x) m = ReduceMean(s) r = Sqrt(m) "


@pytest.mark.parametrize(
    ("rest", "dtype", "x"),
    [
        ("y = Div(x, r)", "float16", [300, 1]),
        ("i = Reciprocal(r) y = Mul(x, i)", "float16", [30000, 20000]),
        ("n = Div(x, r) y = Add(x, n)", "float16", [900, 1]),
        ("n = Div(x, r) y = ArgMax(n)", "float16", [1, 300]),
        ("n = Div(x, r) y = Div(n, n)", "float16", [300, 1]),
        ("n = Div(x, r) y = Log(n)", "float16", [300, 1]),
        ("y = Div(x, r)", "float", [1e20, 1]),
        ("y = Div(x, r)", "double", [1e160, 1]),
    ],
)
def test_an_overflow_that_silently_gives_zeros_is_found(rest, dtype, x):
    assert_blames(search(NORMALIZE + rest, x, dtype=dtype), "square", "s", "overflows")


def test_an_overflow_hidden_inside_one_kernel_is_found():
    finding = search("[norm] y = LpNormalization(x)", [1e20, 1])
    assert_blames(finding, "norm", "y", "overflows float32", "1e+20")


def test_a_cast_that_wraps_is_found():
    finding = search("[cast] y = Cast<to=3>(x)", [1, 300])
    assert_blames(finding, "cast", "y", "overflows int8", "300")
    assert search("y = Cast<to=3>(x)", [-128.5, 127.5]) is None


@pytest.mark.parametrize(
    "body",
    [
        "n = Neg(x) e = Exp(n) d = Add(e, one) s = Div(x, d) y = Cast<to=1>(s)",
        "s = Mul(x, x) c = Mul(s, x) y = Tanh(c)",
        "e = Exp(x) y = Min(e, one)",
        "e = Exp(x) big = IsInf(e) y = Where(big, one, e)",
    ],
)
def test_an_overflow_that_does_no_harm_is_not_blamed(body):
    assert search(body, [-300, -11.5, 0.5, 300], dtype="float16", one=1) is None


@pytest.mark.parametrize(
    "condition",
    ["Greater(x, zero)", "Equal(h, h)", "Less(h, five)", "IsNaN(h) keep = Not(test)"],
)
def test_a_nan_that_a_where_discards_is_not_blamed(condition):
    name = "test" if "keep" in condition else "keep"
    body = f"h = Log(x) {name} = {condition} y = Where(keep, h, five)"
    assert search(body, [2, -1], zero=0, five=5) is None


def test_a_nan_that_is_sliced_away_is_not_blamed():
    assert search("h = Sqrt(x) y = Gather(h, first)", [1, -1], first=np.array([0])) is None


@pytest.mark.parametrize("culprit", ["log", "root", "last"])
def test_of_several_sources_the_one_that_reaches_the_output_is_blamed(culprit):
    body = """[log] a = Log(x) na = Neg(x) [root] b = Sqrt(na) [last] c = Acos(x)
        ab = Where(from_log, a, b) y = Where(from_last, c, ab)"""
    from_log = np.array([culprit != "root", culprit == "log"])
    from_last = np.array([culprit == "last", False])
    finding = search(body, [2, -0.5], from_log=from_log, from_last=from_last)
    assert finding.node.name == culprit


def test_a_new_nan_is_told_from_those_already_in_the_same_tensor():
    body = "[first] a = Sqrt(x) b = Sub(a, two) [second] c = Log(b) y = Gather(c, last)"
    assert_blames(search(body, [-1, 1], two=2, last=np.array(1)), "second", "c", "[1]")


def test_the_source_of_a_nan_comes_before_an_unrelated_overflow():
    body = NORMALIZE + "n = Div(x, r) [log] l = Log(x) y = Add(n, l)"
    assert search(body, [300, -1], dtype="float16").node.name == "log"


def test_a_nan_that_an_argmax_hides_is_found():
    finding = search("[root] h = Sqrt(x) y = ArgMax(h)", [4, -1, 9])
    assert_blames(finding, "root", "h")
    assert "wrong" in finding.effect


ATTEND = "[add] s = Add(x, mask) [softmax] y = Softmax(s)"
SCORES = [[1, -40], [3, -50]]


@pytest.mark.parametrize(
    ("dtype", "masked"), [("float", -INF), ("float", -3.4028235e38), ("float16", -65504)]
)
def test_a_mask_is_not_blamed(dtype, masked):
    assert search(ATTEND, SCORES, dtype=dtype, mask=[0, masked]) is None


def test_a_mask_made_by_a_cast_or_a_log_is_not_blamed():
    wide = np.array([0, -1e9], np.float32)
    assert search("mask = Cast<to=10>(wide)" + ATTEND, SCORES, dtype="float16", wide=wide) is None
    assert search("mask = Log(keep)" + ATTEND, SCORES, keep=[1, 0]) is None


def test_the_causal_mask_in_the_scores_of_attention_is_not_blamed():
    x = np.ones((1, 1, 2, 2), np.float32)
    settings = {"opset": 23, "outputs": 4, "is_causal": 1, "qk_matmul_output_mode": 2}
    proto, feeds = one_node("Attention", [x, x, x], **settings)
    assert np.isneginf(wb.load(proto).run(feeds)["y3"]).any()
    assert wb.load(proto).find_nan(feeds) is None


def test_masked_logits_in_the_output_are_not_blamed():
    assert search("y = Add(x, mask)", [1, 2], mask=[0, -INF]) is None


@pytest.mark.parametrize(
    ("making", "given"),
    [
        ("mask = Identity(given)", [[0, -INF], [-INF, -INF]]),
        ("mask = Identity(given)", [[0.5, -INF], [-INF, -INF]]),
        ("mask = Log(given)", [[1, 0], [0, 0]]),
        ("mask = Cast<to=10>(given)", np.array([[0, -1e9], [-1e9, -1e9]], np.float32)),
    ],
)
def test_a_fully_masked_row_is_blamed_on_the_softmax(making, given):
    finding = search(making + ATTEND, SCORES, dtype="float16", given=given)
    assert_blames(finding, "softmax", "y", "fully masked", "[1,0]")


def test_a_fully_masked_row_is_known_in_a_softmax_that_is_spelt_out():
    body = "s = Add(x, mask) m = ReduceMax(s) [sub] d = Sub(s, m) y = Exp(d)"
    assert_blames(search(body, [1, 2], mask=[-INF, -INF]), "sub", "d", "fully masked")


def test_scores_that_overflow_are_not_taken_for_a_mask():
    body = "[scores] s = Mul(x, scale) y = Softmax(s)"
    assert_blames(search(body, [300, 400], dtype="float16", scale=-300), "scores", "s", "overflow")


def test_multiplying_by_a_masks_infinity_is_blamed_on_the_product():
    body = "[mul] mask = Mul(padding, low)" + ATTEND
    assert_blames(search(body, SCORES, padding=[0, 1], low=-INF), "mul", "mask", "0 by", "'low'")


def test_trouble_in_a_loop_is_traced_to_its_iteration_and_opens_there():
    body = """[loop] y = Loop(count, "", x) <body = b (int64 i, bool go, v) => (bool on, square) {
        [square] square = Mul(v, v) on = Identity(go) }>"""
    finding = search(body, [3], dtype="float16", count=np.array(6))
    assert finding.path == "loop[3]/square"  # 9, 81, 6561, then 43 million
    debugger = finding.debug()
    assert debugger.next_node is finding.node
    assert debugger["v"] == np.float16(6561)


def test_a_bad_input_is_known_in_a_scan_and_in_a_function():
    scan = "y = Scan<num_scan_inputs=1, body = b (row) => (r) { [inner] r = Neg(row) }>(x)"
    assert_blames(search(scan, [[1], [NAN]]), "inner", "x", "input 'x'")
    function = '<domain: "my", opset_import: ["" : 21]> F (a) => (b) { [inner] b = Neg(a) }'
    finding = search("[call] y = my.F(x)", [NAN], functions=function)
    assert (finding.path, finding.value.name) == ("call/inner", "x")


def test_an_overflow_in_a_scan_output_is_found():
    scan = "y = Scan<num_scan_inputs=1, body = b (row) => (r) { [exp] r = Exp(row) }>(x)"
    assert_blames(search(scan, [[1], [20]], dtype="float16"), "exp", "r", "overflows")


def test_a_failure_is_traced_to_the_nan_behind_it_or_else_raised():
    body = "[root] h = Sqrt(x) i = Cast<to=7>(h) [look] y = Gather(table, i)"
    finding = search(body, [-1], table=[1, 2])
    assert finding.node.name == "root"
    assert "Gather 'look'" in finding.effect
    with pytest.raises(wb.WorkbenchError, match="out of range"):
        search(body, [9], table=[1, 2])


def test_the_bundled_overflow_is_found_and_a_healthy_example_is_not():
    model, healthy = wb.example("overflow"), wb.example("transformer")
    assert model.find_nan(model.sample_inputs()).node is model.graph.node("/softmax/Exp")
    assert healthy.find_nan(healthy.sample_inputs()) is None


@pytest.fixture
def padded():
    ids = np.random.default_rng(0).integers(1000, 20000, (2, 12))
    mask = np.array([[1] * 12, [1] * 5 + [0] * 7])
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": ids * 0}


def test_a_padded_batch_on_minilm_gives_no_finding(minilm, padded):
    assert minilm.find_nan(padded) is None
    assert minilm.to_float16().find_nan(padded) is None


def test_a_nan_planted_in_minilm_is_traced_to_its_weight(minilm, padded):
    model = minilm.copy()
    node = model.graph.node("/encoder/layer.3/intermediate/dense/MatMul")
    data = node.inputs[1].tensor.numpy().copy()
    data[7, 9] = NAN
    node.inputs[1].tensor = data
    finding = model.find_nan(padded)
    assert (finding.node, finding.value) == (node, node.inputs[1])
    assert f"weight {node.inputs[1].name!r} holds 1 NaN (at [7,9])" in finding.cause


def test_a_float16_overflow_in_minilm_is_traced_to_its_node(minilm, padded):
    model = minilm.to_float16()
    node = model.graph.node("/encoder/layer.2/output/dense/MatMul")
    data = node.inputs[1].tensor.numpy()
    node.inputs[1].tensor = data / np.abs(data).max() * np.float16(60000)
    finding = model.find_nan(padded)
    assert finding.node is node
    assert "overflows float16" in finding.cause


def test_an_outlier_that_silently_zeroes_a_layer_norm_of_minilm_is_found(minilm, padded):
    model = minilm.to_float16()
    bias = model.graph.value("encoder.layer.2.output.dense.bias")
    bias.tensor = np.where(np.arange(384) == 3, np.float16(400), bias.tensor.numpy())
    assert np.isfinite(model.run(padded)["last_hidden_state"]).all()
    assert model.find_nan(padded).node.name == "/encoder/layer.2/output/LayerNorm/Pow"
