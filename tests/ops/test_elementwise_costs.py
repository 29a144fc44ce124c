import pytest
import sympy

from workbench.ops import registry
from workbench.ops.machinery.cost import Cost, NodeShapes, UnknownCost

N = sympy.Symbol("n", positive=True, integer=True)
ROWS, ROW, SCALAR = (N, 8), (8,), ()


def cost_of(op_type, inputs, output, **known):
    cost = registry().find("", op_type, 21).cost(NodeShapes(inputs, [output], **known))
    return cost if isinstance(cost, Cost) else Cost(other=cost)


@pytest.mark.parametrize(
    ("op_type", "inputs", "output", "known", "operations"),
    [
        ("Add", [ROW, (N, 1)], ROWS, {}, 8 * N),
        ("Sum", [ROWS, ROW, ROW], ROWS, {}, 16 * N),
        ("Mean", [ROWS, ROW, ROW], ROWS, {}, 24 * N),
        ("ReduceSum", [ROWS], ROW, {}, 8 * N),
        ("Transpose", [None], None, {}, 0),
        ("ScatterND", [ROWS, (3, 1), (3, 8)], ROWS, {}, 0),
        ("ScatterND", [ROWS, (3, 1), (3, 8)], ROWS, {"attributes": {"reduction": "add"}}, 24),
        ("Dropout", [ROWS], ROWS, {}, 0),
        ("Dropout", [ROWS, SCALAR, SCALAR], ROWS, {"constants": {2: False}}, 0),
        ("Dropout", [ROWS, SCALAR, SCALAR], ROWS, {"constants": {2: True}}, 24 * N),
    ],
)
def test_cost_follows_the_shapes(op_type, inputs, output, known, operations):
    assert cost_of(op_type, inputs, output, **known) == Cost(0, operations)


def test_dropout_in_an_unknown_mode_has_an_unknown_cost():
    with pytest.raises(UnknownCost, match="training mode"):
        cost_of("Dropout", [ROWS, SCALAR, SCALAR], ROWS)
