"""The node cases through the real placement and transfer code, on a stand-in for a GPU."""

import pytest

from tests.support.strict_device import StrictBackend
from workbench.doctor.conformance import check_case, default_domain_cases, exclusion

BACKEND = StrictBackend()
CASES = [case for case in default_domain_cases() if not exclusion(case)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case_passes_on_the_stand_in(case):
    check_case(case, BACKEND)
