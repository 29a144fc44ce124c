import gc
import json
import pickle
import re
import sys
import tracemalloc

import numpy as np
import pytest

import workbench as wb
from tests.support import decoders
from tests.support.decoders import expected_logits, expected_tokens, write_folder
from workbench.errors import ExecutionError, InputError, LoadError
from workbench.generation import Generation

PROMPT = [3, 14, 15, 9]


@pytest.fixture
def model():
    return wb.load(decoders.optimum())


def softmax(logits):
    return np.exp(logits - logits.max()) / np.exp(logits - logits.max()).sum()


def test_the_table_has_each_token_with_its_rivals_and_its_cache(model):
    gen = model.generate(PROMPT, max_tokens=5)
    table = gen.table()
    assert table["token"].tolist() == expected_tokens(PROMPT, 5)
    assert table["tokens_read"].tolist() == [4, 1, 1, 1, 1]
    assert table["cache_bytes"].tolist() == [2 * 16 * 4 * length for length in range(4, 9)]
    assert (table["seconds"] > 0).all()
    odds = softmax(expected_logits(PROMPT + gen.tokens[:3]))
    ranked = np.argsort(-odds)
    assert table.loc[3, "probability"] == pytest.approx(odds.max(), rel=1e-3)
    assert table.loc[3, "rivals"] == [
        (f"<{token}>", pytest.approx(odds[token], rel=1e-3)) for token in ranked[1:5]
    ]


def test_a_time_that_jumps_about_is_marked_and_one_that_grows_is_not(model):
    written = model.generate(PROMPT, max_tokens=7).transcript

    def shown(*times):
        steps = [step._replace(seconds=t) for step, t in zip(written.steps, times, strict=True)]
        return repr(Generation(written._replace(steps=steps), ()))

    assert "9 s to the first token, 3.5 s a token, " in shown(9, 2, 2.6, 3.2, 3.8, 4.4, 5)
    assert "a token (noisy)" in shown(9, 2, 4, 2, 4, 2, 4)


def test_a_step_has_its_own_token_mask_and_position(model):
    gen = model.generate(PROMPT, max_tokens=5)
    feed = gen.inputs(2)
    assert feed["input_ids"].tolist() == [[gen.tokens[1]]]
    assert feed["position_ids"].tolist() == [[5]]
    assert feed["attention_mask"].tolist() == [[1] * 6]
    feed["past_key_values.0.key"][:] = 0
    assert gen.inputs(2)["past_key_values.0.key"].all()
    assert gen.inputs(-1)["position_ids"].tolist() == [[7]]
    with pytest.raises(InputError, match="the steps go from 0 to 4"):
        gen.inputs(5)


def test_samples_follow_the_seed_and_the_temperature(model):
    def sample(seed, count):
        return model.generate(PROMPT, max_tokens=count, temperature=6, seed=seed).tokens

    assert sample(1, 12) == sample(1, 12) != sample(2, 12)
    shares = np.bincount([sample(seed, 1)[0] for seed in range(500)], minlength=23) / 500
    np.testing.assert_allclose(shares, softmax(expected_logits(PROMPT) / 6), atol=0.05)


def test_memory_grows_with_the_length_and_not_its_square():
    writer = wb.example("writer")
    writer.generate("The", max_tokens=3)
    tracemalloc.start()
    gen = writer.generate("The", max_tokens=150)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 5 * gen.table()["cache_bytes"].max()  # Every step's cache would be 75 times it.


@pytest.mark.parametrize("fault", [KeyboardInterrupt, ArithmeticError])
def test_the_tokens_so_far_outlive_an_interrupt_and_a_failure(model, fault):
    def less_or_equal(xp, every, column):
        if len(every) == len(PROMPT) + 3:
            raise fault
        return every <= column

    wb.register_op("LessOrEqual")(less_or_equal)
    try:
        gen = model.generate(PROMPT, max_tokens=10)
        assert gen.notes[0] == "Interrupted after 3 tokens."
    except ExecutionError as error:
        gen = error.generation
    finally:
        wb.unregister_op("LessOrEqual")
    assert gen.tokens == expected_tokens(PROMPT, 3)
    assert gen.inputs(-1)["position_ids"].item() == (5 if fault is KeyboardInterrupt else 6)


def test_logits_of_nan_are_an_error_that_leads_to_their_cause(model):
    (scale,) = (node for node in model.select("Mul"))
    scale.op_type = "Pow"
    with pytest.raises(ExecutionError, match="At token 0: The logits hold NaN") as caught:
        model.generate(PROMPT)
    assert model.find_nan(caught.value.generation.inputs(0)).node is scale


