import numpy as np
import onnxruntime
import pandas as pd
import pytest
import sympy

import workbench as wb
from tests.support.oracle import one_node, run_in_ort


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def analyze_node(op_type, inputs, **settings):
    return wb.load(one_node(op_type, inputs, **settings)[0]).analyze()


@pytest.mark.parametrize(
    ("op_type", "inputs", "settings", "macs"),
    [
        ("MatMul", [ones(5, 1, 2, 3), ones(7, 3, 4)], {}, 5 * 7 * 2 * 3 * 4),
        ("Gemm", [ones(3, 2), ones(3, 4), ones(4)], {"transA": 1}, 2 * 3 * 4),
        ("Conv", [ones(1, 4, 8, 8), ones(6, 2, 3, 3), ones(6)], {"group": 2}, 6 * 36 * 2 * 9),
        ("ConvTranspose", [ones(1, 2, 5), ones(2, 3, 4)], {"strides": [2]}, 2 * 5 * 3 * 4),
        ("MatMulInteger", [ones(2, 3, dtype="u1"), ones(3, 4, dtype="u1")], {}, 2 * 3 * 4),
        ("Einsum", [ones(2, 50), ones(50, 3), ones(3, 60)], {"equation": "ij,jk,kl"}, 300 + 360),
        ("LSTM", [ones(9, 2, 3), ones(1, 20, 3), ones(1, 20, 5)], {"hidden_size": 5}, 18 * 20 * 8),
        ("Attention", [ones(1, 2, 6, 4)] * 3, {"opset": 23}, 2 * 2 * 6 * 6 * 4),
    ],
)
def test_macs_follow_the_real_shapes_and_leave_out_bias(op_type, inputs, settings, macs):
    report = analyze_node(op_type, inputs, **settings)
    assert (report.macs, report.unknowns) == (macs, ())
    assert report.flops >= 2 * macs


def test_flops_are_twice_the_macs_and_everything_else():
    model = wb.parse(
        "g (float[2, 3] x, float[3, 4] w) => (float[2, 4] y) {a=MatMul(x,w) y=Relu(a)}"
    )
    assert model.analyze().flops == 2 * 24 + 8


def test_bytes_and_intensity_of_a_product():
    row = analyze_node("MatMul", [ones(2, 3), ones(3, 4)]).table().loc["node"]
    assert (row.bytes_read, row.bytes_written) == (4 * (6 + 12), 4 * 8)
    assert row.intensity == 48 / 104


def test_a_lookup_reads_only_the_rows_that_it_gives():
    report = analyze_node("Gather", [ones(1000, 8), np.arange(3)])
    assert report.bytes_read == 3 * 8 * 4 + 3 * 8


def test_attention_shows_its_quadratic_term():
    model = wb.parse("""
        g (float[n, 16] q) => (float[n, 16] y) {
            k = Transpose(q)  scores = MatMul(q, k)
            weights = Softmax(scores)  y = MatMul(weights, q)
        }""")
    assert model.analyze().macs == 32 * sympy.Symbol("n") ** 2
    assert "32*n**2" in str(model.analyze())


def test_an_unknown_cost_is_never_zero():
    graph = wb.Graph()
    (a,) = graph.add_node("Relu", [graph.add_input("x", "float32", (10,))]).outputs
    graph.add_output(graph.add_node("Mystery", [a], domain="my", name="odd").outputs[0])
    report = wb.Model(graph).analyze()
    assert (report.flops, type(report.flops)) == (10, int)
    assert pd.isna(report.table().loc["odd", "flops"])
    assert pd.isna(report.table("op").loc["Mystery", "macs"])
    assert not report.table("layer").loc["/", "complete"]
    assert "at least 10" in str(report)


