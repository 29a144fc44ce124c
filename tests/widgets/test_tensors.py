"""The Python side of the tensor inspector."""

import base64
import json

import numpy as np
import pytest

from tests.support.strict_device import StrictBackend
from workbench.widgets.tensors import TensorPanel

MASKED, NAN = 252, 255


def ask(widget, action, **arguments):
    replies = []
    widget.send = replies.append
    widget._handle_custom_msg({"id": 1, "action": action, "arguments": arguments}, [])
    return replies.pop()["result"]


def use_card(panel, action, card, **arguments):
    ask(panel, action, version=panel._content["version"], card=card, **arguments)
    return panel._content


def levels(cells):
    codes = np.frombuffer(base64.b64decode(cells["levels"]), np.uint8)
    return codes.reshape(cells["size"])


def shown(*tensors, linked=False, **options):
    panel = TensorPanel(linked=linked)
    roles = ("reference", "other", "difference")
    panel.inspect([(role, "x", x) for role, x in zip(roles, tensors, strict=False)], **options)
    return panel


def only_card(x, **options):
    return shown(x, **options)._content["cards"][0]


def test_a_large_tensor_is_sent_small_and_keeps_its_lone_nan_and_outlier():
    x = np.ones((2, 1000, 2000), np.float32)
    x[1, 999, 5], x[1, 500, 1999] = np.nan, -50
    panel = TensorPanel()
    panel.inspect([("input", "x", x)])
    content = use_card(panel, "turn", 0, rows=1, columns=2, index=[1, 0, 0])
    assert len(json.dumps(content, allow_nan=False)) < 20_000
    cells = levels(content["cards"][0]["map"])
    (nan,), (outlier,) = np.argwhere(cells == 255).tolist(), np.argwhere(cells == 0).tolist()
    picks = [use_card(panel, "pick", 0, row=r, column=c)["remark"] for r, c in (nan, outlier)]
    assert picks == ["x[1,999,5] = NaN", "x[1,500,1999] = -50"]


def test_a_long_row_is_a_curve_that_reaches_both_ends_of_every_cell():
    sound = np.tile(np.float32([2, -1, 0, 0]), 400_000).reshape(1, 1, -1)
    sound[..., :5000] = np.nan
    curve = only_card(sound)["curve"]
    assert curve == {"range": [-1, 2], "spans": [None] + [[0, 1000]] * 319}
    assert only_card(np.full(100, np.inf))["curve"] is None
    assert only_card(np.ones(100))["curve"]["spans"] == [[500, 500]] * 100


def test_a_click_on_the_peak_of_negative_logits_picks_the_peak():
    logits = np.full(3200, -10.0)
    logits[1234] = -1
    assert use_card(shown(logits), "pick", 0, row=0, column=123)["remark"] == "x[1234] = -1"


def test_a_wide_table_has_the_same_decimals_throughout():
    x = np.float32([[-0.04581, 1.524, 0, 0.001, np.nan, 2, -0.668]] * 2)
    assert only_card(x)["numbers"][1] == ["-0.05", "1.52", "0", "0.00", "NaN", "2.00", "-0.67"]
    assert only_card(x / 100)["numbers"][1][1] == "0.0152"


def test_any_two_axes_can_be_the_rows_and_columns():
    x, panel = np.arange(24).reshape(2, 3, 4), TensorPanel()
    panel.inspect([("input", "x", x)])
    (card,) = use_card(panel, "turn", 0, rows=2, columns=0, index=[0, 1, 0])["cards"]
    assert card["numbers"] == x[:, 1].T.astype(str).tolist()
    use_card(panel, "turn", 0, rows=2, columns=2, index=[0, 0, 0])
    assert "two axes" in panel.error


def test_linked_tensors_turn_and_are_picked_together():
    x, panel = np.arange(8).reshape(2, 2, 2), TensorPanel(linked=True)
    panel.inspect([("left", "x", x), ("right", "x", -x)])
    use_card(panel, "turn", 0, rows=1, columns=2, index=[1, 0, 0])
    remark = use_card(panel, "pick", 1, row=0, column=1)["remark"]
    assert remark == "left[1,0,1] = 5 · right = -5"


def test_values_that_are_no_plain_tensors_are_shown():
    panel = TensorPanel()
    values = [[np.array(True)], None, np.zeros((0, 3)), np.array(["a", "b"], object), {"k": 1.0}]
    panel.inspect([("input", "v", value) for value in values])
    assert [(card["type"], card.get("numbers")) for card in panel._content["cards"]] == [
        ("sequence<bool[...]>", None),
        ("bool[]", [["True"]]),
        ("nothing", None),
        ("float64[0,3]", None),
        ("string[2]", [["'a'", "'b'"]]),
        ("map<?, ?>", None),
    ]


