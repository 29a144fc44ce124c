"""What is being debugged: a program and its inputs, both out of reach of later changes."""

from collections.abc import Iterable
from typing import Any, TypeVar

from workbench import runtime
from workbench.backends import Backend
from workbench.errors import InputError
from workbench.ir import Node, Program, Tensor, Value, arrays_in, buffer_of, map_arrays
from workbench.ops.machinery import Array
from workbench.runtime import Execution
from workbench.runtime.inputs import Inputs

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

    def own(self, item: Node | Value) -> Any:
        """Our node or value for one of the caller's."""
        if item in self._originals:
            return item
        if item not in self._copies:
            raise InputError(f"{item!r} was not in the model when the debugger started.")
        return self._copies[item]


def private_copy(backend: Backend, data: Any) -> Any:
    """A copy on the same side and with the same layout, on which a kernel's last bit may depend."""

    def copied(array: Array) -> Array:
        backend.namespace_of(array).require_memory(array.shape, array.dtype)
        return array.copy(order="K")

    with backend.running():
        return map_arrays(copied, data)


def _freeze(program: Program) -> tuple[Program, dict[Any, Any], dict[Any, Any]]:
    copies: dict[Any, Any] = {}
    frozen = program.copy(copies)
    return frozen, copies, {twin: original for original, twin in copies.items()}
