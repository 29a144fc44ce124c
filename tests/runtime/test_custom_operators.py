import contextlib

import numpy as np
import pytest

import workbench as wb
from workbench.errors import ExecutionError, GraphError, UnsupportedOperatorError

SCALE = """<ir_version: 10, opset_import: ["": 21, "my": 2]>
g (float[2] x) => (float[2] y) { [scale] y = my.Scale<alpha = 3.0>(x) }"""


@pytest.fixture(autouse=True)
def _unregister():
    yield
    for name, domain in (("Scale", "my"), ("Relu", "")):
        with contextlib.suppress(wb.WorkbenchError):
            wb.unregister_op(name, domain=domain)


def test_registering_again_replaces_the_function_in_a_model_that_has_run():
    model = wb.parse(SCALE)
    with pytest.raises(UnsupportedOperatorError):
        model.run([1, 2])
    for offset in (0, 10):

        @wb.register_op("Scale", domain="my")
        def scale(xp, x, *, alpha, beta=offset):
            return xp.multiply(x, alpha) + beta

        assert model.run([1, 2])["y"].tolist() == [3 + offset, 6 + offset]


def test_the_version_in_force_is_the_newest_that_the_model_imports():
    for since in (1, 2, 3):
        wb.register_op("Scale", domain="my", since=since)(lambda xp, x, alpha, n=since: x * n)
    assert wb.parse(SCALE).run([1, 2])["y"].tolist() == [2, 4]


def test_a_built_in_operator_can_be_replaced_and_restored():
    model = wb.example("chain")
    wb.register_op("Relu")(lambda xp, x: xp.abs(x))
    assert model.run([-1])["y"].tolist() == [3]
    wb.unregister_op("Relu")
    assert model.run([-1])["y"].tolist() == [0]


def test_a_missing_attribute_is_named():
    wb.register_op("Scale", domain="my")(lambda xp, x, *, alpha, gamma: x)
    with pytest.raises(GraphError, match="Scale 'scale' lacks the attribute 'gamma'"):
        wb.parse(SCALE).run([1, 2])


def test_a_kernel_cannot_write_to_its_input():
    wb.register_op("Scale", domain="my")(lambda xp, x, *, alpha: xp.multiply(x, alpha, out=x))
    x = np.float32([1, 2])
    with pytest.raises(ExecutionError, match=r"Scale 'scale'.*read-only") as caught:
        wb.parse(SCALE).run(x)
    assert x.tolist() == [1, 2]
    assert isinstance(caught.value.__cause__, ValueError)


def test_a_kernel_that_returns_nothing_is_an_error():
    wb.register_op("Scale", domain="my")(lambda xp, x, *, alpha: None)
    with pytest.raises(ExecutionError, match="returned nothing"):
        wb.parse(SCALE).run([1, 2])


def test_an_interrupt_leaves_the_model_usable():
    interrupts = [KeyboardInterrupt]

    @wb.register_op("Scale", domain="my")
    def scale(xp, x, *, alpha):
        if interrupts:
            raise interrupts.pop()
        return x * alpha

    model = wb.parse(SCALE)
    with pytest.raises(KeyboardInterrupt):
        model.run([1, 2])
    assert model.run([1, 2])["y"].tolist() == [3, 6]
