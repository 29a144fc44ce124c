import numpy as np
import pytest

import workbench as wb
from tests.support.rounding import model_of, pair

WEIGHTS = "float coarse = {2.6}, uint8 z = {0}, int64[2] sizes = {4, 1}"
HEAD = "[boxes] b = Abs(x) [scores] s = Abs(p) [join] c = Concat<axis=1>(b, s)"
INPUTS = "float[1,4,N] x, float[1,1,N] p"


def detections(count=50, seed=0):
    rng = np.random.default_rng(seed)
    boxes, scores = rng.uniform(8, 640, (1, 4, count)), rng.uniform(0.01, 0.9, (1, 1, count))
    boxes[0, 0, 0], boxes[0, 1, 0], scores[0, 0, :2] = 8, 640, (0.01, 0.9)[:count]
    return {"x": boxes.astype(np.float32), "p": scores.astype(np.float32)}


def compared(head, tail, feed, inputs=INPUTS, outputs="float[A,B,C] y", **options):
    """The other model rounds `c` before the tail reads it."""
    bodies = head + tail.format("c"), head + pair("c", "d") + tail.format("d")
    return wb.compare(
        *(model_of(body, WEIGHTS, inputs, outputs) for body in bodies), feed, **options
    )


@pytest.mark.parametrize("options", [{}, {"rtol": 0.05}, {"effects": True}])
def test_scores_that_share_a_scale_with_boxes_are_found(options):
    diff = compared(HEAD, " y = Transpose<perm=[0,2,1]>({})", detections(), **options)
    assert diff.table().local_error["join"] < 0.003
    assert (diff.agrees, diff.worst.name, diff.table().status["join"]) == (False, "join", "cause")
    reason = "ruins channel 4 of axis 1: off by 100%, with values from 0.01 to 0.9 "
    reason += "where the rest has 8 to 640"
    assert diff.table().note["join"] == reason
    assert f"Concat 'join' {reason}." in diff.verdict
    assert "but by 100% in channel 4 of axis 2" in diff.verdict


def test_a_ruined_channel_ranks_above_a_larger_error_of_a_whole_tensor():
    model = model_of(f"{HEAD} y = Neg(c)", WEIGHTS, INPUTS, "float[A,B,C] y")
    body = HEAD.replace("b = Abs(x)", "b = Mul(x, more)") + pair("c", "d") + "y = Neg(d)"
    other = model_of(body, WEIGHTS + ", float more = {1.02}", INPUTS, "float[A,B,C] y")
    for effects in (False, True):
        table = wb.compare(model, other, detections(), effects=effects).table()
        assert list(table.index[:2]) == ["join", "boxes"]


def test_the_ranges_cover_all_feeds_whatever_their_sizes():
    feeds = [detections(count, seed=count) for count in (2, 30, 7)]
    feeds[2]["p"][0, 0, 3] = 1.2
    assert "from 0.01 to 1.2 where" in compared(HEAD, " y = Neg({})", feeds).verdict


@pytest.mark.parametrize(
    ("tail", "outputs"),
    [
        (" y = Neg({})", "float[A,B,C] y"),
        (" y, score = Split<axis=1>({}, sizes)", "float[A,B,C] y, float[A,1,C] score"),
    ],
)
def test_it_is_found_without_a_concat_when_an_output_suffers(tail, outputs):
    feed = {"x": np.concatenate(list(detections().values()), 1)}
    diff = compared("[head] c = Abs(x)", tail, feed, "float[1,5,N] x", outputs)
    assert "Abs 'head' ruins channel 4 of axis 1" in diff.verdict


def test_a_faint_channel_that_no_output_depends_on_is_no_finding():
    feed = {"x": np.concatenate(list(detections().values()), 1)}
    diff = compared("c = Abs(x)", " y = ReduceSum({})", feed, "float[1,5,N] x")
    assert "channel" not in str(diff)


def test_a_single_number_near_zero_is_no_channel():
    feed = {"x": np.float32([[[300, 0.1, 400, 500, 600]]])}
    assert "channel" not in str(compared("c = Abs(x)", " y = Neg({})", feed, "float[1,1,5] x"))


def test_an_absolute_tolerance_that_allows_it_is_obeyed():
    assert compared(HEAD, " y = Neg({})", detections(), rtol=0, atol=2).agrees
