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


def test_at_most_24_cases_are_out_of_reach():
    reasons = [exclusion(case) for case in default_domain_cases()]
    assert len([reason for reason in reasons if reason and "onnx 1.24" not in reason]) <= 24
