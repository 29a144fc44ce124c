import re

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from workbench.errors import InputError

PAIR = "g (int64[batch, length] ids, float[batch, 2] x) => (ids, x) {}"
GOOD = {"ids": [[1, 2, 3]], "x": [[0.5, 1]]}


def passed_through(dtype, data):
    graph = wb.Graph()
    graph.add_output(graph.add_input("x", dtype))
    return wb.Model(graph).run({"x": data})["x"]


@pytest.mark.parametrize(
    ("dtype", "data"),
    [
        ("float32", [1, 2.5]),
        ("float32", np.array([0.25, np.inf])),
        ("int64", np.int32([1, -2])),
        ("int32", np.int64([2**31 - 1])),
        ("int64", [3.0]),
        ("int64", []),
        ("int64", np.array([True])),
        ("bool", [0, 1]),
        ("float32", np.array([1.5], ">f4")),
        (ml_dtypes.bfloat16, [1.5, -2]),
        (ml_dtypes.int4, [-8, 7]),
        ("string", np.array(["a", "é"])),
    ],
)
def test_inputs_are_converted_when_nothing_is_lost(dtype, data):
    result = passed_through(dtype, data)
    assert result.dtype == (object if dtype == "string" else dtype)
    assert result.tolist() == np.asarray(data).tolist()


@pytest.mark.parametrize(
    ("dtype", "data"),
    [
        ("int64", [1.5]),
        ("int64", [np.nan]),
        ("int64", [2.0**63]),
        ("int32", [2**31]),
        ("uint8", [-1]),
        ("uint64", [-1]),
        ("int64", np.uint64([2**63])),
        ("bool", [2]),
        ("float32", [2**24 + 1]),
        ("float16", [1e5]),
        (ml_dtypes.int4, [8]),
        ("float32", ["1"]),
        ("float32", [1j]),
        ("float32", [[1], [1, 2]]),
        ("float32", None),
        ("string", [1]),
    ],
)
def test_a_lossy_conversion_is_refused(dtype, data):
    with pytest.raises(InputError, match="'x'"):
        passed_through(dtype, data)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"ids": [[1]]}, "Missing input 'x' (float32[batch,2])"),
        ({**GOOD, "idz": 1}, "'idz' is not an input of the model, whose inputs are: 'ids', 'x'."),
        ({**GOOD, "ids": [1]}, "expects (batch, length). Add a batch axis: ids[None]."),
        ({**GOOD, "x": [[1, 2, 3]]}, "'x' has shape (1, 3), but the model expects (batch, 2)."),
        ({**GOOD, "x": np.ones((4, 2))}, "makes batch 4, but 'ids' makes it 1"),
        (np.ones(2), "as a dictionary"),
        ("absent.npz", "Cannot read inputs from absent.npz"),
    ],
)
@pytest.mark.parametrize("backend", ["numpy", "onnxruntime"])
def test_a_wrong_input_is_named(inputs, message, backend):
    with pytest.raises(InputError, match=re.escape(message)):
        wb.parse(PAIR).run(inputs, backend=backend)


def test_inputs_come_from_an_npz_file(tmp_path):
    np.savez(tmp_path / "x.npz", **GOOD)
    assert wb.parse(PAIR).run(tmp_path / "x.npz")["ids"].tolist() == GOOD["ids"]
    (tmp_path / "x.npz").write_text("not an archive")
    with pytest.raises(InputError, match=r"not an \.npz"):
        wb.parse(PAIR).run(tmp_path / "x.npz")


def test_samples_have_the_sizes_asked_for_and_follow_the_seed():
    model = wb.parse(PAIR)
    x = model.sample_inputs({"batch": 3, "length": 5})
    assert {name: (a.dtype, a.shape) for name, a in x.items()} == {
        "ids": (np.int64, (3, 5)),
        "x": (np.float32, (3, 2)),
    }
    assert model.sample_inputs(shapes={"ids": (4, 1)})["x"].shape == (4, 2)
    assert np.array_equal(model.sample_inputs()["x"], model.sample_inputs()["x"])
    assert not np.array_equal(model.sample_inputs()["x"], model.sample_inputs(seed=1)["x"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"lenght": 1}}, "Choose from 'batch', 'length'"),
        ({"dims": 3}, "sizes by name"),
        ({"dims": {"batch": 10**13}}, "does not fit in memory"),
        ({"dims": {"batch": -1}}, "whole number"),
        ({"dims": {"batch": 1.5}}, "whole number"),
        ({"shapes": {"x": (1, 3)}}, "cannot have shape"),
        ({"dims": {"batch": 2}, "shapes": {"x": (1, 2)}}, "batch is 2"),
    ],
)
def test_wrong_sizes_for_samples_are_named(options, message):
    with pytest.raises(InputError, match=message):
        wb.parse(PAIR).sample_inputs(**options)


def test_a_dimension_that_is_a_sum_follows_its_terms():
    graph = wb.Graph()
    for name, dim in (("cache", "past"), ("ids", "new"), ("mask", "past + new")):
        graph.add_input(name, "int64", (1, dim))
    model = wb.Model(graph)
    assert model.sample_inputs({"past": 3, "new": 2})["mask"].tolist() == [[1] * 5]


def test_samples_for_minilm_are_valid_tokens_and_masks(minilm):
    x = minilm.sample_inputs({"batch_size": 4, "sequence_length": 128})
    assert 0 <= x["input_ids"].min() < 1000 < x["input_ids"].max() < 30_522
    assert x["attention_mask"].all()
    assert not x["token_type_ids"].any()


def test_samples_for_piper_give_sound(piper):
    x = piper.sample_inputs()
    assert x["input_lengths"].tolist() == [x["input"].shape[1]]
    (sound,) = piper.run(x).values()
    assert np.isfinite(sound).all()
    assert sound.std() > 0


REUSED = {
    "in one input": (
        "g (float[batch,2,dyn,dyn] x) => (float[batch,2,dyn,dyn] y) { y = Abs(x) }",
        {"x": np.ones((1, 2, 3, 5), np.float32)},
        (1, 2, 3, 5),
    ),
    "in two inputs": (
        "g (float[batch,n] a, float[batch,n] b) => (float[batch,n] y) { y = Concat<axis=1>(a, b) }",
        {"a": np.ones((1, 2), np.float32), "b": np.ones((1, 3), np.float32)},
        (1, 5),
    ),
}


@pytest.mark.parametrize(("text", "inputs", "shape"), REUSED.values(), ids=REUSED)
def test_a_name_may_stand_for_two_sizes(text, inputs, shape):
    model = wb.parse(text)
    for backend in ("numpy", "onnxruntime"):
        assert model.run(inputs, backend=backend)["y"].shape == shape
    assert model.debug(inputs).finish()["y"].shape == shape
    assert wb.compare(model, "onnxruntime", inputs).first_divergence is None
    report = model.analyze(inputs)
    assert (report.shape("y"), list(report.stale_shapes)) == (shape, [])
    assert "<svg" in model.to_svg(model.profile(inputs, budget=0), inputs=inputs)
    shapes = {name: data.shape for name, data in inputs.items()}
    assert (
        model.pin(shapes=shapes).simplify().run(model.sample_inputs(shapes=shapes))["y"].shape
        == shape
    )


@pytest.mark.parametrize("tool", ["run", "analyze", "find_nan"])
def test_two_sizes_that_a_node_cannot_take_are_named(tool):
    model = wb.parse("g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }")
    with pytest.raises(InputError, match=r"Add.*'b' has shape \(3,\).* n 3, but 'a' makes it 2"):
        getattr(model, tool)({"a": [1, 2], "b": [1, 2, 3]})
