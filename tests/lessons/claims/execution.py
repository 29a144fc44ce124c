import numpy as np

from tests.lessons.claim import claim


@claim("`left` and `right` could run in either order, but `bottom` must wait for both")
def _(diamond):
    sources = {n.name: {v.producer.name for v in n.inputs} for n in list(diamond.graph.nodes)[1:]}
    assert sources == {"left": {"top"}, "right": {"top"}, "bottom": {"left", "right"}}


@claim("Such a model still opens and draws, with the fault marked, but it cannot run")
def _(below):
    assert "invalid" in below
    assert below.splitlines()[-1].startswith("The graph has a cycle")


@claim("Watch the guesses close in on 1.414, 3 and 10")
def _(newton):
    assert np.allclose(newton["guess"], [1.414, 3, 10], rtol=0.005)


@claim(
    "`mixed` is gone as soon as `relu` has read it, but `h` has to wait for `join`",
    "The input `x` stays to the end, though only `squash` reads it",
)
def _(above, skip):
    live = [line.partition(": ")[2] for line in above.splitlines()]
    assert live == ["x h", "x h mixed", "x h branch", "x y"]
    assert [node.name for node in skip.graph.value("x").consumers] == ["squash"]


@claim("the 3×3 pixels that it comes from")
def _(digits):
    assert digits.graph.value("conv1.weight").tensor.shape[1:] == (1, 3, 3)


@claim("This transformer was trained to reverse a sequence of digits")
def _(below, x):
    assert f"out: {x['tokens'][0, ::-1]}" in below


@claim("in shares that add up to one", "both heads of the last layer show a diagonal")
def _(transformer, x):
    (maps,) = transformer.run(x, outputs=[transformer.select("Softmax")[-1]]).values()
    assert np.allclose(maps.sum(-1), 1)
    assert maps[0].argmax(-1).tolist() == [list(range(15, -1, -1))] * 2


@claim("With `layer.0` blind, this sequence is still reversed", "most digits are wrong")
def _(above, dbg, x):
    right = x["tokens"][0, ::-1]
    assert f"layer.0 {right}" in above
    assert np.mean(dbg.finish()["logits"][0].argmax(-1) != right) > 0.5
