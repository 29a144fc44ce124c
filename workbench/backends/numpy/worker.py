"""Fill the cache of machine code. `ahead.start_worker` runs this module as a program."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence

import filelock
import psutil

from workbench.backends.numpy import dispatch
from workbench.backends.numpy.ahead import Needs, start_worker
from workbench.backends.numpy.foresight import routines_for
from workbench.backends.numpy.loops import LoopUnavailable, cache
from workbench.backends.numpy.loops.compiler import Routine

_NICENESS = 5  # The user's own work goes first, but a busy machine does not starve the compiler.
_WORTH_A_HELPER = 4  # routines. A process takes as long to start as two of them to compile.
_PATIENCE_SECONDS = 30  # with a process that has claimed a routine, and may be suspended


def start_helpers(needs: Needs | None, missing: int, most: int) -> list[subprocess.Popen[bytes]]:
    started = [start_worker(needs) for _ in range(min(most, missing // _WORTH_A_HELPER))]
    return [process for process in started if process]


def compile_missing(routines: Sequence[Routine]) -> Iterator[Routine]:
    """Gives each after compiling it. Processes that do this at once share the work."""
    for patience in (0, _PATIENCE_SECONDS):
        for routine in routines:
            if routine.is_on_disk or routine.is_settled:
                continue
            with _claim(routine, patience) as is_ours:
                if (is_ours or patience) and not routine.is_on_disk:
                    with contextlib.suppress(LoopUnavailable):
                        _ = routine.address
                    yield routine


@contextlib.contextmanager
def _claim(routine: Routine, seconds: float) -> Iterator[bool]:
    """It only saves work, since two processes may safely write the same file."""
    assert cache.WRITTEN_TO
    path = cache.WRITTEN_TO / f"{cache.file_name(routine.name)}.lock"
    lock = filelock.FileLock(path, timeout=seconds)
    with contextlib.suppress(OSError, NotImplementedError):  # It is held, or locks do not work.
        lock.acquire()
    is_ours = lock.is_locked
    try:
        yield is_ours
    finally:
        lock.release()
        if is_ours:
            with contextlib.suppress(OSError):
                path.unlink()


def _is_alive(process: psutil.Process) -> bool:
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def main(parent_id: int, needs: Needs | None, helpers: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        if not (_is_alive(parent) and cache.WRITTEN_TO and dispatch.fast_kernels()):
            return
        missing = [routine for routine in routines_for(needs) if not routine.is_on_disk]
        start_helpers(needs, len(missing), helpers)
        if hasattr(os, "nice"):
            os.nice(_NICENESS)
        for _ in compile_missing(missing):
            if not _is_alive(parent):
                break


if __name__ == "__main__":
    parent_id, needs, helpers = json.loads(sys.argv[1])
    main(parent_id, needs and Needs(*needs), helpers)