def test_a_shared_weight_counts_once():
    graph = wb.Graph()
    x, w = graph.add_input("x", "float32", (1, 8)), graph.add_initializer("w", ones(8, 8))
    for weight in (w, w, graph.add_initializer("tied", w.tensor)):
        (x,) = graph.add_node("MatMul", [x, weight]).outputs
    report = wb.Model(graph).analyze()
    assert (report.parameters, report.weight_bytes) == (64, 256)
    assert report.table()["parameters"].tolist() == [64, 0, 0]


def test_weights_in_constant_nodes_count_but_settings_do_not():
    graph = wb.Graph()
    for data in (ones(3, 4), ones(), np.array([1, -1])):
        graph.add_node("Constant", value=data)
    assert wb.Model(graph).analyze().parameters == 12


def test_an_operator_without_a_kernel_costs_what_its_definition_does(monkeypatch):
    operators = dict(wb.ops.registry()._operators)
    del operators[False, "", "Softsign"]
    monkeypatch.setattr(wb.ops.registry(), "_operators", operators)
    report = analyze_node("Softsign", [ones(100)])
    assert report.unknowns == ()
    assert 300 <= report.flops <= 301  # x / (1 + |x|), and the cast of the 1


def test_fusing_by_onnxruntime_keeps_the_macs(tmp_path):
    for name in ("digits", "transformer"):
        model = wb.example(name)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / f"{name}.onnx")
        onnxruntime.InferenceSession(model.to_onnx().SerializeToString(), options)
        fused, dims = wb.load(options.optimized_model_filepath), dict.fromkeys(model.dims, 3)
        assert any(node.domain == "com.microsoft" for node in fused.graph.nodes)
        report = fused.analyze(dims=dims)
        assert (report.macs, report.unknowns) == (model.analyze(dims=dims).macs, ())


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "macs"),
    [
        ("Attention", [ones(2, 5, 8), ones(8, 24), ones(24)], {"num_heads": 2}, 1920 + 800),
        ("MultiHeadAttention", [ones(2, 5, 8), *[ones(2, 3, 8)] * 2], {"num_heads": 2}, 480),
        ("FusedMatMul", [ones(2, 3, 4), ones(2, 5, 3)], {"transA": 1, "transB": 1}, 120),
        (
            "MatMulNBits",
            [ones(3, 32), ones(4, 1, 16, dtype="u1"), ones(4)],
            {"K": 32, "N": 4, "bits": 4, "block_size": 32},
            3 * 32 * 4,
        ),
        ("SkipLayerNormalization", [ones(2, 5, 8), ones(2, 5, 8), ones(8)], {}, 0),
    ],
)
def test_onnxruntimes_operators_have_its_shapes(op_type, inputs, attributes, macs):
    proto, feeds = one_node(op_type, inputs, domain="com.microsoft", **attributes)
    proto.opset_import.add(domain="com.microsoft", version=1)
    report = wb.load(proto).analyze()
    assert report.shape("y0") == run_in_ort(proto, feeds)["y0"].shape
    assert (report.macs, report.unknowns) == (macs, ())


@pytest.mark.parametrize(
    ("call", "others"),
    [
        ("RotaryEmbedding<num_heads = 1>(x, table, table, ids)", 6 * 8 * 4 + 6 * 8),
        ("com.microsoft.RotaryEmbedding(x, ids, table, table)", 6 * 8 * 4 + 6 * 8),
        ("com.microsoft.EmbedLayerNormalization(ids, , table, table, , g, g)", 6 * 8 + 2 * 16),
        (
            "com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1, do_rotary = 1>"
            "(x, x, x, , , ends, total, table, table)",
            3 * 6 * 8 * 4 + 2 * 4 + 4,
        ),
    ],
)
def test_a_table_is_read_one_row_for_each_token(call, others):
    model = wb.parse(f"""
        <ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>
        g (float[2, 3, 8] x, int64[2, 3] ids, float[1000, 4] table, float[4] g, int32[2] ends)
        => (y) <int32 total = {{3}}> {{ y = {call} }}
    """)
    assert model.analyze().bytes_read == others + 2 * 6 * 4 * 4
