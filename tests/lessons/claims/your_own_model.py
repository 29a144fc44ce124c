import numpy as np

from tests.lessons.claim import claim


@claim("a quarter of the size", "8-bit integers in place of 32-bit floats", "113 MB in all")
def _(model, smaller):
    large, small = (each.to_onnx().ByteSize() for each in (model, smaller))
    assert round(large / small) == 4
    assert round((large + small) / 1e6) == 113


@claim("Six layers of the same build are folded into one pile")
def _(below):
    assert "×6" in below


@claim("this layer needs the attention mask as well as the result of the layer before")
def _(model, layer):
    hidden, mask = (model.extract(outputs=[name]).input_names for name in layer.input_names)
    assert "input_ids" in hidden
    assert mask == ["attention_mask"]


@claim("half of all nodes are left")
def _(model, lean):
    assert round(len(lean.graph.nodes) / len(model.graph.nodes), 1) == 0.5


@claim("The output is more than 10% off", "a `Gather`, which looks up the table of positions")
def _(model, smaller, x, diff):
    exact, rounded = (each.run(x)["last_hidden_state"] for each in (model, smaller))
    assert np.linalg.norm(rounded - exact) > 0.1 * np.linalg.norm(exact)
    assert diff.worst.name == "/embeddings/position_embeddings/Gather"


@claim("was rounded to 256 evenly spaced levels")
def _(smaller, diff):
    assert smaller.graph.value(f"{diff.worst.inputs[0].name}_quantized").dtype == np.uint8


@claim("over a hundred times the typical one", "a typical value is only two steps from zero")
def _(values, typical, step):
    assert abs(values).max() > 100 * typical
    assert round(typical / step) == 2
