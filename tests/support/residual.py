"""A small convolutional network, and ONNX Runtime's quantizers."""

import numpy as np
from onnxruntime import quantization

import workbench as wb


def residual_network():
    graph, rng = wb.Graph(), np.random.default_rng(0)

    def add(op_type, name, *inputs, **attributes):
        return graph.add_node(op_type, inputs, name=name, **attributes).outputs[0]

    def weight(name, *shape):
        return graph.add_initializer(name, rng.random(shape, dtype=np.float32))

    def conv(name, x):
        return add("Conv", name, x, weight(f"{name}.w", 32, 32, 3, 3), pads=[1] * 4)

    x = conv("stem", graph.add_input("x", "float32", (1, 32, 8, 8)))
    x = add("BatchNormalization", "norm", x, *(weight(name, 32) for name in "sbmv"))
    skip = add("Relu", "stem_relu", x)
    x = conv("second", add("Relu", "first_relu", conv("first", skip)))
    x = add("Relu", "sum_relu", add("Add", "sum", x, skip))
    x = add("MaxPool", "pool", x, kernel_shape=[2, 2], strides=[2, 2])
    graph.add_output(add("Flatten", "flat", x))
    return wb.Model(graph)


def quantized(model, folder, form="QDQ"):
    """`form` is "QDQ", "QOperator" or "dynamic"."""
    paths = folder / "float.onnx", folder / f"{form}.onnx"
    model.save(paths[0])

    class Reader(quantization.CalibrationDataReader):
        feeds = iter([model.sample_inputs()])

        def get_next(self):
            return next(self.feeds, None)

    unsigned = quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(*paths, weight_type=unsigned)
    else:
        options = {"quant_format": quantization.QuantFormat[form], "activation_type": unsigned}
        # With weights of 7 bits, ONNX Runtime's products saturate on no processor.
        quantization.quantize_static(*paths, Reader(), reduce_range=True, **options)
    return wb.load(paths[1])
