"""Spread feeds over an executor, in such a way that each worker gets the models once.

An executor cannot address its workers. So a task carries only a token and where to find the
models, and a worker keeps what it has read. Threads and forked processes find them in memory,
Dask's workers get them by broadcast, and other processes read a temporary file.
"""

import os
import pickle
import tempfile
import uuid
from collections import deque
from collections.abc import Collection, Generator, Iterator
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any, NamedTuple

from workbench import io
from workbench.debug.comparison.tally import Tally
from workbench.debug.comparison.trial import Feed, Trial
from workbench.errors import ExecutionError, InputError, WorkbenchError

_OWN: dict[str, Trial] = {}  # the comparisons that this process is running
_RECEIVED: dict[str, Trial] = {}
_MOST_RECEIVED = 2


class _Job(NamedTuple):
    token: str
    number: int  # Dask would take two equal jobs for one.
    feed: Feed
    dropped: Collection[int] | None


def check_executor(executor: object) -> None:
    if executor is not None and not isinstance(executor, Executor):
        hint = " Pass client.get_executor()." if hasattr(executor, "get_executor") else ""
        kind = type(executor).__name__
        raise InputError(f"executor= takes a concurrent.futures.Executor, not a {kind}.{hint}")


def measure_here(trial: Trial, feeds: Iterator[Feed]) -> Generator[tuple[Feed, Tally], None, None]:
    dropped = None
    for feed in feeds:
        tally = trial.measure(feed, dropped)
        dropped = tally.dropped
        yield feed, tally


def measure_on(
    executor: Executor, trial: Trial, feeds: Iterator[Feed]
) -> Generator[tuple[Feed, Tally], None, None]:
    """In the order of the feeds, of which only a few for each worker are read ahead."""
    token, dropped = uuid.uuid4().hex, None
    with tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True) as folder:
        queue = _Queue(executor, trial, Path(folder, "models"))
        _OWN[token] = trial
        try:
            for number, feed in enumerate(feeds):
                queue.submit(_Job(token, number, feed, dropped))
                # The first feed settles the alignment for the others, so it goes alone.
                if dropped is None or queue.is_full:
                    done, tally = queue.next_result()
                    dropped = tally.dropped
                    yield done, tally
            while queue.pending:
                yield queue.next_result()
        finally:
            del _OWN[token]
            for _, future in queue.pending:
                future.cancel()


class _Queue:
    def __init__(self, executor: Executor, trial: Trial, path: Path) -> None:
        self._executor, self._trial, self._path = executor, trial, path
        self._source: Any = None
        self.pending: deque[tuple[_Job, Future[Tally | None]]] = deque()
        workers = getattr(executor, "_max_workers", None) or os.cpu_count() or 1
        if hasattr(client := getattr(executor, "_client", None), "scatter"):
            self._source = client.scatter(_packed(trial), broadcast=True, hash=False)  # type: ignore[union-attr]
            workers = sum(client.nthreads().values())  # type: ignore[union-attr]
        self._limit = 2 * workers

    @property
    def is_full(self) -> bool:
        return len(self.pending) >= self._limit

    def submit(self, job: _Job) -> None:
        self.pending.append((job, self._executor.submit(_work, job, self._source)))

    def next_result(self) -> tuple[Feed, Tally]:
        job, future = self.pending.popleft()
        tally = _result(future)
        if tally is None:
            if self._source is None:
                self._path.write_bytes(_packed(self._trial))
                self._source = self._path
            tally = _result(self._executor.submit(_work, job, self._source))
        if tally is None:  # The worker is on a machine that does not see the file.
            tally = _result(self._executor.submit(_work, job, self._path.read_bytes()))
        assert tally is not None
        return job.feed, tally


def _result(future: Future[Tally | None]) -> Tally | None:
    try:
        return future.result()
    except WorkbenchError:
        raise
    except Exception as error:
        raise ExecutionError(f"A worker failed: {type(error).__name__}: {error}") from error


def _work(job: _Job, source: Path | bytes | None) -> Tally | None:
    """None when this worker has no way to the models."""
    trial = _OWN.get(job.token) or _RECEIVED.get(job.token)
    if trial is None:
        if source is None or (isinstance(source, Path) and not source.exists()):
            return None
        trial = _unpacked(source.read_bytes() if isinstance(source, Path) else source)
        trial = _RECEIVED.setdefault(job.token, trial)
        for old in list(_RECEIVED)[:-_MOST_RECEIVED]:
            _RECEIVED.pop(old, None)
    return trial.measure(job.feed, job.dropped)


def _packed(trial: Trial) -> bytes:
    programs = dict.fromkeys([trial.alignment.program, trial.alignment.other])
    try:
        models = [io.to_proto(program).SerializeToString() for program in programs]
    except Exception as error:  # Each implementation of protobuf has its own type for this.
        if isinstance(error, WorkbenchError):
            raise
        raise InputError(
            f"Cannot send the models to other processes, which takes under 2 GB each ({error}). "
            "Use a ThreadPoolExecutor, or none."
        ) from None
    return pickle.dumps((models, trial.settings))


def _unpacked(data: bytes) -> Trial:
    models, settings = pickle.loads(data)
    programs = [io.load(model) for model in models]
    return Trial(programs[0], programs[-1], settings)
