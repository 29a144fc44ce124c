import numpy as np
import pytest

import workbench as wb
from tests.support import decoders


def with_dims(*dims):
    graph = wb.Graph()
    for number, dim in enumerate(dims):
        graph.add_output(graph.add_input(f"x{number}", "float32", (1, dim)))
    return wb.Model(graph)


def lengths(model, dims):
    return [x.shape[1] for x in model.sample_inputs(dims).values()]


@pytest.mark.parametrize(
    ("formula", "size"),
    [
        ("2*frames", 10),
        ("frames - 1", 4),
        ("(frames + 3)//2", 4),
        ("floor(frames/2 - 1/2) + 1", 3),
        ("Max(1, frames % 3)", 2),
        ("frames*frames", 25),
        ("frames-per-clip", 16),
        ("frames ** 99", 16),
        ("frames // 0", 16),
        ("2", 16),
    ],
)
def test_a_dimension_follows_the_formula_that_names_it(formula, size):
    assert lengths(with_dims("frames", formula), {"frames": 5}) == [5, size]


def test_a_term_follows_from_its_formula_too():
    assert lengths(with_dims("frames", "2*frames + 1"), {"2*frames + 1": 9}) == [4, 9]
    assert lengths(with_dims("3*n", "2*n"), None) == [48, 32]
    assert lengths(with_dims("batch-size"), {"batch-size": 2}) == [2]


def test_a_formula_is_one_in_the_analysis():
    model = with_dims("frames", "2*frames")
    assert model.analyze(dims={"frames": 5}).shape("x1") == (1, 10)
    assert str(model.analyze().shape("x1")[1]) == "2*frames"


@pytest.mark.parametrize(
    "make",
    [
        decoders.optimum,
        decoders.genai,
        decoders.merged,
        lambda: decoders.optimum(mask='int64[batch, "past + 1"] attention_mask'),
        lambda: decoders.optimum(mask="int64[batch, new] attention_mask"),
        lambda: decoders.optimum(mask="int64[batch, ?] attention_mask"),
    ],
)
def test_a_decoders_mask_covers_the_past_and_the_new_tokens(make):
    model = wb.load(make())
    x = model.sample_inputs({"past": 20, "new": 3})
    assert x["attention_mask"].shape == (1, 23)
    assert x["past_key_values.0.key"].shape == (1, 2, 20, 8)
    for feed in (x, model.sample_inputs(), model.sample_inputs({"past": 0})):
        assert wb.compare(model, "onnxruntime", feed).agrees


def test_positions_and_the_branch_follow_the_past():
    x = wb.load(decoders.optimum()).sample_inputs({"past": 20, "new": 3})
    assert x["position_ids"].tolist() == [[20, 21, 22]]
    merged = wb.load(decoders.merged())
    assert [merged.sample_inputs({"past": n})["use_cache_branch"][0] for n in (0, 4)] == [
        False,
        True,
    ]


@pytest.mark.parametrize(("past", "seen"), [(0, 3), (20, 23)])
def test_the_analysis_of_a_merged_decoder_takes_the_branch_that_its_past_implies(past, seen):
    model, dims = wb.load(decoders.merged()), {"batch": 1, "past": past, "new": 3}
    report = model.analyze(dims=dims)
    assert not report.unknowns
    assert report.macs == 3 * 16 * (4 * 16 + 2 * seen + 23)
    assert model.pin(dims).simplify().select("If")


def test_any_two_lengths_of_a_decoder_give_the_third():
    model = wb.load(decoders.genai())
    report = model.analyze(dims={"batch": 1, "past": 20, "new": 1})
    assert (report.dims["total_sequence_length"], report.dims["kv_cache_dim"]) == (21, 8)
    assert str(model.analyze().dims["total_sequence_length"]) == "new + past"
    x = model.sample_inputs({"total_sequence_length": 9})
    assert (x["input_ids"].shape[1], x["past_key_values.0.key"].shape[2]) == (1, 8)
    with pytest.warns(wb.WorkbenchWarning, match="=16 does not fit past=256 and new=1"):
        model.sample_inputs({"total_sequence_length": 16, "past": 256, "new": 1})


def test_a_part_of_a_decoder_keeps_the_size_of_its_heads():
    piece = wb.load(decoders.genai()).extract(inputs=["x"], outputs=["own"])
    assert piece.sample_inputs()["past_key_values.0.key"].shape[-1] == 8


def test_a_sweep_of_the_past_times_inputs_that_fit():
    table = wb.sweep(wb.load(decoders.genai()), {"new": 1, "past": [0, 64]}, budget=0).table()
    assert len(table) == 2
    assert table.notna().all(axis=None)


def test_default_sizes_grow_until_every_window_fits():
    graph = wb.Graph()
    y = graph.add_input("sound", "float32", ("batch", 1, "samples"))
    filters = graph.add_initializer("filters", np.ones((1, 1, 10), np.float32))
    for _ in range(3):  # They need 10 + 9 × 5 + 9 × 25 = 280 samples.
        y = graph.add_node("Conv", [y, filters], attributes={"strides": [5]}).results[0]
    graph.add_output(y)
    model = wb.Model(graph)
    assert model.sample_inputs({"batch": 2})["sound"].shape == (2, 1, 512)
    assert model.sample_inputs({"samples": 16})["sound"].shape == (1, 1, 16)


@pytest.mark.parametrize(
    ("inputs", "body", "rows"),
    [
        ("float[n, 2] x, int64[n, 50] i", "y = GatherElements<axis = 1>(x, i)", 2),
        ("float[1, n] x, int64[1, 50] i", "y = GatherElements<axis = -1>(x, i)", 16),
        ("float[2] x, int64[50] i, float[50] u", "y = ScatterElements(x, i, u)", 2),
        ("float[n, 2] x, int64[n, 50] i", "z = Relu(x) y = GatherElements(z, i)", 1),
        ("float[n, 1, 8, 8] x, float[50, 4] boxes, int64[50] i", "y = RoiAlign(x, boxes, i)", 1),
    ],
)
def test_indices_stay_in_the_tensor_that_they_pick_from(inputs, body, rows):
    indices = wb.parse(f"g ({inputs}) => (float y) {{ {body} }}").sample_inputs()["i"]
    assert (indices.min(), indices.max()) == (0, rows - 1)
