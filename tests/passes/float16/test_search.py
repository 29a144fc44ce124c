import tracemalloc

import numpy as np
import onnx
import pytest

import workbench as wb
from tests.support.oracle import run_in_ort
from tests.support.passes import parse
from workbench.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::workbench.errors.WorkbenchWarning")

WIDTH = 32
RMS_NORM = "s = Mul(h, h)  m = ReduceMean(s, last)  r = Sqrt(m)  n = Div(h, r)"
MOMENTS = """[square] s = Mul(g, g)  m2 = ReduceMean(s, last)  m = ReduceMean(g, last)
    mm = Mul(m, m)  [cancel] v = Sub(m2, mm)  r = Sqrt(v)  c = Sub(g, m)  n = Div(c, r)"""


def network(body, *, more="", functions="", first=1.0, second=1.0, opset=21, **numbers):
    """`h` comes out of one product, and `n` goes into another."""
    settings = "".join(f", float {name} = {{{number}}}" for name, number in numbers.items())
    model = parse(
        f"""g (float[4, {WIDTH}] x, a, b{more}) => (float[4, {WIDTH}] y)
        <int64[1] last = {{-1}}, int64 count = {{3000}}{settings}> {{
        [first] h = MatMul(x, a)  {body}  [second] y = MatMul(n, b) }} {functions}""",
        opset,
    )
    rng = np.random.default_rng(0)
    for name, size in (("a", first), ("b", second)):
        value = model.graph.value(name)
        value.tensor = np.float32(size * rng.normal(size=(WIDTH, WIDTH)) / WIDTH**0.5)
        model.graph.remove_input(value)
    return model


def feeds(seed, size=1.0, count=4, **others):
    rng = np.random.default_rng(seed)
    return [{"x": np.float32(size * rng.normal(size=(4, WIDTH))), **others} for _ in range(count)]


def error_of(half, model, inputs):
    """Against ONNX Runtime's float32. A NaN counts as infinite."""
    expected = np.float64([run_in_ort(model.to_onnx(), feed)["y"] for feed in inputs])
    actual = np.float64([half.run(feed)["y"] for feed in inputs])
    return np.nan_to_num(np.linalg.norm(actual - expected) / np.linalg.norm(expected), nan=np.inf)


def narrow_products(half, feed):
    keys = [node.outputs[0].name for node in half.graph.nodes if node.op_type == "MatMul"]
    return [value.dtype == np.float16 for value in half.run(feed, outputs=keys).values()]


def assert_mended(model, reason, size=1.0, **others):
    """Plain float16 fails. The search does not, on other inputs either, and spares the products."""
    searched, unseen = feeds(1, size, **others), feeds(2, size, **others)
    assert error_of(model.to_float16(), model, unseen) > 0.02
    half = model.to_float16(inputs=searched, error=0.01)
    assert error_of(half, model, searched) <= 0.01
    assert error_of(half, model, unseen) <= 0.015
    assert all(narrow_products(half, unseen[0]))
    assert any(reason in change for change in half.changes), half.changes
    onnx.checker.check_model(half.to_onnx(), full_check=True)
    in_ort, own = run_in_ort(half.to_onnx(), unseen[0])["y"], half.run(unseen[0])["y"]
    assert np.linalg.norm(np.float64(in_ort) - own) < 0.02 * np.linalg.norm(np.float64(own))
    return half


def test_a_healthy_model_is_converted_as_without_inputs_and_the_check_is_reported():
    model = network(RMS_NORM)
    half = model.to_float16(inputs=feeds(1))
    assert half.to_onnx() == model.to_float16().to_onnx()
    error = error_of(half, model, feeds(1))
    assert half.changes[0] == (
        f"Checked on 4 feeds: with 100% of the MACs in float16, the error is {100 * error:.3g}%, "
        "where 1% was asked."
    )


def test_an_overflow_is_kept_with_its_size():
    model = network(RMS_NORM, first=300)
    peak = max(abs(feed["x"] @ model.graph.value("a").tensor.numpy()).max() for feed in feeds(1))
    assert_mended(model, f"would overflow: their values reach {peak**2:.0f}"[:-2])


def test_there_is_room_for_larger_values_than_the_feeds_gave():
    model = network(RMS_NORM, first=50)
    assert error_of(model.to_float16(), model, feeds(1)) < 0.01
    half = model.to_float16(inputs=feeds(1))
    assert error_of(half, model, feeds(2, size=3)) < 0.01
    assert any("headroom" in change for change in half.changes)


def test_an_underflow_is_kept():
    assert_mended(network(RMS_NORM, first=2e-4), "underflow")


