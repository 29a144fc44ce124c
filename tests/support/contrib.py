"""One node of ONNX Runtime's own operators, on our kernels and on its own."""

from unittest import mock

import numpy as np

import workbench as wb
from tests.support.oracle import assert_same, one_node, run_in_ort
from workbench.backends import onnxruntime


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def codes(*shape, dtype="uint8", seed=0):
    limits = np.iinfo(dtype)
    rng = np.random.default_rng([seed, *shape])
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def contrib_node(op_type, inputs, *, domain="com.microsoft", attributes=None, **settings):
    """As `one_node`. `attributes` is for one whose name that function takes for itself."""
    proto, feeds = one_node(op_type, inputs, domain=domain, **settings)
    proto.opset_import.add(domain="com.microsoft", version=1)
    for name, setting in (attributes or {}).items():
        proto.graph.node[0].attribute.add(name=name, i=setting, type="INT")
    return proto, feeds


def without_onnxruntime():
    return mock.patch.object(onnxruntime, "is_installed", return_value=False)


def assert_agrees(op_type, inputs, *, rtol=1e-4, atol=1e-5, **settings):
    """Our kernel, on the host and on a device, and our analysis give what ONNX Runtime does.

    A few requantized bytes may be one step apart: near a tie, the order of the operations decides.
    """
    from tests.support.strict_device import StrictBackend  # It skips the test without CuPy.

    proto, feeds = contrib_node(op_type, inputs, **settings)
    expected, model, device = run_in_ort(proto, feeds), wb.load(proto), StrictBackend()
    with without_onnxruntime():
        report, runs = model.analyze(feeds), [model.run(feeds)]
        waits = device.waits
        runs.append(model.run(feeds, backend=device))
    assert device.waits - waits <= len(expected) + 1  # the outputs, and the checks of indices
    assert report.unknowns == ()
    for name, wanted in expected.items():
        assert report.types[model.graph.value(name)] == wb.ir.TensorType(wanted.dtype, wanted.shape)
        for actual in (run[name] for run in runs):
            if wanted.dtype.itemsize == 1:
                assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
                np.testing.assert_allclose(actual.astype(int), wanted.astype(int), 0, atol=1)
                assert np.mean(actual != wanted) < 0.01
            else:
                assert_same(actual, wanted, rtol=rtol, atol=atol)
