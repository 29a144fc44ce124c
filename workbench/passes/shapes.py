"""The shapes that a pass may rely on, and those that it leaves declared."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from workbench.analysis import infer_types
from workbench.analysis.shapes.facts import Fact
from workbench.analysis.shapes.inference import infer
from workbench.ir import Dim, OptionalType, Program, SequenceType, TensorType, Value, ValueType

Types = Mapping[Value, ValueType]
_CONTAINERS = (SequenceType, OptionalType)


def proven_types(program: Program, *, trust_names: bool = True) -> Types:
    """The types that follow from those of the inputs. In a function, what all its calls share.

    Declared shapes are not trusted, for exporters leave those of their example input. Neither
    are the contents of initializers that a run may override. Runtimes do not hold inputs to
    what the names of their dimensions imply, as in ['n', 'n'] or 'past + 1'. Without
    `trust_names`, each open dimension is therefore a size of its own.
    """
    twins: dict[Any, Any] = {}
    bare = _with_open_inputs(program, twins, trust_names)
    for graph in bare.graphs():
        for value in graph.values():
            is_given = value.tensor is not None or (graph is bare.graph and value.is_input)
            if not is_given and value.type is not None:
                value.type = without_shape(value.type)
    types = infer_types(bare)
    return {value: types[twin] for value, twin in twins.items() if twin in types}


def facts_of_any_run(program: Program) -> dict[Value, Fact]:
    """With the data that sizes and constants settle. What rests on a declaration has a `gap`."""
    twins: dict[Any, Any] = {}
    facts = infer(_with_open_inputs(program, twins, trust_names=False), None, None, None).facts
    return {value: facts[twin] for value, twin in twins.items() if twin in facts}


def _with_open_inputs(program: Program, twins: dict[Any, Any], trust_names: bool) -> Program:
    copy = program.copy(twins)
    for value in copy.graph.inputs:
        if value.tensor is not None:
            copy.graph.remove_initializer(value)
        if not trust_names:
            value.type = _without_names(value.type)
    return copy


def without_shape(type: ValueType | None) -> ValueType | None:
    if isinstance(type, _CONTAINERS):
        return dataclasses.replace(type, element=without_shape(type.element))
    return dataclasses.replace(type, shape=None) if isinstance(type, TensorType) else type


def _without_names(type: ValueType | None) -> ValueType | None:
    if not isinstance(type, TensorType) or type.shape is None:
        return type
    shape = tuple(dim if isinstance(dim, int) else None for dim in type.shape)
    return dataclasses.replace(type, shape=shape)


def merged(found: ValueType | None, declared: ValueType | None) -> ValueType | None:
    """What inference found, with its gaps filled from the declaration."""
    if isinstance(found, OptionalType) != isinstance(declared, OptionalType):
        return declared or found  # ONNX lets a Loop turn an optional into its content.
    if isinstance(found, _CONTAINERS) and isinstance(declared, _CONTAINERS):
        return dataclasses.replace(found, element=merged(found.element, declared.element))
    if not isinstance(found, TensorType) or not isinstance(declared, TensorType):
        return found or declared
    shape = declared.shape if found.shape is None else found.shape
    if shape is not None and declared.shape is not None and len(shape) == len(declared.shape):
        shape = tuple(map(_merged_dim, shape, declared.shape))
    return TensorType(declared.dtype if found.dtype is None else found.dtype, shape, found.sparse)


def _merged_dim(found: Dim, declared: Dim) -> Dim:
    """The author's name for a size reads better than a formula."""
    are_names = isinstance(found, str) and isinstance(declared, str)
    return declared if found is None or are_names else found
