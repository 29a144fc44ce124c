import workbench as wb


def test_the_timeline_draws_the_live_bytes_and_names_the_peak():
    report = wb.example("digits").analyze(dims={"batch": 1})
    (axes,) = report.plot().axes
    assert axes.patches[-1].get_data().values.tolist() == report.memory.live_bytes
    assert report.memory.peak_node.name in axes.texts[0].get_text()


def test_a_spike_in_a_long_run_is_not_lost():
    graph = wb.Graph()
    x = graph.add_input("x", "float32", (1,))
    for step in range(3000):
        if step == 1234:
            graph.add_node("Concat", [x] * 100, axis=0)
        (x,) = graph.add_node("Neg", [x]).outputs
    (axes,) = wb.Model(graph).analyze().plot().axes
    levels = axes.patches[-1].get_data().values
    assert (max(levels), len(levels) <= 1000) == (4 + 4 + 400, True)


def test_with_a_size_unknown_the_peak_is_a_bound_and_its_steps_are_hatched():
    text = "g (float[4] x) => (z) { a = Neg(x)  b = NonZero(a)  c = Size(b)  z = Neg(c) }"
    memory = wb.parse(text).analyze().memory
    assert memory.is_bound == [False, True, True, False]
    (axes,) = memory.plot().axes
    assert axes.texts[0].get_text().startswith("Peak: ≥ 32 B")
    assert axes.patches[-1].get_data().values.tolist() == [0, 1, 1, 0]


def test_an_empty_graph_has_an_empty_timeline():
    (axes,) = wb.Model(wb.Graph()).analyze().plot().axes
    assert not axes.texts
