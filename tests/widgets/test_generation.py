import numpy as np
import pytest

import workbench as wb
from tests.support import decoders
from tests.support.browser import ask
from tests.support.decoders import WEIGHTS, write_folder
from workbench.generation.labels import TokenAxes

PROMPT = [3, 14, 15, 9]


def names(tokens):
    return [f"<{token}>" for token in tokens]


def heads(count):
    return [f"head {head}" for head in range(count)]


def pick(view, step):
    """Click a token, and give what the inspector is then told."""
    strip = next(panel.above for panel in view._panels if panel.above)
    ask(strip, "pick", step=step)
    assert (strip.error, view.error) == ("", "")
    return view._front.inspector._cards


def test_axes_are_known_by_what_they_are_and_not_by_their_size():
    transcript = wb.example("writer").generate("Once upon a ti", max_tokens=4).transcript
    axes = TokenAxes(transcript, transcript.state_at(2))  # 16 tokens, and heads of 16
    text = list("Once␣upon␣a␣time")
    assert axes("/layer.0/attention/Softmax_output", (1, 4, 1, 16)) == {
        1: heads(4),
        2: ["e"],
        3: text,
    }
    assert axes("/layer.0/attention/query/Add_1_output", (1, 4, 1, 16)) == {2: ["e"]}
    assert axes("past_key_values.0.key", (1, 4, 15, 16)) == {2: text[:15]}


def test_a_click_puts_the_debugger_at_that_token_and_keeps_the_selection():
    gen = wb.load(decoders.optimum()).generate(PROMPT, max_tokens=5)
    view = gen.show()
    selected = view.selected
    assert pick(view, 3)[0].name == "own_odds"
    assert view.selected == selected
    assert view.debugger["position_ids"].tolist() == [[6]]
    assert view.debugger["logits"].argmax() == gen.tokens[3]


def test_a_fused_attention_shows_the_probabilities_inside_it():
    gen = wb.load(decoders.genai()).generate(PROMPT, max_tokens=3)
    card, tokens = pick(gen.show(), 2)[0], PROMPT + gen.tokens[:2]
    x = WEIGHTS["embedding"][tokens]
    query, keys = ((x @ WEIGHTS[name]).reshape(-1, 2, 8) for name in ("wq", "wk"))
    scores = np.exp(np.einsum("hd,khd->hk", query[-1], keys) / 8**0.5)
    np.testing.assert_allclose(
        card.data[0, :, 0], scores / scores.sum(-1, keepdims=True), atol=1e-5
    )
    assert card._labels == {1: heads(2), 2: names(tokens[-1:]), 3: names(tokens)}


@pytest.mark.parametrize("name", ["decoder_model_merged", "decoder_with_past_model"])
def test_attention_to_an_encoder_is_followed_through_the_forms_of_its_decoder(name, tmp_path):
    files = decoders.decoders_of_an_encoder()
    write_folder(tmp_path, encoder_model=decoders.text_encoder(), **files)
    gen = wb.load(tmp_path / f"{name}.onnx").generate(PROMPT, max_tokens=5)
    view = gen.show()
    for step in (3, 0, 1):  # At step 3 the decoder has as many tokens as the encoder.
        card = pick(view, step)[0]
        assert card.name == "other_odds"
        assert card._labels == {1: heads(2), 2: names([[0, *gen.tokens][step]]), 3: names(PROMPT)}


def test_the_static_forms_keep_text_as_text(tmp_path):
    gen = wb.example("writer").generate("<script>$a$</script>", max_tokens=3)
    assert "&lt;script&gt;" in gen._repr_html_()
    times, cache, roof = gen.plot().axes
    assert [bar.get_height() for bar in times.patches] == gen.table()["seconds"].tolist()
    assert list(cache.lines[0].get_ydata()) == [3 * 2 * 64 * 4 * n for n in (20, 21, 22)]
    assert roof.get_legend().texts[0].get_text().startswith("prompt of 20 tokens: bound by")
    gen.save(tmp_path / "page.html")
    assert "<script>$a$" not in (tmp_path / "page.html").read_text()


def test_sizes_and_labels_stay_those_of_the_token_in_other_tabs_and_after_run():
    view = wb.load(decoders.optimum()).generate(PROMPT, max_tokens=5).show()
    pick(view, 3)
    ask(view, "turn_to", tab="Details")
    sizes = {axis.name: axis.size for axis in view._picture.sizes.axes}
    assert (view._front, sizes["new"], sizes["past"]) == (None, 1, 6)
    ask(view, "run")
    state = view._front.inspector._cards[0].state()
    assert state["labels"]["rows"] == heads(2)
    assert state["labels"]["columns"][:4] == names(PROMPT)
    assert "numbers" not in state


def test_a_box_shows_the_result_that_goes_on_and_not_the_cache():
    gen = wb.example("writer").generate("Once", max_tokens=1)
    picture = wb.example("writer").show(inputs=gen.inputs(0)).to_svg()
    assert "→ 1×4×64 and" in picture
    assert "→ 1×4×4×16 and" not in picture
