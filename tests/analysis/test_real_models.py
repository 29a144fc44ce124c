from pathlib import Path

import numpy as np
import onnx
import pytest
import sympy

import workbench as wb
from tests.support.real_shapes import assert_exact, assert_never_wrong, real_live_bytes, real_types
from workbench import structure

DIMS = {"batch_size": 1, "sequence_length": 128}
CLASSIC_CNNS = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))


@pytest.mark.parametrize("name", ["minilm", "minilm_int8"])
@pytest.mark.hub
def test_dims_alone_give_the_shapes_and_peak_of_a_real_run(name, request):
    model = request.getfixturevalue(name)
    feeds, report = model.sample_inputs(DIMS), model.analyze(dims=DIMS)
    assert_exact(report, real_types(model, feeds))
    assert report.macs == 1_434_451_968
    assert report.peak_activation_bytes == max(real_live_bytes(model, feeds))


def test_minilm_has_the_textbook_formula(minilm):
    batch, length = sympy.symbols("batch_size sequence_length")
    layer = length * (4 * 384**2 + 2 * 384 * 1536) + 2 * 384 * length**2
    assert minilm.analyze().macs == sympy.expand(6 * batch * layer)


def test_minilm_has_six_equal_layers(minilm):
    table = minilm.analyze(dims=DIMS).table("layer")
    rows = table.loc[[f"/encoder/layer.{index}" for index in range(6)], "macs"]
    assert rows.tolist() == [1_434_451_968 // 6] * 6
    attention = structure.layers(minilm.program).find("/encoder/layer.0/attention/self").all_nodes()
    assert (len(attention), len(structure.shape_arithmetic(minilm.program) & {*attention})) == (
        63,
        44,
    )


def test_a_quantizer_belongs_to_the_layer_that_it_feeds(minilm_int8):
    table = minilm_int8.analyze(dims=DIMS).table()
    layers = table.loc[table.op == "DynamicQuantizeLinear", "layer"]
    assert layers.str.split("/").str[2].value_counts().tolist() == [4] * 6


def test_real_inputs_settle_piper(piper):
    feeds = {
        "input": np.random.default_rng(0).integers(1, 100, (1, 50)),
        "input_lengths": np.array([50]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    real, report = real_types(piper, feeds), piper.analyze(feeds)
    assert_exact(report, real)
    assert report.macs == 3_812_088_576
    partial = piper.analyze(dims={"batch_size": 1, "phonemes": 50})
    assert_never_wrong(partial, real)
    assert {unknown.kind for unknown in partial.unknowns} == {"data-dependent"}
    assert 0 < partial.macs < report.macs


@pytest.mark.parametrize("path", CLASSIC_CNNS, ids=lambda path: path.stem)
def test_classic_cnns_agree_with_onnxs_own_inference(path):
    report = wb.load(path).analyze()
    assert report.unknowns == ()
    for info in onnx.shape_inference.infer_shapes(onnx.load(path)).graph.value_info:
        if info.type.tensor_type.HasField("shape"):
            assert report.shape(info.name) == tuple(
                d.dim_value for d in info.type.tensor_type.shape.dim
            )
