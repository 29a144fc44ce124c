import numpy as np
import pytest
import sympy

import workbench as wb
from tests.support.real_shapes import assert_exact, assert_never_wrong, real_types

X = np.ones((2, 4), np.float32)
W = np.ones((4, 4), np.float32)
PRODUCT = 2 * 4 * 4
N = sympy.Symbol("n")


def loop(setup, arguments, condition="Identity(go)", update="MatMul(state, w)", more=""):
    return wb.parse(f"""
        g (float[n, 4] x, float[4, 4] w {more}) => (float[a, b] y, float[c, d, e] rows) {{
            {setup}
            [loop] y, rows = Loop({arguments}, x) <body = b (int64 i, bool go, float[p, q] state)
                => (bool again, float[r, s] next, float[n, 4] row) {{
                limit = Constant<value_int = 2>()
                again = {condition}
                [update] next = {update}
                row = Identity(x)
            }}>
        }}""")


FIVE = "trips = Constant<value_int = 5>()"
TRUE = "yes = Constant<value = bool {1}>()"


@pytest.mark.parametrize("arguments", ['trips, ""', "trips, yes"])
def test_a_loop_multiplies_by_its_trip_count(arguments):
    model = loop(f"{FIVE} {TRUE}", arguments)
    report = model.analyze(dims={"n": 2})
    assert report.macs == 5 * PRODUCT
    assert_exact(report, real_types(model, {"x": X, "w": W}))


def test_the_work_of_a_loop_is_in_one_row_and_in_its_total():
    model = loop(FIVE, 'trips, ""')
    report = model.analyze(dims={"n": 2})
    table = report.table()
    assert table.loc["update", ["macs", "runs"]].tolist() == [5 * PRODUCT, 5]
    assert table["macs"].sum() == report.table("layer").loc["/", "macs"] == 5 * PRODUCT
    assert report.total(model.graph.node("loop")).macs == report.total("/loop").macs == 5 * PRODUCT


def test_a_trip_count_may_be_a_formula():
    model = loop("trips = Size(x)", 'trips, ""')
    report = model.analyze()
    assert (report.macs, report.shape("rows")) == (64 * N**2, (4 * N, N, 4))


def test_a_huge_trip_count_is_not_unrolled():
    report = loop("trips = Constant<value_int = 1000000000000>()", 'trips, ""').analyze(
        dims={"n": 2}
    )
    assert report.macs == 10**12 * PRODUCT


def test_a_condition_on_the_counter_is_followed():
    model = loop(TRUE, '"", yes', condition="Less(i, limit)")
    report = model.analyze(dims={"n": 2})
    assert report.macs == 3 * PRODUCT
    assert_exact(report, real_types(model, {"x": X, "w": W}))


def test_a_state_that_grows_is_followed_through_every_iteration():
    model = loop(FIVE, 'trips, ""', update="Concat<axis = 0>(state, x)")
    report = model.analyze()
    assert (report.shape("y"), report.shape("next"), report.unknowns) == ((6 * N, 4), (None, 4), ())
    assert report.table().loc["update", "bytes_written"] == sum(range(2, 7)) * 16 * N


def test_an_unknown_trip_count_makes_totals_lower_bounds():
    model = loop("", 'trips, ""', more=", int64 trips")
    report = model.analyze(dims={"n": 2})
    assert (report.shape("y"), report.shape("rows")) == ((2, 4), (None, 2, 4))
    assert [unknown.name for unknown in report.unknowns] == ["loop"]
    assert report.total(model.graph.node("loop")).macs is None
    assert report.costs[model.graph.node("update")].runs is None
    assert model.analyze({"x": X, "w": W, "trips": 7}).macs == 7 * PRODUCT
    assert model.analyze({"x": X, "w": W, "trips": 0}).shape("rows") == (0, 2, 4)


def test_a_real_run_counts_the_iterations_that_the_data_decides():
    model = wb.parse("""
        g (float[n, 4] x, float[4, 4] w) => (float[n, 4] y) <bool yes = {1}, float top = {1000}> {
            y = Loop("", yes, x) <body = b (int64 i, bool go, float[n, 4] state)
                => (bool again, float[n, 4] next) {
                next = MatMul(state, w)
                largest = ReduceMax<keepdims = 0>(next)
                again = Less(largest, top)
            }>
        }""")
    assert model.analyze(dims={"n": 500}).macs == 500 * 16  # The first iteration is certain.
    report = model.analyze({"x": np.ones((500, 4)), "w": W})
    assert (report.macs, report.unknowns) == (5 * 500 * 16, ())  # 4 ** 5 is the first over 1000.


