"""The executor's speed and memory on the CPU, each beside its target.

Usage: python benchmarks/cpu.py MODELS_FOLDER [models] [decoding] [quantized] [variants]
                                                [overhead] [memory] [start] [suites]

ONNX Runtime gets as many threads as BLAS has, which OMP_NUM_THREADS sets. A range in brackets goes
from our lower quartile over the peer's upper one to the reverse. `decoding` needs NAME/model.onnx
for each of DECODERS, and `quantized` for each of QUANTIZED, with the feeds that mend.py uses.
"""

import functools
import itertools
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from real_models import NAMES, standard_inputs
from threadpoolctl import threadpool_info

import workbench as wb
from workbench.support import blas_threads
from workbench.timing import Task, kernel_task, measure

FLOAT_MODELS = [name for name in NAMES if name != "minilm_int8"]
DECODERS = {"smollm2": 1.3, "smollm2_fused": 1.2, "smollm2_int4": 2}
QUANTIZED = "resnet50_qdq", "resnet50_qop", "distilbert_qdq", "distilbert_qop"
PROMPT, ROUNDS, STEPS = 64, 8, 16
HEAVY_MODULES = ("numba", "sympy", "pandas", "matplotlib", "cupy", "ipywidgets", "anywidget")
CHAIN = 10_000
MB = 1e6


def show(what: str, measured: float, limit: float | None = None, detail: str = "") -> None:
    target = "" if limit is None else f"{'<=' if measured <= limit else 'MISSES'} {limit:.4g}"
    print(f"{what:<44}{measured:>9.3g}  {target:<14}{detail}", flush=True)


def compare(what: str, limit: float | None, *calls: Callable[[], Any], budget: float = 1) -> float:
    """Show the time of the first call over that of the second."""
    both = measure(*map(Task, calls), budget=budget, pause=0.1)
    return show_ratio(what, limit, *[one.quartiles for one in both])


def show_ratio(what: str, limit: float | None, first: Any, second: Any) -> float:
    """`first` and `second` are quartiles."""
    low, ratio, high = np.divide(first, second[::-1])
    times = f"{first[1] * 1e3:.1f} ms and {second[1] * 1e3:.1f} ms"
    show(what, ratio, limit, f"({low:.2f} to {high:.2f})  {times}")
    return float(ratio)


def onnxruntime_run(model: Path) -> Callable[[dict[str, Any]], list[Any]]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = blas_threads()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return functools.partial(session.run, None)


def our_run(model: wb.Model) -> Callable[[dict[str, Any]], list[Any]]:
    return lambda inputs: list(model.run(inputs).values())


def our_call(model: wb.Model, inputs: dict[str, Any]) -> Callable[[], Any]:
    return functools.partial(our_run(model), inputs)


def models(folder: Path) -> None:
    ratios = []
    for name in NAMES:
        path, inputs = folder / f"{name}.onnx", standard_inputs(name)
        ours = our_call(wb.load(path), inputs)
        theirs = functools.partial(onnxruntime_run(path), inputs)
        actual, expected = ours()[0], theirs()[0]
        limit = 1.2 if name in FLOAT_MODELS else 2
        ratio = compare(f"{name} / ONNX Runtime", limit, ours, theirs, budget=3)
        if name in FLOAT_MODELS:
            ratios.append(ratio)
            error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
            show("  relative L2 error", float(error), 1e-3 if name == "piper" else 1e-4)
    show("geometric mean of the float models", statistics.geometric_mean(ratios), 1)


def decoding(folder: Path) -> None:
    for name, limit in DECODERS.items():
        model = wb.load(path := folder / name / "model.onnx")
        sides = our_run(model), onnxruntime_run(path)
        prompt = model.generate(list(range(1000, 1000 + PROMPT)), max_tokens=1).inputs(0)
        steps = [step_seconds(model, run, prompt) for run in sides]
        seconds: list[list[float]] = [[], []]
        for _ in range(ROUNDS):
            for own, step in zip(seconds, steps, strict=True):
                time.sleep(0.1)  # The other side's threads go to sleep.
                own += itertools.islice(step, STEPS)
        quartiles = [np.percentile(own, [25, 50, 75]) for own in seconds]
        show_ratio(f"a step of {name} / ONNX Runtime", limit, *quartiles)


def step_seconds(model: wb.Model, run: Callable[..., Any], feed: dict[str, Any]) -> Iterator[float]:
    """The cache grows at every step, so that no shape ever comes twice."""
    pasts = [value.name.replace("present", "past_key_values") for value in model.graph.outputs[1:]]
    for length in itertools.count(PROMPT):
        began = time.perf_counter()
        logits, *cache = run(feed)
        if length > PROMPT:
            yield time.perf_counter() - began
        step = dict(zip(pasts, cache, strict=True))
        step["input_ids"], step["position_ids"] = logits[:, -1:].argmax(-1), np.array([[length]])
        step["attention_mask"] = np.ones((1, length + 1), np.int64)
        feed = {name: step[name] for name in feed}


def quantized(folder: Path) -> None:
    for name in QUANTIZED:
        path = folder / name / "model.onnx"
        inputs = dict(np.load(min((folder / f"{name.partition('_')[0]}_feeds").glob("*.npz"))))
        calls = our_call(wb.load(path), inputs), functools.partial(onnxruntime_run(path), inputs)
        compare(f"{name} / ONNX Runtime", None, *calls, budget=3)


def variants(folder: Path) -> None:
    for name in FLOAT_MODELS:
        model = wb.load(folder / f"{name}.onnx")
        calls = [our_call(model, standard_inputs(name, batch)) for batch in (10, 1)]
        compare(f"{name} at batch 10 / batch 1", 11, *calls)
    minilm, inputs = wb.load(folder / "minilm.onnx"), standard_inputs("minilm")
    int8 = wb.load(folder / "minilm_int8.onnx")
    for name, model, limit in (("int8", int8, 1.5), ("float16", minilm.to_float16(), 3)):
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


PARTS = {
    part.__name__: part
    for part in (models, decoding, quantized, variants, overhead, memory, start, suites)
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= PARTS.keys():
        sys.exit(__doc__)
    for chosen in sys.argv[2:] or PARTS:
        PARTS[chosen](Path(sys.argv[1]))
