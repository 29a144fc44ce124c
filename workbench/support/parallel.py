"""Work on a caller's executor. Only this module knows Dask's ways."""

import contextlib
import pickle
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from workbench.errors import ExecutionError, InputError, WorkbenchError
from workbench.support.host import usable_cores
from workbench.support.text import a_type

Call: TypeAlias = Callable[[Any], Any]
Results: TypeAlias = Generator[tuple[Any, Any], None, None]
MapCalls: TypeAlias = Callable[[Iterable[Call]], Results]

_OWN: dict[str, Any] = {}  # what this process is sharing out, by token
_RECEIVED: dict[str, Any] = {}
_MOST_RECEIVED = 2


@dataclass(eq=False)
class _Job:
    """Dask would take two equal jobs for one, and would look inside a tuple."""

    call: Callable[..., Any]
    token: str | None = None  # of what is shared, which `call` takes
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)


def check_executor(executor: object) -> None:
    if executor is not None and not isinstance(executor, Executor):
        hint = " Pass client.get_executor()." if hasattr(executor, "get_executor") else ""
        kind = a_type(executor)
        raise InputError(f"executor= takes a concurrent.futures.Executor, not {kind}.{hint}")


def submit(executor: Executor, call: Callable[[], Any]) -> Future[Any]:
    return executor.submit(_work, _Job(call), None)


def map_shared(executor: Executor | None, shared: Any, calls: Iterable[Call]) -> Results:
    """One round of `sharing`."""
    with sharing(executor, shared) as map_calls:
        yield from map_calls(calls)


@contextlib.contextmanager
def sharing(executor: Executor | None, shared: Any) -> Iterator[MapCalls]:
    """Gives a function from calls to each call with its result for `shared`, in order.

    Only a few calls for each worker are read ahead, and closing the results cancels those.
    `shared` reaches a worker once, however often the function is used.
    """
    if executor is None:
        yield lambda calls: ((call, call(shared)) for call in calls)
        return
    with tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True) as folder:
        workers = _Workers(executor, shared, Path(folder, "shared"))
        _OWN[workers.token] = shared
        try:
            yield workers.map
            wait(workers.abandoned)  # What follows may be timed.
        finally:
            del _OWN[workers.token]


class _Workers:
    """An executor cannot address its workers, so a job carries only a token for what is shared.

    A worker keeps what it has read. Threads and forked processes find it in memory, Dask's workers
    get it by broadcast, and other processes read a temporary file.
    """

    def __init__(self, executor: Executor, shared: Any, file: Path) -> None:
        self.token, self.abandoned = uuid.uuid4().hex, list[Future[Any]]()
        self._executor, self._shared, self._file = executor, shared, file
        self._source: Any = None
        self._has_started = False
        self._count = getattr(executor, "_max_workers", None) or usable_cores()
        client: Any = getattr(executor, "_client", None)
        if hasattr(client, "scatter"):
            self._source = client.scatter(_pickled(shared), broadcast=True, hash=False)
            self._count = sum(client.nthreads().values())

    def map(self, calls: Iterable[Call]) -> Results:
        pending: deque[tuple[_Job, Future[Any]]] = deque()
        try:
            for call in calls:
                job = _Job(call, self.token)
                pending.append((job, self._executor.submit(_work, job, self._source)))
                # The first goes alone, so that its result can settle what the others are given.
                if not self._has_started or len(pending) >= 2 * self._count:
                    self._has_started = True
                    yield self._finished(*pending.popleft())
            while pending:
                yield self._finished(*pending.popleft())
        finally:
            self.abandoned += [future for _, future in pending if not future.cancel()]

    def _finished(self, job: _Job, future: Future[Any]) -> tuple[Any, Any]:
        if (result := _result(future)) is NotImplemented:
            if self._source is None:
                self._file.write_bytes(_pickled(self._shared))
                self._source = self._file
            result = _result(self._executor.submit(_work, job, self._source))
        if result is NotImplemented:  # The worker is on a machine that does not see the file.
            result = _result(self._executor.submit(_work, job, self._source.read_bytes()))
        return job.call, result


def _pickled(shared: Any) -> bytes:
    try:
        return pickle.dumps(shared)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"The work cannot be sent to other processes: {error}. Define functions with def at "
            "the top of a module, or use a ThreadPoolExecutor."
        ) from None


def _result(future: Future[Any]) -> Any:
    try:
        return future.result()
    except WorkbenchError:
        raise
    except Exception as error:
        raise ExecutionError(f"A worker failed: {type(error).__name__}: {error}") from error


def _work(job: _Job, source: Path | bytes | None) -> Any:
    """NotImplemented when this worker has no way to what is shared."""
    if job.token is None:
        return job.call()
    shared = _OWN.get(job.token) or _RECEIVED.get(job.token)
    if shared is None:
        if source is None or (isinstance(source, Path) and not source.exists()):
            return NotImplemented
        shared = pickle.loads(source.read_bytes() if isinstance(source, Path) else source)
        shared = _RECEIVED.setdefault(job.token, shared)
        for old in list(_RECEIVED)[:-_MOST_RECEIVED]:
            _RECEIVED.pop(old, None)
    return job.call(shared)
