import gc
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench import runtime
from workbench.debug import timeline
from workbench.errors import ExecutionError
from workbench.support.units import parse_bytes

HEADER = '<ir_version: 10, opset_import: ["" : 21, "my" : 1]>'
X = np.array([1, 2, 3], np.float32)

CHAIN = """chain (float[3] x) => (float[3] y) <float[3] w = {10, 20, 30}> {
    [scale] a = Mul(x, w)
    [shift] b = Add(a, x)
    [negate] c = Neg(b)
    [last] y = Add(c, w)
}"""

TANGLE = f"""{HEADER}
tangle (float[3] x) => (y, rows, list) <int64 n = {{4}}, float half = {{0.5}}> {{
    [noise] start = RandomNormalLike(x)
    [empty] none = SequenceEmpty()
    [loop] total, list, rows = Loop(n, "", start, none) <body = b (i, go, v, s) => (on, w, t, w2) {{
        [draw] r = RandomUniform<shape=[1]>()
        unused = Neg(r)
        [test] high = Greater(r, half)
        [if] w = If(high) <
            then_branch = up () => (u) {{ [call] u = my.Jitter(v) }},
            else_branch = down () => (u) {{ [less] u = Sub(v, x) }}
        >
        [keep] t = SequenceInsert(s, w)
        w2 = Identity(w)
        on = Identity(go)
    }}>
    [again] y = my.Jitter(total)
}}
<domain: "my", opset_import: ["" : 21]>
Jitter (a) => (b) {{ [jitter] e = RandomNormalLike(a) [add] b = Add(a, e) }}
"""


@pytest.fixture
def chain():
    return wb.parse(CHAIN)


@pytest.fixture
def newton():
    return wb.example("loop").debug(np.array([4, 9], np.float32))


@pytest.fixture
def transformer():
    model = wb.example("transformer")
    return model.debug(model.sample_inputs())


def bits(data):
    if isinstance(data, list):
        return [bits(item) for item in data]
    return data.dtype, data.shape, data.tobytes()


def straight_run(model, seed):
    """For each position, the path and the latest data of every value, from the bare runtime."""
    execution, latest, states = runtime.start(model.program, X, seed=seed), {}, []

    def note(step, inputs, outputs):
        latest.update(zip(step.outputs, map(bits, outputs or ()), strict=False))

    while not execution.done:
        states.append((execution.path, dict(latest)))
        execution.advance(1, note)
        frame = execution.frames[-1]
        latest.update((value, bits(frame.values[value])) for value in frame.plan.inputs)
    return [*states, ("", latest)]


MOVES = st.tuples(st.sampled_from(["step", "back", "goto", "over", "out"]), st.integers(0, 60))


@settings(max_examples=40)
@given(
    moves=st.lists(MOVES, min_size=3, max_size=10),
    memory=st.sampled_from([0, 3000, 10_000, "1MB"]),
    spacing=st.sampled_from([1, 5]),
    seed=st.integers(0, 3),
)
def test_any_walk_reads_the_bits_of_a_straight_run(moves, memory, spacing, seed):
    model = wb.parse(TANGLE)
    states = straight_run(model, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timeline, "SPACING", spacing)
        dbg = model.debug(X, memory=memory, seed=seed)
        for move, amount in moves:
            if move in ("over", "out"):
                getattr(dbg, f"step_{move}")()
            else:
                getattr(dbg, move)(amount % (len(states) if move == "goto" else 8))
            path, values = states[dbg.position]
            assert dbg.path == path
            for value, expected in values.items():
                assert bits(dbg[value]) == expected
            assert dbg.history_bytes <= parse_bytes(memory)
        results = dbg.finish()
    expected = model.run(X, seed=seed)
    assert {k: bits(v) for k, v in results.items()} == {k: bits(v) for k, v in expected.items()}


def test_position_and_nodes_follow_the_steps_and_stop_at_both_ends(chain):
    dbg, nodes = chain.debug(X), list(chain.graph.nodes)
    dbg.back()
    assert (dbg.position, dbg.last_node, dbg.next_node, dbg.length) == (0, None, nodes[0], 4)
    dbg.step(2)
    assert (dbg.position, dbg.last_node, dbg.next_node) == (2, nodes[1], nodes[2])
    dbg.step(9)
    assert (dbg.position, dbg.last_node, dbg.next_node, dbg.done) == (4, nodes[3], None, True)


