"""Plausible mistakes get an error of ours that names the cause."""

import sys

import pytest

import workbench as wb

X = {"x": [1, 2]}
SLIPS = {
    "takes a piece first, not a dict": lambda m: m.inputs_for(X, m),
    "takes a piece first, not a str": lambda m: m.inputs_for("y", X),
    "whole number such as 21": lambda m: wb.Model(m.graph, opset="17"),
    "Expected a Value, but got 'x'": lambda m: m.graph.remove_input("x"),
    "Expected a Value, but got 'w'": lambda m: m.graph.remove_initializer("w"),
    "Expected a Value, but got 'y'": lambda m: m.graph.detach_output("y"),
    "A name is a string, not 0": lambda m: m.graph.add_input(0, "float32", (1,)),
    "A name is a string, not None": lambda m: m.graph.add_node(None),
    "path of a file, not <": lambda m: m.analyze(X).save(sys.stdout),
    "Cannot read ~nobody_at_all": lambda m: wb.load_results("~nobody_at_all/a.json"),
    r"below 2\*\*63": lambda m: m.pin({"N": 2**63}).to_onnx(),
}


@pytest.mark.parametrize(("message", "slip"), SLIPS.items())
def test_a_slip_is_explained(message, slip):
    with pytest.raises(wb.WorkbenchError, match=message):
        slip(wb.parse("g (float[N] x) => (float[N] y) { y = Neg(x) }"))
