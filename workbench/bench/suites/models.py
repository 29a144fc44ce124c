"""`models`: every model of a folder here, and on ONNX Runtime, OpenVINO and `onnx.reference`."""

import copy
import functools
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from workbench import io
from workbench.analysis.fitting import sample_inputs
from workbench.backends import get_backend, onnxruntime
from workbench.bench.experiment import Contender, Experiment
from workbench.bench.grid import Design
from workbench.bench.suites import openvino
from workbench.errors import InputError
from workbench.ir import Program
from workbench.results import PathLike
from workbench.runtime import Engine
from workbench.runtime.engines import OnnxRuntime
from workbench.runtime.inputs import check_feeds, free_dims
from workbench.support import blas_threads
from workbench.timing import Task

_REFERENCE = "onnx.reference"
_RIVAL = OnnxRuntime()
_TOKENS = 128

_Prepared = tuple[Path, Program, dict[str, Any]]


class Models(Experiment):
    """NAME.npz beside a model holds its inputs. Otherwise they are samples."""

    def __init__(self, engines: Mapping[str, Engine], folder: PathLike) -> None:
        self._folder = Path(folder).expanduser().absolute()
        if not self._folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give one that holds .onnx files.")
        self.grid = [{"model": path.stem} for path in sorted(self._folder.glob("*.onnx"))]
        if not self.grid:
            raise InputError(f"There is no .onnx file in {folder}.")
        self.engines = {**engines, **({_RIVAL.name: _RIVAL} if onnxruntime.is_installed() else {})}
        series = (*self.engines, *[openvino.NAME] * openvino.is_installed(), _REFERENCE)
        baseline = _RIVAL.name if _RIVAL.name in series else _REFERENCE
        self.design = Design("models", "models: one whole run", "backend", series, baseline, "runs")

    def open(self) -> None:
        """The rival gets as many threads as we have on the machine that measures."""
        if _RIVAL.name in self.engines:
            self.engines = {**self.engines, _RIVAL.name: OnnxRuntime(blas_threads())}
        super().open()

    def notes(self) -> list[str]:
        missing = "ONNX Runtime is left out, as it is not installed: pip install onnxruntime"
        return [] if _RIVAL.name in self.engines else [missing]

    def machine(self) -> dict[str, Any]:
        machine = super().machine()
        if openvino.NAME in self.design.series and (loaded := sys.modules.get(openvino.NAME)):
            machine["threads"][openvino.NAME] = blas_threads()
            machine["versions"][openvino.NAME] = str(loaded.__version__)
        return machine

    @property
    def has_rival_pools(self) -> bool:
        return super().has_rival_pools or openvino.NAME in self.design.series

    def prepare(self, at: Mapping[str, Any]) -> _Prepared:
        path = self._folder / f"{at['model']}.onnx"
        program, stored = io.load(path), path.with_suffix(".npz")
        feeds = check_feeds(program.graph, stored if stored.exists() else _standard_inputs(program))
        return path, program, {value.name: data for value, data in feeds.items()}

    def contender(self, series: str, prepared: _Prepared) -> Contender:
        path, program, feeds = prepared
        if series == _REFERENCE:
            return Contender(Task(_reference_run(program, feeds), backend=get_backend("numpy")))
        if series not in self.engines:
            return Contender(Task(openvino.prepared_run(path, feeds, blas_threads())))
        engine = self.engines[series]
        run = functools.partial(engine.run, program, feeds)
        run()  # A model that it refuses is noted before any rival is timed.
        return Contender(Task(run, backend=engine.open()))


def _standard_inputs(program: Program) -> dict[str, Any]:
    """A batch of one, with 128 tokens or, as samples have anyway, 224 pixels."""
    words = ("seq", "len", "token", "phoneme")
    lengths = [name for name in free_dims(program) if any(word in name.lower() for word in words)]
    return sample_inputs(program, dict.fromkeys(lengths, _TOKENS))


def _reference_run(program: Program, feeds: dict[str, Any]) -> Callable[[], Any]:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(io.to_proto(program, sort=True))
    return functools.partial(evaluator.run, None, copy.deepcopy(feeds))  # Ours are read-only.
