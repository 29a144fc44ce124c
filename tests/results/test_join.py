"""Results find their nodes in a related model by key, and never by an ordinal label."""

import itertools

import workbench as wb
from tests.support.variants import chain
from workbench.backends import Backend

NEGATIONS = "d = Neg(x) a = Neg(x) y = Neg(a)"


def timed(model, monkeypatch):
    """Its steps take 1, 10, 100 and so on seconds."""
    steps = [0, 0, *(10**n for n in range(len(model.graph.nodes)))]
    clock = itertools.accumulate(itertools.cycle(steps))
    with monkeypatch.context() as patch:
        patch.setattr(Backend, "mark", lambda self: next(clock))
        return model.profile(budget=0)


def painted(result, model):
    return {n.outputs[0].name: x for n, x in result.overlay().on(model.program).values.items()}


def test_a_profile_is_painted_on_the_same_nodes_of_a_simplified_model(monkeypatch, tmp_path):
    model = chain(NEGATIONS)
    profile, simpler = timed(model, monkeypatch), model.simplify()
    profile.save(tmp_path / "p.json")
    assert painted(profile, model) == {"d": 1, "a": 10, "y": 100}
    for result in (profile, wb.load_results(tmp_path / "p.json")):
        assert painted(result, simpler) == {"a": 10, "y": 100}
        assert ">1 s<" not in simpler.to_svg(result)
        assert ">10 s<" in simpler.to_svg(result)


def test_two_profiles_are_joined_by_key(monkeypatch):
    model = chain(NEGATIONS)
    whole, simpler = timed(model, monkeypatch), timed(model.simplify(), monkeypatch)
    table = whole.compare(simpler).table().fillna(0)[["first_seconds", "second_seconds"]]
    assert table.T.to_dict("list") == {"Neg#1": [1, 0], "Neg#2": [10, 1], "Neg#3": [100, 10]}
    assert simpler.compare(whole).table()["second_seconds"].to_dict() == {
        "Neg#1": 10,
        "Neg#2": 100,
        "Neg#1 (second)": 1,
    }


def test_a_comparison_is_painted_by_key():
    model = chain(NEGATIONS)
    diff = wb.compare(model, chain("d = Abs(x) a = Neg(x) y = Neg(a)"), {"x": [1.0]})
    assert painted(diff, model) == {"d": 2, "a": 0, "y": 0}
    assert painted(diff, model.simplify()) == {"a": 0, "y": 0}


def test_a_node_that_takes_over_an_output_does_not_take_over_its_time(monkeypatch):
    named, nameless = chain("[f] t = Neg(x) y = Identity(t)"), chain("t = Neg(x) y = Exp(t)")
    assert painted(timed(named, monkeypatch), named.simplify()) == {"y": 1}
    assert painted(timed(nameless, monkeypatch), nameless.to_float16()) == {"t": 1}


def test_branches_that_reuse_a_name_have_keys_of_their_own():
    model = wb.parse("""g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] p) { p = Neg(x) },
                   else_branch = e () => (float[2] p) { p = Neg(x) }>
    }""")
    assert list(model.analyze().table()["key"]) == ["y", "y/then_branch/p", "y/else_branch/p"]
