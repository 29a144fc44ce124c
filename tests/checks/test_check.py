"""Each kind of finding on a model with that one fault, and none on its healthy twin."""

import pickle
import sys

import pytest

import workbench as wb
from workbench.cli import main


def model_of(body, inputs="float[batch, 4] x", output="float[batch, 4] y", opset=21, ir=10):
    header = f'<ir_version: {ir}, opset_import: ["" : {opset}, "my" : 1]>'
    return wb.parse(f"{header} g ({inputs}) => ({output}) {{ {body} }}")


def kinds(findings):
    return [(finding.kind, finding.node and finding.node.name) for finding in findings]


def constant(name, *ints):
    return f"{name} = Constant<value_ints = {list(ints)}>()"


def ones(name, count):
    return f"{name} = Constant<value_floats = {[1.0] * count}>()"


def attention(scores):
    return model_of(
        f"""k = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, k) {constant("axis", 1)}
        keys = Unsqueeze(attention_mask, axis) low = Constant<value_float = -1e9>()
        masked = Where(keys, s, low) [soft] p = Softmax({scores}) y = MatMul(p, x)""",
        "float[batch, seq, 4] x, bool[batch, seq] attention_mask",
        "float[batch, seq, 4] y",
    )


@pytest.mark.parametrize("name", wb.examples())
def test_the_examples_have_no_findings(name):
    assert list(wb.example(name).check()) == []


@pytest.mark.parametrize(
    "body",
    [
        f"{constant('s', 7, 2, 2)} [bad] t = Reshape(x, s) y = Flatten(t)",
        f"{ones('c', 7)} t = Transpose(x) [bad] u = Add(t, c) y = Transpose(u)",
    ],
)
def test_a_frozen_axis_is_found_with_its_size(body):
    model = model_of(body)
    (finding,) = findings = model.check()
    assert kinds(findings) == [("frozen", "bad")]
    assert "batch is 7" in finding.cause
    assert finding.demonstrate().startswith("The run fails")
    assert "batch is 7" in str(model.analyze())
    assert findings.unchecked["batch"] == "the model works only where batch is 7"


def test_a_frozen_axis_that_formulas_miss_is_found_by_running():
    body = f"nz = NonZero(x) {constant('s', 2, 64)} [bad] y = Reshape(nz, s)"
    assert kinds(model_of(body, "float[4, n] x", "int64[2, 64] y").check()) == [("frozen", "bad")]


def test_an_output_that_silently_keeps_one_size_is_frozen():
    model = model_of(f"m = ReduceMax(x) {constant('s', 7, 4)} [bad] y = Expand(m, s)")
    findings = model.check()
    assert kinds(findings) == [("frozen", "bad")]
    assert findings[0].demonstrate() == "With batch at 8, 'y' has the shape (7, 4)."


@pytest.mark.parametrize("traced", [4, 16, 7])
def test_a_length_that_is_frozen_beside_a_free_batch_is_found(traced):
    body = f"{constant('s', -1, traced, 2)} [bad] y = Reshape(x, s)"
    findings = model_of(body, "float[batch, n, 2] x", "float[batch, n, 2] y").check()
    assert kinds(findings) == [("frozen", "bad")]
    assert f"n to be {traced}." in findings[0].cause
    assert "batch" not in findings.unchecked


def test_windows_that_are_put_together_again_are_not_frozen():
    body = f"{constant('s', -1, 4, 2)} w = Reshape(x, s) whole = Shape(x) y = Reshape(w, whole)"
    assert kinds(model_of(body, "float[batch, n, 2] x", "float[batch, n, 2] y").check()) == []


def test_a_size_that_must_only_be_even_is_not_frozen():
    body = f"{constant('s', 4, -1, 2)} y = Reshape(x, s)"
    assert kinds(model_of(body, "float[4, n] x", "float[4, half, 2] y").check()) == []


def test_rows_that_change_each_other_are_traced_to_the_node_in_any_layout():
    body = "t = Transpose(x) e = Exp(t) [bad] s = Softmax<axis = {}>(e) y = Transpose(s)"
    assert kinds(model_of(body.format(0)).check()) == []
    findings = model_of(body.format(1)).check()
    assert kinds(findings) == [("batch", "bad")]
    first, second = findings[0].inputs
    assert (first["x"][0] == second["x"][0]).all()
    assert "first row of 'y'" in findings[0].demonstrate()


