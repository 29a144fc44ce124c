"""Plan several nodes as one kernel, out of the plans that they have alone."""

import functools
from collections.abc import Sequence

from workbench.backends.base import Member, Role
from workbench.backends.numpy.kernels.table import plan
from workbench.backends.numpy.layout import Layout
from workbench.backends.numpy.loops import LoopUnavailable, chains
from workbench.backends.numpy.loops.launch import Call, Launch
from workbench.backends.numpy.roles import EXACT, ROLES
from workbench.backends.numpy.thresholds import TESTS
from workbench.ops.machinery import Namespace


@functools.lru_cache(maxsize=1024)
def plan_members(
    members: tuple[Member, ...], xp: Namespace, threads: int, *inputs: Layout
) -> Call | None:
    """A call that gives the last member's result, or None if the bits could differ from theirs."""
    layouts, launches = list(inputs), []
    for kernel, reads, settings in members:
        operands = [None if value is None else layouts[value] for value in reads]
        if kernel not in EXACT and not TESTS[kernel](*operands):
            return None
        # A separate node keeps its operands' order in memory, and later sums follow that.
        if ROLES[kernel] is not Role.PRODUCT and not all(x.is_in_c_order for x in operands if x):
            return None
        launch = plan(kernel, xp, threads, *operands, **dict(settings))
        if not isinstance(launch, Launch):
            return None
        if ROLES[kernel] is Role.ROWS and len(launch.shape) != layouts[reads[0] or 0].ndim:
            return None
        launches.append(launch)
        layouts.append(Layout.dense(launch.shape, launch.dtype))
    stages = [
        chains.Stage(launch, _given(member, launch), ROLES[member.kernel] is Role.ROWS)
        for member, launch in zip(members, launches, strict=True)
    ]
    try:
        if ROLES[members[0].kernel] is Role.PRODUCT:
            return _after_product(layouts[: len(inputs) + 1], stages)
        return chains.plan(inputs, stages)
    except LoopUnavailable:
        return None


def _given(member: Member, launch: Launch) -> Sequence[int]:
    """A planner may have taken in the last operands, such as an exponent, as numbers."""
    return [value for value in member.reads if value is not None][: launch.operand_count]


def _after_product(layouts: Sequence[Layout], stages: Sequence[chains.Stage]) -> Call | None:
    """The product's own operands are no part of the chain, and need not broadcast with it."""
    head, *rest = stages
    product = len(layouts) - 1
    read = sorted({value for stage in rest for value in stage.reads if value < product})
    numbers = {old: new for new, old in enumerate([*read, *range(product, product + len(stages))])}
    rest = [stage._replace(reads=[numbers[value] for value in stage.reads]) for stage in rest]
    launch = chains.plan_after(head.launch, [layouts[value] for value in (*read, product)], rest)
    order = [*head.reads, *read]
    return launch and (lambda *inputs: launch(*[inputs[value] for value in order]))
