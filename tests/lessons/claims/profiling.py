from tests.lessons.claim import claim


@claim("MatMul does 93% of the arithmetic, and Softmax 4%")
def _(model, x):
    report = model.analyze(x)
    shares = [report.total(op).flops / report.flops for op in ("MatMul", "Softmax")]
    assert [f"{share:.0%}" for share in shares] == ["93%", "4%"]


@claim("The selected Softmax has under a sixth of the FLOPs of the MatMul that feeds it")
def _(model, x, view):
    total = model.analyze(x).total
    assert view.selected == "/encoder/layer.0/attention/Softmax"
    assert 6 < total("/encoder/layer.0/attention/MatMul").flops / total(view.selected).flops < 7


@claim("Softmax does less than one FLOP for each byte")
def _(model, x):
    assert model.analyze(x).table(by="op").intensity["Softmax"] < 1


@claim("the Div that scales the attention scores has become part of the MatMul before it")
def _(nodes, below):
    layer = "/encoder/layer.0/attention"
    assert nodes.kernel[f"{layer}/Div"] == nodes.kernel[f"{layer}/MatMul"]
    assert "MatMul + Div" in below


@claim("attention, whose work for each token grows with the length")
def _(model, timings):
    lengths = sorted(set(timings.table().sequence_length))
    each = [model.analyze(dims={"batch": 1, "sequence_length": n}).flops / n for n in lengths]
    assert each == sorted(set(each))
    assert "tokens_per_second" in timings.table()


@claim("about 950 times fewer FLOPs, but just as many nodes to call")
def _(above, profile, tiny):
    assert 900 < int(above.split()[0]) < 1000
    assert len(tiny.table()) == len(profile.table())
