import itertools

import pytest

from tests.support.contrib import assert_agrees, normal

FLAGS = ("transA", "transBatchA", "transB", "transBatchB")


def stored(rows, columns, transposed, batch_transposed):
    first, last = (columns, rows) if transposed else (rows, columns)
    return normal(first, 2, 3, last) if batch_transposed else normal(2, 3, first, last)


@pytest.mark.parametrize("flags", list(itertools.product([0, 1], repeat=4)))
def test_matmul_transposes(flags):
    inputs = [stored(4, 5, *flags[:2]), stored(5, 6, *flags[2:])]
    assert_agrees("FusedMatMul", inputs, alpha=0.5, **dict(zip(FLAGS, flags, strict=True)))


@pytest.mark.parametrize("shapes", [[(5,), (6, 5)], [(2, 4, 5), (5,)], [(2, 1, 4, 5), (3, 6, 5)]])
def test_matmul_of_vectors_and_with_broadcasting(shapes):
    assert_agrees("FusedMatMul", [normal(*shape) for shape in shapes], transB=1)


ACTIVATIONS = {"Relu": [], "Tanh": [], "Sigmoid": [], "LeakyRelu": [0.2], "HardSigmoid": [0.3, 0.4]}


@pytest.mark.parametrize(("activation", "parameters"), ACTIVATIONS.items())
def test_gemm(activation, parameters):
    named = dict(zip(("activation_alpha", "activation_beta"), parameters, strict=False))
    inputs = [normal(5, 4), normal(6, 5), normal(6)]
    assert_agrees("FusedGemm", inputs, transA=1, transB=1, beta=0.5, activation=activation, **named)


@pytest.mark.parametrize(("activation", "parameters"), {**ACTIVATIONS, "Clip": [0.0, 1.5]}.items())
def test_conv(activation, parameters):
    inputs = [normal(1, 4, 6, 6), normal(6, 2, 3, 3), normal(6), normal(1, 6, 3, 3)]
    settings = {"activation_params": parameters} if parameters else {}
    settings |= {"group": 2, "pads": [1] * 4, "strides": [2, 2]}
    assert_agrees("FusedConv", inputs, activation=activation, **settings)
