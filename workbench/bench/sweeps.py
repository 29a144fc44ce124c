"""Time a model, or the caller's own functions, over a grid."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from workbench.analysis.fitting import sample_inputs
from workbench.bench.experiment import Contender, Experiment, engines_by_name
from workbench.bench.grid import Design
from workbench.errors import InputError
from workbench.ir import Program
from workbench.runtime import Engine, Runner
from workbench.runtime.inputs import input_shapes
from workbench.timing import Task

Function = Callable[..., Any]
Grid = list[dict[str, Any]]


def sweep(
    subject: Any, dims: Mapping[str, Any] | None, backends: Sequence[Runner], setup: Function | None
) -> Experiment:
    """See `workbench.sweep`."""
    engines, grid = engines_by_name(backends), _grid(dims)
    if setup is not None and not callable(setup):
        raise InputError(f"setup must be a function that takes the dimensions, not {setup!r}.")
    if isinstance(subject, Program):
        return _ModelSweep(subject, grid, engines, setup)
    return _FunctionSweep(_named_functions(subject), grid, engines, setup)


class _ModelSweep(Experiment):
    def __init__(
        self, program: Program, grid: Grid, engines: dict[str, Engine], setup: Function | None
    ) -> None:
        if setup is None:
            for at in grid:
                input_shapes(program.graph, at)  # A misspelt name is an error before any work.
        self.grid, self.engines, self._setup, series = grid, engines, setup, tuple(engines)
        self.design = Design("sweep", program.name, "backend", series, series[0], "runs")
        self._program = program

    def prepare(self, at: Mapping[str, Any]) -> Any:
        return self._setup(**at) if self._setup else sample_inputs(self._program, at)

    def contender(self, series: str, prepared: Any) -> Contender:
        run = functools.partial(self.engines[series].run, self._program, prepared)
        return Contender(Task(run, backend=self.engines[series].open()))


class _FunctionSweep(Experiment):
    def __init__(
        self,
        functions: dict[str, Function],
        grid: Grid,
        engines: dict[str, Engine],
        setup: Function | None,
    ) -> None:
        if len(engines) > 1:
            raise InputError(
                "A function chooses for itself where it runs. Give one backend, whose device the "
                "clock waits for, and a dictionary of functions to compare."
            )
        self.grid, self.engines = grid, engines
        self._functions, self._setup = functions, setup
        series = tuple(functions)
        self.design = Design("sweep", ", ".join(series), "function", series, series[0])

    def prepare(self, at: Mapping[str, Any]) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
        if self._setup is None:
            return (), at
        made = self._setup(**at)
        return made if isinstance(made, tuple) else (made,), {}

    def contender(
        self, series: str, prepared: tuple[tuple[Any, ...], Mapping[str, Any]]
    ) -> Contender:
        arguments, keywords = prepared
        (engine,) = self.engines.values()
        call = functools.partial(self._functions[series], *arguments, **keywords)
        return Contender(Task(call, backend=engine.open()))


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
