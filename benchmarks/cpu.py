"""The executor's speed and memory on the CPU, each beside its target.

Usage: python benchmarks/cpu.py MODELS_FOLDER [models] [overhead] [memory] [start] [suites]

ONNX Runtime gets as many threads as BLAS has, which OMP_NUM_THREADS sets.
"""

import functools
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from real_models import NAMES, standard_inputs
from threadpoolctl import threadpool_info

import workbench as wb
from workbench.timing import Task, kernel_task, measure

FLOAT_MODELS = [name for name in NAMES if name != "minilm_int8"]
HEAVY_MODULES = ("numba", "sympy", "pandas", "matplotlib", "cupy", "ipywidgets", "anywidget")
CHAIN = 10_000
MB = 1e6


def show(what: str, measured: float, limit: float | None = None, detail: str = "") -> None:
    target = "" if limit is None else f"{'<=' if measured <= limit else 'MISSES'} {limit:.4g}"
    print(f"{what:<44}{measured:>9.3g}  {target:<14}{detail}", flush=True)


def compare(what: str, limit: float | None, *calls: Callable[[], Any], budget: float = 1) -> float:
    """Show the time of the first call over that of the second."""
    first, second = (one.median for one in measure(*map(Task, calls), budget=budget, pause=0.1))
    show(what, first / second, limit, f"{first * 1e3:.1f} ms and {second * 1e3:.1f} ms")
    return first / second


def onnxruntime_call(model: Path | bytes, inputs: dict[str, Any]) -> Callable[[], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    options.intra_op_num_threads = pools[0] if pools else 0
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return functools.partial(session.run, None, inputs)


def our_call(model: wb.Model, inputs: dict[str, Any]) -> Callable[[], Any]:
    return lambda: list(model.run(inputs).values())


def models(folder: Path) -> None:
    ratios = []
    for name in FLOAT_MODELS:
        path, inputs = folder / f"{name}.onnx", standard_inputs(name)
        model = wb.load(path)
        ours, theirs = our_call(model, inputs), onnxruntime_call(path, inputs)
        actual, expected = ours()[0], theirs()[0]
        ratios.append(compare(f"{name} / ONNX Runtime", 2.2, ours, theirs))
        error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        show("  relative L2 error", float(error), 1e-3 if name == "piper" else 1e-4)
        compare("  batch 10 / batch 1", 11, our_call(model, standard_inputs(name, 10)), ours)
    show("geometric mean / ONNX Runtime", statistics.geometric_mean(ratios), 1.5)

    minilm, inputs = wb.load(folder / "minilm.onnx"), standard_inputs("minilm")
    quantized = wb.load(folder / "minilm_int8.onnx")
    for name, model, limit in (("int8", quantized, 1.5), ("float16", minilm.to_float16(), 3)):
        compare(
            f"minilm in {name} / minilm", limit, our_call(model, inputs), our_call(minilm, inputs)
        )


def overhead(folder: Path) -> None:
    from onnx.reference import ReferenceEvaluator

    inputs = {"x": np.ones(4, np.float32)}
    for op_type, arity in (("Relu", 1), ("Neg", 1), ("Add", 2)):
        graph = wb.Graph()
        value = x = graph.add_input("x", "float32", (4,))
        for _ in range(CHAIN):
            value = graph.add_node(op_type, [value, x][:arity]).outputs[0]
        graph.add_output(value)
        model = wb.Model(graph)
        reference = functools.partial(ReferenceEvaluator(model.to_onnx()).run, None, inputs)
        what = f"{CHAIN:,} tiny {op_type} nodes / onnx.reference"
        compare(what, 1 / 5, our_call(model, inputs), reference, budget=0.5)


def peak_growth(path: Path, inputs: dict[str, Any]) -> int:
    """The most that loading a model and running it twice adds to this process, Numba included."""
    process, finished = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not finished.wait(0.001):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    model = wb.load(path)
    for _ in range(2):
        model.run(inputs)
    finished.set()
    return int(max(sizes) - sizes[0])


def memory(folder: Path) -> None:
    for name in NAMES:
        for batch in (1, 10):
            path, inputs = folder / f"{name}.onnx", standard_inputs(name, batch)
            report = wb.load(path).analyze(inputs)
            allowed = report.weight_bytes + 2 * report.peak_activation_bytes + 200 * MB
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh_process:
                used = fresh_process.submit(peak_growth, path, inputs).result()
            show(f"{name} at batch {batch}, in MB", used / MB, allowed / MB)


def start(folder: Path) -> None:
    def seconds(module: str) -> float:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", f"import {module}"], check=True)
        return time.perf_counter() - began

    ours, theirs = np.median([(seconds("workbench"), seconds("onnx")) for _ in range(7)], axis=0)
    detail = f"{ours * 1e3:.0f} ms and {theirs * 1e3:.0f} ms"
    show("import workbench / import onnx", ours / theirs, 1.5, detail)
    count = f"import sys, workbench; print(len(sys.modules.keys() & {HEAVY_MODULES}))"
    show("heavy modules loaded", int(subprocess.check_output([sys.executable, "-c", count])), 0)


def suites(folder: Path) -> None:
    """OPENBLAS_CORETYPE may hold BLAS to an older kernel, so the row names the one in use."""
    rng, blas = np.random.default_rng(0), threadpool_info()[0].get("architecture")
    a, b = rng.random(10**8, np.float32), rng.random(10**8, np.float32)
    for what, limit, op_type, bare, operands in (
        ("elementwise", 0.8, "Add", np.add, [a, b]),
        ("reduction", 0.5, "ReduceSum", np.sum, [a]),
        (f"dot ({blas})", 1, "MatMul", np.matmul, [a.reshape(100, -1), b.reshape(-1, 100)]),
    ):
        ours = kernel_task("numpy", op_type, operands).call
        compare(
            f"{what} at 10^8 / NumPy", limit, ours, functools.partial(bare, *operands), budget=2
        )


PARTS = {part.__name__: part for part in (models, overhead, memory, start, suites)}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= PARTS.keys():
        sys.exit(__doc__)
    for chosen in sys.argv[2:] or PARTS:
        PARTS[chosen](Path(sys.argv[1]))
