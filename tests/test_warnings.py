"""A warning points at the user's line, however deep its cause."""

import pytest

import workbench as wb

FUTURE = '<ir_version: 10, opset_import: ["": 99]> g (float[1] x) => (y) { y = Neg(x) }'
MISSPELT = {"disabled_optimizers": ["GeluFusoin"]}


@pytest.mark.parametrize(
    "call",
    [
        lambda: wb.parse(FUTURE).run([1.0]),
        lambda: wb.parse(FUTURE).debug([1.0]).finish(),
        lambda: wb.example("digits").profile(backend=wb.OnnxRuntime(**MISSPELT), budget=0),
    ],
)
def test_a_warning_names_the_line_that_called_the_workbench(call):
    with pytest.warns(wb.WorkbenchWarning) as caught:
        call()
    assert {(each.filename, each.lineno) for each in caught} == {
        (__file__, call.__code__.co_firstlineno)
    }