def test_an_underflow_in_one_row_is_found_though_the_range_looks_healthy():
    assert_mended(network(RMS_NORM), "rounding", size=np.array([[1], [1], [1], [2e-4]]))


def test_a_cancellation_is_found():
    half = assert_mended(network(f"g = Add(h, shift) {MOMENTS}", shift=40), "rounding")
    assert half.run(feeds(1)[0], outputs="s")["s"].dtype == np.float32


def test_a_rounding_that_a_later_node_scales_away_is_left_alone():
    body = """p = Add(h, shift)  q = Sub(p, shift)  idle = Mul(q, small)  t = Add(h, idle)
        u = Add(t, shift)  n = Sub(u, shift)"""
    half = assert_mended(network(body, shift=1000, small=1e-3), "rounding")
    assert half.run(feeds(1)[0], outputs="p")["p"].dtype == np.float16


@pytest.mark.parametrize(
    ("size", "first", "second"),
    [(1, 1e5, 1e-5), (1e6, 1, 1), (1e-8, 1, 1), (1, 1e-9, 1e9), (1e-4, 1e-4, 1), (400, 400, 1)],
)
def test_a_product_is_scaled_into_range_and_stays_narrow(size, first, second):
    assert_mended(network("n = Relu(h)", first=first, second=second), "Scaled products", size)


@pytest.mark.parametrize(
    "product",
    [
        "p = Gemm<transB = 1>(h, h, shift)  n = MatMul(p, h)",
        'p = Einsum<equation = "ik,jk->ij">(h, h)  n = MatMul(p, h)',
        "u = Unsqueeze(h, last)  c = Conv(u, u, bias)  p = Squeeze(c, last)  n = MatMul(p, h)",
    ],
)
def test_a_scaled_product_scales_its_bias_too(product):
    bias = "bias = Constant<value_floats = [1e6, -1e6, 0.0, 2e6]>()"
    assert_mended(network(f"{bias} {product}", first=200, shift=1e6), "Scaled products")


@pytest.mark.parametrize("lowest", [-3.4e38, -1e9, -1e4])
@pytest.mark.parametrize(
    "masking",
    [
        "bias = Mul(mask, lowest)  s = Add(h, bias)",
        "is = Cast<to = 9>(mask)  s = Where(is, lowest, h)",
        "high = Neg(lowest)  bias = Mul(mask, high)  s = Sub(h, bias)",
        "s = Add(h, given)",
    ],
)
def test_a_mask_is_not_taken_for_an_overflow(masking, lowest):
    more = f", float[{WIDTH}] mask, float[{WIDTH}] given"
    model = network(f"{masking}  n = Softmax(s)", more=more, lowest=lowest)
    mask = np.float32(np.arange(WIDTH) > 20)
    inputs = feeds(1, mask=mask, given=mask * np.float32(lowest))
    half = model.to_float16(inputs=inputs)
    assert error_of(half, model, inputs) < 0.01
    assert [x.dtype for x in half.run(inputs[0], outputs=["s", "n"]).values()] == [np.float16] * 2


def test_large_scores_are_not_taken_for_a_mask():
    body = "p = Abs(h)  q = Add(p, one)  s = Mul(q, factor)  n = Softmax(s)"
    assert_mended(network(body, one=1, factor=-1e5), "overflow")


def test_a_function_is_measured_at_each_call():
    function = f"""<domain: "my", opset_import: ["" : 21]> Norm (h, last) => (n) {{ {RMS_NORM} }}"""
    body = "[large] k = my.Norm(h, last)  [small] n = my.Norm(k, last)"
    half = assert_mended(network(body, functions=function, first=300), "overflow")
    values = half.run(feeds(1)[0], outputs=["large/s", "small/s"])
    assert [value.dtype for value in values.values()] == [np.float32, np.float16]


BRANCHES = f"""n = If(flag) <then_branch = p () => (float[4, {WIDTH}] t) {{ t = Tanh(h) }},
    else_branch = q () => (float[4, {WIDTH}] e) {{ {RMS_NORM.replace("n = Div", "e = Div")} }}>"""


def test_a_branch_is_measured():
    model = network(BRANCHES, more=", bool flag", first=300)
    assert_mended(model, "overflow", flag=np.array(False))


def test_a_branch_that_no_feed_takes_is_not_trusted():
    model = network(BRANCHES, more=", bool flag", first=300)
    half = model.to_float16(inputs=feeds(1, flag=np.array(True)))
    assert error_of(half, model, feeds(2, flag=np.array(False))) < 0.01
    assert any("no feed runs them" in change for change in half.changes)


