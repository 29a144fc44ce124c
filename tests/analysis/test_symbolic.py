import pytest
import sympy

import workbench as wb
from workbench.analysis import symbolic

N = symbolic.symbol("n")


@pytest.mark.parametrize(("constant", "expected"), [(0, True), (1, True), (-1, False)])
def test_the_sign_of_a_formula_whose_symbols_cancel(constant, expected):
    assert symbolic.is_nonnegative(N * (N + 1) - N**2 - N + constant) is expected


def test_a_failure_in_sympy_suggests_numbers(monkeypatch):
    def fail(*_, **__):
        raise sympy.PolynomialError("cannot do it")

    monkeypatch.setattr(sympy, "sympify", fail)
    model = wb.parse("g (float[unusual] x) => (float[unusual] y) { y = Neg(x) }")
    with pytest.raises(wb.WorkbenchError, match=r"SymPy failed.*cannot do it.*dims="):
        model.analyze()
    assert model.analyze(dims={"unusual": 3}).shape("y") == (3,)