def test_it_opens_on_the_nan_and_its_count_leads_to_each_in_turn():
    x = np.ones((1, 1024, 20, 20), np.float32)
    x[0, 700, 3, 4] = x[0, 900, 0, 1] = np.nan
    panel = shown(x)
    (card,) = panel._content["cards"]
    assert (card["plane"]["index"][1], card["marked"]) == (700, [(3, 4)])
    assert np.argwhere(levels(card["gallery"]) == NAN)[:, 0].tolist() == [700, 900]
    remarks = [use_card(panel, "find", 0, figure="NaN")["remark"] for _ in range(2)]
    assert remarks == ["x[0,900,0,1] = NaN", "x[0,700,3,4] = NaN"]


def test_every_card_of_a_comparison_opens_on_the_largest_difference():
    a, difference = np.ones((8, 20, 20)), np.zeros((8, 20, 20))
    difference[2, 0, 0], difference[5, 6, 7] = 1, -2
    content = shown(a, a + difference, difference, linked=True)._content
    assert [card["plane"]["index"][0] for card in content["cards"]] == [5, 5, 5]
    values = "reference[5,6,7] = 1 · other = -1 · difference = -2"
    assert content["remark"] == f"Largest difference: {values}"


@pytest.mark.parametrize(
    ("dtype", "level"), [("f4", -1e4), ("f4", -1e9), ("f4", -3.4028235e38), ("f2", -65504)]
)
def test_a_mask_stays_out_of_the_scale_and_the_statistics(dtype, level):
    scores = np.linspace(-2, 4, 2 * 40 * 40).reshape(2, 40, 40).astype(dtype)
    scores[:, :, 30:] = level
    card = only_card(scores)
    assert card["map"]["reach"] == pytest.approx(2)
    assert (levels(card["map"]) == MASKED).tolist() == [[False] * 30 + [True] * 10] * 40
    assert [card["figures"][name] for name in ("min", "Inf", "masked")] == ["-2", "0", "800"]


@pytest.mark.parametrize("x", [[1.0, -7.3e20], [1.0, -3e3, -1e4], [1.0, 1e4, -1e4]])
def test_large_activations_are_no_mask(x):
    assert "masked" not in only_card(np.array(x))["figures"]


def test_a_card_is_the_same_for_a_tensor_on_a_device():
    x, device = np.linspace(0, 1, 3 * 20 * 20, dtype=np.float32).reshape(3, 20, 20), StrictBackend()
    x[:, :, 15:] = -1e9
    for x[2, 1, 1] in (0.5, np.nan):  # an image, then a heat map
        assert only_card(device.upload(x), backend=device) == only_card(x)


def test_heads_turn_together_in_tensors_of_other_shapes():
    panel = shown(np.ones((1, 4, 20, 20)), np.ones((1, 4, 20, 8)), np.ones((1, 5, 20, 20)))
    content = use_card(panel, "turn", 0, rows=2, columns=3, index=[0, 3, 0, 0])
    assert [card["plane"]["index"][1] for card in content["cards"]] == [3, 3, 0]


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_an_image_has_its_own_colours_with_channels_first_or_last(axes):
    pixels = np.random.default_rng(0).integers(0, 200, (20, 30, 3), np.uint8)
    image = only_card(pixels.transpose(axes)[None])["image"]
    assert (image["size"], base64.b64decode(image["levels"])) == ((20, 30), pixels.tobytes())


def test_token_ids_are_numbers_and_each_can_be_picked():
    panel = shown(np.arange(1000, 1128)[None])
    assert panel._content["cards"][0]["numbers"] == [[str(n) for n in range(1000, 1128)]]
    assert use_card(panel, "pick", 0, row=0, column=127)["remark"] == "x[0,127] = 1127"


def test_axes_take_the_labels_that_fit_them():
    labels = {-2: ["a", "b"], -1: ["c", "d", "e"], 0: ["too few"]}
    panel = shown(np.ones((4, 2, 3)), labels=lambda name, shape: labels)
    content = use_card(panel, "pick", 0, row=1, column=2)
    assert content["cards"][0]["labels"]["columns"] == ["c", "d", "e"]
    assert content["remark"] == "x[0,1,2] (b, e) = 1"
