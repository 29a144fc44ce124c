import numpy as np

from tests.lessons.claim import claim


@claim("The model answers NaN", "such as 0/0")
def _(below):
    assert "nan" in below


@claim("The first node to give a NaN is the Div", "divides infinity by infinity", "back to the Exp")
def _(model, x, finding):
    *earlier, last = model.graph.nodes
    assert last.op_type == "Div"
    assert not any(np.isnan(array).any() for array in model.run(x, outputs=earlier).values())
    assert all(np.isinf(array).any() for array in model.run(x, outputs=last.inputs).values())
    assert finding.node.op_type == "Exp"


@claim("the largest input, 11.24")
def _(finding):
    assert f"{finding.debug()[finding.node.inputs[0].name].max():.2f}" == "11.24"


@claim("float16 ends at 65,504, so `exp` overflows from about 11.1", "changes only this run")
def _(model, x):
    assert np.finfo(np.float16).max == 65_504
    assert round(np.log(65_504), 1) == 11.1
    assert np.isnan(model.run(x)["probabilities"]).any()


@claim("That works", "none of the 360 sample images gives a NaN")
def _(above, below, model):
    assert "nan" not in above
    assert "Nothing found" in below
    images = model.sample_inputs({"batch": 360})["image"]
    assert len(np.unique(images, axis=0)) == 360
    assert np.allclose(model.run(images)["probabilities"].sum(-1), 1, atol=0.01)


@claim("a single weight matrix of the transformer becomes 5% too large")
def _(trusted, weight):
    assert np.allclose(
        weight.tensor.numpy(), 1.05 * trusted.graph.value(weight.name).tensor.numpy()
    )


@claim(
    "Every node that depends on the fault is wrong too",
    "Just one node has a local error, of 5%: the MatMul that reads our weight",
)
def _(diff, weight, trusted):
    table, (reader,) = diff.table(), weight.consumers
    assert table.local_error[table.local_error > 1e-6].round(3).to_dict() == {reader.name: 0.05}
    names = [node.name for node in trusted.graph.nodes]
    assert (table.total_error[names[names.index(reader.name) :]] > 1e-3).all()


@claim("It passes")
def _(wb, trusted, tokens):
    assert wb.compare(trusted, trusted.to_float16(), tokens).agrees


@claim("it stays near 0.09%", "Over 60 nodes each add", "the worst is hardly worse than the next")
def _(above, before):
    *errors, count = above.splitlines()
    assert all(0.08 <= float(error.rstrip("%")) <= 0.1 for error in errors)
    assert int(count.split()[0]) > 60
    worst, second = before.table().local_error[:2]
    assert worst < 1.1 * second
