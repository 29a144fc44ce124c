"""What a profile says, checked on figures that are known. See `made_up_profile`."""

import dataclasses

import pytest

import workbench as wb
from tests.support.results import around, made_up_profile
from workbench.errors import InputError
from workbench.profiling import Profile
from workbench.timing import Measurement


@pytest.fixture
def profile():
    return made_up_profile()


def test_a_fused_kernel_is_shared_by_flops_and_the_rest_gets_a_row(profile):
    table = profile.table(by="node")
    assert table["seconds"].to_dict() == pytest.approx(
        {
            "/body/dense/MatMul": 0.0045,
            "/head/Softmax": 0.003,
            "/body/Relu": 0.0015,
            "(ReorderOutput)": 0.001,
            "/head/Identity": 0,
        }
    )
    assert list(table["status"]) == ["fused", "ran", "fused", "unmapped", "folded"]
    assert list(table["bound"]) == ["compute", "memory", "compute", "overhead", ""]
    assert table.loc["/body/Relu", "kernel"] == "fused"
    assert table.loc["/body/dense/MatMul", "gflop_per_second"] == pytest.approx(50)
    assert table.loc["/head/Softmax", "gb_per_second"] == pytest.approx(5)


@pytest.mark.parametrize("by", ["node", "op", "layer", "kernel"])
def test_no_table_counts_time_twice(profile, by):
    assert profile.table(by)[["seconds", "share"]].sum().tolist() == pytest.approx([0.01, 1])


def test_layers_have_their_own_time_and_their_total(profile):
    table = profile.table(by="layer")
    assert list(table.index) == ["/", "/body", "/body/dense", "/head", "(no node)"]
    assert table.loc["/body", ["seconds", "total_seconds"]].tolist() == pytest.approx(
        [0.0015, 0.006]
    )
    assert profile.table(by="layer", depth=1)["seconds"].to_dict() == pytest.approx(
        {"/": 0, "/body": 0.006, "/head": 0.003, "(no node)": 0.001}
    )


def test_the_summary_names_what_dominates_and_what_bounds_it(profile):
    assert profile.summary == [
        "By operator, the time goes to MatMul (45%), Softmax (30%) and Relu (15%). "
        "The limit is compute for 60%, memory for 30% and overhead for 10% of the time.",
        "MatMul '/body/dense/MatMul', fused with Relu, takes 6 ms (60%): "
        "bound by compute, at 50 GFLOP/s, 50% of the ceiling.",
        "Softmax '/head/Softmax' takes 3 ms (30%): bound by memory, at 5 GB/s, 50% of the ceiling.",
        "ONNX Runtime fused 2 nodes into 1 kernel and folded away 1. "
        "90.0% of its kernel time is on your nodes.",
    ]
    assert profile.notes == []
    assert str(profile).startswith("tiny on onnxruntime: 10 ms a run\nExample CPU, 4 cores")


@pytest.mark.parametrize(
    ("total", "note"),
    [
        (Measurement((0.005, 0.01, 0.02)), "quartiles 75% apart"),
        (around(0.02), "add up to 50%"),
        (around(0.005), "add up to 200%"),
    ],
)
def test_a_total_that_is_noisy_or_far_from_the_rows_is_noted(profile, total, note):
    (found,) = Profile(dataclasses.replace(profile.data, total=total), profile.program).notes
    assert note in found


def test_rows_that_vary_are_noted_although_the_total_is_steady(profile):
    kernels = tuple(
        dataclasses.replace(kernel, q1_seconds=kernel.seconds, q3_seconds=2 * kernel.seconds)
        for kernel in profile.data.kernels
    )
    (found,) = Profile(dataclasses.replace(profile.data, kernels=kernels), profile.program).notes
    assert "single rows (quartiles 100% apart)" in found


def test_two_profiles_are_matched_by_name(profile):
    pair = profile.compare(made_up_profile(scale=0.5, softmax="/head/renamed"))
    table = pair.table()
    assert table.loc["/body/dense/MatMul"].tolist() == pytest.approx([0.0045, 0.00225, -0.00225, 2])
    assert table.loc["/head/renamed"].isna().tolist() == [True, False, False, True]
    assert pair.table(by="op").loc["Softmax", "speedup"] == pytest.approx(2)
    assert pair.summary == "second is 2 times as fast as first: 5 ms against 10 ms."


def test_a_pair_keeps_the_notes_of_its_profiles(profile):
    noted = Profile(dataclasses.replace(profile.data, notes=("Mind.",)), profile.program)
    assert profile.compare(noted).notes == ["second: Mind."]


def test_a_difference_within_the_noise_is_not_a_result(profile):
    assert "within the noise" in profile.compare(made_up_profile(scale=1.02)).summary


def test_bad_arguments_are_named(profile):
    with pytest.raises(InputError, match="no grouping named 'module'"):
        profile.table(by="module")
    with pytest.raises(InputError, match="depth= goes with by='layer'"):
        profile.table(depth=1)
    with pytest.raises(InputError, match="another profile"):
        profile.compare("other.json")


def test_the_summary_says_plainly_that_nothing_was_rewritten():
    model = wb.parse("g (float[4] x) => (float[4] y) { y = Neg(x) }")
    summary = " ".join(model.profile(backend="onnxruntime", budget=0).summary)
    assert "ONNX Runtime fused no nodes and folded away none." in summary