@pytest.mark.parametrize("make", [decoders.optimum, decoders.merged, decoders.genai])
def test_a_device_keeps_the_cache_and_gives_a_row_of_logits_a_token(make):
    from tests.support.strict_device import StrictBackend

    model, device = wb.load(make()), StrictBackend()
    model.generate(PROMPT, max_tokens=2, backend=device)
    moved, waits = device.transferred_bytes, device.waits
    gen = model.generate(PROMPT, max_tokens=20, backend=device)
    assert gen.tokens == expected_tokens(PROMPT, 20, placed=make is not decoders.genai)
    assert device.waits == waits + 20
    assert device.transferred_bytes - moved < gen.table()["cache_bytes"].sum() / 4
    assert isinstance(gen.inputs(7)["past_key_values.0.key"], np.ndarray)


def test_a_tokenizer_is_a_folder_a_file_or_an_object(model, tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    tokens, settings = expected_tokens(PROMPT, 3), decoders.word_tokenizer()
    write_folder(tmp_path, tokenizer=settings)
    made = tokenizers.Tokenizer.from_str(json.dumps({**settings, "padding": None}))
    for tokenizer in (tmp_path, tmp_path / "tokenizer.json", made):
        gen = model.generate("w3 w14 w15 w9", max_tokens=3, tokenizer=tokenizer)
        assert gen.text == " ".join(f"w{token}" for token in tokens)
        assert gen.table()["text"].tolist() == [f" w{token}" for token in tokens]
    with pytest.raises(LoadError, match="no tokenizer at"):
        model.generate("w3", tokenizer=tmp_path / "absent")


def test_ids_need_no_package_for_text(tmp_path, monkeypatch):
    write_folder(tmp_path, model=decoders.optimum(), tokenizer=decoders.word_tokenizer())
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert wb.load(tmp_path).generate(PROMPT, max_tokens=2).tokens == expected_tokens(PROMPT, 2)
    with pytest.raises(InputError, match="pip install tokenizers"):
        wb.load(tmp_path).generate("w3")


def test_a_tokenizers_dictionary_is_a_prompt_without_its_padding(model):
    prompt = {"input_ids": [[0, 0, *PROMPT]], "attention_mask": [[0, 0, 1, 1, 1, 1]]}
    assert model.generate(prompt, max_tokens=4).tokens == expected_tokens(PROMPT, 4)


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("Hello", {}, "no tokenizer.json beside the model. Give tokenizer=, or token IDs."),
        ([], {}, "The prompt is empty"),
        ([1, 23], {}, "no token 23: its IDs go from 0 to 22"),
        ([-1], {}, "no token -1"),
        ([0.5], {}, "must be text, a list of token IDs"),
        ([[1, 2], [3, 4]], {}, "only one is written at a time"),
        ({"input_ids": [1], "pixels": [0]}, {}, "'pixels', which the model does not take"),
        ([1], {"max_tokens": 0}, "max_tokens must be"),
        ([1], {"temperature": -1}, "temperature must be"),
        ([1], {"seed": "a"}, "seed must be"),
        ([1], {"tokenizer": 3}, "tokenizer= is an int"),
        ([1], {"encoder": wb.example("chain")}, "takes no encoder"),
    ],
)
def test_a_mistake_is_named(model, prompt, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        model.generate(prompt, **options)


def test_a_generation_is_pickled_and_saved(model, tmp_path):
    gen = model.generate(PROMPT, max_tokens=4)
    again = pickle.loads(pickle.dumps(gen))
    assert again.inputs(3)["input_ids"].tolist() == [[gen.tokens[2]]]
    assert again.compare(model).agrees
    gen.save(tmp_path / "gen.json")
    assert json.loads((tmp_path / "gen.json").read_text())["tokens"] == gen.tokens
    gen.save(tmp_path / "gen.txt")
    assert (tmp_path / "gen.txt").read_text().split() == [str(token) for token in gen.tokens]


def test_a_txt_file_has_the_text(tmp_path):
    prompt = "Why did the snail hide a hat at the zoo?"
    wb.example("writer").generate(prompt, max_tokens=8).save(tmp_path / "gen.txt")
    assert (tmp_path / "gen.txt").read_text() == " Because\n"


def test_the_writer_looks_back_and_goes_on_beyond_the_length_it_was_trained_on():
    writer = wb.example("writer")
    assert writer.generate("Why did the snail hide a hat at the zoo?", max_tokens=17).text == (
        " Because the hat "
    )
    story = writer.generate("Once", max_tokens=400, temperature=0.5).text.splitlines()[-2]
    assert re.fullmatch(r'[A-Z][\w ,.?!"]{60,}\.', story)
    with pytest.raises(InputError, match="alphabet lacks 'é'"):
        writer.generate("café")
