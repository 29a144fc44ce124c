"""The model under check, with the inputs that its experiments start from."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from workbench import runtime
from workbench.analysis.fitting import sample_inputs
from workbench.ir import Node, Program, Value, required_inputs
from workbench.runtime.inputs import (
    Inputs,
    check_feeds,
    dim_name,
    free_dims,
    shapes_of,
)

Feed: TypeAlias = dict[str, Any]


class Unchecked(Exception):
    """A check cannot be made. The message says why, without a full stop."""


class Subject:
    """`fixed` has the dimensions that work at one size only, so that the other checks can run."""

    def __init__(self, program: Program, inputs: Inputs) -> None:
        self.program, self.inputs = program, required_inputs(program.graph)
        self.fixed: dict[str, int] = {}
        self.given: Feed | None = None
        if inputs is not None:
            self.given = {v.name: data for v, data in check_feeds(program.graph, inputs).items()}

    @functools.cached_property
    def dims(self) -> list[str]:
        """Those that can be chosen, and do not follow from others."""
        return [name for name in free_dims(self.program) if name.isidentifier()]

    def feed(self, dims: Mapping[str, int] | None = None, seed: int = 0) -> Feed:
        """Samples of the caller's sizes but for `dims`. The caller's own data where it fits."""
        sizes = {**self.sizes_in(self.given or {}), **self.fixed, **(dims or {})}
        own = shapes_of(self.given or {})
        named = {v.name for v in self.inputs if any(map(dim_name, v.shape or ()))}
        shapes = {name: shape for name, shape in own.items() if name not in named}
        feed = sample_inputs(self.program, sizes, shapes, seed)
        fitting = (name for name, shape in shapes_of(feed).items() if own.get(name) == shape)
        return feed | {name: self.given[name] for name in fitting if self.given and not seed}

    def sizes_in(self, feed: Feed) -> dict[str, int]:
        shapes = shapes_of(feed)
        return {
            str(dim): size
            for value in self.inputs
            for dim, size in zip(value.shape or (), shapes.get(value.name, ()), strict=False)
            if dim in self.dims
        }

    def first_where(
        self, feeds: list[Feed], outputs: list[Value], holds: Callable[..., bool]
    ) -> Node | None:
        """The first node on the way to `outputs` with a result whose forms satisfy `holds`."""
        for steps in zip(*(self._results(feed, outputs) for feed in feeds), strict=True):
            if any(map(holds, *(results for _, results in steps))):
                node: Node = steps[0][0]
                return node
        return None

    def _results(self, feed: Feed, outputs: list[Value]) -> Iterator[tuple[Node, list[Any]]]:
        """Of the main graph's nodes, since runs on other inputs may take other branches."""
        execution = runtime.start(self.program, feed, outputs=[value.name for value in outputs])
        seen: list[tuple[Node, list[Any]]] = []

        def observe(step: runtime.Step, inputs: Any, results: Any) -> None:
            if results is not None and step.node.graph is self.program.graph:
                seen.append((step.node, results))

        while not execution.done:
            execution.advance(1, observe)
            while seen:
                yield seen.pop()
