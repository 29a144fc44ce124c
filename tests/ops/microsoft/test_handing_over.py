"""What our kernels lack still runs in ONNX Runtime."""

import numpy as np
import pytest

import workbench as wb
from tests.support.contrib import contrib_node, normal, without_onnxruntime
from tests.support.oracle import assert_same, run_in_ort
from workbench.runtime.planner import build_plan

X = normal(1, 3, 32)
PROMPT = [X, X, X, *[normal(1, 2, 0, 16)] * 2, np.int32([2]), np.int32(3)]
GROUPED = {"num_heads": 2, "kv_num_heads": 2, "outputs": 3}
FORMS = {
    "qk_output=2": ("GroupQueryAttention", PROMPT, {**GROUPED, "qk_output": 2, "outputs": 4}),
    "input 16": ("GroupQueryAttention", [*PROMPT, *[None] * 9, np.int32([3])], GROUPED),
    "activation='Softsign'": ("FusedGemm", [X[0], X[0].T], {"activation": "Softsign"}),
}


@pytest.mark.parametrize("cause", FORMS)
def test_the_node_runs_there_and_is_marked(cause):
    op_type, inputs, settings = FORMS[cause]
    proto, feeds = contrib_node(op_type, inputs, **settings)
    model, expected = wb.load(proto), run_in_ort(proto, feeds)
    report = model.analyze(feeds)
    for name, actual in model.run(feeds).items():
        assert_same(actual, expected[name])
        assert report.shape(name) == actual.shape
    assert build_plan(model.program, fold=True).steps[0].runs_on == "onnxruntime"


@pytest.mark.parametrize("cause", FORMS)
def test_without_it_the_error_names_the_cause(cause):
    op_type, inputs, settings = FORMS[cause]
    proto, feeds = contrib_node(op_type, inputs, **settings)
    with without_onnxruntime(), pytest.raises(wb.WorkbenchError, match=f"{op_type}.*{cause}"):
        wb.load(proto).run(feeds)


@pytest.mark.parametrize(
    ("op_type", "inputs", "reason"),
    [
        ("BiasGelu", [X, normal(5)], r"needs a bias of shape \[32\]"),
        ("BiasGelu", [X], "lacks its input 1, 'bias'"),
        (
            "GatherBlockQuantized",
            [np.zeros((4, 64), "u1"), np.int64([0]), normal(3, 1)],
            r"needs scales of shape \[4, 1\]",
        ),
        ("MultiHeadAttention", [X, X, X], "lacks the attribute 'num_heads'"),
    ],
)
def test_a_node_that_neither_can_run_gets_our_error(op_type, inputs, reason):
    proto, feeds = contrib_node(op_type, inputs)
    with pytest.raises(wb.WorkbenchError, match=reason):
        wb.load(proto).run(feeds)


def test_a_users_kernel_wins_and_keeps_the_shapes_and_the_cost():
    proto, feeds = contrib_node("QuickGelu", [X], beta=2.0)
    wb.register_op("QuickGelu", domain="com.microsoft")(lambda xp, x, *, beta: x * beta)
    try:
        result, report = wb.load(proto).run(feeds)["y0"], wb.load(proto).analyze()
    finally:
        wb.unregister_op("QuickGelu", domain="com.microsoft")
    assert_same(result, 2 * X)
    assert (report.shape("y0"), report.flops) == (X.shape, 5 * X.size)
