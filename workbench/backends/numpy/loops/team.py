"""The threads that share the tasks of a loop.

Numba's own threading layers abort under concurrent use, or after a fork. Here the caller posts a
job on a board and starts on its tasks, and whichever helpers are awake claim the rest. So a job
never waits for a thread to wake, and a caller that finds the board taken works alone.
"""

import contextlib
import ctypes
import os
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from threadpoolctl import ThreadpoolController

from workbench.backends.numpy.buffers import aligned
from workbench.backends.numpy.loops.assumptions import ARRAY_DATA, TUPLE_ITEMS
from workbench.backends.numpy.loops.compiler import Routine, inline
from workbench.backends.numpy.loops.primitives import (
    INT32,
    Code,
    Emitter,
    Pointer,
    PointerType,
    address_of,
    call_c,
    primitive,
    words_at,
)
from workbench.backends.numpy.loops.processor import IS_ARM, IS_X86
from workbench.ops.machinery import HostArray
from workbench.support import usable_cores

SCRATCH_BYTES = 1 << 19
"""The working memory of each thread, which every task receives."""

_CORES = os.cpu_count() or 1
_PATIENCE = 4000  # A helper looks at an empty board so often, for a few milliseconds, then sleeps.

# The words of the board. Those that different threads wait on lie in different cache lines.
_UNCLAIMED, _FUNCTION, _JOB, _THREADS, _HELPERS = range(5)
_HELPED, _TAKEN, _YIELD = 16, 32, 48
_SHARES, _SHARE_WORDS = 64, 16  # Each thread's share of a job is its next task and its end.

_REQUEST_HEADER = 6  # words, before the fields of the job
_JOB_BYTES = 512  # As many follow them, for the addresses of extra operands.


@primitive(types.int64)
def _peek(emit: Emitter, word: Code) -> Code:
    return emit.load_atomic(word, "acquire", 8)


@primitive(types.int64)
def _swap(emit: Emitter, word: Code, value: Code) -> Code:
    return emit.atomic_rmw("xchg", word, value, "acq_rel")


@primitive(types.int64)
def _add(emit: Emitter, word: Code, amount: Code) -> Code:
    """Returns the value from before."""
    return emit.atomic_rmw("add", word, amount, "acq_rel")


@primitive()
def _pause(emit: Emitter) -> None:
    if IS_X86:
        emit.intrinsic("llvm.x86.sse2.pause", ir.VoidType())
    elif IS_ARM:  # Its `yield` takes no time on most cores, whereas this barrier does.
        emit.intrinsic("llvm.aarch64.isb", ir.VoidType(), INT32(15))


@inline
def _wait_a_moment(board: Pointer) -> None:
    for _ in range(4):
        _pause()
    call_c(board[_YIELD])  # On a crowded machine, the thread that we wait for needs this core.


def _lead_threads(request: Pointer, result: int, operands: int, scratch: int) -> None:
    """`result` and `operands` are the addresses of Python objects: an array and a tuple of them."""
    board, function, tasks = words_at(request[0]), request[1], request[2]
    operand_count, field_count = request[3], request[4]
    job = scratch + SCRATCH_BYTES
    words, arrays = words_at(job), words_at(operands + TUPLE_ITEMS)
    words[0] = words_at(result + ARRAY_DATA)[0]
    for index in range(operand_count):
        words[1 + index] = words_at(arrays[index] + ARRAY_DATA)[0]
    for index in range(field_count):
        words[1 + operand_count + index] = request[_REQUEST_HEADER + index]
    for index in range(request[5]):
        extra_operands(words)[index] = words_at(arrays[operand_count + index] + ARRAY_DATA)[0]
    if tasks > 1 and _peek(board + _HELPERS) and not _swap(board + _TAKEN, 1):
        _share(board, function, job, tasks, scratch)
    else:
        for task in range(tasks):
            call_c(function, job, task, scratch)


@inline
def extra_operands(job: Pointer) -> Pointer:
    return words_at(address_of(job) + _JOB_BYTES)


@inline
def _share(board: Pointer, function: int, job: int, tasks: int, scratch: int) -> None:
    threads = min(tasks, 1 + _peek(board + _HELPERS))
    board[_FUNCTION], board[_JOB], board[_THREADS], board[_HELPED] = function, job, threads, 0
    for thread in range(threads):
        share = board + (_SHARES + thread * _SHARE_WORDS)
        share[0], share[1] = tasks * thread // threads, tasks * (thread + 1) // threads
    _swap(board + _UNCLAIMED, tasks)
    done = 0
    while _add(board + _UNCLAIMED, -1) > 0:
        call_c(function, job, _next_task(board, 0), scratch)
        done += 1
    while done + _peek(board + _HELPED) < tasks:
        _wait_a_moment(board)
    _swap(board + _TAKEN, 0)


