import numpy as np

from tests.lessons.claim import claim
from workbench.examples import stored_samples


@claim("Let us give it a 7")
def _(x):
    held_out = stored_samples("digits")
    assert np.array_equal(x["image"][0], held_out["image"][0])
    assert held_out["label"][0] == 7


@claim("`/conv1` has 8 patterns, so it makes 8 such", "makes 16 coarser ones")
def _(model, first, second):
    assert len(model.graph.value("conv1.weight").tensor.numpy()) == 8
    assert (first.shape, second.shape) == ((8, 8, 8), (16, 4, 4))


@claim("only the 7 scores above zero")
def _(scores):
    assert np.flatnonzero(scores > 0).tolist() == [7]


@claim("The report says")
def _(above):
    terms = "Parameters Weights FLOPs MACs activations Peak Arena contraction unary reduction"
    assert [term for term in [*terms.split(), "Depth", "Fan-out"] if term not in above] == []


@claim("What makes a 7 a 7?", "Set its top two rows to zero")
def _(x, erased):
    assert x["image"][0, 0, :2].any()
    assert not erased[0, 0, :2].any()


@claim("Without its top bar it reads a 4")
def _(above):
    assert above == "4\n"
