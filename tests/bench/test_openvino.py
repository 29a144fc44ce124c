import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from tests.support.cpu import normal
from tests.support.oracle import relative_error
from workbench.bench.suites import openvino

installed = pytest.mark.skipif(not openvino.is_installed(), reason="OpenVINO is not installed.")


def test_openvino_is_imported_without_its_telemetry(tmp_path):
    (tmp_path / "openvino_telemetry.py").write_text("sent = []")
    (tmp_path / "openvino.py").write_text(
        "try:\n import openvino_telemetry as tm\n tm.sent.append(1)\nexcept ImportError:\n pass"
    )
    script = f"""
import sys
from workbench.bench.suites import openvino
sys.path.insert(0, {str(tmp_path)!r})
openvino.module()
import openvino_telemetry as tm
del sys.modules["openvino"]
openvino.module()
assert sys.modules["openvino_telemetry"] is tm and not tm.sent
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture
def weight(tmp_path):
    graph, weight = wb.Graph(), normal((256, 256))
    operands = [graph.add_input("x", "float32", ("batch", 256)), graph.add_initializer("w", weight)]
    graph.add_output(graph.add_node("MatMul", operands).outputs[0])
    wb.Model(graph).save(tmp_path / "product.onnx")
    return weight


@installed
def test_openvino_computes_in_float32(weight, tmp_path):
    x = normal((64, 256), 1)
    y = openvino.prepared_run(tmp_path / "product.onnx", {"x": x}, 1)()[0]
    assert relative_error(y, x.astype(np.float64) @ weight) < 1e-6  # bfloat16 gives 2e-3.


@installed
@pytest.mark.usefixtures("weight")
def test_openvino_joins_the_race_and_what_it_cannot_run_is_a_note(tmp_path):
    text = "g (float[2, 2] x) => (float y) { y = Det(x) }"
    wb.parse(text).save(tmp_path / "det.onnx")
    timings = wb.benchmark("models", folder=tmp_path, budget=0)
    table = timings.table().query("model == 'product'")
    assert list(table["backend"]) == ["numpy", "onnxruntime", "openvino", "onnx.reference"]
    (machine,) = timings.machines
    assert machine["threads"]["openvino"] == machine["threads"]["blas"]
    assert machine["versions"]["openvino"]
    assert timings.notes[0].startswith("Skipped openvino at model=det: OpenVINO cannot run it")
    assert "Det" in timings.notes[0]
    assert "openvino_telemetry" not in sys.modules
