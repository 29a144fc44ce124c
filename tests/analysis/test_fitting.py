import numpy as np

import workbench as wb


def test_samples_take_the_sizes_that_a_model_is_tied_to():
    """As in Whisper: the filters fix the channels, and a table of positions the length."""
    graph = wb.Graph()
    x = graph.add_input("x", "float32", ("batch", "features", "frames"))
    filters = graph.add_initializer("filters", np.ones((4, 5, 3), np.float32))
    positions = graph.add_initializer("positions", np.ones((4, 75), np.float32))
    (halved,) = graph.add_node("Conv", [x, filters], strides=[2], pads=[1, 1]).results
    graph.add_output(graph.add_node("Add", [halved, positions], outputs=["y"]).results[0])
    model = wb.Model(graph)
    assert model.sample_inputs()["x"].shape == (1, 5, 150)
    assert model.run(model.sample_inputs(dims={"batch": 2}))["y"].shape == (2, 4, 75)
    assert model.sample_inputs(dims={"frames": 149})["x"].shape == (1, 5, 149)
