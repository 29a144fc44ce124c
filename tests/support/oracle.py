"""ONNX Runtime, with its optimizations off, as the source of expected values."""

import numpy as np
import onnx
from onnx import helper

import workbench as wb


def one_node(op_type, inputs, *, opset=21, outputs=1, **attributes):
    """A `ModelProto` of one node, and its feeds. An input of None is skipped."""
    names = ["" if x is None else f"x{slot}" for slot, x in enumerate(inputs)]
    feeds = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    results = [f"y{slot}" for slot in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, name="node", **attributes)],
        op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results],
    )
    opsets = [helper.make_opsetid("", opset)]
    ir_version = max(7, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version), feeds


def run_in_ort(proto, feeds):
    """The outputs by name."""
    import onnxruntime  # A server with a GPU need not have it.

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(
        proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in proto.graph.output]
    return dict(zip(names, session.run(names, feeds), strict=True))


def run_node(op_type, inputs, **settings):
    """Our own result of one node: an array, or a list when there are several."""
    proto, feeds = one_node(op_type, inputs, **settings)
    results = list(wb.load(proto).run(feeds).values())
    return results[0] if len(results) == 1 else results


def assert_same(actual, expected, *, rtol=1e-4, atol=1e-5):
    """The same dtype and shape; floats within the tolerance, all else exactly."""
    assert isinstance(actual, np.ndarray)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if "float" in expected.dtype.name:
        wide = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(*wide, rtol=rtol, atol=atol)
    else:
        np.testing.assert_array_equal(actual, expected)


def assert_matches_ort(op_type, inputs, *, rtol=1e-4, atol=1e-5, **settings):
    proto, feeds = one_node(op_type, inputs, **settings)
    expected, actual = run_in_ort(proto, feeds), wb.load(proto).run(feeds)
    for name in expected:
        assert_same(actual[name], expected[name], rtol=rtol, atol=atol)


def relative_error(actual, expected):
    """The L2 norm of the difference over that of `expected`."""
    difference = actual.astype(np.float64) - expected
    return np.linalg.norm(difference) / np.linalg.norm(expected.astype(np.float64))
