"""The most that a backend can do on this machine, measured and not read from a data sheet."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from workbench.backends import Backend
from workbench.ir import ArrayTensor
from workbench.ir.building import single_node
from workbench.ir.types import type_of
from workbench.runtime import Engine, Runner, get_engine
from workbench.support import available_host_bytes
from workbench.timing.timer import Task, clock, measure

FLOAT32, INT8, COPY = "float32", "int8", "copy"

_BUDGET = 0.08
_HOST_COPY_BYTES = 128 << 20  # Source and target together exceed nearly any cache.
_DEVICE_COPY_BYTES = 400_000_000
_DEVICE_SIDE = 4096
_BUSY = 0.25  # the share of the machine that other processes may use


@dataclass(frozen=True)
class Ceilings:
    """The best rates seen for a float32 matrix product, and for a copy (bytes read and written).

    `by_type` has those of products in other types. `noisy` says that one of them may be too low.
    """

    flops_per_second: float
    bytes_per_second: float
    by_type: Mapping[str, float] = field(default_factory=dict, hash=False)
    noisy: bool = field(default=False, compare=False)

    @property
    def ridge(self) -> float:
        """The FLOPs per byte above which compute is the limit, and below which memory is."""
        return self.flops_per_second / self.bytes_per_second

    def for_type(self, dtype: str) -> Ceilings:
        """Those of a kernel that computes in this type."""
        flops_per_second = self.by_type.get(dtype, self.flops_per_second)
        return Ceilings(flops_per_second, self.bytes_per_second, noisy=self.noisy)

    @staticmethod
    def of(rates: Mapping[str, Rate]) -> Ceilings:
        best = {kind: rate.per_second for kind, rate in rates.items()}
        noisy = any(rate.is_noisy for rate in rates.values())
        return Ceilings(best.pop(FLOAT32), best.pop(COPY), best, noisy)


class Rate(NamedTuple):
    per_second: float
    is_noisy: bool


def measure_ceilings(backend: Runner = "numpy") -> Ceilings:
    """It takes about a second."""
    engine = get_engine(backend)
    return Ceilings.of({kind: measure_rate(engine, kind) for kind in (FLOAT32, COPY)})


def types_with_ceilings(engine: Engine) -> tuple[str, ...]:
    """Those that it multiplies as they are. Our own kernels widen the others to float."""
    if not engine.can_step:
        return FLOAT32, "float64", "float16", INT8
    return (FLOAT32, "float64", "float16") if engine.open().is_device else (FLOAT32, "float64")


def measure_rate(engine: Engine, kind: str) -> Rate:
    """Of a copy, or of a product in the type of that name."""
    device, (_, threads) = engine.open(), engine.thread_pool()
    if kind == COPY:
        return _device_copy_rate(device) if device.is_device else _copy_rate(threads)
    # Many threads need a large product, and on a busy machine only a short one runs undisturbed.
    sides = [_DEVICE_SIDE] if device.is_device else [384, 1024 if threads < 8 else 2048]
    return max(_best_rate(2 * side**3, _product(engine, side, kind)) for side in sides)


def _best_rate(work: float, task: Task) -> Rate:
    """Noise only ever slows a call down, so the fastest is the nearest to the limit."""
    start, others_before = clock(), _seconds_of_others()
    (measurement,) = measure(task, budget=_BUDGET)
    is_busy = _seconds_of_others() - others_before > _BUSY * (clock() - start)
    return Rate(work / min(measurement.samples), is_busy or bool(measurement.doubt))


def _seconds_of_others() -> float:
    """What other processes have used of an average core. A steady load leaves no spread to see."""
    import psutil

    used = psutil.cpu_times()
    busy = used.user + used.system + getattr(used, "nice", 0.0)
    return float(busy - time.process_time()) / (psutil.cpu_count() or 1)


def _product(engine: Engine, side: int, dtype: str) -> Task:
    """That of the library itself: a user's slow MatMul must not lower the ceiling."""
    operands = np.random.default_rng(0).integers(0, 64, (2, side, side), np.uint8)
    device, is_integer = engine.open(), dtype == INT8
    data, weights = operands[0].astype(np.uint8 if is_integer else dtype), operands[1].astype(dtype)
    if engine.can_step:
        with device.running():
            call = functools.partial(device.xp.matmul, device.upload(data), device.upload(weights))
        return Task(call, backend=device)
    # Constant weights are packed beforehand, as a model's are.
    op_type = "MatMulInteger" if is_integer else "MatMul"
    program = single_node(op_type, [type_of(data), ArrayTensor(weights)])
    return Task(engine.bare_call(program, [data]))


def _copy_rate(threads: int) -> Rate:
    """One core cannot keep the memory of a large machine busy, so each thread copies a part."""
    length = min(_HOST_COPY_BYTES, available_host_bytes() // 8) // threads
    sources = np.ones((threads, length), np.uint8)
    targets = np.empty_like(sources)
    with ThreadPoolExecutor(threads) as pool:
        copy = Task(lambda: list(pool.map(np.copyto, targets, sources)))
        return _best_rate(2 * sources.nbytes, copy)


def _device_copy_rate(device: Backend) -> Rate:
    size = _DEVICE_COPY_BYTES
    while True:
        try:
            with device.running():
                source = device.xp.ones(size // 4, np.float32)
                # CuPy's `copy` is a slower kernel; `copyto` is the driver's own memcpy.
                copy = functools.partial(device.xp.copyto, device.xp.empty_like(source), source)
            return _best_rate(2 * size, Task(copy, backend=device))
        except MemoryError:
            if (size := size // 4) < 1 << 20:
                raise
