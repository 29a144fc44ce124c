"""What every result shares."""

import pickle

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import workbench as wb
from tests.support.variants import batch, network, scaled
from workbench.results import Amount, Doubt, roll_up

NESTED = """g (float[10] x) => (float[10] y) {
    ["/a/Neg"] p = Neg(x)
    ["/a/b/Neg"] q = Neg(p)
    ["/a/b/Abs"] r = Abs(q)
    ["/c/d/Neg"] y = Neg(r)
}"""


def test_own_and_total_columns_mean_the_same_in_every_tool():
    model = wb.parse(NESTED)
    other = wb.parse(NESTED.replace("= Abs", "= Neg"))
    results = model.analyze(), model.profile(budget=0), wb.compare(model, other)
    report, profile, diff = (result.table(by="layer") for result in results)
    for table in (report, profile, diff):
        assert table.loc["/a", ["own_nodes", "total_nodes"]].tolist() == [1, 3]
        assert table.loc["/c", ["own_nodes", "total_nodes"]].tolist() == [0, 1]
    for table in (report, profile):
        assert table.loc["/a", ["own_flops", "total_flops"]].tolist() == [10, 30]
    assert report.loc["/a", ["nodes", "flops"]].tolist() == [3, 30]
    assert profile.loc["/a", ["nodes", "flops"]].tolist() == [1, 10]


def test_a_layer_of_a_comparison_has_the_worst_error_below_it():
    model, other = wb.parse(NESTED), wb.parse(NESTED.replace("= Abs", "= Neg"))
    table = wb.compare(model, other, np.ones(10)).table(by="layer")
    assert table.loc["/a", ["local_error", "own_local_error", "total_local_error"]].tolist() == [
        0,
        0,
        2,
    ]


def test_a_total_with_an_unknown_part_is_missing_and_a_bound_says_so():
    model = wb.parse("""g (float[10] x) => (float[1, k] y) {
        ["/a/Neg"] p = Neg(x)
        ["/a/b/NonZero"] q = NonZero(p)
        ["/a/b/Cast"] y = Cast<to = 1>(q)
    }""")
    row = model.analyze().table(by="layer").loc["/a"]
    assert (row["flops"], row["own_flops"], row["complete"]) == (20, 10, False)
    assert row.isna()["total_flops"]
    assert "≥ 10" in model.to_svg("flops", open=False)


@pytest.mark.parametrize(
    ("parts", "text"),
    [
        ([1, 2], "3"),
        ([1, None], "≥ 1"),
        ([0, None], "unknown"),
        ([1, Amount(2, Doubt.ROUGH)], "~ 3"),
        ([], "0"),
    ],
)
def test_a_sum_is_never_surer_than_its_parts(parts, text):
    assert roll_up(parts).text(str) == text


def copied(result):
    return pickle.loads(pickle.dumps(result))


@pytest.mark.parametrize("name", ["transformer", "loop"])
def test_a_report_survives_pickling(name):
    report = wb.example(name).analyze()
    twin = copied(report)
    assert (str(twin), twin.to_dict()) == (str(report), report.to_dict())
    assert_frame_equal(twin.table("layer"), report.table("layer"))
    assert twin.total(twin.longest_path[0]) == report.total(report.longest_path[0])


def test_a_report_is_pickled_without_weights_and_at_any_depth():
    graph = wb.Graph()
    x = graph.add_input("x", "float32", (10**6,))
    (x,) = graph.add_node("Add", [x, graph.add_initializer("w", np.ones(10**6, "f"))]).outputs
    for _ in range(3000):
        (x,) = graph.add_node("Neg", [x]).outputs
    graph.add_output(x)
    data = pickle.dumps(wb.Model(graph).analyze())
    assert len(data) < 4 * 10**6
    assert pickle.loads(data).depth == 3001


def test_a_comparison_survives_pickling_with_its_tensors(tmp_path):
    network().save(tmp_path / "m.onnx", external_data=True)
    model = wb.load(tmp_path / "m.onnx")
    diff = wb.compare(model, scaled(model, w1=1.01), batch())
    data, expected = pickle.dumps(diff), diff.tensors(diff.worst).other
    for path in tmp_path.iterdir():
        path.unlink()
    twin = pickle.loads(data)
    assert (twin.to_dict(), twin.worst.name) == (diff.to_dict(), "/layer1/MatMul")
    np.testing.assert_array_equal(twin.tensors(twin.worst).other, expected)


def test_results_are_pickled_as_they_were_before_an_edit():
    model = wb.parse(NESTED)
    results = model.analyze(), wb.compare(model, model.copy())
    before = [str(result) for result in results]
    model.graph.set_outputs([model.graph.value("r")])
    model.graph.remove_node(model.graph.node("y"))
    assert [str(copied(result)) for result in results] == before


def test_a_pickled_program_saves_the_same_file():
    model = wb.example("digits")
    assert wb.Model(copied(model.program)).to_onnx() == model.to_onnx()


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_every_result_is_saved_the_same_way(suffix, tmp_path):
    model = wb.parse(NESTED)
    for result in (model.analyze(), model.profile(budget=0), wb.compare(model, model)):
        result.save(tmp_path / f"r{suffix}")
        assert "/a/b/Abs" in (tmp_path / f"r{suffix}").read_text()
