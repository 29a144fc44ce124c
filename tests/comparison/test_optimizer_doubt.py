import numpy as np
import pytest

from workbench.comparison.minimizing.optimizer import OptimizerFault, Symptom
from workbench.tensors import Difference, measure


@pytest.mark.parametrize(
    ("op", "is_crash", "is_doubted"),
    [
        ("DynamicQuantizeLinear", False, True),
        ("QuantizeLinear", False, True),
        ("DequantizeLinear", False, False),
        ("Transpose", False, False),
        ("QuantizeLinear", True, False),
    ],
)
def test_a_difference_that_needs_a_quantizer_may_be_no_fault(op, is_crash, is_doubted):
    crash = Symptom("It failed.", "", Difference(mismatch="it fails when optimized"))
    symptom = crash if is_crash else Symptom("", "y", measure(np.ones(4), np.full(4, 1.01)))
    fault = OptimizerFault(("a", "b"), ("MatMul", op), "basic", ("Fusion",), True, True, symptom)
    assert ("may be no fault" in str(fault)) == is_doubted