def test_padding_is_found_or_unchecked_when_the_width_is_a_multiple_of_the_length():
    def check(output):
        body = f"{constant('axis', 1)} [bad] y = ReduceMean<keepdims = 0>(x, axis)"
        model = model_of(body, "float[batch, n, 8] x, float[batch, n] mask", output)
        return model.check(model.sample_inputs({"n": 4}))

    assert kinds(check("float[batch, 8] y")) == [("padding", "bad")]
    assert "another length" in check("float[batch, width] y").unchecked["padding"]


def test_a_mask_that_is_ignored_is_found():
    assert kinds(attention("masked").check()) == []
    assert kinds(attention("s").check()) == [("padding", "soft")]


@pytest.mark.parametrize(
    "body",
    [
        "t = Constant<value = bool {1}>() [bad] y = Dropout(x, , t)",
        f"{ones('c', 4)} [bad] y, m, v = BatchNormalization<training_mode = 1>(x, c, c, c, c)",
    ],
)
def test_training_mode_is_one_finding(body):
    findings = model_of(body).check()
    assert kinds(findings) == [("training", "bad")]
    assert "outputs change by" in findings[0].demonstrate()


@pytest.mark.parametrize(
    ("model", "node", "words"),
    [
        (model_of("[bad] y = Relu(x)", ir=99), None, "IR version 99"),
        (model_of("[bad] y = my.Own(x)"), "bad", "an operator that it lacks"),
        (model_of("t = Abs(x) [bad] y = Erf(t)", "bfloat16[2] x", "bfloat16[2] y"), "", "bfloat16"),
    ],
)
def test_what_onnx_runtime_refuses_is_named(model, node, words):
    finding = model.check()[0]
    assert kinds([finding]) == [("runtime", node)]
    assert words in finding.cause
    assert finding.demonstrate().startswith("Loading fails")


@pytest.mark.filterwarnings("ignore:The model has opset")
def test_an_opset_that_is_too_new_comes_with_the_one_to_convert_to():
    (finding,) = model_of("y = Relu(x)", opset=99).check()
    assert "opset 99" in finding.cause
    assert "model.to_opset(" in finding.cause


def test_an_invalid_graph_is_checked_no_further():
    findings = model_of("[bad] y = Relu(lost)").check()
    assert kinds(findings) == [("invalid", "bad")]
    assert set(findings.unchecked) == {"frozen", "batch", "padding", "training", "runtime"}


def test_it_says_which_checks_it_could_not_make(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "Not checked for 'runtime'" in str(model_of("y = Relu(x)").check())


def test_findings_are_a_result_like_any_other():
    model = attention("s")
    findings = model.check(model.sample_inputs({"seq": 8}))
    assert findings.table().loc["soft", "kind"] == "padding"
    assert "Findings" in model.to_svg(findings)
    assert "mixes masked positions" in findings._repr_html_()
    assert findings.show().selected == "soft"
    assert pickle.loads(pickle.dumps(findings))[0].demonstrate() == findings[0].demonstrate()


def test_the_command_exits_with_1_on_a_finding(tmp_path, capsys):
    attention("s").save(tmp_path / "m.onnx")
    assert main(["check", "example:digits"]) == 0
    assert main(["check", str(tmp_path / "m.onnx"), "--json"]) == 1
    assert '"kind": "padding"' in capsys.readouterr().out


def test_minilm_is_sound_and_its_dynamic_quantization_is_not(minilm, minilm_int8):
    findings = minilm.check()
    assert (list(findings), findings.unchecked) == ([], {})
    found = {(finding.kind, finding.node.op_type) for finding in minilm_int8.check()}
    assert found == {("batch", "DynamicQuantizeLinear"), ("padding", "DynamicQuantizeLinear")}


def test_a_model_that_fails_at_the_sample_size_is_tried_at_its_own():
    body = f"nz = NonZero(x) {constant('s', 2, 4, 7)} [bad] y = Reshape(nz, s)"
    findings = model_of(body, "float[4, n] x", "int64[2, 4, 7] y").check()
    assert kinds(findings) == [("frozen", "bad")]
    assert "n at 7" in findings[0].cause
