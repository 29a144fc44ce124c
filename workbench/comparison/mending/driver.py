"""From two models and their feeds to the mended model."""

import contextlib
import math
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from numbers import Real
from pathlib import Path
from typing import NamedTuple

from workbench.backends import onnxruntime
from workbench.comparison.mending.causes import find_causes, find_overflows
from workbench.comparison.mending.judge import Attempt, Judge, loaded_once
from workbench.comparison.mending.pieces import weight_bytes
from workbench.comparison.mending.result import M, Mending
from workbench.comparison.mending.scores import Metric, Score
from workbench.comparison.mending.search import Search
from workbench.comparison.mending.speed import time_models
from workbench.comparison.mending.splicing import splice
from workbench.comparison.mending.wording import Outcome
from workbench.comparison.randomness import depends_on_chance
from workbench.comparison.tolerance import Tolerance
from workbench.comparison.trial import Feed, Trial
from workbench.errors import InputError, listing, warn
from workbench.ir import DEFAULT_OPSET, Graph, Program, is_used, required_inputs
from workbench.passes.opsets.conversion import change_opset
from workbench.passes.rewrite import Log, inline_calls, working_copy
from workbench.runtime import Engine, Runner, get_engine
from workbench.runtime.engines import OnnxRuntime
from workbench.runtime.inputs import Inputs, by_name, hold_feeds
from workbench.support.parallel import check_executor, sharing
from workbench.support.progress import progress_bar

_MEASURED, _EXPLAINED = 0.05, 0.35  # how much of the work is done by then


class Request(NamedTuple):
    """The options of `workbench.mend`."""

    error: float
    metric: Metric | None
    backend: Runner | None
    mapping: Mapping[str, str | None] | None
    executor: Executor | None


def mend(
    reference: Program,
    other: Program,
    inputs: Inputs | Iterable[Inputs],
    request: Request,
    as_model: Callable[[Program], M],
) -> Mending[M]:
    """See `workbench.mend`."""
    _check(request)
    feeds, trial = _held(reference.graph, inputs), _aligned(reference, other, request.mapping)
    with (
        tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True) as folder,
        progress_bar("Mending") as advanced,
    ):
        judge = Judge(trial, feeds, request.metric, Path(folder))
        judge.engine = _engine(judge, request.backend)
        start = _measure_start(judge, lambda share: advanced(share * _MEASURED))
        search, is_interrupted = Search(judge, start, request.error), True
        with contextlib.suppress(KeyboardInterrupt):
            if not start.score.error <= request.error:
                _search(judge, search, request.executor, advanced)
            is_interrupted = False
    choice = search.best.choice
    mended = splice(judge.pieces, choice) if choice else other.copy()
    mended.name = f"{other.name}_mended"
    outcome = Outcome(judge, search, request.error, is_interrupted, times={})
    if onnxruntime.is_installed() and not is_interrupted:
        own, theirs = judge.split(feeds[0])
        runs = {"reference": (reference, own), "other": (other, theirs), "mended": (mended, theirs)}
        with contextlib.suppress(KeyboardInterrupt):
            outcome = outcome._replace(times=time_models(runs, outcome.timed_engine))
    result = Mending(as_model(mended), reference, outcome)
    if not (result.reached or is_interrupted):
        warn(result.verdict)
    return result


def _check(request: Request) -> None:
    error, metric = request.error, request.metric
    if metric is not None and not callable(metric):
        raise InputError(
            f"metric= takes a function of the expected and the actual outputs, not {metric!r:.80}."
        )
    is_number = isinstance(error, Real) and not isinstance(error, bool) and math.isfinite(error)
    if not is_number or (error < 0 and metric is None):
        raise InputError(
            f"error= takes a number from 0 up, such as 0.05 for 5%, not {error!r:.80}."
        )
    check_executor(request.executor)


def _held(graph: Graph, inputs: Inputs | Iterable[Inputs]) -> list[Feed]:
    """Every attempt needs them, so files are read once."""
    if inputs is None and required_inputs(graph):
        raise InputError("mend needs real inputs: one feed, or better a list of a dozen or more.")
    feeds = [by_name(graph, feed) for feed in hold_feeds(graph, inputs)]
    if not feeds:
        raise InputError("There are no feeds to measure the error on. A generator runs only once.")
    return feeds


def _aligned(reference: Program, other: Program, mapping: Mapping[str, str | None] | None) -> Trial:
    """Of copies that have one opset and no functions, so that nodes can move between them."""
    log = Log()
    copies = [working_copy(program, log) for program in (reference, other)]
    opset = max(copy.opsets.get("", 0) for copy in copies) or DEFAULT_OPSET
    for copy in copies:
        inline_calls(copy, log)
        if copy.opsets.setdefault("", opset) != opset:
            change_opset(copy, opset, log)
    versions = [copy.ir_version for copy in copies if copy.ir_version]
    copies[1].ir_version = max(versions) if copies[1].ir_version else None
    engine = get_engine("numpy")
    trial = Trial(copies[0], copies[1], (engine, engine), mapping, Tolerance(), seed=0)
    alignment = trial.alignment
    needed = filter(is_used, required_inputs(alignment.program.graph))
    paired = {*alignment.inputs.values(), *(pair.value for pair in alignment.pairs)}
    lacking = [value.name for value in (*needed, *copies[0].graph.outputs) if value not in paired]
    if lacking or alignment.is_piece:
        found = f"lacks {listing(lacking)}" if lacking else "starts in the middle of the first"
        raise InputError(
            f"mend needs two models with the same inputs and outputs, but the second {found}. "
            "Where only the names differ, pass mapping={name in the first: name in the second}."
        )
    return trial


def _engine(judge: Judge, backend: Runner | None) -> Engine:
    """ONNX Runtime, but on a CPU it hides what float16 does, and it draws random numbers anew."""
    if backend is not None:
        return get_engine(backend)
    is_random = depends_on_chance(judge.trial.alignment.program)
    if judge.has_halves or is_random or not onnxruntime.is_installed():
        return get_engine("numpy")
    return OnnxRuntime()


def _measure_start(judge: Judge, advanced: Callable[[float], object]) -> Attempt:
    """The other model as it is. This also stores the reference's outputs, and sorts the feeds."""
    alignment, score, errors = judge.trial.alignment, Score(), list[tuple[float, float]]()
    with loaded_once(alignment.program), loaded_once(alignment.other) as other:
        for number in range(len(judge.feeds)):
            own = judge.score_of(other, number)
            score = score.merged(own)
            errors.append((own.error, own.relative_error))
            advanced((number + 1) / len(judge.feeds))
    judge.order.sort(key=errors.__getitem__, reverse=True)
    return Attempt(frozenset(), score, weight_bytes(other))


def _search(
    judge: Judge, search: Search, executor: Executor | None, advanced: Callable[[float], object]
) -> None:
    local_errors = judge.drop_false_pairs()

    def between(start: float, end: float) -> Callable[[float], object]:
        return lambda share: advanced(start + share * (end - start))

    with sharing(executor, judge) as map_calls:
        causes = find_causes(judge, local_errors, map_calls, between(_MEASURED, _EXPLAINED))
        causes += find_overflows(judge, weight=search.goal**2)
        search.run(causes, map_calls, between(_EXPLAINED, 1))
