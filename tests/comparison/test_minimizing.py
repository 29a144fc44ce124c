import functools
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import workbench as wb
from workbench.cli import main
from workbench.errors import InputError, SaveError

X = {"x": np.array([[0.5, -1.0], [2.0, 0.25]], np.float32)}


def model_with(middle):
    """Twelve nodes lead to `a`, and twelve follow `b`."""
    before = " ".join(f"p{n + 1} = Sin(p{n})" for n in range(11))
    after = " ".join(f"q{n + 1} = Add(q{n}, p{n})" for n in range(11))
    return wb.parse(f"""<ir_version: 8, opset_import: ["" : 17]>
        g (float[2, 2] x) => (float[2, 2] q11) <bool yes = {{1}}, int64 three = {{3}}> {{
            p0 = Identity(x) {before} a = Neg(p11) {middle} q0 = Tanh(b) {after}
        }}""")


PLANTED = """k = Constant<value = float {3}>() [first] t = Mul(a, k) [second] b = Erf(t)"""
A = -functools.reduce(lambda x, _: np.sin(x), range(11), X["x"])


def has_erf_of_product(piece, inputs):
    nodes = piece.program.all_nodes()
    sources = [node.inputs[0].producer for node in nodes if node.op_type == "Erf"]
    return any(source and source.op_type == "Mul" for source in sources)


def names(model):
    return [node.name for node in model.graph.nodes]


@pytest.fixture
def faulty_fusion(monkeypatch):
    """Gives ONNX Runtime a fault in a real optimizer, so that no test needs one of its own bugs.

    From the extended level on, Erf of a Mul becomes Sin, or raises `faulty_fusion.error`.
    """
    real = onnxruntime.InferenceSession

    def load(content, options, **keywords):
        model = onnx.load_from_string(content)
        products = {node.output[0] for node in model.graph.node if node.op_type == "Mul"}
        products -= {output.name for output in model.graph.output}
        is_on = options.graph_optimization_level.value > 1
        for node in model.graph.node:
            fuses = is_on and node.op_type == "Erf" and node.input[0] in products
            if fuses and "GeluFusionL2" not in keywords["disabled_optimizers"]:
                if load.error:
                    raise RuntimeError(load.error)
                node.op_type = "Sin"
        return real(model.SerializeToString(), options, **keywords)

    load.error = ""
    monkeypatch.setattr(onnxruntime, "InferenceSession", load)
    return load


def test_a_model_is_cut_to_the_nodes_that_fail_with_their_real_inputs():
    model = model_with(PLANTED)
    small = wb.minimize(model, X, fails=has_erf_of_product)
    assert names(small.model) == ["first", "second"]
    assert list(small.inputs) == ["a"]
    np.testing.assert_allclose(small.inputs["a"], A, rtol=1e-5)
    assert small.model.graph.value("k").is_constant
    assert len(model.graph.nodes) == 28
    assert "cut down to 2 of its 28 nodes" in str(small)


def test_nodes_that_lie_far_apart_are_both_kept():
    def fails(piece, inputs):
        return {"Identity", "Tanh"} <= {node.op_type for node in piece.graph.nodes}

    small = wb.minimize(model_with(PLANTED), X, fails=fails)
    assert [node.op_type for node in small.model.graph.nodes] == ["Identity", "Tanh"]


def test_the_source_of_a_nan_is_kept_and_not_a_node_that_passes_it_on():
    def fails(piece, inputs):
        return any(np.isnan(result).any() for result in piece.run(inputs).values())

    assert names(wb.minimize(model_with("[root] b = Sqrt(a)"), X, fails=fails).model) == ["root"]


def test_a_node_that_cannot_run_is_found(tmp_path):
    def fails(piece, inputs):
        try:
            piece.run(inputs)
        except wb.WorkbenchError:
            return True
        return False

    middle = "i = Cast<to = 7>(a) j = Add(i, three) [pick] b = GatherElements(a, j)"
    small = wb.minimize(model_with(middle), X, fails=fails)
    assert names(small.model) == ["pick"]
    small.save(tmp_path)
    result = run_script(tmp_path)
    assert (result.returncode, "FAILS" in result.stdout) == (1, True)


def test_a_fault_in_a_loop_is_cut_out_with_the_values_of_its_turn():
    middle = """b = Loop(three, yes, a) <body = turn (int64 i, bool c, float[2, 2] s)
        => (bool d, float[2, 2] u) { d = Identity(c) [first] t = Mul(s, a) [second] u = Neg(t) }>"""

    def fails(piece, inputs):
        is_third_turn = np.allclose(inputs.get("s", A**3), A**3)
        return is_third_turn and "first" in {node.name for node in piece.program.all_nodes()}

    small = wb.minimize(model_with(middle), X, fails=fails)
    assert names(small.model) == ["first"]
    np.testing.assert_allclose(small.model.run(small.inputs)["t"], A**4, rtol=1e-4)


