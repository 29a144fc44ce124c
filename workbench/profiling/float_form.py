"""How long a ConvInteger would take as a float Conv, which is often less."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.ir import ArrayTensor, Value
from workbench.ir.building import single_node
from workbench.ir.types import static_shape, type_of
from workbench.profiling.recording import Unit
from workbench.runtime import Engine
from workbench.timing import Task, measure

_BUDGET = 0.01


class FloatForms:
    """Convolutions of the same sizes and attributes are timed once."""

    def __init__(self, engine: Engine, types: Mapping[Value, Any]) -> None:
        self._types = types
        self._time = functools.cache(functools.partial(_time_conv, engine))

    def seconds(self, unit: Unit) -> float | None:
        """Of one call. None for any other kernel, and where a size is unknown."""
        if unit.op != "ConvInteger" or len(unit.members) != 1:
            return None
        (node,) = unit.members
        data, weights = (static_shape(self._types.get(value)) for value in node.operands[:2])
        if data is None or weights is None:
            return None
        return self._time(data, weights, tuple(node.attributes.items()))


def _time_conv(
    engine: Engine,
    data_shape: tuple[int, ...],
    weight_shape: tuple[int, ...],
    attributes: tuple[tuple[str, Any], ...],
) -> float:
    data, weights = np.ones(data_shape, np.float32), np.ones(weight_shape, np.float32)
    program = single_node("Conv", [type_of(data), ArrayTensor(weights)], None, dict(attributes))
    (measurement,) = measure(Task(engine.bare_call(program, [data])), budget=_BUDGET)
    return measurement.median
