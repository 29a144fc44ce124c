"""ONNX's own node cases, run on any backend, with dtype and shape compared strictly."""

import functools
import re
import warnings
from typing import Any

import numpy as np
import onnx

from workbench import io, runtime
from workbench.backends import Backend
from workbench.ir import describe, is_float

EXCLUDED = {
    r"test_bernoulli.*": "It expects particular random draws, which the operator does not promise.",
    r"test_logsoftmax_small_log_probability_.*_expanded(_ver18)?": (
        "It expects more precision than its own expanded graph keeps."
    ),
}

_CORRECTED_IN = (1, 24)
_CORRECTED = (
    r"test_attention_[34]d_with(_past_and_present)?_qk_matmul_(bias|softcap).*(?<!expanded)",
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    r"test_maxunpool_export_with_output_shape",
    r"test_qlinearmatmul_[23]D_int8_float(16|32)",
    r"test_resize_downsample_scales_(linear|cubic)_align_corners",
)
if tuple(map(int, onnx.__version__.split(".")[:2])) < _CORRECTED_IN:
    EXCLUDED["|".join(_CORRECTED)] = "Its expected values are different in onnx 1.24."


@functools.cache
def default_domain_cases() -> list[Any]:
    """The cases of the installed onnx that use only its own domain."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # The cases compute their answers, overflows included.
        cases: list[Any] = collect_testcases(None)
    return [
        case
        for case in cases
        if all(opset.domain in ("", "ai.onnx") for opset in case.model.opset_import)
    ]


def exclusion(case: Any) -> str | None:
    """Why no correct executor can pass the case, if that is so."""
    return next((why for name, why in EXCLUDED.items() if re.fullmatch(name, case.name)), None)


def check_case(case: Any, backend: str | Backend = "numpy") -> None:
    """Raise `AssertionError` unless every output of the case is right."""
    program = io.load(case.model)
    names = [info.name for info in case.model.graph.input]
    for inputs, outputs in case.data_sets:
        feeds = {name: _as_data(data) for name, data in zip(names, inputs, strict=False)}
        results = runtime.run(program, feeds, backend=backend)
        for (name, actual), expected in zip(results.items(), outputs, strict=True):
            _compare(name, actual, _as_data(expected), case.rtol, case.atol)


def _as_data(data: Any) -> Any:
    if isinstance(data, onnx.TensorProto):
        return onnx.numpy_helper.to_array(data)
    if isinstance(data, list):
        return [_as_data(item) for item in data]
    if data is None:
        return None
    array = np.asarray(data)
    return array.astype(object) if array.dtype.kind in "SU" else array


def _compare(name: str, actual: Any, expected: Any, rtol: float, atol: float) -> None:
    if type(actual) is not type(expected) or describe(actual) != describe(expected):
        raise AssertionError(f"{name} is {describe(actual)}, not {describe(expected)}")
    if isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            _compare(f"{name}[{index}]", *pair, rtol, atol)
    elif expected is not None and is_float(expected.dtype):
        if expected.dtype.name == "bfloat16":
            rtol = max(rtol, 2**-6)  # As ONNX's own runner does: bfloat16 has 8 significant bits.
        wide = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(*wide, rtol=rtol, atol=atol, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)
