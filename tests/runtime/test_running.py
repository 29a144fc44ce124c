import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from tests.support.oracle import assert_same, relative_error, run_in_ort
from workbench.errors import ExecutionError, GraphError, InputError, UnsupportedOperatorError
from workbench.runtime import start

X = np.float32([-1, 0, 2])


def test_tiny_examples_equal_their_formulas():
    assert_same(wb.example("chain").run(X)["y"], np.maximum(2 * X - 1, 0))
    assert_same(wb.example("diamond").run(X)["y"], np.sin(4 * X) / 2)
    h = np.tanh(X)
    assert_same(wb.example("skip").run(X[None])["y"][0], h + np.maximum(h - np.roll(h, 1), 0))


def test_the_empty_graph_runs():
    assert wb.Model(wb.Graph()).run({}) == {}


def test_outputs_gives_just_those_values_and_needs_only_their_inputs():
    model = wb.parse("g (float[3] x, float[3] z) => (float[3] y) { h = Neg(x) y = my.Odd(h, z) }")
    results = model.run({"x": X}, outputs=["h", "x"])
    assert list(results) == ["h", "x"]
    assert_same(results["h"], -X)


def test_an_initializer_that_is_an_input_can_be_overridden_for_one_run():
    model = wb.parse("g (float[3] x, float w = {2}) => (float[3] y) { v = Neg(w) y = Mul(x, v) }")
    assert_same(model.run({"x": X, "w": 5})["y"], -5 * X)
    assert_same(model.run({"x": X})["y"], -2 * X)


def test_skipped_optional_inputs_and_outputs():
    model = wb.parse("""g (float[1,3] x) => (float[1,3] y, float[1,1] inverse)
        <float top = {1}, float[3] scale = {1, 1, 1}> {
        y = Clip(x, "", top)
        n, "", inverse = LayerNormalization<epsilon = 0.0>(x, scale)
    }""")
    results = model.run(X[None])
    assert results["y"].tolist() == [[-1, 0, 1]]
    assert_same(results["inverse"], 1 / X.std().reshape(1, 1))


def test_a_value_is_freed_after_its_last_use():
    execution = start(wb.example("diamond").program, X)
    execution.advance(1)
    (angle,) = (weakref.ref(a) for v, a in execution.frames[0].values.items() if v.name == "angle")
    execution.advance(1)
    assert angle() is not None
    execution.advance(1)
    assert angle() is None


def test_a_chain_of_100_000_nodes_loads_runs_and_is_analyzed():
    graph = wb.Graph()
    value = graph.add_input("x", "float32", (3,))
    for _ in range(100_000):
        (value,) = graph.add_node("Neg", [value]).outputs
    graph.add_output(value)
    proto = wb.Model(graph).to_onnx()
    proto.graph.node.reverse()
    model = wb.load(proto)
    assert_same(model.run(X)[value.name], X)
    assert model.analyze().depth == 100_000


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (
            "[a] p = Add(x, y) [b] q = Neg(p) [c] y = Neg(q)",
            "'a', then Neg 'b', then Neg 'c', which",
        ),
        ("[a] y = Add(x, y)", "cycle: Add 'a', which feeds Add 'a'"),
        ("[a] y = Add(x, ghost)", "Add 'a' reads 'ghost', which nothing produces"),
        ("[a] z = Neg(x)", "the output 'y', which nothing produces"),
        ("[a] y = Add(x)", "Add 'a' lacks its input 1"),
        ("[a] y = Neg(x, x)", "more than it takes"),
        ("[a] y = Cast(x)", "lacks the attribute 'to'"),
        ("[a] y = LeakyRelu<alfa = 0.1>(x)", "unknown attribute 'alfa'. It takes 'alpha'"),
    ],
)
def test_a_broken_graph_is_named_before_anything_runs(nodes, message):
    with pytest.raises(GraphError, match=message):
        wb.parse(f"g (float[3] x) => (float[3] y) {{ {nodes} }}").run(X)


