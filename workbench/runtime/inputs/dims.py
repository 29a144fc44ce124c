"""The named dimensions of a model's inputs, and what a caller says they are."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypeGuard

from workbench.errors import InputError, unknown_name
from workbench.ir import Dim, Graph, Shape, Value

_PLACEHOLDERS = frozenset({"", "?", "*", "-1", "None", "none", "unk", "dynamic"})


def is_static(dim: Dim) -> TypeGuard[int]:
    """Some exporters write -1 for an unknown size."""
    return isinstance(dim, int) and dim >= 0


def dim_name(dim: Dim) -> str | None:
    """The name of a symbolic dimension. Placeholders such as '?' name nothing."""
    return dim if isinstance(dim, str) and dim not in _PLACEHOLDERS else None


def input_dims(graph: Graph) -> list[str]:
    """The dimension names of the inputs, in order of appearance."""
    names = (dim_name(dim) for value in graph.inputs for dim in value.shape or ())
    return list(dict.fromkeys(filter(None, names)))


def input_shapes(
    graph: Graph,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> dict[Value, Shape | None]:
    """Each input's shape with all that `dims` and `shapes` settle filled in.

    A whole shape also binds the names in it for the other inputs. Misspelt names and
    contradictions are errors.
    """
    for given_sizes, example in ((dims, "dims={'batch': 1}"), (shapes, "shapes={'x': (1, 3)}")):
        if not isinstance(given_sizes, Mapping | None):
            raise InputError(f"Give sizes by name, as in {example}, not {given_sizes!r}.")
    names, inputs = input_dims(graph), {value.name: value for value in graph.inputs}
    sizes: dict[str, int] = {}
    for name, size in (dims or {}).items():
        if name not in names:
            raise unknown_name("input dimension", name, names)
        sizes[name] = _checked_size(name, size)
    given = {}
    for name, shape in (shapes or {}).items():
        if name not in inputs:
            raise unknown_name("input", name, inputs)
        if not hasattr(shape, "__iter__"):
            raise InputError(f"The shape of {name!r} must be a tuple of sizes, not {shape!r}.")
        given[name] = tuple(_checked_size(name, size) for size in shape)
        _bind(inputs[name], given[name], sizes)

    def filled(dim: Dim) -> Dim:
        name = dim_name(dim)
        return (dim if is_static(dim) else None) if name is None else _size_of(name, sizes)

    return {
        value: given.get(name, None if value.shape is None else tuple(map(filled, value.shape)))
        for name, value in inputs.items()
    }


def dim_terms(name: str) -> list[int | str]:
    """Decoders name a dimension by a sum, such as 'past_sequence_length + 1'.

    Digits alone, as in '2', are a name like any other: a run may give it any size.
    """
    terms = [term.strip() for term in name.split("+")]
    named = [term for term in terms if not term.isdecimal()]
    if not named or not all(term.isidentifier() for term in named):
        return [name]
    return [int(term) if term.isdecimal() else term for term in terms]


def _size_of(name: str, sizes: Mapping[Any, int]) -> int | str:
    terms: list[Any] = [sizes.get(term, term) for term in dim_terms(name)]
    return sizes.get(name, sum(terms) if all(isinstance(term, int) for term in terms) else name)


def _checked_size(name: str, size: Any) -> int:
    if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 0:
        raise InputError(f"The size for {name!r} must be a whole number from 0 up, not {size!r}.")
    return int(size)


def _bind(value: Value, shape: tuple[int, ...], sizes: dict[str, int]) -> None:
    declared = shape if value.shape is None else value.shape
    mismatch = f"{value.name!r} cannot have shape {shape}: the model declares {value.type}"
    if len(declared) != len(shape):
        raise InputError(f"{mismatch}.")
    for size, dim in zip(shape, declared, strict=True):
        if is_static(dim) and size != dim:
            raise InputError(f"{mismatch}.")
        if (name := dim_name(dim)) is not None and sizes.setdefault(name, size) != size:
            raise InputError(f"{mismatch}, and {name} is {sizes[name]}.")
