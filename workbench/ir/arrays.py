"""The arrays in a run-time value, which may also be a sequence, a map or absent."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

from workbench.ir.sequences import Listed


def arrays_in(data: Any) -> Iterator[Any]:
    if isinstance(data, Listed | tuple):
        for item in data:
            yield from arrays_in(item)
    elif hasattr(data, "dtype"):
        yield data


def map_arrays(function: Callable[[Any], Any], data: Any) -> Any:
    """A value like `data`, with `function(array)` for each array and a list for a sequence."""
    if isinstance(data, Listed):
        return [map_arrays(function, item) for item in data]
    return function(data) if hasattr(data, "dtype") else copy.deepcopy(data)


def buffer_of(array: Any) -> Any:
    """The array that owns the memory which a view keeps alive."""
    owner = base = array
    while (base := getattr(base, "base", None)) is not None:
        if hasattr(base, "dtype"):  # `as_strided` puts an object of its own in the chain.
            owner = base
    return owner
