"""Passes, one after another, keep the outputs of random graphs.

A seed gives the same graph and passes every time. With PASSES_AT_LENGTH=1 there are many more.
"""

import random

import onnx
import pytest

from tests.support.oracle import assert_same, run_in_ort
from tests.support.passes import AT_LENGTH, assert_usable
from tests.support.random_graphs import OPSETS, random_case
from workbench.errors import UnsupportedOperatorError

SEEDS = range(5000 if AT_LENGTH else 100)
PASSES = ("simplify", "simplify", "pin", "to_opset", "to_opset", "to_float16", "extract")


def arguments_for(name, case, rng):
    shapes = {name: x.shape for name, x in case.feeds.items()}
    return {
        "simplify": {},
        "pin": {"shapes": rng.choice([shapes, {"x": shapes["x"]}])},
        "to_opset": {"version": rng.choice(OPSETS)},
        "to_float16": {"keep": rng.sample(["Add", "Conv", "Loop", "Mul"], rng.choice([0, 0, 2]))},
        "extract": {"inputs": list(shapes), "outputs": case.model.output_names},
    }[name]


def assert_outputs(actual, expected, tolerance):
    assert list(actual) == list(expected)
    for name, data in expected.items():
        assert_same(actual[name], data, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("seed", SEEDS)
def test_passes_keep_the_outputs_and_leave_their_argument_alone(seed):
    case, rng = random_case(seed), random.Random(-seed)
    model, feeds, is_half = case.model, case.feeds, False
    ours, theirs = model.run(feeds), run_in_ort(model.to_onnx(), feeds)
    for name in rng.choices(PASSES, k=4):
        arguments, before = arguments_for(name, case, rng), model.to_onnx()
        print(name, arguments)
        try:
            changed = getattr(model, name)(**arguments)
        except UnsupportedOperatorError:
            if arguments["version"] >= min(case.oldest_opset, model.opsets[""]):
                raise
            continue
        assert model.to_onnx() == before
        in_runtime = assert_usable(changed, model, feeds)
        is_half |= name == "to_float16"
        assert_outputs(changed.run(feeds), ours, 1e-2 if is_half else 1e-5)
        if in_runtime and not is_half:  # It skips casts to float16, so it cannot judge those.
            assert_outputs(in_runtime, theirs, 1e-5)
        model = changed


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_simplifying_twice_changes_nothing_more(seed):
    assert random_case(seed).model.simplify().simplify().changes == ()


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_a_part_gives_the_values_of_the_whole(seed):
    model, feeds, _ = random_case(seed)
    cut = random.Random(seed).choice(model.graph.nodes).outputs[0].name
    piece = model.extract(inputs=[cut], outputs=model.output_names)
    onnx.checker.check_model(piece.to_onnx(), full_check=True)
    actual = run_in_ort(piece.to_onnx(), model.inputs_for(piece, feeds))
    for output, expected in run_in_ort(model.to_onnx(), feeds).items():
        assert_same(actual[output], expected)
