import sys

import ml_dtypes
import numpy as np
import onnxruntime
import pytest

import workbench as wb
from tests.support.oracle import assert_same, relative_error
from workbench.backends import onnxruntime as backend
from workbench.errors import BackendError, ExecutionError
from workbench.runtime import build_plan


def test_any_value_can_be_an_output():
    results = wb.example("chain").run([1, -1], outputs=["shifted", "y"], backend="onnxruntime")
    assert {name: array.tolist() for name, array in results.items()} == {
        "shifted": [1, -3],
        "y": [1, 0],
    }


def test_node_names_may_repeat():
    model = wb.parse("g (float[1] x) => (float[1] y) { [twin] h = Neg(x) [twin] y = Add(h, h) }")
    assert model.run([1], backend="onnxruntime")["y"].tolist() == [-2]


def test_types_that_numpy_lacks_go_in_and_come_out():
    model = wb.parse("""g (bfloat16[2] x) => (float[2] y, bfloat16[2] z) {
        y = Cast<to = 1>(x)
        z = Cast<to = 16>(y)
    }""")
    x = np.array([1.5, -3], ml_dtypes.bfloat16)
    assert_same(model.run(x, backend="onnxruntime")["z"], x)
    assert model.run(x, outputs=["y"], backend="onnxruntime")["y"].tolist() == [1.5, -3]


def test_weights_beyond_the_size_of_a_message_are_passed_apart(monkeypatch):
    monkeypatch.setattr(backend, "_MOST_INLINE_BYTES", 100)
    model = wb.example("digits")
    x = model.sample_inputs()
    assert_same(model.run(x, backend="onnxruntime")["logits"], model.run(x)["logits"])


def test_its_failures_are_workbench_errors(monkeypatch):
    model = wb.parse("g (float[2] x, int64 i) => (float y) { [pick] y = Gather(x, i) }")
    feeds = {"x": [1, 2], "i": 5}
    with pytest.raises(ExecutionError, match="pick"):
        model.run(feeds, backend="onnxruntime")
    model.graph.node("pick").op_type = "Strange"
    with pytest.raises(BackendError, match="Strange"):
        model.run(feeds, backend="onnxruntime")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(BackendError, match="pip install onnxruntime"):
        model.run(feeds, backend="onnxruntime")


def test_only_the_foreign_node_runs_there():
    model = wb.parse("""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[N,N] x) => (float[N,N] y) { h = Neg(x) y = com.microsoft.Inverse(h) }""")
    assert [step.runs_on for step in build_plan(model.program).steps] == ["numpy", "onnxruntime"]
    for x, expected in ([[4.0]], [[-0.25]]), ([[1.0, 2.0], [0.0, 1.0]], [[-1, 2], [0, -1]]):
        assert_same(model.run(x)["y"], np.float32(expected))


def test_a_scikit_learn_pipeline_gives_its_predictions():
    from skl2onnx import to_onnx
    from sklearn.datasets import load_iris
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    x, y = load_iris(return_X_y=True)
    x = x.astype(np.float32)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y)
    labels, probabilities = wb.load(to_onnx(pipeline, x[:1])).run(x).values()
    assert labels.tolist() == pipeline.predict(x).tolist()
    rows = [list(row.values()) for row in probabilities]
    np.testing.assert_allclose(rows, pipeline.predict_proba(x), atol=1e-6)


def test_minilm_as_onnxruntime_optimized_it(minilm, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    session = onnxruntime.InferenceSession(minilm.to_onnx().SerializeToString(), options)
    optimized = wb.load(tmp_path / "optimized.onnx")
    assert "com.microsoft" in {node.domain for node in optimized.graph.nodes}
    x = minilm.sample_inputs()
    (actual,) = optimized.run(x).values()
    assert relative_error(actual, session.run(None, x)[0]) < 1e-4
