"""The call that runs several nodes as one kernel. Small ones never import Numba."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.backends.base import Member, Role
from workbench.backends.numpy.dispatch import fast_kernels
from workbench.backends.numpy.layout import Layout
from workbench.backends.numpy.roles import ROLES
from workbench.backends.numpy.thresholds import MANY_ELEMENTS, TESTS, is_wide_token
from workbench.ops.machinery import Array, Namespace


def fused_when_large(
    xp: Namespace, members: tuple[Member, ...], constant: Sequence[bool]
) -> Callable[..., Any]:
    """Like `dispatch.fast_when_large`, but it gives None where the members must run one by one."""
    variable = [slot for slot, is_constant in enumerate(constant) if not is_constant]
    # A product's result may be much larger than its operand.
    least = MANY_ELEMENTS // (8 if ROLES[members[0].kernel] is Role.PRODUCT else 1)
    is_large = TESTS[members[0].kernel] if least < MANY_ELEMENTS else None
    last: tuple[Any, Any] = (None, None)

    def kernel(*inputs: Array) -> tuple[Array] | None:
        nonlocal last
        for slot in variable:
            if inputs[slot].size >= least or is_wide_token(inputs[slot]):
                break
        else:
            return None
        layouts = [(x.shape, x.strides, x.dtype) if type(x) is np.ndarray else None for x in inputs]
        planned_layouts, call = last
        if layouts != planned_layouts:
            call = None if None in layouts else planned(inputs)
            last = layouts, call
        return call and (call(*inputs),)

    def planned(inputs: Sequence[Array]) -> Any:
        own = [None if value is None else inputs[value] for value in members[0].reads]
        if (is_large and not is_large(*own)) or not (kernels := fast_kernels()):
            return None
        layouts = map(Layout.of, inputs, constant)
        return kernels.plan_members(members, xp, kernels.TEAM.size, *layouts)

    return kernel
