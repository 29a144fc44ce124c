"""Hold a report against what the executor really does."""

import numpy as np

from workbench import runtime


def real_types(model, feeds):
    """Every (dtype, shape) that each tensor takes in a run, in bodies too."""
    seen = {}

    def observe(step, inputs, outputs):
        for value, data in zip(step.outputs, outputs or (), strict=False):
            if value is not None and isinstance(data, np.ndarray):
                seen.setdefault(value, set()).add((data.dtype, data.shape))

    runtime.start(model.program, feeds).advance(observe=observe)
    return seen


def at(size, dims):
    """A number or a formula, with `dims` put in."""
    return size if size is None or isinstance(size, int) else size.subs(dims)


def assert_never_wrong(report, real, dims=None):
    """Whatever the report claims of a tensor held in every run of its node."""
    for value, types in real.items():
        claimed = report.shape(value)
        for dtype, shape in types:
            where = f"{value.producer} gives {dtype}{shape}, but {report.explain(value)}"
            claimed_dtype = getattr(report.types.get(value), "dtype", None)
            assert claimed_dtype is None or claimed_dtype == dtype, where
            if claimed is not None:
                assert len(claimed) == len(shape), where
                pairs = zip(claimed, shape, strict=True)
                assert all(a is None or at(a, dims or {}) == b for a, b in pairs), where


def assert_exact(report, real, dims=None):
    assert report.unknowns == ()
    assert [value.name for value in real if report.certainty(value) != "exact"] == []
    assert_never_wrong(report, real, dims)


def real_live_bytes(model, feeds):
    """The bytes in the executor's main frame after each node, before anything is freed."""
    execution = runtime.start(model.program, feeds)
    live = []

    def observe(step, inputs, outputs):
        held = execution.frames[0].values.items()
        is_constant = {v: v.producer and v.producer.op_type == "Constant" for v, _ in held}
        live.append(sum(data.nbytes for value, data in held if not is_constant[value]))

    execution.advance(observe=observe)
    return live
