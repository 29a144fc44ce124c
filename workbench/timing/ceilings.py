"""The most that a backend can do on this machine, measured and not read from a data sheet."""

import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from workbench.backends import Backend
from workbench.runtime import Engine, Runner, get_engine
from workbench.support import available_host_bytes
from workbench.timing.single_kernel import kernel_task
from workbench.timing.timer import Task, measure

_BUDGET = 0.08
_HOST_COPY_BYTES = 128 << 20  # Source and target together exceed nearly any cache.
_DEVICE_COPY_BYTES = 400_000_000
_DEVICE_SIDE = 4096


@dataclass(frozen=True)
class Ceilings:
    """The best rates seen for a float32 matrix product, and for a copy (bytes read and written)."""

    flops_per_second: float
    bytes_per_second: float

    @property
    def ridge(self) -> float:
        """The FLOPs per byte above which compute is the limit, and below which memory is."""
        return self.flops_per_second / self.bytes_per_second


@functools.cache
def measure_ceilings(backend: Runner = "numpy") -> Ceilings:
    """It takes about a second, once for each backend in a process."""
    engine = get_engine(backend)
    device, (_, threads) = engine.open(), engine.thread_pool()
    if device.is_device:
        return Ceilings(_product_rate(engine, _DEVICE_SIDE), _device_copy_rate(device))
    # Many threads need a large product, and on a busy machine only a short one runs undisturbed.
    sides = (384, 1024 if threads < 8 else 2048)
    return Ceilings(max(_product_rate(engine, side) for side in sides), _copy_rate(threads))


def _best_rate(work: float, task: Task) -> float:
    """Noise only ever slows a call down, so the fastest is the nearest to the limit."""
    (measurement,) = measure(task, budget=_BUDGET)
    return work / min(measurement.samples)


def _product_rate(engine: Engine, side: int) -> float:
    """That of the library itself: a user's slow MatMul must not lower the ceiling."""
    operands = list(np.random.default_rng(0).random((2, side, side), dtype=np.float32))
    if not engine.can_step:
        return _best_rate(2 * side**3, kernel_task(engine, "MatMul", operands))
    device = engine.open()
    with device.running():
        product = functools.partial(device.xp.matmul, *map(device.upload, operands))
    return _best_rate(2 * side**3, Task(product, backend=device))


def _copy_rate(threads: int) -> float:
    """One core cannot keep the memory of a large machine busy, so each thread copies a part."""
    length = min(_HOST_COPY_BYTES, available_host_bytes() // 8) // threads
    sources = np.ones((threads, length), np.uint8)
    targets = np.empty_like(sources)
    with ThreadPoolExecutor(threads) as pool:
        copy = Task(lambda: list(pool.map(np.copyto, targets, sources)))
        return _best_rate(2 * sources.nbytes, copy)


def _device_copy_rate(device: Backend) -> float:
    size = _DEVICE_COPY_BYTES
    while True:
        try:
            with device.running():
                source = device.xp.ones(size // 4, np.float32)
            return _best_rate(2 * size, Task(source.copy, backend=device))
        except MemoryError:
            if (size := size // 4) < 1 << 20:
                raise
