"""Control flow and functions, against ONNX Runtime or a result worked by hand."""

import numpy as np
import pytest

import workbench as wb
from tests.support.oracle import assert_same, run_in_ort
from workbench.errors import ExecutionError, GraphError, InputError
from workbench.ops import registry
from workbench.runtime import start

HEADER = '<ir_version: 10, opset_import: ["": 21, "my": 1]>'

COUNTDOWN = f"""{HEADER} g (int64 limit, bool go, float[2] x) => (float[2] last, float[?,2] all) {{
    [loop] last, all = Loop(limit, go, x) <body = b (int64 i, bool c, float[2] v)
            => (bool more, float[2] next, float[2] seen) <int64 two = {{2}}> {{
        [add] next = Add(v, x)
        seen = Identity(v)
        more = Less(i, two)
    }}>
}}"""

FUNCTIONS = f"""{HEADER} g (float[2] x) => (float[2] a, float[2] b, float[2] c) {{
    a = my.Outer(x)
    b = my.Outer<slope = 0.25>(x)
    c = my.Inner(x)
}}
<domain: "my", opset_import: ["": 21, "my": 1]>
Outer <slope: float = 0.5> (x) => (y) {{ y = my.Inner<alpha: float = @slope>(x) }}
<domain: "my", opset_import: ["": 21]>
Inner <alpha> (x, top) => (y) {{
    h = LeakyRelu<alpha: float = @alpha>(x)
    y = Clip(h, "", top)
}}"""


def assert_as_onnxruntime(model, feeds):
    expected = run_in_ort(model.to_onnx(), feeds)
    for name, actual in model.run(feeds).items():
        assert_same(actual, expected[name])


@pytest.mark.parametrize(("limit", "go"), [(0, True), (2, True), (9, True), (9, False), (-1, True)])
def test_loop_ends_at_its_trip_count_or_condition(limit, go):
    feeds = {"limit": np.array(limit), "go": np.array(go), "x": np.float32([1, 2])}
    assert_as_onnxruntime(wb.parse(COUNTDOWN), feeds)


def test_steps_inside_a_loop_have_paths():
    execution, paths = start(wb.parse(COUNTDOWN).program, {"limit": 2, "go": 1, "x": [1, 2]}), []
    while not execution.done:
        paths.append(execution.path)
        execution.advance(1)
    assert [path for path in paths if "#" not in path] == [
        "loop", "loop[0]/add", "loop", "loop[1]/add", "loop",
    ]  # fmt: skip


def test_a_long_loop_does_not_recurse():
    model = wb.parse("""g (int64 n) => (int64 total) <int64 zero = {0}> {
        total = Loop(n, "", zero) <body = b (int64 i, bool c, int64 s) => (c, t) { t = Add(s, i) }>
    }""")
    assert model.run(20_000)["total"] == 20_000 * 19_999 // 2


def test_a_value_of_a_body_is_not_an_output_of_a_run():
    with pytest.raises(InputError, match="'next' exists only inside a subgraph"):
        wb.parse(COUNTDOWN).run({}, outputs=["next"])


def test_a_branch_that_is_not_taken_may_be_one_that_would_fail():
    model = wb.parse("""g (bool c) => (y) <float[2] w = {1, 2}, int64 far = {7}> {
        [choice] y = If(c) <then_branch = t () => (w) {},
                            else_branch = e () => (z) { [pick] z = Gather(w, far) }>
    }""")
    assert model.run(True)["y"].tolist() == [1, 2]
    with pytest.raises(ExecutionError, match=r"Gather 'choice/pick' .* index 7"):
        model.run(False)


def test_scan_outputs_that_change_shape_are_named():
    model = wb.parse("""g (int64 n) => (all) <int64 zero = {0}, int64 one = {1}> {
        all = Loop(n, "") <body = b (int64 i, bool c) => (c, row) { row = Range(zero, i, one) }>
    }""")
    with pytest.raises(ExecutionError, match=r"cannot stack 'row', which is int64\[0\] in one"):
        model.run(2)


@pytest.mark.parametrize("direction", [0, 1])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_scan_axes_and_directions(axis, direction):
    model = wb.parse(f"""{HEADER} g (float[3] s, float[3,3] x) => (float[3] t, float[3,3] all) {{
        t, all = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [{axis}],
                scan_output_axes = [{axis}], scan_input_directions = [{direction}],
                scan_output_directions = [1],
                body = b (float[3] a, float[3] row) => (float[3] next, float[3] out) {{
            next = Sub(row, a)
            out = Mul(next, s)
        }}>
    }}""")
    feeds = {"s": np.float32([1, 2, 3]), "x": np.arange(9, dtype=np.float32).reshape(3, 3) ** 2}
    assert_as_onnxruntime(model, feeds)


def test_scan_at_opset_8_has_a_length_for_each_item_of_the_batch():
    model = wb.parse("""<ir_version: 3, opset_import: ["": 8]>
    g (int64[2] n, float[2,1] s, float[2,3,1] x) => (float[2,1] t, float[2,3,1] all) {
        t, all = Scan(n, s, x) <num_scan_inputs = 1,
                body = b (float[1] a, float[1] v) => (float[1] next, float[1] out) {
            next = Add(a, v)
            out = Identity(next)
        }>
    }""")
    results = model.run({"n": [3, 1], "s": [[0], [10]], "x": np.arange(6).reshape(2, 3, 1)})
    assert results["t"].ravel().tolist() == [3, 13]
    assert results["all"].ravel().tolist() == [0, 1, 3, 13, 0, 0]


def test_functions_forward_default_and_absent_attributes():
    results = wb.parse(FUNCTIONS).run([-4, 1])
    for name, slope in (("a", 0.5), ("b", 0.25), ("c", 0.01)):
        assert_same(results[name], np.float32([-4 * slope, 1]))


def test_a_function_made_recursive_by_an_edit_is_refused():
    model = wb.parse(FUNCTIONS)
    model.program.functions["my", "Outer", ""].graph.nodes[0].op_type = "Outer"
    with pytest.raises(GraphError, match="may not call themselves"):
        model.run([1, 2])


def test_a_body_with_the_wrong_number_of_inputs_is_refused():
    model = wb.parse(COUNTDOWN)
    loop = model.graph.node("loop")
    loop.inputs = loop.inputs[:2]
    with pytest.raises(GraphError, match="passes 2 inputs to its body, which takes 3"):
        model.run({"limit": 1, "go": True, "x": [1, 2]})


@pytest.mark.parametrize(
    "node", ["HardSwish(x)", "Celu<alpha = 2.0>(x)", "LayerNormalization(x, x)"]
)
def test_an_operator_without_a_kernel_runs_through_its_function_body(node, monkeypatch):
    model = wb.parse(f"{HEADER} g (float[3] x) => (float[3] y) {{ y = {node} }}")
    monkeypatch.delitem(registry()._operators, (False, "", model.graph.nodes[0].op_type))
    assert_as_onnxruntime(model, {"x": np.float32([-2, 0.5, 4])})
