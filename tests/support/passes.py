"""What the tests of every pass ask."""

import tempfile
from pathlib import Path

import numpy as np
import onnx

import workbench as wb
from tests.support.oracle import assert_same, run_in_ort


def parse(text, opset=21, ir_version=10):
    imports = f'"" : {opset}, "my" : 1'
    return wb.parse(f"<ir_version: {ir_version}, opset_import: [{imports}]> {text}")


def operators(model):
    """The operator of each node, those in subgraphs last, in the order of the saved file."""
    return [node.op_type for node in wb.load(model.to_onnx()).graph.all_nodes()]


def assert_equivalent(changed, original, feeds=None, tolerance=1e-5):
    """`changed` is valid, and gives the outputs of `original` in ONNX Runtime."""
    feeds = original.sample_inputs() if feeds is None else feeds
    proto = changed.to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    expected, actual = run_in_ort(original.to_onnx(), feeds), run_in_ort(proto, feeds)
    assert list(actual) == list(expected)
    for name in expected:
        assert_same(actual[name], expected[name], rtol=tolerance, atol=tolerance)


def assert_usable(changed, original, feeds):
    """`changed` saves. ONNX's checker and ONNX Runtime accept it, if they accept `original`."""
    with tempfile.TemporaryDirectory() as folder:
        changed.save(Path(folder, "changed.onnx"))
    for judge in (
        lambda proto: onnx.checker.check_model(proto, full_check=True),
        lambda proto: run_in_ort(proto, feeds),
    ):
        try:
            judge(changed.to_onnx())
        except Exception:
            if _accepts(judge, original.to_onnx()):
                raise


def _accepts(judge, proto):
    try:
        judge(proto)
    except Exception:
        return False
    return True


def padded_tokens(length=128):
    """Inputs for minilm whose last few positions are masked."""
    return {
        "input_ids": np.random.default_rng(0).integers(1000, 20000, (1, length)),
        "attention_mask": (np.arange(length) < length - 5).astype(np.int64)[None],
        "token_type_ids": np.zeros((1, length), np.int64),
    }
