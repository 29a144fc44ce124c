import numpy as np
import pytest

import workbench as wb
from tests.support import decoders
from tests.support.decoders import expected_logits, expected_tokens, write_folder
from workbench.errors import InputError

PROMPT = [3, 14, 15, 9]


@pytest.fixture
def model():
    return wb.load(decoders.optimum())


def off_by_one(model):
    """A copy whose positions are one too high, but only once there is a cache."""
    other = model.copy()
    graph, (lookup,) = other.graph, other.select("placed")
    cached = graph.add_node("Min", [graph.value("first"), graph.value("one")]).results[0]
    shifted = graph.add_node("Add", [graph.value("position_ids"), cached]).results[0]
    lookup.set_input(1, shifted)
    return other


@pytest.mark.parametrize(
    "other",
    ["onnxruntime", decoders.merged, decoders.without_cache, lambda: decoders.optimum(None)],
)
def test_other_forms_of_one_model_agree(model, other):
    gen = model.generate(PROMPT, max_tokens=8, temperature=5)
    apart = gen.compare(other if isinstance(other, str) else wb.load(other()))
    assert (apart.first_token, apart.first_divergence, apart.agrees) == (None, None, True)
    assert apart.table()["divergence"].max() < 1e-8
    expected = expected_logits(PROMPT + gen.tokens[:3])
    for logits in apart.at(3).tensors("logits")[:2]:
        np.testing.assert_allclose(logits[0, -1], expected, atol=1e-3)
    assert "the same 8 tokens" in apart.verdict


def test_an_off_by_one_in_the_positions_is_found_at_the_first_cached_step(model):
    other = off_by_one(model)
    apart = model.generate(PROMPT, max_tokens=8).compare(other)
    assert apart.first_divergence == 1
    assert apart.at(0).agrees
    assert apart.at(1).first_divergence is model.select("placed")[0]
    free = other.generate(PROMPT, max_tokens=8).tokens
    differs = [a != b for a, b in zip(free, expected_tokens(PROMPT, 8), strict=True)]
    assert apart.first_token == differs.index(True)
    assert f"They part at token {apart.first_token}" in repr(apart)
    assert "At step 1: " in apart._repr_html_()


def test_both_read_the_references_tokens_after_they_part(model):
    gen = model.generate(PROMPT, max_tokens=8)
    table = gen.compare(wb.load(decoders.genai())).table()
    for step in range(8):
        logits = [expected_logits(PROMPT + gen.tokens[:step], placed=p) for p in (True, False)]
        ours, theirs = (np.exp(each) / np.exp(each).sum() for each in logits)
        assert table.loc[step, "other_token"] == theirs.argmax()
        divergence = (ours * np.log(ours / theirs)).sum()
        assert table.loc[step, "divergence"] == pytest.approx(divergence, rel=1e-3, abs=1e-6)


def test_a_model_that_fails_on_the_way_parts_there(model):
    short = model.copy()
    (lookup,) = short.select("placed")
    lookup.set_input(0, short.graph.add_initializer("few", decoders.WEIGHTS["places"][:6]))
    apart = model.generate(PROMPT, max_tokens=8).compare(short)
    assert (apart.first_token, len(apart.table())) == (3, 4)
    assert "At step 3 the other model failed: Gather" in apart.notes[0]
    assert apart.at(3).first_divergence is model.select("placed")[0]


def test_the_decoders_of_an_encoder_agree(tmp_path):
    write_folder(
        tmp_path, encoder_model=decoders.text_encoder(), **decoders.decoders_of_an_encoder()
    )
    gen = wb.load(tmp_path / "decoder_model_merged.onnx").generate(PROMPT, max_tokens=5)
    for name in ("decoder_model", "decoder_with_past_model"):
        apart = gen.compare(wb.load(tmp_path / f"{name}.onnx"))
        assert apart.agrees
        assert apart.at(2).aligned


def test_a_reference_that_was_edited_since_is_refused(model):
    gen = model.generate(PROMPT, max_tokens=3)
    model.select("Mul")[0].op_type = "Div"
    with pytest.raises(InputError, match="edited after it wrote"):
        gen.compare("onnxruntime")


def test_float16_inside_a_model_is_rounding_although_its_logits_are_float32():
    writer = wb.example("writer")
    apart = writer.generate("Once upon a time", max_tokens=3).compare(writer.to_float16())
    assert (apart.first_divergence, apart.at(0).agrees) == (None, True)


def test_the_other_side_must_be_a_model(model):
    with pytest.raises(InputError, match="a Model or a path, not int"):
        model.generate(PROMPT, max_tokens=1).compare(3)