def test_one_error_lists_every_missing_operator_and_both_ways_out(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    model = wb.parse(
        "g (float[3] x) => (float[3] y) { h = com.microsoft.Inverse(x) y = Strange(h) }"
    )
    with pytest.raises(UnsupportedOperatorError) as caught:
        model.run(X)
    for text in ("com.microsoft.Inverse", "Strange", "register_op", "pip install onnxruntime"):
        assert text in str(caught.value)


def test_a_failure_names_the_node_the_step_and_the_operands():
    model = wb.parse(
        "g (float[3] x, float[2,2] w) => (float[2] y) { h = Neg(x) [dense] y = MatMul(h, w) }"
    )
    message = r"MatMul 'dense' \(step 1\) cannot multiply float32\[3\] by float32\[2,2\]"
    with pytest.raises(ExecutionError, match=message):
        model.run({"x": X, "w": np.eye(2)})


def test_steps_are_numbered_as_in_the_debugger_although_constants_are_folded():
    model = wb.parse("""g (float[3] x) => (float[2] y) {
        one = Constant<value_ints = [1]>()
        h = Neg(x)
        two = Add(one, one)
        y = Reshape(h, two)
    }""")
    with pytest.raises(ExecutionError, match=r"\(step 3\)"):
        model.run(X)


@pytest.mark.parametrize("operator", ["Expand(x, size)", "ConstantOfShape(size)", "Tile(x, size)"])
def test_a_tensor_that_cannot_fit_names_its_node_and_size(operator):
    model = wb.parse(
        f"g (float[1,1] x, int64[2] size) => (float[?,?] y) {{ [big] y = {operator} }}"
    )
    with pytest.raises(ExecutionError, match=r"'big'.* 3\.64 TiB"):
        model.run({"x": [[1]], "size": [10**6, 10**6]})


def test_results_belong_to_the_caller():
    model = wb.parse("""g (float[3] x) => (x, w, view, folded, a, b) <float[3] w = {1, 2, 3}> {
        view = Identity(x)
        folded = Neg(w)
        a = Neg(x)
        b = Identity(a)
    }""")
    x = X.copy()
    expected = {name: array.copy() for name, array in model.run(x).items()}
    for backend in ("numpy", "onnxruntime"):
        results = model.run(x, backend=backend)
        for name in list(results):
            results.pop(name)[...] = 99
            for other, array in results.items():
                assert_same(array, expected[other])
        assert_same(x, X)
    for name, array in model.run(x).items():
        assert_same(array, expected[name])


def test_threads_may_run_one_model_at_once():
    model = wb.example("transformer")
    inputs = [model.sample_inputs(seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(model.run, inputs))
    for x, results in zip(inputs, together, strict=True):
        assert_same(results["logits"], model.run(x)["logits"], rtol=0, atol=0)


def test_random_draws_follow_the_seed_the_node_and_the_iteration():
    model = wb.parse("""g () => (a, b, rows) <int64 n = {2}> {
        a = RandomUniform<shape = [4]>()
        b = RandomUniform<shape = [4]>()
        rows = Loop(n, "") <body = b (int64 i, bool c) => (bool c, row) {
            row = RandomUniform<shape = [4]>()
        }>
    }""")
    first, again, other = model.run(seed=1), model.run(seed=1), model.run(seed=2)
    draws = [first["a"], first["b"], *first["rows"], other["a"]]
    assert len({draw.tobytes() for draw in draws}) == 5
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert np.array_equal(model.run(outputs=["b"], seed=1)["b"], first["b"])
    with pytest.raises(InputError, match="seed"):
        model.run(seed=-1)


def test_a_newer_opset_runs_with_a_warning():
    model = wb.parse(
        '<ir_version: 10, opset_import: ["": 99]> g (float[3] x) => (y) { y = Neg(x) }'
    )
    with pytest.warns(wb.WorkbenchWarning, match="opset 99"):
        assert_same(model.run(X)["y"], -X)


@pytest.mark.parametrize(
    ("opset", "node", "expected"),
    [
        (6, "Add<broadcast = 1, axis = 0>(x, v)", [[11, 12], [23, 24]]),
        (1, "Relu<consumed_inputs = [0]>(x)", [[1, 2], [3, 4]]),
        (1, "Concat(x, x)", [[1, 2, 1, 2], [3, 4, 3, 4]]),
        (4, "Reshape<shape = [4]>(x)", [1, 2, 3, 4]),
        (1, "Pad<paddings = [0, 1, 0, 0]>(x)", [[0, 1, 2], [0, 3, 4]]),
        (1, 'Cast<to = "INT32">(x)', [[1, 2], [3, 4]]),
        (6, "Dropout<is_test = 1>(x)", [[1, 2], [3, 4]]),
        (6, "Gemm<broadcast = 1>(x, x, v)", [[17, 30], [25, 42]]),
    ],
)
def test_old_opsets_run_and_the_model_stays_as_it_was(opset, node, expected):
    model = wb.parse(f"""<ir_version: 4, opset_import: ["": {opset}]>
        g (float[2,2] x) => (y) <float[2] v = {{10, 20}}> {{ y = {node} }}""")
    before = model.to_onnx()
    assert model.run([[1, 2], [3, 4]])["y"].tolist() == expected
    assert model.to_onnx() == before


def test_a_model_survives_pickling():
    model = pickle.loads(pickle.dumps(wb.example("chain")))
    assert model.run(model.sample_inputs())["y"].tolist() == [0, 0, 1, 3]


def test_minilm_by_its_hub_address_equals_onnxruntime(minilm):
    model = wb.load("hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx")
    x = model.sample_inputs({"batch_size": 2, "sequence_length": 19})
    (actual,), (expected,) = model.run(x).values(), run_in_ort(minilm.to_onnx(), x).values()
    assert relative_error(actual, expected) < 1e-4
