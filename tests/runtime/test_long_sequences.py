"""A Loop that appends to a sequence, which is what PyTorch's `list.append` becomes."""

import cProfile
import pstats

import numpy as np
import pytest

import workbench as wb
from tests.support.oracle import run_in_ort
from workbench.ir.sequences import LONG
from workbench.ops.sequences import sequence_insert

X = {"x": np.float32([1, 2])}
COUNT = 3 * LONG


def appending(count=COUNT, item="v = Mul(x, k)", after="", outputs=""):
    return wb.parse(f"""
        g (float[2] x) => (float[?] z {outputs}) <bool t = {{1}}, int64 n = {{{count}}}> {{
            e = SequenceEmpty()
            [loop] y = Loop(n, t, e) <body =
                    b (int64 i, bool c, seq(float[2]) s) => (bool d, seq(float[2]) r) {{
                d = Identity(c)
                k = Cast<to = 1>(i)
                {item}
                [append] r = SequenceInsert(s, v)
            }}>
            z = ConcatFromSequence<axis = 0>(y)
            {after}
        }}""")


TOOLS = {
    "run": lambda model: model.run(X),
    "analyze": lambda model: model.analyze(X).table(),
    "debug": lambda model: model.debug(X).finish(),
    "find_nan": lambda model: model.find_nan(X),
    "compare": lambda model: wb.compare(model, model.copy(), X),
    "compare in float16": lambda model: wb.compare(model, model.to_float16(), X),
}


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_twice_the_iterations_add_twice_the_calls(tool):
    def calls(count):
        profile = cProfile.Profile()
        profile.runcall(tool, appending(count))
        return pstats.Stats(profile).total_calls

    _, few, more, most = map(calls, (40, 50, 100, 200))
    assert most - more < 2.3 * (more - few)


def test_an_append_does_not_copy_the_sequence():
    stages = [[]]
    for _ in range(COUNT):
        stages.append(sequence_insert(np, stages[-1], X["x"]))
    assert stages[-1].extends(stages[LONG + 1])


def test_every_sequence_operator_takes_a_long_sequence():
    after = """
        five = Constant<value_int = 5>()
        first = SequenceInsert(y, x)
        second = SequenceInsert(y, x, five)
        less = SequenceErase(first, five)
        at = SequenceAt(y, five)
        size = SequenceLength(y)
        parts = SplitToSequence(z)
        negated = SequenceMap(y) <body = m (float[2] a) => (float[2] o) { o = Neg(a) }>"""
    sequences = "".join(
        f", seq(float[?]) {n}" for n in ("first", "second", "less", "parts", "negated")
    )
    model = appending(after=after, outputs=f"{sequences}, float[2] at, int64 size")
    expected, actual = run_in_ort(model.to_onnx(), X), model.run(X)
    for name, data in expected.items():
        assert type(actual[name]) is type(data)
        np.testing.assert_array_equal(actual[name], data)
    assert wb.compare(model, "onnxruntime", X).first_divergence is None


def test_the_analysis_follows_every_item():
    report = appending(1200).analyze()
    assert (report.shape("z"), report.unknowns) == ((2400,), ())


def test_the_debugger_gives_lists_and_goes_back():
    dbg = appending().debug(X)
    for iteration in (80, 40):
        dbg.run_to(f"loop[{iteration}]/append")
        assert isinstance(dbg["s"], list)
        assert f"{iteration} items" in dbg._repr_html_()
        assert [item[0] for item in dbg["s"]] == list(range(iteration))
    np.testing.assert_array_equal(dbg.finish()["z"], np.outer(range(COUNT), X["x"]).ravel())


def test_a_late_item_is_blamed_for_a_nan_or_a_difference():
    late = "m = Constant<value_float = 70.0>()  g = Sub(m, k)  [root] q = {}(g)  v = Mul(x, q)"
    model = appending(item=late.format("Sqrt"))
    assert model.find_nan(X).path.endswith("[71]/root")
    diff = wb.compare(appending(item=late.format("Relu")), appending(item=late.format("Abs")), X)
    assert diff.first_divergence.name == diff.worst.name == "root"
    # From k = 71 on, one side has k - 70 and the other zero.
    expected = np.linalg.norm(range(COUNT - 70)) / np.linalg.norm(range(71))
    assert diff.table().loc["root", "total_error"] == pytest.approx(expected)
    assert diff.table().loc["append", "local_error"] == 0


def test_a_users_kernel_gets_a_list():
    wb.register_op("IsList", domain="my")(lambda xp, items: np.array(type(items) is list))
    try:
        model = appending(after="answer = my.IsList(y)", outputs=", bool answer")
        assert model.run(X)["answer"]
    finally:
        wb.unregister_op("IsList", domain="my")
