import numpy as np
import pytest

import workbench as wb
from workbench import runtime


@pytest.fixture
def model():
    return wb.parse("""<ir_version: 10, opset_import: ["" : 21]>
        sizes (float[N,M] x, int64[2] extra) => (int64[2] doubled, int64[2] grown) {
            shape = Shape(x)
            doubled = Add(shape, shape)
            grown = Add(shape, extra)
        }""")


def inputs(*shape):
    return {"x": np.zeros(shape, np.float32), "extra": np.array([10, 20])}


def test_the_same_shape_gives_the_same_array_without_computing_it(model):
    def doubled():
        execution = runtime.start(model.program, inputs(2, 3), fold=True)
        execution.advance()
        return execution.outputs()[0]

    assert doubled() is doubled()


def test_results_follow_the_shape(model):
    for rows, columns in ((2, 3), (2, 3), (3, 2), (2, 3)):
        assert model.run(inputs(rows, columns))["doubled"].tolist() == [2 * rows, 2 * columns]


def test_writing_to_an_input_or_a_result_spoils_no_later_run(model):
    given = inputs(2, 3)
    model.run(given)["doubled"][:] = 0
    given["extra"][:] = 1
    results = model.run(given)
    assert (results["doubled"].tolist(), results["grown"].tolist()) == ([4, 6], [3, 4])
