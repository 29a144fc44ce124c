"""Small models with a known weak spot, and the tools that make narrow forms of them."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization as q

import workbench as wb

WIDTH, DEPTH = 32, 5
WEAK = "/layer2/MatMul"


def perceptron(outlier=200.0, opset=17):
    """Layers of MatMul, Add and Relu. The weight of `WEAK` has a row that is large and unused.

    That row reads a unit which is always 0, so it harms nothing until it sets the weight's scale.
    """
    rng, graph = np.random.default_rng(0), wb.Graph("perceptron")
    value = graph.add_input("x", "float32", ("N", WIDTH))
    for index in range(DEPTH):
        weight = rng.standard_normal((WIDTH, WIDTH)) * (2 / WIDTH) ** 0.5
        bias = rng.standard_normal(WIDTH) / 10
        if index == 1:
            weight[:, 0], bias[0] = 0, -0.1
        if index == 2 and outlier:
            weight[0] = outlier
        steps = [("MatMul", weight), ("Add", bias), ("Relu", None)]
        for op, data in steps[: 2 if index == DEPTH - 1 else 3]:
            name = f"/layer{index}/{op}"
            stored = [] if data is None else [np.float32(data)]
            operands = [value, *(graph.add_initializer(f"{name}.weight", x) for x in stored)]
            (value,) = graph.add_node(op, operands, name=name, outputs=[f"{name}_out"]).outputs
    value.name, value.type = "y", graph.inputs[0].type
    graph.add_output(value)
    return wb.Model(graph, opset=opset)


def feeds_for(model, count=8, first=0, rows=8):
    dims = dict.fromkeys(model.dims, rows)
    return [model.sample_inputs(dims, seed=seed) for seed in range(first, first + count)]


def _through_files(model, tool):
    logging.disable(logging.WARNING)  # It advises pre-processing.
    try:
        with tempfile.TemporaryDirectory() as folder:
            model.save(source := Path(folder, "float.onnx"))
            tool(source, target := Path(folder, "narrow.onnx"))
            return wb.load(onnx.load(target))
    finally:
        logging.disable(logging.NOTSET)


def static(model, feeds, form="QDQ", activations="QUInt8", **options):
    """By default weights have 7 bits, with which no processor's int8 products saturate."""
    pending = iter(feeds)

    class Reader(q.CalibrationDataReader):
        def get_next(self):
            return next(pending, None)

    options |= {"quant_format": q.QuantFormat[form], "activation_type": q.QuantType[activations]}
    options.setdefault("reduce_range", True)
    return _through_files(model, lambda *paths: q.quantize_static(*paths, Reader(), **options))


def dynamic(model, **options):
    options.setdefault("reduce_range", True)
    return _through_files(model, lambda *paths: q.quantize_dynamic(*paths, **options))


def four_bit(model, form="QOperator", **options):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    def tool(source, target):
        quantizer = MatMulNBitsQuantizer(
            onnx.load(source), block_size=16, quant_format=q.QuantFormat[form], **options
        )
        quantizer.process()
        quantizer.model.save_model_to_file(str(target))

    return _through_files(model, tool)


def foreign_float16(model, **options):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    return wb.load(convert_float_to_float16(model.to_onnx(), **options))


def run_alone(model, feeds, check=True):
    """Each feed's outputs from ONNX Runtime. Some tools leave their nodes unsorted: no `check`."""
    proto = model.to_onnx()
    if check:
        onnx.checker.check_model(proto, full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return [session.run(None, feed) for feed in feeds]


def pooled_error(expected, actual):
    """The relative L2 error of the worst output, of lists of each feed's outputs."""
    columns = (
        [
            np.concatenate([np.float64(x).ravel() for x in output])
            for output in zip(*runs, strict=True)
        ]
        for runs in (expected, actual)
    )
    return max(np.linalg.norm(b - a) / np.linalg.norm(a) for a, b in zip(*columns, strict=True))


def error_in_onnxruntime(reference, model, feeds):
    return pooled_error(run_alone(reference, feeds), run_alone(model, feeds))
