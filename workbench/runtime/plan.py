"""A plan: a graph's nodes in order, each bound to the function that computes it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.backends import Backend
from workbench.ir import Graph, Node, Value
from workbench.ir.attributes import resolve_attributes


@dataclass(slots=True, eq=False)
class Step:
    """One node, ready to run. It has either a `call` or a `control`."""

    node: Node
    label: str
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value | None, ...]
    call: Callable[..., Any] | None = None  # takes the inputs, and `rng=` when `random`
    control: Control | None = None
    runs_on: str = "numpy"  # a backend's name; 'onnxruntime' marks a foreign operator
    random: bool = False
    frees: tuple[Value, ...] = ()  # the values that no later step reads
    folded_before: int = 0  # its index in the debugger's plan, less its index in this one
    shortcut: Shortcut | None = None


@dataclass(slots=True, eq=False)
class Shortcut(Step):
    """One call in place of consecutive steps. If it gives None or fails, they run one by one."""

    members: Sequence[Step] = ()

    @classmethod
    def over(
        cls, members: Sequence[Step], inputs: Sequence[Value], call: Callable[..., Any]
    ) -> Shortcut:
        """`call` gives what `outliving(members)` lists."""
        first, made = members[0], {value for step in members for value in step.outputs}
        frees = tuple(value for step in members for value in step.frees if value not in made)
        return cls(
            first.node,
            first.label,
            tuple(inputs),
            outliving(members),
            call,
            runs_on=first.runs_on,
            frees=frees,
            members=members,
        )


def outliving(steps: Sequence[Step]) -> tuple[Value, ...]:
    """The results that are still needed after the last of these steps."""
    freed = {value for step in steps for value in step.frees}
    return tuple(value for step in steps for value in step.node.results if value not in freed)


class Constants(dict[Value | None, Any]):
    """The arrays of initializers, read on first use, and of values that were folded.

    They stay on the host. A device keeps its own copy of each one that it has read.
    """

    def __init__(self, host: Backend) -> None:
        super().__init__({None: None})
        self._host = host

    def __missing__(self, value: Value) -> Any:
        if value.tensor is None:
            raise KeyError(value)
        array = self[value] = value.tensor.numpy()
        self._host.xp.mark_constant(array)
        return array


@dataclass(eq=False)
class Plan:
    """How to run one graph. It holds no state of any run, so threads may share it."""

    graph: Graph
    backend: Backend
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    steps: list[Step]
    constants: Constants
    arguments: Mapping[str, Any]  # the attributes of the function call that it runs within
    folded: tuple[Node, ...] = ()  # computed once, when the plan was built
    device_inputs: frozenset[Value] = frozenset()  # uploaded when a run starts

    def walk(self, start: int = 0) -> list[Plan]:
        """This plan, and all that its steps from `start` on may enter, each once."""
        plans, seen = [self], {self}
        for plan in plans:
            for step in plan.steps[start if plan is self else 0 :]:
                if step.control is not None:
                    plans += [body for body in step.control.plans if body not in seen]
                    seen.update(step.control.plans)
        return plans

    def is_fixed(self, value: Value | None) -> bool:
        """Whether it is absent, a weight or folded, and so the same in every run."""
        return value is None or value.is_constant or value in self.constants

    def attributes(self, node: Node) -> dict[str, Any]:
        """Those of one of its nodes, with references to the call's resolved."""
        return resolve_attributes(node, self.arguments)


class Enter(NamedTuple):
    """Run `plan` on `arguments` in a new frame."""

    plan: Plan
    arguments: Sequence[Any]


class Control(ABC):
    """A node that runs other graphs: If, Loop, Scan, SequenceMap or a function call."""

    repeats = False  # Its frames are numbered in paths: loop[3].

    @property
    @abstractmethod
    def plans(self) -> Sequence[Plan]:
        """Every plan that it may enter."""

    @abstractmethod
    def advance(
        self,
        inputs: Sequence[Any],
        finished: int,
        results: Sequence[Any],
        collected: Sequence[tuple[Any, ...]],
    ) -> Enter | list[Any]:
        """The next frame to enter, or else the node's outputs. It changes nothing.

        `finished` frames have run so far. `results` are the outputs of the last, and `collected`
        has what `collect` kept from each.
        """

    def collect(self, results: Sequence[Any]) -> tuple[Any, ...]:
        """The part of a frame's outputs that is needed when all frames have run."""
        return ()
