"""Read `inputs=` as a stream of feeds, whether it is one or many."""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from workbench.errors import InputError
from workbench.ir import Graph, OptionalType, SequenceType, required_inputs
from workbench.runtime.inputs.feeds import Inputs, by_name
from workbench.runtime.inputs.files import feeds_in


def read_feeds(graph: Graph, inputs: Inputs | Iterable[Inputs]) -> Iterator[dict[str, Any]]:
    """Each feed is a copy: a loader may fill the same buffer again for the next one."""
    for number, item in enumerate(_items(graph, inputs)):
        if item is None and required_inputs(graph):
            raise InputError(f"Feed {number} is None. Give a dictionary of inputs by name.")
        yield {name: _copied(data) for name, data in by_name(graph, item).items()}


def hold_feeds(graph: Graph, inputs: Inputs | Iterable[Inputs]) -> list[Inputs]:
    """For reading several times. A list's feeds are not copied, and its files stay on disk."""
    items = _items(graph, inputs)
    return list(items if isinstance(items, list | tuple) else read_feeds(graph, items))


def count_feeds(graph: Graph, inputs: Inputs | Iterable[Inputs]) -> int | None:
    """None for a stream that does not tell."""
    return operator.length_hint(_items(graph, inputs)) or None


def _items(graph: Graph, inputs: Inputs | Iterable[Inputs]) -> Iterable[Inputs]:
    return feeds_in(inputs) or (inputs if is_stream(graph, inputs) else [inputs])


def is_stream(graph: Graph, inputs: Inputs | Iterable[Inputs]) -> bool:
    """A list of numbers is one feed, and so is a list of arrays for an input that takes one."""
    if _is_named(inputs) or _is_array(inputs) or not isinstance(inputs, Iterable):
        return bool(feeds_in(inputs))
    if not isinstance(inputs, list | tuple) or not inputs:
        return True
    types = [value.type for value in required_inputs(graph)]
    if len(types) == 1 and isinstance(types[0], SequenceType | OptionalType):
        return _is_named(inputs[0])
    return _is_path(inputs[0]) or isinstance(inputs[0], Mapping) or _is_array(inputs[0])


def _is_path(item: object) -> bool:
    """As opposed to a text that is itself an input."""
    if isinstance(item, str):
        return item.endswith((".npz", ".npy", ".pb")) or os.path.isdir(item)
    return isinstance(item, os.PathLike)


def _is_named(inputs: object) -> bool:
    return isinstance(inputs, Mapping | str | os.PathLike)


def _is_array(data: object) -> bool:
    return bool(getattr(data, "ndim", 0)) or hasattr(data, "__dlpack__")


def _copied(data: Any) -> Any:
    if isinstance(data, list):
        return [_copied(item) for item in data]
    copy = getattr(data, "copy", None) or getattr(data, "clone", None)
    return copy() if copy else data
