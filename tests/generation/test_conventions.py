"""Each way to export a decoder writes what the plain formula does."""

import numpy as np
import pytest

import workbench as wb
from tests.support import decoders
from tests.support.decoders import START, WEIGHTS, expected_logits, expected_tokens, write_folder
from workbench.errors import InputError

PROMPT = [3, 14, 15, 9]
ONE_TOKEN = "int64[batch, 1] input_ids"
DECODERS = {
    "optimum": decoders.optimum,
    "no positions": lambda: decoders.optimum(positions=None),
    "cache_position": lambda: decoders.optimum(positions="cache_position"),
    "one name for two lengths": lambda: decoders.optimum(mask="int64[batch, new] attention_mask"),
    "one token a run": lambda: decoders.optimum(ids=ONE_TOKEN),
    "merged": decoders.merged,
    "no cache": decoders.without_cache,
    "fixed width": lambda: decoders.without_cache(16),
    "genai": decoders.genai,
}
BACKENDS = ["numpy", "onnxruntime"]


def test_the_formula_is_worth_following():
    assert len(set(expected_tokens(PROMPT, 10))) > 4
    assert expected_tokens(PROMPT, 10) != expected_tokens(PROMPT, 10, placed=False)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", DECODERS)
def test_a_decoder_writes_the_tokens_of_the_formula(name, backend):
    model, placed = wb.load(DECODERS[name]()), name != "genai"
    gen = model.generate(PROMPT, max_tokens=10, backend=backend)
    assert gen.tokens == expected_tokens(PROMPT, 10, placed=placed)
    assert gen.text is None
    for step in (0, 1, 6, 9):
        row = len(PROMPT) + step - 1 if name == "fixed width" else -1
        expected = expected_logits(PROMPT + gen.tokens[:step], placed=placed)
        logits = model.run(gen.inputs(step))["logits"][0, row]
        np.testing.assert_allclose(logits, expected, atol=1e-3)


def with_encoder(folder, encoder, **settings):
    settings = {"decoder_start_token_id": START, **settings}
    files = decoders.decoders_of_an_encoder()
    return write_folder(folder, encoder_model=encoder, generation_config=settings, **files)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", decoders.decoders_of_an_encoder())
def test_the_encoder_is_found_beside_its_decoder(name, backend, tmp_path):
    model = wb.load(with_encoder(tmp_path, decoders.text_encoder()) / f"{name}.onnx")
    gen, states = (
        model.generate(PROMPT, max_tokens=8, backend=backend),
        WEIGHTS["embedding"][PROMPT],
    )
    assert gen.tokens == expected_tokens([START], 8, states=states)
    expected = expected_logits([START, *gen.tokens[:5]], states)
    np.testing.assert_allclose(model.run(gen.inputs(5))["logits"][0, -1], expected, atol=1e-3)


def test_an_encoder_takes_audio_features_and_the_decoder_its_forced_start(tmp_path):
    with_encoder(tmp_path, decoders.audio_encoder(), forced_decoder_ids=[[1, 7], [2, 11]])
    model = wb.load(tmp_path / "decoder_model_merged.onnx")
    features = np.random.default_rng(0).normal(size=(1, decoders.BANDS, 6)).astype(np.float32)
    states = features[0].T @ WEIGHTS["bands"]
    gen = model.generate({"input_features": features}, max_tokens=6)
    assert gen.tokens == expected_tokens([START, 7, 11], 6, states=states)
    gen = model.generate({"input_features": features, "decoder_input_ids": [2]}, max_tokens=6)
    assert gen.tokens == expected_tokens([2], 6, states=states)
    with pytest.raises(InputError, match=r"Give a dictionary of .*'input_features'"):
        model.generate(PROMPT)


def test_the_first_step_of_a_merged_decoder_feeds_every_tool(tmp_path):
    model = wb.load(with_encoder(tmp_path, decoders.text_encoder()) / "decoder_model_merged.onnx")
    first = model.generate(PROMPT, max_tokens=2).inputs(0)
    assert first["past_key_values.0.encoder.key"].shape == (1, 2, 0, 8)
    assert not model.analyze(first).unknowns
    assert wb.compare(model, "onnxruntime", first).agrees
    assert "<svg" in model.to_svg(inputs=first)


def test_an_encoder_can_be_given_and_is_asked_for():
    model = wb.load(decoders.decoders_of_an_encoder()["decoder_model_merged"])
    with pytest.raises(InputError, match="Give encoder="):
        model.generate(PROMPT)
    gen = model.generate(PROMPT, max_tokens=4, encoder=wb.load(decoders.text_encoder()))
    assert gen.tokens == expected_tokens([0], 4, states=WEIGHTS["embedding"][PROMPT])
    assert "first token, so it is 0" in gen.notes[0]