@pytest.mark.parametrize("position", [-1, 10**6, 1.5, "add"])
def test_a_step_that_does_not_exist_is_refused_without_moving(newton, position):
    newton.goto(3)
    with pytest.raises(wb.WorkbenchError, match=r"has 37 steps|whole number"):
        newton.goto(position)
    assert newton.position == 3


def test_freed_values_inputs_and_weights_can_be_read_but_not_those_to_come(chain):
    dbg = chain.debug(X)
    dbg.step(3)
    assert dbg.live == ["x", "c"]
    assert [dbg[name].tolist() for name in "axw"] == [[10, 40, 90], [1, 2, 3], [10, 20, 30]]
    assert ("a" in dbg, "y" in dbg, "typo" in dbg) == (True, False, False)
    with pytest.raises(wb.WorkbenchError, match=r"not been computed.*run_to\('last'\)"):
        dbg["y"]
    with pytest.raises(wb.WorkbenchError, match="no value named 'typo'"):
        dbg["typo"]


def test_a_path_reads_one_iteration(newton):
    newton.finish()
    assert newton["loop[0]/total"].tolist() == [5, 10]
    assert newton["loop[1]/guess"].tolist() == [2.5, 5]
    assert newton["i"] == 5


def test_nothing_that_goes_in_or_comes_out_can_corrupt_the_run(chain):
    x, new = X.copy(), np.ones(3, np.float32)
    dbg = chain.debug(x)
    x[:] = 0
    chain.graph.node("negate").op_type = "Abs"
    chain.graph.value("w").tensor = np.zeros(3, np.float32)
    dbg.step()
    dbg["a"] = new
    new[:] = 7
    for name in "xwa":
        dbg[name][:] = 99
    dbg.finish()["y"][:] = 99
    assert dbg.finish()["y"].tolist() == [8, 17, 26]
    dbg.restart()
    assert dbg.finish()["y"].tolist() == [-1, -22, -63]


@pytest.mark.parametrize("memory", [0, "1GB"])
def test_an_assignment_changes_what_follows_until_it_is_undone(chain, memory, monkeypatch):
    monkeypatch.setattr(timeline, "SPACING", 1)
    dbg = chain.debug(X, memory=memory)
    dbg.finish()
    dbg.goto(1)
    dbg["a"] = 0
    assert dbg.finish()["y"].tolist() == [9, 18, 27]
    assert dbg["a"].tolist() == [0, 0, 0]
    dbg.goto(0)
    assert dbg.finish()["y"].tolist() == [9, 18, 27]
    dbg.undo()
    assert (dbg.position, dbg["y"].tolist(), dbg.assignments) == (4, [-1, -22, -63], [])


def test_assigning_to_a_weight_reaches_later_readers_and_never_the_model(chain):
    dbg = chain.debug(X)
    dbg.step()
    dbg["w"] *= 0
    assert dbg.finish()["y"].tolist() == [-11, -42, -93]
    assert chain.run(X)["y"].tolist() == [-1, -22, -63]


def test_assigning_to_a_captured_value_holds_for_the_rest_of_a_loop(newton):
    newton.run_to("loop[1]/divide")
    newton["x"] = [16, 25]
    assert newton.finish()["root"] == pytest.approx([4, 5])


def test_an_assignment_can_change_the_length_of_the_run(newton):
    newton.finish()
    newton.restart()
    newton["rounds"] = 2
    assert newton.finish()["guesses"].shape == (2, 2)
    assert newton.length == len(newton.table()) == 13


def test_an_earlier_assignment_drops_later_ones_with_a_warning(chain):
    dbg = chain.debug(X)
    dbg.goto(3)
    dbg["c"] = 0
    dbg.goto(1)
    with pytest.warns(wb.WorkbenchWarning, match="'c'"):
        dbg["a"] = 0
    dbg.undo()
    assert dbg.finish()["y"].tolist() == [10, 20, 30]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("b", np.zeros(2), r"shape \(2,\)"),
        ("b", "text", "expects float32"),
        ("a", 0, r"change nothing.*goto\(1\)"),
        ("y", 0, "not been computed"),
    ],
)
def test_a_bad_assignment_is_refused(chain, name, data, message):
    dbg = chain.debug(X)
    dbg.step(2)
    with pytest.raises(wb.WorkbenchError, match=message):
        dbg[name] = data
    assert dbg.assignments == []


