"""Time a model, or the caller's own functions, over a grid."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from workbench.analysis.fitting import sample_inputs
from workbench.bench.counting import GIVE_WORK, counter, dim_units
from workbench.bench.experiment import Contender, Experiment, engines_by_name
from workbench.bench.grid import Design
from workbench.errors import InputError
from workbench.ir import Program
from workbench.runtime import Engine, Runner
from workbench.runtime.inputs import check_feeds, input_shapes
from workbench.timing import Task

Function = Callable[..., Any]
Grid = list[dict[str, Any]]


def sweep(
    subject: Any,
    dims: Mapping[str, Any] | None,
    backends: Sequence[Runner],
    setup: Function | None,
    unit: str | None = None,
    work: Function | None = None,
) -> Experiment:
    """See `workbench.sweep`."""
    engines, grid = engines_by_name(backends), _grid(dims)
    for name, function in (("setup", setup), ("work", work)):
        if function is not None and not callable(function):
            raise InputError(
                f"{name} must be a function that takes the dimensions, not {function!r}."
            )
    if (work or unit is not None) and not (isinstance(unit, str) and unit.strip()):
        raise InputError(f"unit must name what a call does, such as 'tokens', not {unit!r}.")
    if isinstance(subject, Program):
        return _ModelSweep(subject, grid, engines, setup, unit or "runs", work)
    return _FunctionSweep(_named_functions(subject), grid, engines, setup, unit or "calls", work)


class _ModelSweep(Experiment):
    def __init__(
        self,
        program: Program,
        grid: Grid,
        engines: dict[str, Engine],
        setup: Function | None,
        unit: str,
        work: Function | None,
    ) -> None:
        if setup is None:
            for at in grid:
                input_shapes(program.graph, at)  # A misspelt name is an error before any work.
        self._is_counted = work is None and unit != "runs"
        if self._is_counted:
            counter(program.graph, unit)  # So is a unit that the inputs do not tell.
        self.grid, self.engines, self._setup, series = grid, engines, setup, tuple(engines)
        units = tuple(pair for pair in dim_units(program.graph) if pair[0] in grid[0])
        self.design = Design("sweep", program.name, "backend", series, series[0], unit, units)
        self._program, self._work = program, work

    def prepare(self, at: Mapping[str, Any]) -> tuple[Any, float]:
        inputs = self._setup(**at) if self._setup else sample_inputs(self._program, at)
        if not self._is_counted:
            return inputs, _work_at(self._work, at)
        graph = self._program.graph
        return inputs, _checked_work(counter(graph, self.design.unit)(check_feeds(graph, inputs)))

    def contender(self, series: str, prepared: tuple[Any, float]) -> Contender:
        inputs, work = prepared
        run = functools.partial(self.engines[series].run, self._program, inputs)
        return Contender(Task(run, backend=self.engines[series].open()), work)


_Arguments = tuple[tuple[Any, ...], Mapping[str, Any], float]


class _FunctionSweep(Experiment):
    def __init__(
        self,
        functions: dict[str, Function],
        grid: Grid,
        engines: dict[str, Engine],
        setup: Function | None,
        unit: str,
        work: Function | None,
    ) -> None:
        if len(engines) > 1:
            raise InputError(
                "A function chooses for itself where it runs. Give one backend, whose device the "
                "clock waits for, and a dictionary of functions to compare."
            )
        if work is None and unit != "calls":
            raise InputError(f"A function does not tell how many {unit} it does. {GIVE_WORK}")
        self.grid, self.engines = grid, engines
        self._functions, self._setup, self._work = functions, setup, work
        series = tuple(functions)
        self.design = Design("sweep", ", ".join(series), "function", series, series[0], unit)

    def prepare(self, at: Mapping[str, Any]) -> _Arguments:
        work = _work_at(self._work, at)
        if self._setup is None:
            return (), at, work
        made = self._setup(**at)
        return made if isinstance(made, tuple) else (made,), {}, work

    def contender(self, series: str, prepared: _Arguments) -> Contender:
        arguments, keywords, work = prepared
        (engine,) = self.engines.values()
        call = functools.partial(self._functions[series], *arguments, **keywords)
        return Contender(Task(call, backend=engine.open()), work)


def _work_at(work: Function | None, at: Mapping[str, Any]) -> float:
    return 1.0 if work is None else _checked_work(work(**at))


def _checked_work(amount: Any) -> float:
    if not isinstance(amount, Real) or not 0 < float(amount) < math.inf:
        raise InputError(f"The work of a call must be a number above 0, not {amount!r:.80}.")
    return float(amount)


def _named_functions(subject: Any) -> dict[str, Function]:
    if callable(subject):
        return {getattr(subject, "__name__", "function").strip("<>"): subject}
    if isinstance(subject, Mapping) and subject and all(map(callable, subject.values())):
        return {str(name): function for name, function in subject.items()}
    raise InputError(
        f"A sweep times a Model, a function or a dictionary of functions, not {subject!r:.80}."
    )


def _grid(dims: Mapping[str, Any] | None) -> Grid:
    """Every combination, with the last dimension changing fastest."""
    dims = {} if dims is None else dims
    if not isinstance(dims, Mapping) or not all(isinstance(name, str) for name in dims):
        raise InputError(f"Give dims by name, as in {{'n': [1, 10, 100]}}, not {dims!r:.80}.")
    axes = {name: _values(given) for name, given in dims.items()}
    if empty := [name for name, values in axes.items() if not values]:
        raise InputError(f"{empty[0]!r} has no values, so there is nothing to time.")
    return [dict(zip(axes, place, strict=True)) for place in itertools.product(*axes.values())]


def _values(given: Any) -> list[Any]:
    is_one = isinstance(given, str | bytes) or getattr(given, "ndim", None) == 0
    return list(given) if isinstance(given, Iterable) and not is_one else [given]
