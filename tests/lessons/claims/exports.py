import tempfile
from pathlib import Path

import numpy as np

from tests.lessons.claim import claim


@claim("Its own example cannot: there the two agree")
def _(below):
    assert below == "True"


@claim("was *frozen* into the Reshape as a plain 4", "the average counts the padding")
def _(careless):
    frozen, padding = findings = careless.check()
    assert [(f.kind, f.node.name) for f in findings] == [("frozen", "reshape"), ("padding", "pool")]
    assert "length to be 4." in frozen.cause
    assert "masked positions" in padding.cause


@claim("With both mended, `check` finds nothing")
def _(below):
    assert below.strip() == "encoder: no findings"


@claim(
    "the third fault, at the node `activate`",
    "The original clips at 6 and the export does not",
    "Nothing in the example was that large, and even here only a few numbers are",
)
def _(diff, original, example, recorded):
    assert diff.first_divergence.name == "activate"
    assert original(**example)["mixed"].max() < 6
    assert 0 < np.mean(recorded["mixed"] > 6) < 0.05


@claim("until 2 of the 77 nodes are left: just the pair that goes wrong", "writes them to a folder")
def _(wb, small, fails):
    assert len(wb.example("transformer").graph.nodes) == 77
    assert [node.op_type for node in small.model.graph.nodes] == ["MatMul", "Div"]
    with tempfile.TemporaryDirectory() as folder:
        small.save(folder)
        assert fails(wb.load(Path(folder, "model.onnx")), Path(folder, "test_data_set_0"))


@claim("With a `Clip`, the two agree and there is no finding")
def _(above, right, original, x):
    assert not x["mask"].all()
    assert np.allclose(right.run(x)["pooled"], original(**x)["pooled"], atol=1e-5)
    assert above.startswith("The two agree")
    assert above.endswith("\n0 findings\n")
