import numpy as np
import pytest

import workbench as wb
from tests.support.operands import floats, ints
from tests.support.oracle import assert_same, one_node, run_in_ort, run_node

EDITS = """
<ir_version: 8, opset_import: ["" : 18]>
edits (float[3] x, float[1] extra, int64 position) => (float[] inserted, float[] before) {
    items = SplitToSequence (x)
    longer = SequenceInsert (items, extra, position)
    shorter = SequenceErase (items)
    inserted = ConcatFromSequence <axis = 0> (longer)
    before = ConcatFromSequence <axis = 0> (items)
}
"""


def edit(position):
    feeds = {"x": floats(1, 2, 3), "extra": floats(9), "position": np.array(position, np.int64)}
    return wb.parse(EDITS).run(feeds)


@pytest.mark.parametrize("position", range(-3, 4))
def test_insertion_counts_as_a_list_does_and_leaves_its_input_alone(position):
    expected = [1, 2, 3]
    expected.insert(position, 9)
    results = edit(position)
    assert results["inserted"].tolist() == expected
    assert results["before"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("position", [-4, 4])
def test_a_position_out_of_range_is_named(position):
    with pytest.raises(wb.WorkbenchError, match=f"position {position}, .* of length 3"):
        edit(position)


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("split", [None, ints(1, 0, 4)])
def test_split_to_sequence_matches_onnxruntime(split, keepdims):
    x = np.arange(10, dtype=np.float32).reshape(2, 5)
    proto, feeds = one_node("SplitToSequence", [x, split], axis=-1, keepdims=keepdims)
    expected = run_in_ort(proto, feeds)["y0"]
    for pair in zip(wb.load(proto).run(feeds)["y0"], expected, strict=True):
        assert_same(*pair)


def test_a_scalar_split_leaves_the_last_piece_short_and_ignores_keepdims():
    pieces = run_node("SplitToSequence", [floats(1, 2, 3), np.int64(2)], keepdims=0)
    assert [piece.tolist() for piece in pieces] == [[1, 2], [3]]


def test_reading_an_empty_optional_is_an_error():
    model = wb.parse("""
        <ir_version: 8, opset_import: ["" : 18]>
        read (optional(float[1]) x) => (float[1] y) { y = OptionalGetElement (x) }""")
    with pytest.raises(wb.WorkbenchError, match="optional that is empty"):
        model.run({"x": None})
