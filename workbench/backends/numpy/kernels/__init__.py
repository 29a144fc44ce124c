"""The planners of fast kernels. Importing them imports Numba, so only a large input does it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.backends.numpy.kernels import elementwise, images, products, quantization, rows
from workbench.backends.numpy.kernels import decoding, recurrent, vision
from workbench.backends.numpy.kernels.chains import plan_members
from workbench.backends.numpy.kernels.table import plan
from workbench.backends.numpy.layout import Layout
from workbench.backends.numpy.loops.launch import Call
from workbench.backends.numpy.loops.processor import IS_COMPILED
from workbench.backends.numpy.loops.team import TEAM
from workbench.ops.machinery import Array, Kernel, Namespace


def call_for(
    portable: Kernel, xp: Namespace, inputs: Sequence[Array], settings: Mapping[str, Any]
) -> Call | None:
    """What can stand in for a portable kernel, for all inputs that are laid out like these."""
    if any(x is not None and type(x) is not np.ndarray for x in inputs):
        return None  # Loops read the array object itself, so a NumPy scalar would crash them.
    layouts = [None if x is None else Layout.of(x) for x in inputs]
    frozen = {key: tuple(item) if type(item) is list else item for key, item in settings.items()}
    call: Call | None = plan(portable, xp, TEAM.size, *layouts, **frozen)
    return call
