import numpy as np
from pytest import approx  # noqa: PT013

from tests.lessons.claim import claim


@claim("Two terms grow in step with the length", "One grows with its square")
def _(above):
    assert above == (
        "128*batch*sequence_length**2 + 16704*batch*sequence_length + 780*sequence_length\n"
    )


@claim("about doubles the work, and doubling a long one nearly quadruples it")
def _(above):
    short, _, long = (float(line.split()[-4]) for line in above.splitlines())
    assert 2 <= short < 2.2
    assert 3.8 < long < 4


@claim("both solid curves bend from a slope of one to a slope of two")
def _(work, memory):
    for axes in (work, memory):
        slopes = np.diff(np.log2(axes.lines[0].get_ydata()))
        assert slopes[[0, -1]] == approx([1, 2], abs=0.1)


@claim(
    "At 16 tokens, its attention and its dense layers (`mlp`) do about equal work",
    "Type 2048 into the `sequence_length` field, and attention takes over 90%",
)
def _(report_at):
    def share(length):
        total = report_at(length).total
        return total("/encoder/layer.0/attention").flops / total("/encoder/layer.0").flops

    assert share(16) == approx(0.5, abs=0.06)
    assert share(2048) > 0.9


@claim("The two towers are the attention of the two layers, where maps of 256×256 numbers")
def _(report):
    steps = report.table()
    for layer in ("layer.0", "layer.1"):
        assert report.shape(f"/encoder/{layer}/attention/Softmax_output")[-2:] == (256, 256)
    tall = steps[steps.bytes_written > report.peak_activation_bytes / 4]
    assert set(tall.layer) == {"/encoder/layer.0/attention", "/encoder/layer.1/attention"}


@claim("`MatMul` has over 50 times the intensity of `Add`")
def _(below, by_op):
    assert "intensity" in below
    assert by_op.intensity["MatMul"] > 50 * by_op.intensity["Add"]


@claim("equals the other two at about 137 tokens. A large batch moves that only to about 131")
def _(model):
    for batch, length in ((1, 137), (1000, 131)):
        report = model.analyze(dims={"batch": batch, "sequence_length": length})
        square = report.total("*/attention/MatMul").macs + report.total("*/attention/MatMul_1").macs
        assert square / report.macs == approx(0.5, abs=0.002)


@claim("The one term without `batch` is the coding of positions")
def _(model):
    assert str(model.analyze().total("/embedding/position").macs) == "780*sequence_length"
