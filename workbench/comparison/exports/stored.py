"""Values that were recorded elsewhere, such as in another framework or on a device."""

import os
from collections.abc import Mapping
from typing import Any

from workbench.backends import get_backend
from workbench.comparison.alignment import is_computed
from workbench.comparison.exports.recording import Call, Observed, Recording
from workbench.errors import InputError, listing, unknown_name
from workbench.ir import Program, ordering, required_inputs
from workbench.ops.machinery import HostArray
from workbench.runtime.inputs import by_name
from workbench.runtime.inputs.files import read_inputs
from workbench.structure import names_in
from workbench.tensors import is_numeric


class StoredSource:
    """Each key counts as a module. Keys that name no value must be in the order of the run."""

    name, framework = "the recorded values", "recorded"

    def __init__(self, stored: Any, program: Program, mapping: Mapping[str, str | None]) -> None:
        if isinstance(stored, str | os.PathLike):
            stored = read_inputs(program.graph, stored)
        if not isinstance(stored, Mapping):
            raise InputError(
                "Recorded values need names. Save them with numpy.savez(path, name=x)."
            )
        for key in mapping.keys() - stored.keys():
            raise unknown_name("recorded value", key, stored)
        self._graph = program.graph
        own = {value.name: value for value in program.graph.values()}
        self._inputs = {key: x for key, x in stored.items() if key in own and own[key].is_input}
        values = {key: own.get(key) for key in stored if mapping.get(key, key) is not None}
        values |= {k: names_in(program).value(name) for k, name in mapping.items() if name}
        kept = [(key, v) for key, v in values.items() if v is None or is_computed(v)]
        if all(value for _, value in kept):
            nodes = ordering(program.graph).nodes
            turns = {v: turn for turn, node in enumerate(nodes) for v in node.outputs}
            kept.sort(key=lambda item: turns.get(item[1], 0))
        self._entries = [(str(key), _array(key, stored[key]), value) for key, value in kept]

    def feeds(self, inputs: Any) -> list[Mapping[str, Any]]:
        names = [value.name for value in required_inputs(self._graph)]
        if inputs is None and not self._inputs.keys() >= set(names):
            raise InputError(
                f"Give the inputs on which the values were recorded ({listing(names)}), "
                "as inputs= or among the values."
            )
        return [self._inputs if inputs is None else by_name(self._graph, inputs)]

    def record(self, feed: Mapping[str, Any]) -> Recording:
        recording = Recording()
        for place, (key, data, value) in enumerate(self._entries):
            call = Call(key, outputs=[place])
            recording.calls.append(call)
            recording.tensors.append(Observed(data, call, range(place)[-1:], value))
        return recording


def _array(key: str, data: Any) -> HostArray:
    try:
        array: HostArray = get_backend("numpy").as_array(data)
    except (ValueError, TypeError, RuntimeError, BufferError) as error:
        raise InputError(
            f"The recorded value {key!r} cannot be read as an array: {error}"
        ) from None
    if not is_numeric(array):
        raise InputError(f"The recorded value {key!r} is no array of numbers.")
    return array
