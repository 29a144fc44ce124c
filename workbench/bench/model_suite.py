"""`models`: every model of a folder on the workbench, ONNX Runtime and `onnx.reference`."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench import io, runtime
from workbench.backends import ONNXRUNTIME, get_backend, onnxruntime
from workbench.bench.experiment import Experiment, Trial
from workbench.bench.files import PathLike
from workbench.bench.machine import Machine, blas_threads
from workbench.bench.points import Design
from workbench.bench.timer import Task
from workbench.errors import InputError
from workbench.ir import Graph, Program
from workbench.runtime.dims import input_dims
from workbench.runtime.feeds import check_feeds
from workbench.runtime.samples import sample_inputs

_REFERENCE = "onnx.reference"
_TOKENS = 128


class Models(Experiment):
    """NAME.npz beside a model holds its inputs. Otherwise they are samples."""

    def __init__(self, backends: Sequence[str], folder: PathLike) -> None:
        self._folder = Path(folder).expanduser().absolute()
        if not self._folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give one that holds .onnx files.")
        self.grid = [{"model": path.stem} for path in sorted(self._folder.glob("*.onnx"))]
        if not self.grid:
            raise InputError(f"There is no .onnx file in {folder}.")
        rivals = [ONNXRUNTIME] if onnxruntime.is_installed() else []
        self.backends = tuple(dict.fromkeys([*backends, *rivals]))
        series = (*self.backends, _REFERENCE)
        baseline = ONNXRUNTIME if ONNXRUNTIME in series else _REFERENCE
        self.design = Design("models", "models: one whole run", "backend", series, baseline, "runs")

    def notes(self) -> list[str]:
        missing = "ONNX Runtime is left out, as it is not installed: pip install onnxruntime"
        return [] if ONNXRUNTIME in self.backends else [missing]

    def machine(self) -> Machine:
        machine = super().machine()
        if ONNXRUNTIME in self.backends:
            machine["threads"][ONNXRUNTIME] = blas_threads()
        return machine

    def prepare(self, at: Mapping[str, Any]) -> tuple[Program, dict[str, Any]]:
        program = io.load(self._folder / f"{at['model']}.onnx")
        stored = self._folder / f"{at['model']}.npz"
        inputs = stored if stored.exists() else _standard_inputs(program.graph)
        feeds = check_feeds(program.graph, inputs)
        return program, {value.name: data for value, data in feeds.items()}

    def trial(self, series: str, prepared: tuple[Program, dict[str, Any]]) -> Trial:
        return Trial(_task(series, *prepared))


def _standard_inputs(graph: Graph) -> dict[str, Any]:
    """A batch of one, with 128 tokens or, as samples have anyway, 224 pixels."""
    words = ("seq", "len", "token", "phoneme")
    lengths = [
        name
        for name in input_dims(graph)
        if any(word in name.lower() for word in words) and "+" not in name
    ]
    return sample_inputs(graph, dict.fromkeys(lengths, _TOKENS))


def _task(engine: str, program: Program, feeds: dict[str, Any]) -> Task:
    if engine == _REFERENCE:
        return Task(_reference_run(program, feeds), backend=get_backend("numpy"))
    if engine == ONNXRUNTIME:
        options = onnxruntime.session_options()
        options.intra_op_num_threads = blas_threads()
        return Task(functools.partial(onnxruntime.Session(program, None, options).run, feeds))
    run = functools.partial(runtime.run, program, feeds, backend=engine)
    return Task(run, backend=get_backend(engine))


def _reference_run(program: Program, feeds: dict[str, Any]) -> Callable[[], Any]:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(io.to_proto(program, sort=True))
    return functools.partial(evaluator.run, None, copy.deepcopy(feeds))  # Ours are read-only.