@inline
def _next_task(board: Pointer, thread: int) -> int:
    """One is left for each claim. Keeping to its own share, a core meets data that it wrote."""
    while True:
        share = board + (_SHARES + thread % board[_THREADS] * _SHARE_WORDS)
        task: int = _add(share, 1)
        if task < share[1]:
            return task
        thread += 1


def _help_leader(board: Pointer, rank: int, scratch: int) -> None:
    idle = 0
    while idle < _PATIENCE and rank < _peek(board + _HELPERS):
        # The job is read only after a claim, which keeps it on the board.
        if _peek(board + _UNCLAIMED) > 0 and _add(board + _UNCLAIMED, -1) > 0:
            call_c(board[_FUNCTION], board[_JOB], _next_task(board, rank + 1), scratch)
            _add(board + _HELPED, 1)
            idle = 0
        else:
            _wait_a_moment(board)
            idle += 1


_WORDS, _WORD = PointerType("int64"), types.int64
_LEAD = Routine(_lead_threads, types.void(_WORDS, _WORD, _WORD, _WORD)).declare()
_HELP = Routine(_help_leader, types.void(_WORDS, _WORD, _WORD)).declare()


class _Scratch(threading.local):
    def __init__(self) -> None:
        self._memory = aligned(SCRATCH_BYTES + 2 * _JOB_BYTES, np.dtype(np.uint8))
        self.address = self._memory.ctypes.data


class Team:
    """Runs jobs on as many threads as BLAS may use, so that one setting limits both."""

    def __init__(self) -> None:
        self._board = aligned(_SHARES + _SHARE_WORDS * _CORES, np.dtype(np.int64))
        self._blas = ThreadpoolController().select(user_api="blas").lib_controllers[:1]
        self._scratch = _Scratch()
        self._is_ready = False
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._board[:] = 0
        self._board[_YIELD] = _yield_address()
        self._threads = ThreadPoolExecutor(_CORES, "workbench-loops")
        self._awake: set[int] = set()
        self.size = 1
        self._allowed: int | None = 0
        self.follow_blas()

    def follow_blas(self) -> None:
        """Take up the present limit on BLAS's threads."""
        allowed = self._blas[0].get_num_threads() if self._blas else _limit_in_environment()
        if allowed != self._allowed:  # A debugger asks at every step, and the rest is slow.
            cores, self._allowed = usable_cores(), allowed
            self.size = min(allowed or cores, cores, _CORES)
            self._board[_HELPERS] = self.size - 1

    def request(
        self, function: int, tasks: int, operand_count: int, fields: bytes, extra: int = 0
    ) -> bytes:
        """What `run` needs to call the C function `function(job, task, scratch)` for each task.

        The job is pointers to the result and to the operands, and then `fields`. The `extra`
        operands that follow are in `extra_operands(job)`.
        """
        if max(8 * (1 + operand_count) + len(fields), 8 * extra) > _JOB_BYTES:
            raise ValueError(f"A job has at most {_JOB_BYTES // 8} fields.")
        if not self._is_ready:
            self._prepare()
        header = self._board.ctypes.data, function, tasks, operand_count, len(fields) // 8, extra
        return struct.pack(f"{_REQUEST_HEADER}q", *header) + fields

    def run(self, request: bytes, result: HostArray, operands: tuple[HostArray, ...]) -> None:
        if len(self._awake) + 1 < self.size:
            self._wake()
        self._lead(request, result, operands, self._scratch.address)

    def _prepare(self) -> None:
        # A call through ctypes releases the GIL.
        address, python = ctypes.c_void_p, ctypes.py_object
        self._lead = ctypes.CFUNCTYPE(None, ctypes.c_char_p, python, python, address)(_LEAD.address)
        self._help = ctypes.CFUNCTYPE(None, address, ctypes.c_int64, address)(_HELP.address)
        self._is_ready = True

    def _wake(self) -> None:
        for rank in set(range(self.size - 1)) - self._awake:
            self._awake.add(rank)
            with contextlib.suppress(RuntimeError):  # Python is exiting, or is out of threads.
                self._threads.submit(self._serve, rank)

    def _serve(self, rank: int) -> None:
        self._help(self._board.ctypes.data, rank, self._scratch.address)
        self._awake.discard(rank)


def _limit_in_environment() -> int | None:
    """For a BLAS that does not tell its own, such as Apple's."""
    for variable in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"):
        if (limit := os.environ.get(variable, "").partition(",")[0].strip()).isdecimal():
            return int(limit)
    return None


def _yield_address() -> Any:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value


TEAM = Team()
