"""Bring together the steps that one call can stand in for: shape arithmetic, and fused kernels.

A step only ever moves forward, to a place where its inputs exist. So no input lives longer.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from workbench.backends.base import Role
from workbench.ir import Value
from workbench.runtime.plan import Plan, Step

_MOST_FUSED = 16
_REACH = 256  # steps. A mask that is made from shapes much too early would only take up memory.


def regroup(plan: Plan, shapes: Collection[Step], roles: Mapping[Step, Role]) -> list[list[Step]]:
    """Reorder the plan, and return its groups of several steps, which are now consecutive."""
    numbers = {step: index + step.folded_before for index, step in enumerate(plan.steps)}
    groups = list(_Grouper(plan, shapes, roles))
    plan.steps = [step for group in groups for step in group]
    for index, step in enumerate(plan.steps):
        step.folded_before = numbers[step] - index
    return [group for group in groups if len(group) > 1]


class _Grouper:
    def __init__(self, plan: Plan, shapes: Collection[Step], roles: Mapping[Step, Role]) -> None:
        self._steps, self._shapes, self._roles = plan.steps, shapes, roles
        self._wanted = set(plan.outputs)
        self._index = {step: index for index, step in enumerate(plan.steps)}
        self._readers: dict[Value, list[Step]] = defaultdict(list)
        self._unmade: dict[Value | None, Step] = {}
        for step in plan.steps:
            self._unmade.update(dict.fromkeys(step.node.results, step))
            for value in dict.fromkeys(step.node.operands):
                self._readers[value].append(step)
        self._placed: set[Step] = set()
        self._horizon = 0

    def __iter__(self) -> Iterator[list[Step]]:
        # A step's number in an error counts the turns of the loops before it, so none is passed.
        barriers = [len(self._steps), *(i for s, i in reversed(self._index.items()) if s.control)]
        for index, step in enumerate(self._steps):
            if index > barriers[-1]:
                barriers.pop()
            if step in self._placed:
                continue
            self._horizon = min(barriers[-1], index + _REACH)
            if step in self._shapes:
                yield self._arithmetic_from(step)
            else:
                group = self._kernel_from(step) if step in self._roles else [step]
                yield [self._place(member) for member in group]

    def _place(self, step: Step) -> Step:
        self._placed.add(step)
        for value in step.node.results:
            del self._unmade[value]
        return step

    def _arithmetic_from(self, first: Step) -> list[Step]:
        """All that follows from its result, and from the shape of the tensor that it reads."""
        group, waiting = [], [self._index[first]]
        sources = [value for value in first.node.operands[:1] if value.producer]
        while waiting:
            step = self._steps[heapq.heappop(waiting)]
            if step in self._placed or any(value in self._unmade for value in step.inputs):
                continue
            group.append(self._place(step))
            for value in (*sources, *step.node.results):
                for reader in self._readers[value][:_REACH]:
                    if reader in self._shapes and self._index[reader] < self._horizon:
                        heapq.heappush(waiting, self._index[reader])
            sources = []
        return group

    def _kernel_from(self, first: Step) -> list[Step]:
        """The longest run of readers after which only one of their results is needed."""
        # A product's task has only a part of each row.
        is_product = self._roles[first] is Role.PRODUCT
        allowed = {Role.ELEMENTS} if is_product else {Role.ELEMENTS, Role.ROWS}
        group, closed = [first], 1
        unread = set(self._readers_of(first))
        while unread and group[-1].outputs[0] not in self._wanted:
            count = len(group)
            if not self._extend(group, min(unread, key=self._index.__getitem__), allowed):
                break
            if any(step.outputs[0] in self._wanted for step in group[count:-1]):
                break
            if not self._readers_of(group[-1]) and group[-1].outputs[0] not in self._wanted:
                break  # A kernel has one result, to which all its nodes lead.
            unread.update(reader for step in group[count:-1] for reader in self._readers_of(step))
            unread.difference_update(group)
            closed = closed if unread else len(group)
            unread.update(self._readers_of(group[-1]))
        return group[:closed]

    def _readers_of(self, step: Step) -> list[Step]:
        """One more than can be fused is enough to tell that the value must be made."""
        return self._readers[step.node.results[0]][: _MOST_FUSED + 1]

    def _extend(self, group: list[Step], step: Step, allowed: set[Role], depth: int = 0) -> bool:
        """Add the step, after those that make what else it reads."""
        is_near = self._index[step] < self._horizon and len(group) + depth < _MOST_FUSED
        if not is_near or self._roles.get(step) not in allowed:
            return False
        for value in step.inputs:
            maker = self._unmade.get(value)
            if maker and maker not in group and not self._extend(group, maker, allowed, depth + 1):
                return False
        group.append(step)
        return True
