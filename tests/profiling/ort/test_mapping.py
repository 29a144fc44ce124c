"""ONNX Runtime's fused and renamed kernels land on the nodes that they compute."""

from collections import Counter

import numpy as np
import pytest

import workbench as wb
from tests.support.residual import quantized, residual_network
from workbench.profiling.ort import profiler as ort_profiler


def profile_of(model, inputs=None):
    profile = model.profile(inputs, backend="onnxruntime", budget=0)
    owned = Counter(name for kernel in profile.data.kernels for name in kernel.members)
    assert max(owned.values()) == 1
    kernel_time = sum(kernel.seconds for kernel in profile.data.kernels)
    assert profile.table()["seconds"].sum() == pytest.approx(kernel_time)
    return profile


def groups_of(profile):
    return {kernel.members for kernel in profile.data.kernels if kernel.members}


def unmapped_ops(profile):
    return {kernel.op for kernel in profile.data.kernels if not kernel.members}


def test_convolutions_claim_their_norms_sums_and_activations():
    profile = profile_of(residual_network())
    assert groups_of(profile) == {
        ("stem", "norm", "stem_relu"),
        ("first", "first_relu"),
        ("second", "sum", "sum_relu"),
        ("pool",),
        ("flat",),
    }
    assert unmapped_ops(profile) <= {"ReorderInput", "ReorderOutput"}


def test_a_fused_kernel_moves_only_its_inputs_and_outputs():
    kernels = profile_of(residual_network()).data.kernels
    (fused,) = [kernel for kernel in kernels if kernel.members == ("first", "first_relu")]
    image, filters = 32 * 8 * 8, 32 * 32 * 3 * 3
    assert fused.bytes == 4 * (image + filters + image)
    assert fused.flops == 2 * filters * 8 * 8 + image


def test_quantized_kernels_claim_the_conversions_around_them():
    profile = profile_of(quantized(residual_network()))
    table = profile.table()
    convolutions = table.loc[["stem", "first", "second"]]
    assert convolutions["kernel"].nunique() == 3
    assert set(profile.table("kernel").loc[convolutions["kernel"], "op"]) == {"QLinearConv"}
    assert unmapped_ops(profile) <= {"Transpose"}


@pytest.mark.parametrize("float_reader", ["", "[wave] w = Sin(d)"])
def test_products_that_share_a_dequantized_input_each_keep_their_time(float_reader):
    branches = " ".join(
        f"w{n} = DequantizeLinear(k{n}, s, z) [product{n}] p{n} = MatMul(d, w{n}) "
        f"[round{n}] y{n} = QuantizeLinear(p{n}, s, z)"
        for n in (1, 2)
    )
    weights = ", ".join(f"uint8[2, 2] k{n} = {{{n}, 2, 3, 4}}" for n in (1, 2))
    model = wb.parse(f"""<ir_version: 8, opset_import: ["" : 17]>
        g (uint8[4096, 2] x) => (uint8[4096, 2] y1, uint8[4096, 2] y2
            {", float[4096, 2] w" * bool(float_reader)})
        <float s = {{0.5}}, uint8 z = {{0}}, {weights}> {{
            d = DequantizeLinear(x, s, z) {branches} {float_reader}
        }}""")
    profile = profile_of(model)
    table, kernels = profile.table(), profile.table("kernel")
    for n in (1, 2):
        kernel = kernels.loc[table.loc[f"product{n}", "kernel"]]
        assert kernel[["op", "dtype"]].tolist() == ["QLinearMatMul", "int8"]
        assert table.loc[f"product{n}", "seconds"] == kernel["seconds"] > 0
        assert kernel["flops"] == 2 * 4096 * 2 * 2
        # A byte for each element of both matrices and the result, and five for scale and zero.
        assert kernel["bytes"] == 4096 * 2 + 4 + 4096 * 2 + 5
    assert "int8" in profile.ceilings.by_type


def test_casts_that_it_adds_for_float16_get_rows_of_their_own():
    text = """g (float16[64, 64] x) => (float16[64, 64] y) {
        [product] p = MatMul(x, x) [wave] y = Sin(p)
    }"""
    profile = profile_of(wb.parse(text))
    assert groups_of(profile) == {("product",), ("wave",)}
    extra = profile.table().drop(["product", "wave"])
    assert set(extra["op"]) <= {"Cast"}
    assert set(extra["status"]) <= {"unmapped"}


