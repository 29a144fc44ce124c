"""Have a worker process compile loops while the user is still looking.

It only fills the cache. A run that comes sooner compiles what it lacks, so timing never decides
which kernel runs. Nothing here waits for Numba to be imported.
"""

import asyncio
import contextlib
import importlib.util
import json
import math
import os
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from workbench.backends.numpy import dispatch
from workbench.backends.numpy.thresholds import MANY_ELEMENTS
from workbench.errors import WorkbenchError
from workbench.ir import Program, Tensor, TensorType
from workbench.ir.dtypes import dtype_from_code
from workbench.support import python_environment, usable_cores

_MANY_WEIGHTS = 8 * MANY_ELEMENTS
_MOST_PROCESSES = 3
_OPEN_SIZE = 224  # taken for a dimension that a file leaves open, other than the batch
_IDLE_SECONDS = 5  # By then a view of the model has had its first requests answered.


class Needs(NamedTuple):
    """What tells which loops some models will use, before their inputs are known."""

    operators: tuple[str, ...]
    dtypes: tuple[str, ...]

    @classmethod
    def of(cls, programs: Iterable[Program]) -> Self:
        graphs = [graph for program in programs for graph in program.graphs()]
        nodes = [node for graph in graphs for node in graph.nodes]
        given = [value.type for graph in graphs for value in graph.inputs]
        given += [value.tensor.type for g in graphs for value in g.initializers if value.tensor]
        dtypes = {kind.dtype for kind in given if isinstance(kind, TensorType)}
        for code in {str(node.attributes.get("to")) for node in nodes if node.op_type == "Cast"}:
            with contextlib.suppress(ValueError, WorkbenchError):  # A run will name the fault.
                dtypes.add(dtype_from_code(int(code)))
        return cls(tuple(sorted({node.op_type for node in nodes})), tuple(sorted(map(str, dtypes))))


_asked: set[Needs] = set()


def prepare_for(program: Program) -> None:
    """In a notebook: if the model is large, get ready for its first run."""
    if not _is_large(program) or (needs := Needs.of([program])) in _asked:
        return
    _asked.add(needs)
    if start_worker(needs, helpers=min(usable_cores(), _MOST_PROCESSES) - 1):
        # Import Numba between two cells. A thread could be caught half way by a fork.
        with contextlib.suppress(RuntimeError):  # This is not the kernel's thread.
            asyncio.get_running_loop().call_later(_IDLE_SECONDS, dispatch.fast_kernels)


def start_worker(needs: Needs | None = None, helpers: int = 0) -> subprocess.Popen[bytes] | None:
    """A process that compiles what is needed, or else everything. It stops when this one has gone.

    If there is much to do, it starts up to `helpers` others.
    """
    if importlib.util.find_spec("numba") is None:
        return None
    module, order = f"{__package__}.worker", json.dumps([os.getpid(), needs, helpers])
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, order],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=python_environment() | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Interrupting a cell must not end it.
        )
    except OSError:  # A run compiles for itself, then.
        return None
    threading.Thread(target=process.wait, name="workbench-worker", daemon=True).start()
    return process


def _is_large(program: Program) -> bool:
    stored = [value.tensor for graph in program.graphs() for value in graph.initializers]
    stored += [node.attributes.get("value") for node in program.all_nodes()]
    weights = sum(tensor.size for tensor in stored if isinstance(tensor, Tensor))
    return weights >= _MANY_WEIGHTS or max(_input_sizes(program), default=0) >= MANY_ELEMENTS


def _input_sizes(program: Program) -> Iterator[int]:
    for value in program.graph.inputs:
        if isinstance(value.type, TensorType):
            yield math.prod(
                size if isinstance(size, int) else _OPEN_SIZE if axis else 1
                for axis, size in enumerate(value.type.shape or ())
            )
