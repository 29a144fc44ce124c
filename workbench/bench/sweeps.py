"""Time a model, or the caller's own functions, over a grid."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from workbench import io, runtime
from workbench.backends import ONNXRUNTIME, get_backend
from workbench.bench.experiment import Experiment, Trial, backend_names
from workbench.bench.points import Design
from workbench.bench.runner import run_experiment
from workbench.bench.timer import Task
from workbench.bench.timings import Timings
from workbench.errors import InputError
from workbench.ir import Program
from workbench.runtime.dims import input_shapes
from workbench.runtime.samples import sample_inputs

Function = Callable[..., Any]
Grid = list[dict[str, Any]]


def sweep(
    subject: Program | Function | Mapping[str, Function],
    dims: Mapping[str, Any] | None = None,
    *,
    backends: Sequence[str] = ("numpy",),
    setup: Function | None = None,
    budget: float = 0.5,
    executor: Executor | None = None,
    background: bool = False,
) -> Timings:
    """See `workbench.sweep`."""
    names, grid = backend_names(backends), _grid(dims)
    if setup is not None and not callable(setup):
        raise InputError(f"setup must be a function that takes the dimensions, not {setup!r}.")
    experiment: Experiment
    if isinstance(subject, Program):
        # The caller may edit the graph while the work goes on in the background.
        experiment = _ModelSweep(subject.copy() if background else subject, grid, names, setup)
    else:
        experiment = _FunctionSweep(_named_functions(subject), grid, names, setup)
    return run_experiment(experiment, budget, executor, background)


class _ModelSweep(Experiment):
    def __init__(
        self, program: Program, grid: Grid, backends: tuple[str, ...], setup: Function | None
    ) -> None:
        if setup is None:
            for at in grid:
                input_shapes(program.graph, at)  # A misspelt name is an error before any work.
        self.grid, self.backends, self._setup = grid, backends, setup
        self.design = Design("sweep", program.name, "backend", backends, backends[0], "runs")
        self._program = program

    def prepare(self, at: Mapping[str, Any]) -> Any:
        return self._setup(**at) if self._setup else sample_inputs(self._program.graph, at)

    def trial(self, series: str, prepared: Any) -> Trial:
        run = functools.partial(runtime.run, self._program, prepared, backend=series)
        return Trial(Task(run, backend=None if series == ONNXRUNTIME else get_backend(series)))

    @functools.cached_property
    def _serialized(self) -> bytes:
        return io.to_proto(self._program).SerializeToString()

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets the weights too, as it may not see the model's files."""
        return {**vars(self), "_program": None, "_serialized": self._serialized}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _program=io.load(state["_serialized"]))


class _FunctionSweep(Experiment):
    def __init__(
        self,
        functions: dict[str, Function],
        grid: Grid,
        backends: tuple[str, ...],
        setup: Function | None,
    ) -> None:
        if len(backends) > 1:
            raise InputError(
                "A function chooses for itself where it runs. Give one backend, whose device the "
                "clock waits for, and a dictionary of functions to compare."
            )
        self.grid, self.backends = grid, backends
        self._functions, self._setup = functions, setup
        series = tuple(functions)
        self.design = Design("sweep", ", ".join(series), "function", series, series[0])

    def prepare(self, at: Mapping[str, Any]) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
        if self._setup is None:
            return (), at
        made = self._setup(**at)
        return made if isinstance(made, tuple) else (made,), {}

    def trial(self, series: str, prepared: tuple[tuple[Any, ...], Mapping[str, Any]]) -> Trial:
        arguments, keywords = prepared
        backend = None if self.backends[0] == ONNXRUNTIME else get_backend(self.backends[0])
        call = functools.partial(self._functions[series], *arguments, **keywords)
        return Trial(Task(call, backend=backend))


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