def test_the_reshapes_around_a_fused_product_belong_to_it():
    graph = wb.Graph()
    x = graph.add_input("x", "float32", (2, 3, 4))
    w, b = (graph.add_initializer(n, np.ones(s, np.float32)) for n, s in [("w", (4, 5)), ("b", 5)])
    (product,) = graph.add_node("MatMul", [x, w], name="product").outputs
    (biased,) = graph.add_node("Add", [product, b], name="bias").outputs
    graph.add_output(graph.add_node("Sin", [biased], name="wave").outputs[0])
    profile = profile_of(wb.Model(graph))
    assert groups_of(profile) == {("product", "bias"), ("wave",)}
    assert unmapped_ops(profile) == set()


def test_repeats_and_identities_are_removed_and_not_fused():
    text = """g (float[8] x) => (float[8] y) {
        [one] a = Sin(x) [two] b = Sin(x) [same] c = Identity(b) [both] y = Mul(a, c)
    }"""
    status = profile_of(wb.parse(text)).table()["status"]
    assert sorted(status[["one", "two"]]) == ["folded", "ran"]
    assert status[["same", "both"]].tolist() == ["folded", "ran"]


def test_an_operator_that_it_expands_keeps_the_time_of_all_its_parts():
    profile = profile_of(
        wb.parse("g (float[8] x) => (float[8] y) { [a] m = Mish(x) [b] y = Sin(m) }")
    )
    assert groups_of(profile) == {("a",), ("b",)}
    assert unmapped_ops(profile) == set()


def test_a_branch_that_replaces_its_if_keeps_its_own_time():
    text = """g (float[8] x) => (float[8] y) <bool yes = {1}> {
        [choice] y = If(yes) <
            then_branch = a () => (float[8] p) { [early] t = Cos(x) [late] p = Exp(t) },
            else_branch = b () => (float[8] q) { [other] q = Sin(x) }
        >
    }"""
    assert groups_of(profile_of(wb.parse(text))) == {("early",), ("late",)}


def test_a_loop_and_its_body_have_rows_of_their_own():
    table = profile_of(wb.example("loop")).table()
    assert table.loc[["loop", "divide", "add", "halve"], "calls"].tolist() == [1, 6, 6, 6]


def test_a_long_loop_is_profiled_in_a_single_run(monkeypatch):
    monkeypatch.setattr(ort_profiler, "_MOST_EVENTS", 20)
    profile = profile_of(wb.example("loop"))
    assert (profile.data.runs, profile.table().loc["add", "calls"]) == (1, 6)
    assert "from a single run" in profile.notes[0]


def test_the_profile_is_of_the_settings_and_records_them(tmp_path):
    engine = wb.OnnxRuntime(threads=1, optimization="none")
    residual_network().profile(backend=engine, budget=0).save(tmp_path / "profile.json")
    profile = wb.load_results(tmp_path / "profile.json")
    assert set(profile.table()["status"]) == {"ran"}
    assert set(profile.table()["provider"]) == {"CPUExecutionProvider"}
    assert wb.OnnxRuntime(**profile.machine["settings"][profile.backend]).optimization == "none"
    assert profile.machine["threads"]["onnxruntime"] == 1


def test_ctrl_c_keeps_the_runs_that_were_finished(monkeypatch):
    run, calls = ort_profiler.onnxruntime.Session.run, []

    def interrupted(session, feeds):
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return run(session, feeds)

    model = wb.example("chain")
    model.profile(backend="onnxruntime", budget=0)
    monkeypatch.setattr(ort_profiler.onnxruntime.Session, "run", interrupted)
    profile = model.profile(backend="onnxruntime", budget=60)
    assert profile.notes[0].startswith("Interrupted")
    assert profile.data.runs == 1


@pytest.mark.parametrize("name", ["minilm", "minilm_int8"])
def test_every_kernel_of_minilm_lands_on_its_nodes(name, minilm, minilm_int8):
    model = {"minilm": minilm, "minilm_int8": minilm_int8}[name]
    profile = profile_of(model)
    table = profile.table()
    assert len(table) == len(model.graph.nodes)
    products = table[table["op"].str.startswith("MatMul")]
    assert products["kernel"].nunique() == 6 * 8  # six layers with eight products each
    norms = [k for k in profile.data.kernels if k.op.endswith("LayerNormalization")]
    assert len(norms) == 1 + 6 * 2
    for kernel in norms:
        assert Counter(table.loc[list(kernel.members), "op"])["ReduceMean"] == 2