BRANCHES = """
g (float[n, 4] x, float[4, 4] w {more}) => (float[a, 4] y) <int64 eight = {{8}}> {{
    {setup}
    y = If(flag) <
        then_branch = t () => (float[n, 4] twice) {{ a = MatMul(x, w)  twice = MatMul(a, w) }},
        else_branch = e () => (float[4, 4] square) {{ square = MatMul(w, w) }}
    >
}}"""


def test_a_branch_that_sizes_decide_is_the_only_one_counted():
    model = wb.parse(BRANCHES.format(more="", setup="size = Size(x) flag = Greater(size, eight)"))
    small, large = model.analyze(dims={"n": 2}), model.analyze(dims={"n": 3})
    assert (small.macs, small.shape("y"), small.unknowns) == (64, (4, 4), ())
    assert (large.macs, large.shape("y"), large.unknowns) == (2 * 48, (3, 4), ())
    assert "dims=" in model.analyze().explain("y")


def test_an_open_branch_counts_as_the_cheaper_one():
    model = wb.parse(BRANCHES.format(more=", bool flag", setup=""))
    report = model.analyze(dims={"n": 10})
    assert (report.macs, report.shape("y"), report.certainty("y")) == (
        64,
        (None, 4),
        "data-dependent",
    )
    assert model.analyze({"x": np.ones((10, 4)), "w": W, "flag": True}).macs == 2 * 160


def test_a_scan_runs_once_for_each_slice():
    model = wb.parse("""
        g (float[4] start, float[4, n] xs, float[4, 4] w) => (float[4] last, float[4, n] ys) {
            last, ys = Scan(start, xs) <
                num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
                body = b (float[4] h, float[4] x) => (float[4] next, float[4] y) {
                    a = MatMul(h, w)  next = Add(a, x)  y = Identity(next)
                }>
        }""")
    report = model.analyze()
    assert report.macs == 16 * N
    assert_exact(report, real_types(model, model.sample_inputs({"n": 3})), {"n": 3})


FUNCTIONS = """
<ir_version: 10, opset_import: ["": 21, "my": 1]>
g (float[2, 4] a, float[3, 4] b) => (float[2, 2] p, float[4, 4] q) {
    ["/first/call"] p = my.Gram<flip = 0, flop = 1>(a)
    ["/second/call"] q = my.Gram<flip = 1, flop = 0>(b)
}
<domain: "my", opset_import: ["": 21]>
Gram <flip, flop> (x, bias) => (y) {
    [product] y = Gemm<transA: int = @flip, transB: int = @flop>(x, x, bias)
}
"""


def test_each_call_of_a_function_has_its_own_shapes_and_cost():
    model = wb.parse(FUNCTIONS)
    report = model.analyze()
    assert (report.shape("p"), report.shape("q"), report.unknowns) == ((2, 2), (4, 4), ())
    assert (report.total("/first").macs, report.total("/second").macs) == (16, 48)
    assert report.macs == report.table().loc["product", "macs"] == report.total("/").macs == 64
    assert_never_wrong(report, real_types(model, model.sample_inputs()))


def test_calls_that_double_at_every_level_are_counted_without_making_them():
    text = '<ir_version: 10, opset_import: ["": 21, "my": 1]> g (float[1] x) => (float[1] y) {'
    text += "y = my.F0(x) }"
    for level in range(21):
        callee = f"my.F{level + 1}" if level < 20 else "Neg"
        text += f"""<domain: "my", opset_import: ["": 21, "my": 1]>
            F{level} (x) => (y) {{ a = {callee}(x)  y = {callee}(a) }}"""
    assert wb.parse(text).analyze().flops == 2**21


def test_a_function_that_calls_itself_is_reported():
    model = wb.parse(FUNCTIONS)
    (function,) = model.program.functions.values()
    function.graph.add_node("Gram", function.graph.inputs[:1], domain="my")
    assert "call themselves" in str(model.analyze().unknowns)


@pytest.mark.parametrize("limit", ["MAX_LOOP_STEPS", "MAX_LOOP_SECONDS"])
def test_real_inputs_do_not_follow_an_endless_loop_for_ever(monkeypatch, limit):
    monkeypatch.setattr(f"workbench.analysis.shapes.settling.{limit}", 0.01)
    model = wb.parse("""g (float[2] x, bool go) => (float[2] y) {
        [spin] y = Loop(, go, x) <body = b (int64 i, bool c, float[2] a) => (bool d, float[2] e) {
            d = Identity(c)  e = Neg(a) }> }""")
    inputs = {"x": [1, 2], "go": True}
    report = model.analyze(inputs)
    assert "Loop 'spin' had not ended at the limit" in report.unknowns[0].reason
    assert report.shape("y") == (2,)
    assert "<svg" in model.to_svg(inputs=inputs)