def test_a_sum_that_stalls_in_a_loop_is_found():
    body = f"""n = Loop(count, "", h) <body = l (int64 i, bool go, float[4, {WIDTH}] total)
        => (bool on, float[4, {WIDTH}] more) {{
        step = Mul(h, small)  more = Add(total, step)  on = Identity(go) }}>"""
    model = network(body, small=2e-4)
    model.graph.value("count").tensor = np.array(300)
    assert_mended(model, "rounding")


def test_a_cancellation_in_a_scan_is_found():
    body = """n = Scan<num_scan_inputs = 1, body = l (float[N] row) => (float[N] out) {
        up = Add(row, shift)  out = Sub(up, shift) }>(h)"""
    assert_mended(network(body, shift=1000), "rounding")


def test_a_loop_that_would_not_end_in_float16_is_mended():
    body = """yes = Constant<value = bool {1}>()  z = ReduceMax<keepdims = 0>(h)
        end = Loop("", yes, z) <body = l (int64 i, bool go, float v) => (bool on, float w) {
        u = Add(v, shift)  t = Add(u, small)  w = Sub(t, shift)  on = Less(w, stop) }>
        n = Mul(h, end)"""
    model = network(body, shift=4000, small=0.25, stop=8)
    half = model.to_float16(inputs=feeds(1, count=1))
    assert error_of(half, model, feeds(1, count=1)) < 0.01


def test_a_product_whose_digits_matter_is_kept_and_no_other():
    model = network("n = Sub(h, shift)", shift=500)
    model.graph.value("a").tensor = np.eye(WIDTH, dtype=np.float32)
    inputs = [{"x": feed["x"] + 500} for feed in feeds(1)]
    half = model.to_float16(inputs=inputs)
    assert error_of(half, model, inputs) < 0.01
    assert narrow_products(half, inputs[0]) == [False, True]
    assert "with 50% of the MACs" in half.changes[0]


def test_an_error_that_float16_cannot_reach_is_said():
    model = network(RMS_NORM)
    with pytest.warns(wb.WorkbenchWarning, match="1.0e-06 cannot be reached.*the error is 0.0"):
        half = model.to_float16(inputs=feeds(1), error=1e-6)
    assert "cannot be reached" in half.changes[0]
    assert error_of(half, model, feeds(1)) < 1e-6


@pytest.mark.parametrize(("size", "error"), [(1, 1e-6), (1e6, 0.01)])
def test_an_error_that_float16_inputs_rule_out_is_said(size, error):
    with pytest.warns(wb.WorkbenchWarning, match="cannot be reached: at best.*keep_io=True"):
        half = network(RMS_NORM).to_float16(inputs=feeds(1, size), error=error, keep_io=False)
    assert half.graph.inputs[0].dtype == np.float16


def test_what_is_asked_for_is_kept_too():
    half = network(RMS_NORM).to_float16(inputs=feeds(1), keep="first")
    assert narrow_products(half, feeds(1)[0]) == [False, True]


def test_feeds_come_in_any_form(tmp_path):
    model, inputs = network(RMS_NORM, first=300), feeds(1, count=2)
    paths = [tmp_path / f"{number}.npz" for number in range(2)]
    for path, feed in zip(paths, inputs, strict=True):
        np.savez(path, **feed)
    expected = model.to_float16(inputs=inputs).changes
    for form in (iter(inputs), paths, [feed["x"] for feed in inputs]):
        assert model.to_float16(inputs=form).changes == expected
    for form in (inputs[0], inputs[0]["x"], paths[0]):
        assert "on 1 feed:" in model.to_float16(inputs=form).changes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"error": 0.01}, "Pass some as inputs="),
        ({"inputs": []}, "no feeds"),
        ({"inputs": [{"z": 1}]}, "'z'"),
        *(({"inputs": feeds(1), "error": e}, "such as 0.01") for e in (-1, "1%", np.nan)),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        network(RMS_NORM).to_float16(**options)


def test_memory_does_not_grow_with_the_feeds():
    model = parse("g (float[N] x) => (float[N] y) { s = Mul(x, x)  y = Sqrt(s) }")
    x = np.linspace(1, 100, 4000, dtype=np.float32)

    def peak(count):
        tracemalloc.start()
        model.to_float16(inputs=[{"x": x}] * count)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    model.to_float16(inputs=x)  # What is loaded once is not counted.
    assert peak(100) < peak(2) + 10 * x.nbytes


def test_a_value_inside_a_chain_that_a_plain_run_fuses_is_measured():
    model = parse("g (float[N] x) => (float[N] y) { s = Mul(x, x)  t = Add(s, x)  y = Sqrt(t) }")
    x = np.linspace(1, 1000, 1 << 17, dtype=np.float32)
    assert any("reach 1e+06" in c and "(3)" in c for c in model.to_float16(inputs=x).changes)