def test_an_error_of_fails_on_a_piece_is_noted_and_on_the_model_is_raised():
    small = wb.minimize(model_with(PLANTED), X, fails=lambda piece, _: piece.graph.node("second"))
    assert names(small.model) == ["second"]
    assert "UnknownNameError" in small.notes[0]
    with pytest.raises(ZeroDivisionError):
        wb.minimize(model_with(PLANTED), X, fails=lambda piece, inputs: 1 / 0)


def test_ctrl_c_keeps_the_smallest_piece():
    def fails(piece, inputs):
        if len(piece.graph.nodes) < 10:
            raise KeyboardInterrupt
        return has_erf_of_product(piece, inputs)

    small = wb.minimize(model_with(PLANTED), X, fails=fails)
    assert 10 <= len(small.model.graph.nodes) < 28
    assert small.notes[0].startswith("Interrupted")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "same results .* with and without optimization"),
        ({"fails": lambda piece, inputs: False}, "false for the whole model"),
        ({"fails": True}, "takes a function"),
        ({"backend": "numpy"}, "pass fails="),
    ],
)
def test_without_a_fault_the_error_says_so(arguments, message):
    with pytest.raises(InputError, match=message):
        wb.minimize(model_with(PLANTED), X, **arguments)


@pytest.mark.parametrize("error", ["", "Unexpected data type"])
def test_compare_and_minimize_name_the_nodes_and_the_optimizer(error, faulty_fusion):
    faulty_fusion.error, model = error, model_with(PLANTED)
    diff, small = wb.compare(model, "onnxruntime", X), wb.minimize(model, X)
    assert not diff.agrees
    assert diff.first_divergence is diff.worst is model.graph.node("second")
    assert set(diff.table().query("status == 'cause'").index) == {"first", "second"}
    assert "GeluFusionL2 (level 'extended')" in diff.verdict
    assert "Mul 'first' and Erf 'second'" in diff.verdict
    assert diff.to_dict()["optimizer_fault"] == {
        "nodes": ["first", "second"],
        "optimizers": ["GeluFusionL2"],
        "level": "extended",
        "cures_model": True,
        "is_minimal": True,
    }
    if not error:
        np.testing.assert_allclose(diff.tensors(diff.worst).other, np.sin(3 * A), rtol=1e-4)
    assert names(small.model) == ["first", "second"]
    assert error in str(small)
    assert wb.compare(model, wb.OnnxRuntime(disabled_optimizers=["GeluFusionL2"]), X).agrees


def test_a_search_that_runs_out_of_time_says_so_and_blames_no_node(faulty_fusion, monkeypatch):
    monkeypatch.setattr("workbench.comparison.optimizer_blame._MOST_SECONDS", -1)
    diff = wb.compare(model_with(PLANTED), "onnxruntime", X)
    assert "level 'extended'" in diff.verdict
    assert "stopped early" in diff.verdict
    assert "cause" not in set(diff.table()["status"])


def test_the_optimized_side_may_be_the_reference(faulty_fusion):
    diff = wb.compare(model_with(PLANTED), "numpy", X, backend="onnxruntime")
    assert diff.first_divergence.name == "second"


def test_the_command_saves_a_reproducer(faulty_fusion, tmp_path, capsys):
    model_with(PLANTED).save(tmp_path / "big.onnx")
    assert main(["minimize", str(tmp_path / "big.onnx"), "-o", str(tmp_path / "small")]) == 0
    assert "GeluFusionL2" in capsys.readouterr().out
    assert names(wb.load(tmp_path / "small" / "model.onnx")) == ["first", "second"]


def run_script(folder):
    command = [sys.executable, "-I", folder / "reproduce.py"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_what_is_saved_is_test_data_and_a_script_that_checks_it(tmp_path):
    wb.minimize(model_with(PLANTED), X, fails=has_erf_of_product).save(tmp_path)
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    stored = onnx.load_tensor(tmp_path / "test_data_set_0" / "input_0.pb")
    np.testing.assert_allclose(onnx.numpy_helper.to_array(stored), A, rtol=1e-5)
    assert "workbench" not in (tmp_path / "reproduce.py").read_text()
    assert run_script(tmp_path).returncode == 0
    stored.name = "b"
    onnx.save_tensor(stored, tmp_path / "test_data_set_0" / "output_0.pb")
    result = run_script(tmp_path)
    assert (result.returncode, "DIFFERS" in result.stdout) == (1, True)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"precious")
    with pytest.raises(SaveError, match="holds other files"):
        wb.minimize(model_with(PLANTED), X, fails=has_erf_of_product).save(tmp_path)
    assert (tmp_path / "model.onnx").read_bytes() == b"precious"


def test_no_script_is_saved_that_would_fail_for_its_own_reasons(tmp_path):
    model = wb.parse(
        "g (float[4] x) => (y) { a = Cast<to=16>(x) b = Transpose(a) y = Cast<to=1>(b) }"
    )
    small = wb.minimize(model, fails=lambda piece, _: "Transpose" in str(piece.graph))
    with pytest.raises(wb.WorkbenchError, match="bfloat16"):
        small.save(tmp_path / "small")
    assert not any(tmp_path.iterdir())
