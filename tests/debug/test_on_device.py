"""The debugger on a stand-in that refuses what CuPy refuses. These are no GPU results."""

import numpy as np
import pytest

import workbench as wb
from tests.support.strict_device import DeviceArray, StrictBackend
from workbench.tensors.statistics import histogram, summarize


@pytest.fixture(scope="module")
def device():
    return StrictBackend()


def test_statistics_are_computed_without_downloading_the_array(device):
    x = np.array([[np.nan, 1, -np.inf], [3, 0, 8]] * 500, np.float16)
    uploaded, before = device.upload(x), device.transferred_bytes
    assert summarize(uploaded, device) == summarize(x)
    assert histogram(uploaded, device, bins=4).counts == (1000, 500, 0, 500)
    assert device.transferred_bytes - before < x.nbytes / 10


def test_stepping_reading_and_assigning_match_the_host(device):
    model = wb.example("transformer")
    x, name = model.sample_inputs(), "/encoder/layer.0/attention/Softmax_output"
    results = []
    for backend in ("numpy", device):
        dbg = model.debug(x, backend=backend, memory="20kB")
        dbg.finish()
        dbg.run_to(name)
        dbg.step()
        dbg[name] = dbg[name][:, ::-1]
        results.append((dbg.finish()["logits"], dbg.explain(name, (0, 1, 2, 3)).sources))
    np.testing.assert_allclose(results[1][0], results[0][0], atol=1e-4)
    assert results[1][1] == results[0][1]
    assert isinstance(dbg.read(name, on_device=True), DeviceArray)


def test_a_fault_that_the_device_reports_late_still_rests_before_its_node(device):
    graph = wb.Graph()
    table, index = graph.add_input("table", "float32", (2,)), graph.add_input("i", "int64", (1,))
    looked_up = graph.add_node("Gather", [table, graph.add_node("Neg", [index]).outputs[0]])
    graph.add_output(graph.add_node("Neg", looked_up.outputs).outputs[0])
    dbg = wb.Model(graph).debug({"table": [5, 6], "i": [-7]}, backend=device)
    with pytest.raises(wb.WorkbenchError, match="out of range"):
        dbg.finish()
    assert dbg.next_node is looked_up
    assert dbg[looked_up.inputs[1]].tolist() == [7]


def test_an_overflow_is_found_and_shown(device):
    model = wb.example("overflow")
    finding = model.find_nan(model.sample_inputs(), backend=device)
    assert finding.path == "/softmax/Exp"
    assert "1 Inf" in finding._repr_html_()
    assert finding.show()._front.inspector._content["cards"][0]["figures"]["Inf"] == "1"


def test_find_nan_waits_once_a_node_however_large_the_values(device):
    model = wb.parse("""g (float[N,4] x) => (y) <float[4] scale = {1, 2, 3, 4}> {
        doubled = Add(x, x)
        normal = LayerNormalization(doubled, scale)
        left, right = Split<axis = 1, num_outputs = 2>(normal)
        larger = Max(left, right)
        y = Cast<to = 6>(larger)
    }""")
    x, before = np.random.default_rng(0).random((1 << 18, 4), np.float32), device.waits
    assert model.find_nan(x, backend=device) is None
    assert device.waits - before <= 5 + 1  # and once for the input


def test_a_cast_that_wraps_around_is_found(device):
    model = wb.parse("g (float[N] x) => (int8[N] y) { [narrow] y = Cast<to = 3>(x) }")
    assert model.find_nan([-128, 127.5], backend=device) is None
    assert model.find_nan([1, 300], backend=device).path == "narrow"


def test_a_tree_carries_results_between_host_and_device(device):
    tree = wb.BufferTree((np.ones(2), (np.arange(3),))).map(device.upload)
    assert isinstance(tree[1, 0], DeviceArray)
    assert tree.take(1).map(device.download)[0].tolist() == [0, 1, 2]
