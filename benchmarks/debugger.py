"""The debugger: the cost of stepping and jumping, its memory, and `BufferTree.take`.

Usage: python benchmarks/debugger.py MODELS_FOLDER
"""

import multiprocessing
import statistics
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
from real_models import standard_inputs

import workbench as wb
from workbench.debug import Debugger

REPEATS = 9
TREES = ((1, 4), (1, 128), (2, 4), (2, 32), (2, 128))  # depth and fan-out


def seconds(action: Callable[..., object], *arguments: object) -> float:
    """Freeing what the action returns is not counted."""
    start = time.perf_counter()
    _result = action(*arguments)
    return time.perf_counter() - start


def step_to_end(debugger: Debugger) -> None:
    while not debugger.done:
        debugger.step()


def stepping_and_jumping(path: Path) -> tuple[float, float]:
    """In plain runs: stepping through the model, and the slowest of some jumps back."""
    model, inputs = wb.load(path), standard_inputs(path.stem)
    runs, walks, jumps = [], [], []
    for _ in range(REPEATS):
        runs.append(seconds(model.run, inputs))
        debugger = model.debug(inputs)
        walks.append(seconds(step_to_end, debugger))
        positions = range(debugger.position - 1, 0, -61)
        jumps.append(max(seconds(debugger.goto, position) for position in positions))
    run = statistics.median(runs)
    return statistics.median(walks) / run, statistics.median(jumps) / run


def growth_there_and_back(path: Path) -> float:
    """The most bytes by which the process grows, beyond its weights, while it steps both ways."""
    model, inputs = wb.load(path), standard_inputs(path.stem)
    for value in model.graph.initializers:
        if value.tensor is not None:
            value.tensor.numpy().max(initial=0)  # Mapped pages count only once they are read.
    process, finished = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not finished.wait(0.002):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    debugger = model.debug(inputs, memory="100MB")
    step_to_end(debugger)
    while debugger.position:
        debugger.back()
    finished.set()
    return float(max(sizes) - sizes[0])


def uniform_tree(depth: int, fan_out: int) -> wb.BufferTree:
    nested: object = np.zeros((32, 64, 128), np.float32)
    for _ in range(depth):
        nested = (nested,) * fan_out
    return wb.BufferTree(nested)


def take_seconds() -> list[float]:
    """Taking the middle child of each kind of tree, in turns, after all have been built."""
    rounds = [[uniform_tree(*kind) for kind in TREES] for _ in range(5 * REPEATS)]
    times = [[seconds(tree.take, len(tree) // 2) for tree in trees] for trees in rounds]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main(folder: Path) -> None:
    stepping, jumping = stepping_and_jumping(folder / "minilm.onnx")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        growth = pool.apply(growth_there_and_back, [folder / "vit.onnx"])
    takes = take_seconds()
    rows = [
        ("minilm, stepping to the end", f"{stepping:.2f} runs", "under 2"),
        ("minilm, the slowest jump back", f"{jumping:.2f} runs", "under 1"),
        ("vit, there and back in 100MB, growth", f"{growth / 1e6:.0f} MB", "under 300"),
        *(
            (f"take, depth {depth}, fan-out {fan_out}", f"{time * 1e6:.2f} µs", "")
            for (depth, fan_out), time in zip(TREES, takes, strict=True)
        ),
        ("take, slowest over fastest", f"{max(takes) / min(takes):.2f}", "under 2"),
    ]
    for name, measured, target in [("Measure", "Measured", "Target"), *rows]:
        print(f"{name:<40}{measured:>12}{target:>12}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