def test_transformers_js_keeps_the_settings_above_models_of_several_precisions(tmp_path):
    merged = decoders.decoders_of_an_encoder()["decoder_model_merged"]
    files = {"encoder_model": decoders.audio_encoder(), "encoder_model_q4": decoders.text_encoder()}
    write_folder(tmp_path / "onnx", decoder_model_merged_q4=merged, **files)
    tokens = expected_tokens([START], 8, states=WEIGHTS["embedding"][PROMPT])
    settings = {"decoder_start_token_id": START, "eos_token_id": [99, tokens[2]]}
    write_folder(tmp_path, config=settings, tokenizer=decoders.word_tokenizer())
    gen = wb.load(tmp_path / "onnx/decoder_model_merged_q4.onnx").generate("w3 w14 w15 w9")
    assert gen.tokens == tokens[: tokens.index(tokens[2]) + 1]
    assert gen.text == " ".join(f"w{token}" for token in gen.tokens)


def test_the_encoder_and_the_tokenizer_come_from_the_same_commit_of_the_hub(tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    commit, revisions = "c0ffee" + "0" * 34, []
    snapshot = tmp_path / "models--owner--repo/snapshots" / commit
    with_encoder(snapshot / "onnx", decoders.text_encoder())
    write_folder(snapshot, tokenizer=decoders.word_tokenizer())

    def download(repo, name, revision):
        revisions.append(revision)
        if not (snapshot / name).exists():
            raise hub.errors.EntryNotFoundError(name)
        return str(snapshot / name)

    monkeypatch.setattr(hub, "hf_hub_download", download)
    model = wb.load("hf://owner/repo/onnx/decoder_model_merged.onnx")
    gen = model.generate("w3 w14 w15 w9", max_tokens=5)
    assert gen.tokens == expected_tokens([START], 5, states=WEIGHTS["embedding"][PROMPT])
    assert set(revisions[1:]) == {commit}


def test_the_head_size_comes_from_the_settings_where_the_graph_does_not_tell(tmp_path):
    proto = decoders.optimum(head="kv_cache_dim")
    with pytest.raises(InputError, match=r"pin\(dims=\{'kv_cache_dim'"):
        wb.load(proto).generate(PROMPT)
    settings = {"model": {"decoder": {"head_size": decoders.HEAD}}}
    model = wb.load(write_folder(tmp_path, model=proto, genai_config=settings))
    assert model.generate(PROMPT, max_tokens=4).tokens == expected_tokens(PROMPT, 4)
    assert model.sample_inputs()["past_key_values.0.key"].shape == (1, 2, 16, 8)


def test_a_state_that_does_not_grow_is_made_again_for_an_earlier_step():
    model = wb.parse("""
        counter (int64[1, n] input_ids, int64[1, 1] past_sum)
            => (float[1, 1, 7] logits, int64[1, 1] present_sum)
            <int64 seven = {7}, float[2] levels = {0, 1}> {
            new = ReduceSum(input_ids)
            present_sum = Add(past_sum, new)
            token = Mod(present_sum, seven)
            logits = OneHot(token, seven, levels)
        }""")
    gen = model.generate([1, 2], max_tokens=4)
    assert gen.tokens == [3, 6, 5, 3]
    assert [gen.inputs(step)["past_sum"].item() for step in range(4)] == [0, 3, 6, 12]


def test_a_masked_language_model_is_no_decoder(tmp_path):
    write_folder(
        tmp_path, model=decoders.without_cache(), config={"architectures": ["BertForMaskedLM"]}
    )
    with pytest.raises(InputError, match="no decoder: it fills in masked tokens"):
        wb.load(tmp_path).generate(PROMPT)


def test_a_decoder_of_a_fixed_width_stops_when_it_is_full():
    model = wb.load(decoders.without_cache(6))
    gen = model.generate(PROMPT, max_tokens=10)
    assert gen.tokens == expected_tokens(PROMPT, 3)
    assert gen.notes == ("The model takes 6 tokens at most, so it stopped here.",)
    with pytest.raises(InputError, match="has 8 tokens, but 'tiny' takes 6"):
        model.generate(PROMPT * 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: wb.example("digits"),
        lambda: wb.example("transformer"),
        lambda: wb.load(decoders.text_encoder()),
    ],
)
def test_a_model_that_is_no_decoder_is_told_what_was_looked_for(make):
    with pytest.raises(InputError, match=r"no decoder.*'input_ids'.*'logits'.*Its inputs are"):
        make().generate([1, 2])
