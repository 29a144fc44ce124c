import sys

from tests.lessons.claim import claim
from tests.lessons.sitting import prose, read


def calls_made_by(function, *arguments):
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return len(events)


@claim("One value feeds 200,000 nodes")
def _():
    assert any("hubs of up to 200,000 uses" in prose(cell) for cell in read("02-graphs").cells)


@claim("It subtracts the second number of each row from the first")
def _(model, rows):
    assert model.run(rows)["y"].tolist() == [[max(a - b, 0)] for a, b in rows]


@claim("A value knows its *producer*", "It also knows its *uses*")
def _(h, dense, act):
    assert (h.producer, list(h.uses)) == (dense, [(act, 0)])


@claim("the two rows swap their answers")
def _(model, rows):
    assert model.run(rows)["y"].tolist() == [[0], [2]]


@claim("An edit that would break the graph is refused, and changes nothing")
def _(below, graph, flip):
    assert below.startswith("Cannot remove Neg 'flip'")
    assert flip in graph.nodes


@claim("on hubs of up to 200,000 uses")
def _(timings):
    assert timings.table().groupby("function").readers.max().tolist() == [200_000] * 2


@claim(
    "The graph does the same work for 200,000 readers as for 20",
    "200,000 searches through up to 200,000 entries",
)
def _(hub_with, in_the_graph):
    few, many = (calls_made_by(in_the_graph, *hub_with(readers)) for readers in (20, 200_000))
    assert few == many


@claim("The differences are 2 and −2, so the answers are 2 and −1")
def _(model, rows):
    results = model.run(rows, outputs=["h", "y"])
    assert [array.ravel().tolist() for array in results.values()] == [[2, -2], [2, -1]]