def test_a_failure_rests_before_its_node_where_it_can_be_mended():
    model = wb.parse("g (int64[1] i) => (y) <float[2] t = {5, 6}> { j = Neg(i) y = Gather(t, j) }")
    dbg = model.debug([-7])
    for _ in range(2):
        with pytest.raises(ExecutionError, match=r"out of range.*rests just before"):
            dbg.finish()
        assert (dbg.next_node.op_type, dbg["j"].tolist()) == ("Gather", [7])
    dbg["j"] = 1
    assert dbg.finish()["y"].tolist() == [6]


def test_an_interrupt_in_the_middle_of_a_step_loses_nothing(chain, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    dbg = chain.debug(X)
    dbg.step()
    with monkeypatch.context() as patch:
        patch.setattr(timeline.Journal, "record", interrupt)
        with pytest.raises(KeyboardInterrupt):
            dbg.finish()
    assert (dbg.position, len(dbg.table())) == (1, 1)
    assert dbg.finish()["y"].tolist() == [-1, -22, -63]


def test_run_to_takes_nodes_values_and_operator_types(chain):
    dbg = chain.debug(X)
    places = ["Mul", chain.graph.node("negate"), "negate", "scale", "Add", "Add", "b"]
    assert [dbg.run_to(place) or dbg.position for place in places] == [0, 2, 2, 0, 1, 3, 1]
    with pytest.raises(wb.WorkbenchError, match="No Mul node runs after step 1"):
        dbg.run_to("Mul")
    with pytest.raises(wb.WorkbenchError, match="'negate'"):
        dbg.run_to("negat")


def test_run_to_takes_paths_in_loops(newton):
    places = ["add", "add", "loop[3]/halve", "loop/halve", "loop[1]"]
    assert [newton.run_to(place) or newton.path for place in places] == [
        "loop[0]/add",
        "loop[1]/add",
        "loop[3]/halve",
        "loop[3]/halve",
        "loop[1]/divide",
    ]
    with pytest.raises(wb.WorkbenchError, match="never runs"):
        newton.run_to("loop[9]/add")
    assert newton.path == "loop[1]/divide"


def test_run_until_waits_for_a_value_to_exist(newton):
    assert newton.run_until(lambda dbg: dbg["better"][0] < 2.1)
    assert (newton.last_node.name, newton["i"]) == ("halve", 1)
    assert not newton.run_until(lambda dbg: False)
    assert newton.done


def test_breakpoints_stop_before_their_node_when_their_condition_holds(newton):
    newton.add_breakpoint("add", when=lambda dbg: dbg["i"] % 2)
    assert [newton.resume() or newton.path for _ in range(2)] == ["loop[1]/add", "loop[3]/add"]
    newton.step_out()
    assert newton.path == "loop[5]/add"
    newton.remove_breakpoint("add")
    newton.restart()
    newton.resume()
    assert newton.done


def test_a_breakpoint_on_a_loop_stops_once_even_at_the_first_step(newton):
    newton.add_breakpoint("loop")
    newton.resume()
    assert (newton.position, newton.at_breakpoint) == (0, True)
    newton.resume()
    assert newton.done
    newton.run_to("loop")
    assert newton.position == 0


def test_over_into_and_out_of_loops_branches_and_functions():
    dbg = wb.parse(TANGLE).debug(X)
    dbg.run_to("loop")
    dbg.step_over()
    assert dbg.path == "again"
    dbg.step_into()
    assert dbg.path == "again/jitter"
    dbg.step_out()
    assert dbg.done
    dbg.run_to("loop[2]/if")
    dbg.step_over()
    assert dbg.path == "loop[2]/keep"
    dbg.step_out()
    assert dbg.path == "again"


def test_over_into_and_out_of_layers(transformer):
    dbg = transformer
    dbg.skip_shape_arithmetic = True
    dbg.run_to("/encoder/layer.0")
    start = dbg.position
    dbg.step_over()
    assert dbg.last_node.name.startswith("/encoder/layer.0/")
    assert dbg.next_node.name.startswith("/encoder/layer.1/")
    dbg.run_to("/encoder/layer.0")
    dbg.step_into()
    assert (dbg.position, dbg.layer) == (start, "/encoder/layer.0")
    dbg.step_over()
    assert dbg.path == "/encoder/layer.0/Add"  # the residual sum after attention
    dbg.step_out()
    assert (dbg.next_node.name[:17], dbg.layer) == ("/encoder/layer.1/", "/encoder")


def test_shape_arithmetic_can_be_skipped_both_ways():
    body = "a = Neg(x) s = Shape(a) k = Constant<value_int=1>() t = Mul(s, k) y = Reshape(a, t)"
    dbg = wb.parse(f"g (float[N] x) => (y) {{ {body} }}").debug(X)
    dbg.skip_shape_arithmetic = True
    dbg.step()
    assert (dbg.position, dbg.next_node.op_type) == (4, "Reshape")
    dbg.back()
    assert dbg.position == 0


def line_of(op_types, size):
    graph = wb.Graph()
    value = graph.add_input("x", "float32", (size,))
    for op_type in op_types:
        value = graph.add_node(op_type, [value]).outputs[0]
    graph.add_output(value)
    return wb.Model(graph)


def test_history_really_stays_within_its_memory_and_evicted_steps_keep_their_shapes():
    size = 250_000  # 1 MB
    line_of(["Neg"], size).run(np.ones(size, np.float32))  # Large arrays load the loops.
    dbg = line_of(["Neg"] * 60, size).debug(np.ones(size, np.float32), memory="5MB")
    tracemalloc.start()
    dbg.finish()
    while dbg.position:
        dbg.back()
    gc.collect()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 4e6 < dbg.history_bytes <= 5e6
    assert peak < 8e6  # the history, and a step's input and output
    evicted = next(checkpoint for checkpoint in dbg.checkpoints if checkpoint.evicted)
    assert set(map(str, evicted.types.values())) == {"float32[250000]"}
    assert dbg.table().loc[59, ["types", "live_bytes"]].tolist() == ["float32[250000]", 2e6]


def test_a_view_is_charged_by_its_buffer_once_and_a_weight_not_at_all(monkeypatch):
    monkeypatch.setattr(timeline, "SPACING", 1)
    graph = wb.Graph()
    x, big = graph.add_input("x", "float32", ()), graph.add_initializer("w", np.ones(10**6, "f"))
    bounds = [graph.add_initializer(name, [end]) for name, end in (("start", 0), ("end", 1))]
    graph.add_output(graph.add_node("Identity", [big]).outputs[0])
    product = graph.add_node("Mul", [x, big]).outputs[0]
    value = graph.add_node("Slice", [product, *bounds]).outputs[0]
    for _ in range(12):
        value = graph.add_node("Identity", [value]).outputs[0]
    graph.add_output(value)
    dbg = wb.Model(graph).debug(np.float32(2))
    dbg.finish()
    assert len(dbg.checkpoints) > 2
    assert 4e6 <= dbg.history_bytes < 4.1e6


def test_going_back_replays_only_from_a_near_checkpoint():
    calls = []
    wb.register_op("Counted")(lambda xp, x: calls.append(1) or x + 1)
    try:
        dbg = line_of(["Counted"] * 2000, 1).debug([0])
        dbg.finish()
        calls.clear()
        dbg.goto(1500)
        assert dbg[dbg.last_node.outputs[0]] == 1500
    finally:
        wb.unregister_op("Counted")
    assert len(calls) < 2 * timeline.SPACING


def test_stepping_through_minilm_gives_the_bits_of_a_run(minilm):
    x = minilm.sample_inputs()
    dbg = minilm.debug(x, memory="1MB")
    dbg.run_to("/encoder/layer.3")
    assert dbg.next_node.name.startswith("/encoder/layer.3/")
    name = "/encoder/layer.1/output/Add_output_0"
    assert bits(dbg[name]) == bits(minilm.run(x, outputs=[name])[name])
    assert bits(list(dbg.finish().values())) == bits(list(minilm.run(x).values()))
