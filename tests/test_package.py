"""What importing the package costs and needs, and the bundled examples."""

import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from tests.support.oracle import assert_same, run_in_ort
from workbench.examples import FOLDER, stored_samples


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_and_running_a_small_model_load_nothing_heavy():
    heavy = {"anywidget", "cupy", "ipywidgets", "matplotlib", "numba", "pandas", "sympy"}
    code = f"""
import sys, workbench as wb
model = wb.example("digits")
model.run(model.sample_inputs())
print(sorted({heavy | {"onnx.reference", "onnxruntime"}} & set(sys.modules)))
"""
    assert run_python(code) == "[]"


def test_everything_but_pictures_works_without_notebook_packages():
    code = """
import sys
sys.modules.update(dict.fromkeys(["anywidget", "cupy", "graphviz", "ipywidgets", "pygraphviz"]))
import workbench as wb
model = wb.example("digits")
x = model.sample_inputs()
model.analyze(x), model.debug(x).finish(), model.find_nan(x), model.profile(x, budget=0)
wb.compare(model, model.simplify(), x)
try:
    model.show()
except wb.WorkbenchError as error:
    print(error)
"""
    assert "pip install" in run_python(code)


def test_the_examples_take_less_than_2_mb():
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 2_000_000


@pytest.mark.parametrize("name", sorted(set(wb.examples()) - {"overflow"}))
def test_example_gives_what_onnxruntime_gives(name):
    model = wb.example(name)
    x = model.sample_inputs()
    results = model.run(x)
    for output, expected in run_in_ort(model.to_onnx(), x).items():
        assert_same(results[output], expected, atol=1e-4)


def test_digits_has_its_stated_accuracy_on_its_held_out_images():
    model, held_out = wb.example("digits"), stored_samples("digits")
    accuracy = np.mean(model.run(held_out["image"])["logits"].argmax(-1) == held_out["label"])
    assert accuracy > 0.95
    assert f"{accuracy:.1%}" in model.program.doc


@pytest.mark.parametrize("length", [3, 16])
def test_the_transformer_reverses_sequences(length):
    tokens = np.random.default_rng(7).integers(0, 10, (20, length))
    answers = wb.example("transformer").run(tokens)["logits"].argmax(-1)
    assert answers.tolist() == tokens[:, ::-1].tolist()


def test_an_unknown_example_gets_the_real_ones():
    with pytest.raises(wb.WorkbenchError, match="'digits'"):
        wb.example("../digits")
