"""The logic of the fused CUDA kernels, run as C++. These are not results from a GPU."""

import numpy as np
import pytest

from tests.support.cuda_on_cpu import EmulatedBackend
from tests.support.oracle import assert_same, one_node, run_in_ort
from workbench import io, runtime
from workbench.backends.cupy import windows
from workbench.doctor.checks import failures
from workbench.doctor.conformance import check_case, default_domain_cases, exclusion
from workbench.doctor.gpu_kernels import CASES, check_fused_kernels

pytestmark = pytest.mark.filterwarnings("error::workbench.WorkbenchWarning")


@pytest.fixture(scope="module")
def backend():
    return EmulatedBackend()


def test_every_fused_kernel_agrees_with_float64(backend):
    checks = list(check_fused_kernels(backend))
    assert failures(checks) == []
    assert checks[-1].detail == "all in use"


def test_the_conformance_cases_of_fused_operators_pass(backend):
    fused = {op_type for op_type, *_ in CASES}
    cases = [
        case
        for case in default_domain_cases()
        if {node.op_type for node in case.model.graph.node} <= fused and not exclusion(case)
    ]
    assert len(cases) > 100
    for case in cases:
        check_case(case, backend)


def test_a_batch_too_large_to_unroll_at_once_goes_in_parts(backend, monkeypatch):
    monkeypatch.setattr(windows, "_UNROLLED_ELEMENTS", 2 * 3 * 9 * 25)
    rng = np.random.default_rng(0)
    shapes = (5, 3, 7, 7), (3, 3, 3, 3), (3,)
    proto, feeds = one_node("Conv", [rng.random(shape, np.float32) for shape in shapes])
    actual = runtime.run(io.load(proto), feeds, backend=backend)
    assert_same(actual["y0"], run_in_ort(proto, feeds)["y0"])
