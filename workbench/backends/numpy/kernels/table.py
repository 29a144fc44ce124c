"""Which planner stands in for which portable kernel, and what planners share."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.backends.numpy.layout import FLOAT32, Layout, dense
from workbench.backends.numpy.loops import LoopUnavailable
from workbench.backends.numpy.loops.launch import Call
from workbench.backends.numpy.loops.processor import FLOATS
from workbench.ops.machinery import Array, HostArray, K, Kernel, Namespace

INT8, UINT8 = np.dtype(np.int8), np.dtype(np.uint8)
BYTES = frozenset([INT8, UINT8])

PLANNERS: dict[Kernel, Callable[..., Call | None]] = {}


def plans(portable: Kernel) -> Callable[[K], K]:
    """Register a function of the portable kernel's arguments, with a `Layout` for each array.

    It returns a function of the arrays alone. Either may give None, which leaves the node to the
    portable kernel. They do so for whatever is unusual or invalid, so errors are worded once.
    """

    def register(planner: K) -> K:
        PLANNERS[portable] = planner
        return planner

    return register


@functools.lru_cache(maxsize=2048)
def plan(portable: Kernel, xp: Namespace, threads: int, *layouts: Any, **settings: Any) -> Any:
    """Nodes that are alike share a plan. `threads` decides how a product is cut into tasks."""
    try:
        return PLANNERS[portable](xp, *layouts, **settings)
    except LoopUnavailable:
        return None


def are_floats(first: Layout, *others: Layout | None) -> bool:
    """Whether the operands that are given share a float type that loops can read."""
    return first.dtype in FLOATS and all(x is None or x.dtype == first.dtype for x in others)


def number(value: Any) -> HostArray:
    return np.array(value, FLOAT32)


def by_value(planner: Callable[..., Call | None], *numbers: Layout | None) -> Call | None:
    """For a plan that depends on the single numbers after the first operand, which it takes in."""

    @functools.lru_cache(maxsize=8)
    def planned(*texts: str | None) -> Call | None:
        return planner(*[None if text is None else float(text) for text in texts])

    def run(x: Array, *given: Array) -> Array:
        call = planned(
            *[None if item is None else Layout.of(item, True).constant for item in given]
        )
        return call and call(x)

    are_known = all(x is None or x.constant for x in numbers)
    return planned(*[x and x.constant for x in numbers]) if are_known else run


def on_dense(call: Call, *layouts: Layout | None) -> Call:
    """Adapt a call that needs its operands in C order."""
    if all(x is None or x.is_dense for x in layouts):
        return call
    return lambda *inputs: call(*[dense(x) for x in inputs if x is not None])


def on_dense_float32(xp: Namespace, call: Call, first: Layout, *others: Layout | None) -> Call:
    """Adapt a call that also needs float32. The result has the type of the first operand."""
    if first.dtype == FLOAT32:
        return on_dense(call, first, *others)

    def widened(*inputs: Array) -> Array:
        return xp.cast(call(*[dense(xp.widen(x)) for x in inputs if x is not None]), first.dtype)

    return widened
