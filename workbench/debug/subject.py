"""What is being debugged: a program and its inputs, both out of reach of later changes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from workbench import runtime
from workbench.backends import Backend
from workbench.errors import InputError, unknown_name
from workbench.ir import AttributeRef, Node, Program, Tensor, Value
from workbench.ir.schemas import attributes_with_defaults
from workbench.ops.namespace import Array
from workbench.runtime import Execution
from workbench.runtime.feeds import Inputs

T = TypeVar("T", Node, Value)


class _Weights:
    """Shared by all debuggers of one program."""

    def __init__(self) -> None:
        self.readers: set[Node] = set()
        self.buffers: dict[int, Array] = {}  # by id


class Subject:
    """A private copy of a program, with the state of a run before its first step."""

    def __init__(self, program: Program, inputs: Inputs, backend: str | Backend, seed: int) -> None:
        self.program, self._copies, self._originals = program.cache.get(
            "frozen", lambda: _freeze(program)
        )
        self._start = runtime.start(self.program, inputs, backend=backend, seed=seed)
        self.backend = self._start.backend
        self.feeds = self._start.frames[0].values
        self.feeds.update(
            {value: private_copy(self.backend, data) for value, data in self.feeds.items()}
        )
        self._inputs = {id(buffer_of(array)) for array in arrays_in(list(self.feeds.values()))}
        self._weights = self.program.cache.get("weights in use", _Weights)

    def start(self) -> Execution:
        return self._start.copy()

    def note_weights(self, nodes: Iterable[Node]) -> None:
        """Call with nodes that have run: a weight is read from its file only on first use."""
        for node in set(nodes) - self._weights.readers:
            for item in (*(value.tensor for value in node.operands), *node.attributes.values()):
                if isinstance(item, Tensor):
                    buffer = buffer_of(item.numpy())
                    self._weights.buffers[id(buffer)] = buffer
            self._weights.readers.add(node)

    def outlives_run(self, buffer: Array) -> bool:
        """Whether it is that of an input or of a weight that has been noted."""
        return id(buffer) in self._weights.buffers or id(buffer) in self._inputs

    def original(self, item: T) -> T:
        """The caller's node or value for one of ours."""
        return self._originals[item]  # type: ignore[no-any-return]

    def own(self, item: T) -> T:
        """Our node or value for one of the caller's."""
        if item in self._originals:
            return item
        if item not in self._copies:
            raise InputError(f"{item!r} was not in the model when the debugger started.")
        return self._copies[item]  # type: ignore[no-any-return]

    def values_named(self, name: str) -> list[Value]:
        """Branches and functions may each have a value of one name."""
        index = self.program.cache.get("values by name", lambda: _values_by_name(self.program))
        if name not in index:
            raise unknown_name("value", name, index)
        return index[name]

    def attributes(self, execution: Execution) -> dict[str, Any]:
        """Those of the next node, with its defaults and what its function's call gave."""
        given: dict[str, Any] = {}
        arguments: dict[str, Any] = {}
        for frame in execution.frames[: execution.depth + 1]:
            node = frame.step.node
            given = {
                name: arguments.get(item.name) if isinstance(item, AttributeRef) else item
                for name, item in node.attributes.items()
            }
            given = {name: item for name, item in given.items() if item is not None}
            if function := self.program.function_for(node):
                arguments = {**function.attributes, **given}
        defaults = attributes_with_defaults(node, self.program.opsets_of(frame.plan.graph))
        return {k: v for k, v in {**defaults, **given}.items() if not isinstance(v, AttributeRef)}


def arrays_in(data: Any) -> Iterator[Array]:
    """The arrays of a run-time value, which may be a sequence, a map or absent."""
    if isinstance(data, list | tuple):
        for item in data:
            yield from arrays_in(item)
    elif hasattr(data, "dtype"):
        yield data


def map_arrays(function: Callable[[Array], Array], data: Any) -> Any:
    """A run-time value like `data`, with `function(array)` for each array."""
    if isinstance(data, list):
        return [map_arrays(function, item) for item in data]
    return function(data) if hasattr(data, "dtype") else copy.deepcopy(data)


def private_copy(backend: Backend, data: Any) -> Any:
    """A copy on the same side and with the same layout, on which a kernel's last bit may depend."""

    def copied(array: Array) -> Array:
        backend.namespace_of(array).require_memory(array.shape, array.dtype)
        return array.copy(order="K")

    with backend.running():
        return map_arrays(copied, data)


def buffer_of(array: Array) -> Array:
    """The array that owns the memory which a view keeps alive."""
    owner = base = array
    while (base := getattr(base, "base", None)) is not None:
        if hasattr(base, "dtype"):  # `as_strided` puts an object of its own in the chain.
            owner = base
    return owner


def _freeze(program: Program) -> tuple[Program, dict[Any, Any], dict[Any, Any]]:
    copies: dict[Any, Any] = {}
    frozen = program.copy(copies)
    return frozen, copies, {twin: original for original, twin in copies.items()}


def _values_by_name(program: Program) -> dict[str, list[Value]]:
    index: dict[str, list[Value]] = {}
    for graph in (graph for top in program.top_graphs() for graph in top.walk()):
        for value in graph.values():
            index.setdefault(value.name, []).append(value)
    return index
