"""What the tests of every pass ask."""

import os
import re
import tempfile
from pathlib import Path

import numpy as np
import onnx

import workbench as wb
from tests.support.oracle import assert_same, run_in_ort

AT_LENGTH = bool(os.environ.get("PASSES_AT_LENGTH"))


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
    """The checker, `save` and ONNX Runtime accept `changed`, as far as they accept `original`.

    Returns ONNX Runtime's outputs, or None.
    """
    proto = changed.to_onnx()
    try:
        onnx.checker.check_model(proto, full_check=True)
        with tempfile.TemporaryDirectory() as folder:
            changed.save(Path(folder, "changed.onnx"))
    except Exception:
        if _succeeds(onnx.checker.check_model, original.to_onnx(), True):
            raise
    try:
        return run_in_ort(proto, feeds)
    except Exception as error:
        is_excused = changed.opsets != original.opsets and _lacks_version(original, str(error))
        if not is_excused and _succeeds(run_in_ort, original.to_onnx(), feeds):
            raise
    return None


def _lacks_version(model, message):
    """ONNX Runtime does not have the newest opsets, nor each operator of a model in every other."""
    missing = re.search(r"Could not find an implementation for (\w+)", message)
    return missing[1] in operators(model) if missing else "ValidateOpsetForDomain" in message


def _succeeds(function, *arguments):
    try:
        function(*arguments)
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
