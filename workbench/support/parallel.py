"""Work on a caller's executor. Only this module knows Dask's ways."""

import pickle
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.errors import ExecutionError, InputError, WorkbenchError
from workbench.support.host import usable_cores
from workbench.support.text import a_type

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


def map_shared(
    executor: Executor | None, shared: Any, calls: Iterable[Callable[[Any], Any]]
) -> Generator[tuple[Any, Any], None, None]:
    """Each call with its result for `shared`, in order. Only a few for each worker are read ahead.

    An executor cannot address its workers, so a job carries only a token, and a worker keeps what
    it has read. Threads and forked processes find `shared` in memory, Dask's workers get it by
    broadcast, and other processes read a temporary file.
    """
    if executor is None:
        yield from ((call, call(shared)) for call in calls)
        return
    token = uuid.uuid4().hex
    source: Any = None
    workers = getattr(executor, "_max_workers", None) or usable_cores()
    client: Any = getattr(executor, "_client", None)
    if hasattr(client, "scatter"):
        source = client.scatter(pickle.dumps(shared), broadcast=True, hash=False)
        workers = sum(client.nthreads().values())
    pending: deque[tuple[_Job, Future[Any]]] = deque()

    def finished(job: _Job, future: Future[Any]) -> tuple[Any, Any]:
        nonlocal source
        if (result := _result(future)) is NotImplemented:
            if source is None:
                (source := Path(folder, "shared")).write_bytes(pickle.dumps(shared))
            result = _result(executor.submit(_work, job, source))
        if result is NotImplemented:  # The worker is on a machine that does not see the file.
            result = _result(executor.submit(_work, job, source.read_bytes()))
        return job.call, result

    with tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True) as folder:
        _OWN[token] = shared
        try:
            for number, call in enumerate(calls):
                pending.append((job := _Job(call, token), executor.submit(_work, job, source)))
                # The first goes alone, so that its result can settle what the others are given.
                if not number or len(pending) >= 2 * workers:
                    yield finished(*pending.popleft())
            while pending:
                yield finished(*pending.popleft())
        finally:
            del _OWN[token]
            for _, future in pending:
                future.cancel()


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
