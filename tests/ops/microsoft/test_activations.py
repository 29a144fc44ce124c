import pytest

from tests.support.contrib import assert_agrees, normal


@pytest.mark.parametrize(
    ("op_type", "has_bias", "attributes"),
    [
        ("Gelu", False, {}),
        ("BiasGelu", True, {}),
        ("FastGelu", False, {}),
        ("FastGelu", True, {}),
        ("QuickGelu", False, {}),
        ("QuickGelu", False, {"alpha": 1.0}),
    ],
)
def test_gelus(op_type, has_bias, attributes):
    assert_agrees(op_type, [3 * normal(2, 3, 8), *[normal(8)] * has_bias], **attributes)
