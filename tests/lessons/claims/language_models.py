import numpy as np

from tests.lessons.claim import claim


@claim("It remembers the sock, and forgets the goat")
def _(gen):
    assert gen.text.startswith("sock")
    assert "goat" not in gen.text


@claim("Most letters are nearly certain. The dips are at the start of a word", '"a bit damp"')
def _(gen, steps):
    assert np.mean(steps.probability > 0.95) > 0.8
    dips = np.flatnonzero(steps.probability < 0.95)
    assert gen.text.index("a bit damp") in dips
    assert all(" " in gen.text[dip - 2 : dip] for dip in dips)


@claim('the top head gives about half of its attention to the end of "sock"')
def _(newest, prompt):
    assert 0.4 < newest[0, prompt.index("sock") + 3] < 0.6


@claim("The map of the first run is a triangle with a row for each token of the prompt")
def _(attention, prompt):
    assert attention.shape[-2] == len(prompt)
    assert np.triu(attention, 1).max() < 1e-30


@claim("These never change", "each later run reads only the one new token")
def _(model, gen, steps):
    feed = gen.inputs(5)
    after = model.run(feed)["present.2.key"]
    assert np.array_equal(after[:, :, :-1], feed["past_key_values.2.key"])
    assert set(steps.tokens_read[1:]) == {1}


@claim(
    "The first run reads all 38 tokens of the prompt",
    "grows by 1,536 bytes a token: a key and a value, in 3 layers, of 64 numbers of 4 bytes",
)
def _(gen, steps, prompt):
    assert steps.tokens_read[0] == len(prompt) == 38
    assert set(np.diff(steps.cache_bytes)) == {1536}
    cache = [array for name, array in gen.inputs(1).items() if name.startswith("past")]
    assert [(array[:, :, 0].size, array.itemsize) for array in cache] == [(64, 4)] * 2 * 3


@claim(
    "does 38 times the arithmetic of a step, yet moves not even 3 times the bytes",
    "half a FLOP for each byte",
)
def _(above):
    whole, one = (line[10:].replace(",", "").split() for line in above.splitlines())
    assert round(int(whole[0]) / int(one[0])) == 38
    assert int(whole[2]) < 3 * int(one[2])
    assert one[4] == "0.5"


@claim("the step lies far to the left of the prompt")
def _(gen):
    whole, one = (dots.get_offsets()[0, 0] for dots in gen.plot().axes[-1].collections)
    assert whole > 5 * one


@claim("for a batch of one and a batch of 32")
def _(below):
    assert [line.split(":")[0] for line in below.splitlines()] == ["batch  1", "batch 32"]


@claim("their intensity rises from 0.5 to 9", "attention gains nothing")
def _(above):
    alone, together = (line.replace(",", "").split() for line in above.splitlines())
    assert (round(float(alone[3]), 1), round(float(together[3]))) == (0.5, 9)
    assert alone[5] == together[5]
