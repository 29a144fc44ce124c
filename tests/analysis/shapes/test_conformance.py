"""Over ONNX's node cases, nothing that the analyzer claims of a shape is wrong."""

import numpy as np
import pytest

import workbench as wb
from tests.support.real_shapes import assert_never_wrong, real_types
from workbench.doctor import conformance
from workbench.ir import TensorType

# Expanded cases are large and much alike, so a sample stands for them.
EXPANDED_STRIDE = 25


@pytest.fixture(scope="module")
def runs():
    found = []
    for index, case in enumerate(conformance.default_domain_cases()):
        if "expanded" in case.name and index % EXPANDED_STRIDE:
            continue
        model = wb.load(case.model)
        inputs = map(conformance._as_data, case.data_sets[0][0])
        feeds = {value.name: x for value, x in zip(model.graph.inputs, inputs, strict=False)}
        try:
            found.append((model, feeds, real_types(model, feeds)))
        except wb.WorkbenchError:
            continue  # The operators' own tests answer for that.
    assert len(found) > 1000
    return found


def test_real_inputs_settle_every_shape(runs):
    for model, feeds, real in runs:
        report = model.analyze(feeds)
        assert_never_wrong(report, real)
        for value in real:
            assert value.graph is not model.graph or report.certainty(value) == "exact"


def test_formulas_give_the_shapes_of_the_run(runs):
    settled = 0
    for original, feeds, real in runs[::3]:
        twins = {}
        model = wb.Model(original.program.copy(twins))
        dims = name_dimensions(model.graph, feeds)
        report = model.analyze()
        assert_never_wrong(report, {twins[value]: types for value, types in real.items()}, dims)
        settled += not report.unknowns
    assert settled > 0.8 * len(runs[::3])


def name_dimensions(graph, feeds):
    """Name each size after its number, and make constants of axes and other settings."""
    dims = {}
    for slot, value in enumerate(graph.inputs):
        data = feeds.get(value.name)
        if not isinstance(data, np.ndarray) or not isinstance(value.type, TensorType):
            continue
        if slot and data.ndim <= 1 and data.size <= 16:
            value.tensor = data
            graph.remove_input(value)
        else:
            value.type = TensorType(value.dtype, tuple(f"d{n}" if n > 1 else n for n in data.shape))
            dims.update({f"d{size}": size for size in data.shape})
    return dims
