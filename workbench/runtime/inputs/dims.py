"""The named dimensions of a model's inputs, and what a caller says they are."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias, TypeGuard

from workbench.errors import InputError, unknown_name, warn
from workbench.ir import Dim, Graph, Shape, Value
from workbench.runtime.inputs.decoders import decoder_ports
from workbench.runtime.inputs.formulas import Formula, parse_formula

Dims: TypeAlias = Mapping[str, int]
Shapes: TypeAlias = Mapping[str, Sequence[int]]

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


def derived_dims(graph: Graph) -> dict[str, Formula]:
    """The input dimensions that follow from others, by their names or as a decoder's mask does."""
    names, derived = input_dims(graph), {}
    for name in names:
        formula = parse_formula(name)
        if formula and (set(formula.terms) <= set(names) or not formula.may_be_name):
            derived[name] = formula
    ports = decoder_ports(graph)
    if ports and ports.mask and ports.mask.shape and ports.past_axis:
        cache, axis = ports.past_axis
        past, total = dim_name((cache.shape or ())[axis]), dim_name(ports.mask.shape[-1])
        new = ports.new_dim if is_static(ports.new_dim) else dim_name(ports.new_dim)
        if past and new and total and total not in (past, new) and not {past, new} & set(derived):
            derived[total] = Formula.sum_of(past, new)
    return derived


def input_sizes(graph: Graph, dims: Dims | None, shapes: Shapes | None) -> dict[str, int]:
    """The size of each name that `dims` and `shapes` settle, or that follows from those."""
    return _settle(graph, dims, shapes)[0]


def input_shapes(
    graph: Graph, dims: Dims | None = None, shapes: Shapes | None = None
) -> dict[Value, Shape | None]:
    """Each input's shape with all that `dims` and `shapes` settle filled in.

    A whole shape also binds the names in it for the other inputs. Misspelt names and
    contradictions are errors.
    """
    sizes, given = _settle(graph, dims, shapes)

    def filled(dim: Dim) -> Dim:
        name = dim_name(dim)
        return (dim if is_static(dim) else None) if name is None else sizes.get(name, name)

    return {
        value: given.get(value, None if value.shape is None else tuple(map(filled, value.shape)))
        for value in graph.inputs
    }


def follow_formulas(derived: Mapping[str, Formula], sizes: dict[str, int]) -> None:
    """Add to `sizes` each derived dimension whose terms are known, and each last missing term."""
    count = -1
    while count < (count := len(sizes)):
        for name, formula in derived.items():
            missing = [term for term in (name, *formula.terms) if term not in sizes]
            if missing == [name]:
                size = formula.size_at(sizes)
            elif len(missing) == 1:
                size = formula.solve(missing[0], sizes[name], sizes)
            else:
                continue
            if size is not None:
                sizes[missing[0]] = size


def warn_of_mismatch(graph: Graph, dims: Dims | None) -> None:
    """No error, since a cache that is allocated ahead is longer than its mask."""
    sizes = input_sizes(graph, dims, None)
    for name, formula in derived_dims(graph).items():
        known = {term: sizes[term] for term in formula.terms if term in sizes}
        is_complete = len(known) == len(formula.terms)
        is_due = name in sizes and len(known) >= len(formula.terms) - 1 and len(known) > 0
        if is_due and not (is_complete and formula.size_at(known) == sizes[name]):
            terms = " and ".join(f"{term}={size}" for term, size in known.items())
            warn(
                f"{name}={sizes[name]} does not fit {terms}: it is {formula}. "
                "Leave it out, and it follows from them."
            )


def _settle(
    graph: Graph, dims: Dims | None, shapes: Shapes | None
) -> tuple[dict[str, int], dict[Value, tuple[int, ...]]]:
    for given_sizes, example in ((dims, "dims={'batch': 1}"), (shapes, "shapes={'x': (1, 3)}")):
        if not isinstance(given_sizes, Mapping | None):
            raise InputError(f"Give sizes by name, as in {example}, not {given_sizes!r}.")
    names, inputs = input_dims(graph), {value.name: value for value in graph.inputs}
    derived = derived_dims(graph)
    terms = {term for formula in derived.values() for term in formula.terms}
    chosen: dict[str, int] = {}
    for name, size in (dims or {}).items():
        if name not in names and name not in terms:
            raise unknown_name("input dimension", name, names)
        chosen[name] = _checked_size(name, size)
    given, sizes = {}, dict(chosen)
    for name, shape in (shapes or {}).items():
        if name not in inputs:
            raise unknown_name("input", name, inputs)
        if not hasattr(shape, "__iter__"):
            raise InputError(f"The shape of {name!r} must be a tuple of sizes, not {shape!r}.")
        given[inputs[name]] = whole = tuple(_checked_size(name, size) for size in shape)
        for dim, size in _named_sizes(inputs[name], whole, chosen):
            # A file may use one name for several sizes, and an empty cache tells the least.
            sizes[dim] = sizes.get(dim) or size
    follow_formulas(derived, sizes)
    return sizes, given


def _checked_size(name: str, size: Any) -> int:
    if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 0:
        raise InputError(f"The size for {name!r} must be a whole number from 0 up, not {size!r}.")
    return int(size)


def _named_sizes(value: Value, shape: tuple[int, ...], dims: Dims) -> Iterator[tuple[str, int]]:
    declared = shape if value.shape is None else value.shape
    mismatch = f"{value.name!r} cannot have shape {shape}: the model declares {value.type}"
    if len(declared) != len(shape):
        raise InputError(f"{mismatch}.")
    for size, dim in zip(shape, declared, strict=True):
        if is_static(dim) and size != dim:
            raise InputError(f"{mismatch}.")
        if (name := dim_name(dim)) is not None:
            if size and dims.get(name, size) != size:
                raise InputError(f"{mismatch}, and {name} is {dims[name]}.")
            yield name, size
