"""The graphs are real, and so are the kernels. Every kernel is then given one millisecond."""

import dataclasses

import workbench as wb
from tests.support.residual import quantized, residual_network
from tests.support.results import made_up_profile
from workbench.profiling import Profile
from workbench.profiling.advice import advise
from workbench.timing import Ceilings

SQUARE = "float[8, 8]"


def with_kernels(profile, change, **fields):
    kernels = tuple(dataclasses.replace(k, **change(k)) for k in profile.data.kernels)
    return Profile(dataclasses.replace(profile.data, kernels=kernels, **fields), profile.program)


def advice_on(model, **fields):
    profile = model.profile(backend="onnxruntime", budget=0)
    even = with_kernels(profile, lambda k: {"seconds": 1e-3, **(fields if k.float_seconds else {})})
    return advise(even.data, even.program)


def test_attention_that_did_not_fuse_is_named_with_its_time():
    model = wb.parse(f"""g ({SQUARE} q, {SQUARE} k, {SQUARE} v, {SQUARE} m) => ({SQUARE} y) {{
        s = MatMul(q, k) t = Sub(s, m) p = Softmax(t) o = MatMul(p, v) y = Sin(o)
    }}""")
    (line,) = advice_on(model)
    assert line.startswith("Attention did not fuse in 1 place.")
    assert line.endswith("at most 4 ms (80%).")


def test_a_softmax_between_layers_with_weights_is_no_attention():
    model = wb.parse("""g (float[8, 2] x) => (float[8, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
        s = MatMul(x, w) p = Softmax(s) y = MatMul(p, w)
    }""")
    assert advice_on(model) == []


def test_an_operator_that_runs_as_float_between_conversions_is_named():
    model = wb.parse(f"""g ({SQUARE} x) => ({SQUARE} y) <float s = {{0.1}}, uint8 z = {{9}}> {{
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) e = Erf(d)
        r = QuantizeLinear(e, s, z) y = DequantizeLinear(r, s, z)
    }}""")
    (line,) = advice_on(model)
    assert line.startswith("2 Q/DQ nodes ran on their own, around Erf in float.")
    assert line.endswith("at most 3 ms (60%).")


def test_a_convinteger_is_set_against_its_float_form():
    model = quantized(residual_network(), "dynamic")
    (line,) = [line for line in advice_on(model, float_seconds=0.25e-3) if "ConvInteger" in line]
    assert line.startswith("3 ConvIntegers ran slower")
    assert "about 2.25 ms" in line
    assert not any("ConvInteger" in line for line in advice_on(model, float_seconds=2e-3))


def test_changes_of_layout_are_named():
    profile = with_kernels(made_up_profile(), lambda _: {"provider": "CPUExecutionProvider"})
    assert profile.summary[-1].endswith("need them would save at most 1 ms (10%).")


def test_nodes_that_a_provider_left_to_the_cpu_are_named_with_their_copies():
    cuda = "CUDAExecutionProvider"
    changes = {
        "FusedMatMul": {"provider": cuda},
        "ReorderOutput": {"provider": cuda, "op": "MemcpyToHost", "transferred_bytes": 64},
        "Softmax": {"provider": "CPUExecutionProvider"},
    }
    profile = with_kernels(made_up_profile(), lambda k: changes[k.op], preferred_provider=cuda)
    text = " ".join(profile.summary)
    assert "CUDA ran 2 nodes in 70% of the time and CPU ran 1 node in 30% of the time" in text
    assert "1 node ran on the CPU and not on CUDA, most often Softmax" in text
    assert text.endswith("at most 4 ms (40%).")
    assert profile.table().loc["/body/Relu", "bound"] == ""


def test_an_integer_kernel_is_judged_by_the_ceiling_of_its_type():
    """Its 300 MFLOP need 3 ms in float32 and 0.3 ms in int8, and its 4 MB need 0.4 ms."""
    ceilings = Ceilings(100e9, 10e9, {"int8": 1000e9})
    for dtype, bound in [("float32", "compute"), ("int8", "memory")]:
        change = {"dtype": dtype, "seconds": 3e-3}
        profile = with_kernels(made_up_profile(), lambda _, c=change: c, ceilings=ceilings)
        assert Profile.from_dict(profile.to_dict()).table("kernel").loc["fused", "bound"] == bound
