"""What a source of values has seen in one run. It needs no PyTorch."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from workbench.ir import Value
from workbench.ops.machinery import HostArray


@dataclass(eq=False)
class Call:
    """One call of a module. `inputs` and `outputs` are places in `Recording.tensors`."""

    name: str
    kind: str = ""  # its class
    source: str = ""  # the file and line of its `forward`
    is_leaf: bool = False
    is_training: bool = False
    weights: dict[str, HostArray] = field(default_factory=dict)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    decision: str = ""  # the line where its own code read a tensor's data in Python
    measurement: str = ""  # and where it read a tensor's size

    @property
    def is_batch_norm(self) -> bool:
        return "running_var" in self.weights

    def __str__(self) -> str:
        name = repr(self.name) if self.name else "the top module"
        return f"{name} ({self.kind}, {self.source})" if self.kind else name


@dataclass(eq=False)
class Observed:
    """A tensor, with the call whose own code made it and the earlier ones that it came from."""

    data: HostArray
    maker: Call | None = None
    parents: Collection[int] = ()
    value: Value | None = None  # where the caller has named it


@dataclass(eq=False)
class Recording:
    """`tensors` are in the order in which they were made. `outputs` are places among them."""

    tensors: list[Observed] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    outputs: list[int] | None = None  # None where it is not known which they are

    def ancestors(self, places: Collection[int]) -> set[int]:
        """With the places themselves."""
        found = set(places)
        for place in reversed(range(max(places, default=-1) + 1)):
            if place in found:
                found.update(self.tensors[place].parents)
        return found
