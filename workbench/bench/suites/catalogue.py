"""The benchmark suites by name."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from numbers import Real
from typing import Any

from workbench.bench.experiment import Experiment, engines_by_name
from workbench.bench.runner import run_experiment
from workbench.bench.suites.arrays import ARRAY_SUITES
from workbench.bench.suites.models import Models
from workbench.bench.suites.structures import ExtractSubtree, RemoveNode
from workbench.bench.timings import Timings
from workbench.errors import InputError, unknown_name
from workbench.results import PathLike
from workbench.runtime import Engine, Runner

_STRUCTURE_SUITES: dict[str, type[RemoveNode | ExtractSubtree]] = {
    "remove_node": RemoveNode,
    "extract_subtree": ExtractSubtree,
}
SUITES = (*ARRAY_SUITES, *_STRUCTURE_SUITES, "models")

_BUDGET, _MODEL_BUDGET = 0.3, 2.0


def benchmark(
    name: str,
    *,
    backends: Sequence[Runner] = ("numpy",),
    sizes: Iterable[int] | None = None,
    folder: PathLike | None = None,
    budget: float | None = None,
    executor: Executor | None = None,
    background: bool = False,
) -> Timings:
    """Run a benchmark suite.

        wb.benchmark("dot", backends=["numpy", "cupy"], sizes=[10**4, 10**6]).plot()
        wb.benchmark("elementwise", background=True).show()

    "elementwise", "reduction" and "dot" time one float32 kernel on each of `backends`, and `sizes`
    count elements. "remove_node" edits graphs of `sizes` nodes. "extract_subtree" takes from
    buffer trees with fan-outs of `sizes`. "models" runs each .onnx file of `folder` here, on ONNX
    Runtime, on OpenVINO if it is installed, and on `onnx.reference`.

    Each point gets about `budget` seconds (0.3, or 2 for a model), here or on `executor`. With
    `background`, the result comes at once and fills in. Ctrl-C keeps what was measured.
    """
    if not isinstance(name, str) or name not in SUITES:
        raise unknown_name("benchmark", name, SUITES)
    experiment = _suite(name, engines_by_name(backends), sizes, folder)
    if budget is None:
        budget = _MODEL_BUDGET if name == "models" else _BUDGET
    return run_experiment(experiment, budget, executor, background)


def _suite(
    name: str, backends: dict[str, Engine], sizes: Iterable[int] | None, folder: PathLike | None
) -> Experiment:
    if name == "models":
        if folder is None or sizes is not None:
            raise InputError("The benchmark 'models' takes a folder of .onnx files, and no sizes.")
        return Models(backends, folder)
    if folder is not None:
        raise InputError(f"The benchmark {name!r} takes no folder. Only 'models' does.")
    given = None if sizes is None else _checked_sizes(sizes)
    if name in ARRAY_SUITES:
        return ARRAY_SUITES[name](backends, given)
    if [*backends] != ["numpy"]:
        raise InputError(f"The benchmark {name!r} runs no kernel, so it takes no backends.")
    return _STRUCTURE_SUITES[name](given)


def _checked_sizes(sizes: Any) -> list[int]:
    listed = list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    if not listed:
        raise InputError("Give at least one size, or leave sizes out for the usual ones.")
    for size in listed:
        if isinstance(size, bool) or not isinstance(size, Real) or size < 1 or size % 1:
            raise InputError(f"A size must be a whole number from 1 up, not {size!r}.")
    return [int(size) for size in listed]
