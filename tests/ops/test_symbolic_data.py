"""The analyzer moves symbolic sizes through the kernels, as elements of object arrays."""

import numpy as np
import sympy

from tests.support.operands import ints
from workbench.ops import binary, indexing, layout, shapes, slicing
from workbench.ops.machinery import Namespace

XP = Namespace()
BATCH, LENGTH = sympy.symbols("batch length", positive=True, integer=True)
SIZES = np.array([BATCH, LENGTH, 64], object)


def test_one_size_stays_an_array():
    picked = indexing.gather(XP, SIZES, np.array(-2), axis=0)
    assert (picked.shape, picked.item()) == ((), LENGTH)
    vector = shapes.unsqueeze(XP, picked, axes=[0])
    assert vector.tolist() == [LENGTH]
    assert shapes.squeeze(XP, vector, axes=None).shape == ()


def test_symbolic_and_plain_sizes_mix():
    leading = slicing.slice_tensor(XP, SIZES, starts=[0], ends=[-1])
    target = layout.concat(XP, leading, ints(-1), axis=0)
    assert target.tolist() == [BATCH, LENGTH, -1]
    chosen = binary.where(XP, np.array([False, False, True]), ints(1), target)
    assert binary.multiply(XP, chosen, ints(2)).tolist() == [2 * BATCH, 2 * LENGTH, 2]
