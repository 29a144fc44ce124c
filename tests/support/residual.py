"""A small convolutional network, and its quantized forms."""

import numpy as np
from onnxruntime.quantization import QuantType

import workbench as wb
from tests.support.narrowing import dynamic, static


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


def quantized(model, form="QDQ"):
    """`form` is "QDQ", "QOperator" or "dynamic"."""
    if form == "dynamic":
        return dynamic(model, weight_type=QuantType.QUInt8, reduce_range=False)
    return static(model, [model.sample_inputs()], form)
