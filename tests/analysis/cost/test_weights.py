import numpy as np
import pytest

import workbench as wb


def test_packed_weights_count_as_the_parameters_that_they_stand_for():
    """An embedding of 5 × 48 that is tied to the last layer, and a bias."""
    graph = wb.Graph()
    ids = graph.add_input("ids", "int64", (3,))
    arrays = np.zeros((5, 3, 8), "u1"), np.ones((5, 3), "f"), np.ones((5, 2), "u1"), np.ones(5, "f")
    packed, scales, zero_points, bias = map(graph.add_initializer, "wszb", arrays)
    (table,) = graph.add_node("Flatten", [packed]).outputs
    settings = {"domain": "com.microsoft", "attributes": {"block_size": 16}}
    (x,) = graph.add_node("GatherBlockQuantized", [table, ids, scales], **settings).outputs
    settings["attributes"] |= {"K": 48, "N": 5}
    inputs = [x, packed, scales, zero_points, None, bias]
    graph.set_outputs(graph.add_node("MatMulNBits", inputs, **settings).outputs)
    report = wb.Model(graph).analyze()
    assert (report.parameters, report.macs, report.unknowns) == (5 * 48 + 5, 3 * 48 * 5, ())
    assert report.weight_bytes == sum(array.nbytes for array in arrays)
    row = 24 + 3 * 4  # bytes of codes and of scales
    assert report.total("GatherBlockQuantized").bytes_read == 3 * (row + 8)
    assert report.table()["parameters"].sum() == report.parameters


@pytest.mark.parametrize(("condition", "taken"), [(True, "first"), (False, "second")])
def test_a_weight_of_both_branches_is_counted_in_the_one_that_runs(condition, taken):
    model = wb.parse("""
        g (float[2] x, bool c) => (float[2] y) <float[2] w = {1, 2}> {
            y = If(c) <
                then_branch = a () => (float[2] p) { [first] p = Mul(x, w) },
                else_branch = b () => (float[2] q) { [second] q = Add(x, w) }>
        }""")
    report = model.analyze({"x": np.ones(2, "f"), "c": np.array(condition)})
    assert report.total(taken).parameters == report.parameters == 2
