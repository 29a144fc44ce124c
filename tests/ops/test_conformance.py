"""ONNX's node cases, straight from the installed package."""

import sys

import pytest

from workbench.doctor.conformance import check_case, default_domain_cases, exclusion


@pytest.mark.parametrize("case", default_domain_cases(), ids=lambda case: case.name)
def test_case_passes_without_onnxruntime(case, monkeypatch):
    if reason := exclusion(case):
        pytest.skip(reason)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    check_case(case)


def test_at_most_24_cases_are_excluded():
    assert sum(exclusion(case) is not None for case in default_domain_cases()) <= 24
