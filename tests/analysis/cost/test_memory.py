import itertools

import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.support.real_shapes import real_live_bytes
from workbench.analysis.cost.arena import Buffer, plan_buffers

SKIP = """
g (float[n] x) => (float[n] y) {
    a = Relu(x)
    [widen] wide = Concat<axis = 0>(a, a, a)
    [narrow] mean = ReduceMean(wide)
    y = Add(a, mean)
}
"""


def test_the_peak_names_its_node_and_what_is_alive():
    report = wb.parse(SKIP).analyze(dims={"n": 100})
    assert report.memory.live_bytes == [800, 2000, 2004, 1204]
    assert (report.peak_activation_bytes, report.memory.peak_node.name) == (2004, "narrow")
    assert list(report.memory.alive_at_peak.items()) == [
        ("wide", 1200), ("x", 400), ("a", 400), ("mean", 4)
    ]  # fmt: skip
    assert (report.activation_bytes, report.weight_bytes) == (2404, 0)


@pytest.mark.parametrize("name", ["chain", "diamond", "skip", "digits", "transformer"])
def test_live_bytes_are_those_of_the_executor(name):
    model = wb.example(name)
    feeds = model.sample_inputs()
    report, live = model.analyze(feeds), real_live_bytes(model, feeds)
    assert (report.memory.live_bytes, report.peak_activation_bytes) == (live, max(live))


def test_the_peak_is_a_formula_without_sizes():
    report = wb.parse(SKIP).analyze()
    assert report.peak_activation_bytes == 20 * sympy.Symbol("n") + 4
    with pytest.raises(wb.WorkbenchError, match=r"needs numbers for n\. .*dims="):
        report.plot()


def test_a_peak_that_moves_with_the_sizes_is_a_maximum():
    model = wb.example("transformer")
    peak = model.analyze().peak_activation_bytes
    for size in (1, 3, 16):
        dims = dict.fromkeys(model.dims, size)
        assert peak.subs(dims) == model.analyze(dims=dims).peak_activation_bytes


def test_what_a_body_needs_adds_to_the_peak():
    model = wb.parse("""
        g (float[100] x) => (float[1] y) <bool yes = {1}> {
            [branch] y = If(yes) <
                then_branch = t () => (float[1] m) { w = Concat<axis = 0>(x, x) m = ReduceMean(w) },
                else_branch = e () => (float[1] s) { s = ReduceMean(x) }
            >
        }""")
    report = model.analyze()
    assert report.peak_activation_bytes == report.memory.plan.arena_bytes == 400 + 800 + 4
    assert report.memory.alive_at_peak["(inside branch)"] == 800


def test_a_chain_needs_an_arena_of_two_buffers_beside_its_input():
    graph = wb.Graph()
    x = graph.add_input("x", "float32", (100,))
    for _ in range(50):
        (x,) = graph.add_node("Relu", [x]).outputs
    graph.add_output(x)
    report = wb.Model(graph).analyze()
    assert (report.activation_bytes, report.memory.plan.arena_bytes) == (51 * 400, 3 * 400)


def assert_disjoint(plan):
    for a, b in itertools.combinations(plan.buffers, 2):
        if a.first <= b.last and b.first <= a.last:
            assert a.offset + a.nbytes <= b.offset or b.offset + b.nbytes <= a.offset
    for buffer in plan.buffers:
        assert buffer.offset % buffer.alignment == 0
        assert buffer.offset + buffer.nbytes <= plan.arena_bytes


needs = st.tuples(
    st.integers(1, 50), st.integers(0, 30), st.integers(0, 9), st.sampled_from([1, 8])
)


@given(st.lists(needs, max_size=30))
def test_buffers_alive_together_never_overlap(needs):
    buffers = [Buffer("", n, first, first + life, unit) for n, first, life, unit in needs]
    assert_disjoint(plan_buffers(buffers))


def test_a_crowd_of_buffers_is_stacked_without_waste():
    plan = plan_buffers([Buffer("", 4, step, 700) for step in range(700)])
    assert plan.arena_bytes == 2800
    assert_disjoint(plan)
