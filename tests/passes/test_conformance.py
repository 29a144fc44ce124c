"""ONNX's own cases give their expected outputs after every pass.

CI takes a share of them. With PASSES_AT_LENGTH=1 it is all of them, which takes several minutes.
"""

import zlib

import numpy as np
import onnx
import pytest

import workbench as wb
from tests.support.oracle import assert_same
from tests.support.passes import AT_LENGTH, assert_usable
from workbench.doctor.conformance import _as_data, default_domain_cases, exclusion
from workbench.errors import UnsupportedOperatorError

SHARE = 1 if AT_LENGTH else 40
ALWAYS = ("test_linear_attention_linear",)  # No input sets the type of its second result.
OPSETS = (7, 10, 12, 17, 22, onnx.defs.onnx_opset_version())
CASES = {
    case.name: case
    for case in default_domain_cases()
    if not exclusion(case)
    if case.name in ALWAYS or zlib.crc32(case.name.encode()) % SHARE == 0
}


def with_constant_inputs(model, feeds, first):
    """The inputs from `first` on become weights, as exporters write settings."""
    model, feeds = model.copy(), dict(feeds)
    for value in model.graph.inputs[first:]:
        if isinstance(feeds.get(value.name), np.ndarray):
            value.tensor = feeds.pop(value.name)
            model.graph.remove_input(value)
    return model, feeds


def assert_close(actual, expected, rtol, atol):
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, rtol, atol)
    elif expected is None:
        assert actual is None
    else:
        if expected.dtype.name in ("float16", "bfloat16"):  # Each node of a definition rounds.
            rtol, atol = max(rtol, 2**-6), max(atol, 2**-8)
        assert_same(actual, expected, rtol=rtol, atol=atol)


def opened(name):
    case = CASES[name]
    model = wb.load(case.model)
    return model, dict(zip(model.input_names, map(_as_data, case.data_sets[0][0]), strict=False))


def assert_case_holds(name, changed, original, feeds):
    case, feeds = CASES[name], {name: feeds[name] for name in changed.input_names if name in feeds}
    expected = list(map(_as_data, case.data_sets[0][1]))
    assert_close(list(changed.run(feeds).values()), expected, case.rtol, max(case.atol, 1e-6))
    assert_usable(changed, original, feeds)


@pytest.mark.parametrize("name", CASES)
def test_a_case_holds_when_pinned_simplified_folded_and_extracted(name):
    model, feeds = opened(name)
    shapes = {name: x.shape for name, x in feeds.items() if isinstance(x, np.ndarray)}
    assert_case_holds(name, model.pin(shapes=shapes).simplify(), model, feeds)
    assert_case_holds(name, model.extract(outputs=model.output_names), model, feeds)
    frozen, rest = with_constant_inputs(model, feeds, 0)
    assert_case_holds(name, frozen.simplify(), frozen, rest)


@pytest.mark.parametrize("name", CASES)
def test_a_case_holds_in_every_opset_that_takes_it(name):
    model, feeds = with_constant_inputs(*opened(name), 1)
    oldest = None
    for opset in OPSETS:
        if name.startswith("test_linear_attention") and opset < 13:
            continue  # There ONNX Runtime cannot infer the shapes in the Scan that defines it.
        try:
            converted = model.to_opset(opset)
        except UnsupportedOperatorError:
            if opset >= model.opsets[""] > 8:  # Only the Scan of opset 8 cannot go up.
                raise
        else:
            assert_case_holds(name, converted, model, feeds)
            oldest = oldest or converted
    if oldest is not None:  # Few cases are old, so this is what tries the steps up.
        assert_case_holds(name, oldest.to_opset(max(model.opsets[""], 7)), model, feeds)


def is_float32(data):
    return getattr(data, "dtype", None) == np.float32


@pytest.mark.parametrize("name", CASES)
def test_a_case_holds_in_float16_for_numbers_that_float16_has(name):
    model, feeds = opened(name)
    for x in filter(is_float32, list(feeds.values())):
        if (np.abs(x[np.isfinite(x)]) > 65504).any():
            pytest.skip("An input is too large.")
    rounded = {k: x.astype("f2").astype("f4") if is_float32(x) else x for k, x in feeds.items()}
    model, feeds = with_constant_inputs(model, rounded, 1)
    half = model.to_float16()
    assert_usable(half, model, feeds)
    for actual, expected in zip(half.run(feeds).values(), model.run(feeds).values(), strict=True):
        size = (
            np.abs(expected[np.isfinite(expected)]).max(initial=0.1) if is_float32(expected) else 1
        )
        if size <= 65504:
            assert_close(actual, expected, 1e-2, 1e-2 * size)
