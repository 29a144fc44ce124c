"""Run Graphviz with a time limit: pygraphviz's own copy in a worker, or else the system's dot."""

import atexit
import contextlib
import importlib.util
import os
import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path

from workbench.errors import BackendError
from workbench.support import python_environment


class LayoutError(BackendError):
    """Graphviz ran out of time, or failed."""


class _Worker:
    """One process for all layouts, replaced whenever it dies."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._owner = os.getpid()
        self._lock = threading.RLock()

    def start(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._owner != os.getpid():  # A forked child must not share its parent's pipes.
                self._process, self._owner = None, os.getpid()
            if self._process is None or self._process.poll() is not None:
                self.stop()
                self._process = subprocess.Popen(
                    [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=python_environment(),
                )
            return self._process

    def run(self, source: str, format: str, seconds: float) -> bytes:
        with self._lock:
            process = self.start()
            assert process.stdin is not None
            assert process.stdout is not None
            try:
                pickle.dump((source, format, seconds), process.stdin)
                process.stdin.flush()
                reply = pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                self.stop()
                raise _unfinished(seconds) from None
            except BaseException:  # After Ctrl-C, the next layout would get this one's reply.
                self.stop()
                raise
        if not isinstance(reply, bytes) or not reply:
            raise LayoutError(f"Graphviz failed: {reply}")
        return reply

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None and self._owner == os.getpid():
            with contextlib.suppress(OSError), process:
                process.kill()


_worker = _Worker()
atexit.register(_worker.stop)


def warm_up() -> None:
    """Start the worker now, so that it is ready by the time there is something to lay out."""
    if _has_pygraphviz():
        _worker.start()


def run_dot(source: str, format: str, seconds: float) -> bytes:
    """The output of `dot -T<format>`, or a `LayoutError` after `seconds`."""
    if _has_pygraphviz():
        return _worker.run(source, format, seconds)
    if (dot := shutil.which("dot")) is None:
        raise BackendError("Drawing needs Graphviz. Install it with: pip install pygraphviz")
    try:
        command = [dot, f"-T{format}"]
        done = subprocess.run(command, input=source.encode(), capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise _unfinished(seconds) from None
    if done.returncode:
        raise LayoutError(f"Graphviz failed: {done.stderr.decode(errors='replace')[:500]}")
    return done.stdout


def _has_pygraphviz() -> bool:
    return importlib.util.find_spec("pygraphviz") is not None


def _unfinished(seconds: float) -> LayoutError:
    return LayoutError(
        f"Graphviz did not finish the layout in {seconds:g} s. Draw one layer with focus=."
    )
