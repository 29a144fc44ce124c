"""Recorded values in place of a module. They need no PyTorch."""

import subprocess
import sys

import numpy as np
import pytest

import workbench as wb

X = np.random.default_rng(0).standard_normal((3, 4), np.float32)


@pytest.fixture
def model():
    return wb.parse("""g (float[n, 4] x) => (float[n, 4] y) {
        [first] a = Tanh(x)
        [second] b = Exp(a)
        [third] y = Sin(b)
    }""")


def recorded(names, second=np.exp):
    values = np.tanh(X), second(np.tanh(X)), np.sin(second(np.tanh(X)))
    return dict(zip(names, values, strict=True))


@pytest.mark.parametrize("names", ["aby", ["block.0", "block.1", "logits"]])
def test_values_are_found_by_name_or_by_their_numbers(model, names):
    diff = wb.compare(recorded(names), model, X)
    assert (diff.agrees, diff.aligned, diff.module) == (True, 3, None)
    assert wb.compare(recorded(names, np.exp2), model, X).module == names[1]


def test_the_recorded_values_are_fed_onward_in_the_model_s_order(model):
    diff = wb.compare(dict(reversed(recorded("aby", np.exp2).items())), model, X)
    assert (diff.first_divergence.name, diff.module) == ("second", "b")
    statuses = diff.table().status.to_dict()
    assert statuses == {"first": "agrees", "second": "cause", "third": "inherits"}


def test_a_file_may_hold_the_inputs_too(model, tmp_path):
    np.savez(tmp_path / "device.npz", x=X, **recorded("aby", np.exp2))
    assert wb.compare(tmp_path / "device.npz", model).worst.name == "second"


def test_a_mapping_names_values_or_leaves_them_out(model):
    values = recorded("pqr", np.exp2)
    assert wb.compare(values, model, X, mapping={"q": "b"}).worst.name == "second"
    assert wb.compare(values, model, X, mapping={"q": None, "r": None}).aligned == 1


def test_what_was_not_compared_is_said(model):
    diff = wb.compare({"a": np.tanh(X), "stray": np.arange(5.0)}, model, X)
    assert diff.notes[:2] == (
        "1 of 2 recorded values were aligned. The file has no value for 'stray'.",
        "Nothing was recorded for the output 'y'.",
    )
    assert diff.warnings == diff.notes


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ({"a": X}, {}, "inputs on which the values were recorded"),
        ({}, {"inputs": X}, "Nothing that was recorded"),
        ({"z": np.arange(5.0)}, {"inputs": X}, "Nothing that was recorded"),
        ({"a": "text"}, {"inputs": X}, "no array of numbers"),
        ({"a": X}, {"inputs": X, "mapping": {"z": "a"}}, "recorded value"),
    ],
)
def test_mistakes_are_named(model, values, options, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.compare(values, model, **options)


def test_comparing_never_imports_torch():
    code = "import sys, workbench as wb; m = wb.example('digits'); wb.compare(m, m); "
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)


def test_a_node_that_may_come_too_late_is_not_named_without_a_word(model):
    diff = wb.compare(recorded("pqr", np.exp2), model, X)
    assert (diff.module, diff.first_divergence.name) == ("q", "third")
    assert "may lie before the node" in str(diff)
