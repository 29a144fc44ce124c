"""The view: its first picture, opening a layer, switching a colour, and a graph without names.

Usage: python benchmarks/explorer.py MODELS_FOLDER

Each first picture is timed in a new process, so it pays for every import and for starting Graphviz.
Layers are opened and colours switched in a view that holds a profile. The times end when the
picture has been sent to the browser.
"""

import multiprocessing
import sys
import time
from pathlib import Path

import numpy as np
from real_models import NAMES, standard_inputs

import workbench as wb
from workbench.structure import layers

LAYERS_TRIED = 12


def nameless(count: int) -> wb.Model:
    """A chain with a skip connection at every fourth node."""
    graph = wb.Graph("nameless")
    value = skip = graph.add_input("x", "float32", (1, 16))
    weight = graph.add_initializer("w", np.eye(16, dtype=np.float32))
    for _ in range(count // 4):
        (value,) = graph.add_node("MatMul", [value, weight]).results
        (value,) = graph.add_node("Relu", [value]).results
        (value,) = graph.add_node("Neg", [value]).results
        value = skip = graph.add_node("Add", [value, skip]).results[0]
    graph.add_output(value)
    return wb.Model(graph)


def measure(path: Path | None) -> tuple[float, float, float]:
    """Seconds to the first picture, and the most to open a large layer and to switch a colour."""
    model = wb.load(path) if path else nameless(50_000)
    start = time.perf_counter()
    explorer = model.show()
    first = time.perf_counter() - start
    tried = LAYERS_TRIED if path else 2
    largest = sorted(layers(model.program), key=lambda layer: -len(layer.nodes))[:tried]
    slowest = slowest_color = 0.0
    colors = ["flops", "parameters", "memory", "family"]
    if path:
        colors.insert(0, model.profile(standard_inputs(path.stem), budget=0))
    for layer in filter(lambda layer: layer.nodes, largest):
        explorer.close()  # Each view that stays open lengthens Python's full collections.
        explorer = model.show()
        if path:
            explorer.add(colors[0])
        start = time.perf_counter()
        explorer.selected = layer.nodes[-1]  # This opens every layer around the node.
        slowest = max(slowest, time.perf_counter() - start)
        for color in colors[1:] + colors[:1]:
            start = time.perf_counter()
            explorer.color = color
            slowest_color = max(slowest_color, time.perf_counter() - start)
        if explorer.error:
            raise RuntimeError(explorer.error)
    return first, slowest, slowest_color


def main(folder: Path) -> None:
    cases: list[tuple[str, Path | None, int]] = [
        *((name, folder / f"{name}.onnx", 4 if name == "piper" else 2) for name in NAMES),
        ("50,000 nameless nodes", None, 10),
    ]
    headings = f"{'First picture':>14}{'Target':>8}{'Opening a layer':>18}{'A colour':>12}"
    print(f"{'Model':<22}{headings}{'Target':>8}")
    for name, path, target in cases:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            first, opening, painting = pool.apply(measure, [path])
        limit = "0.5 s" if path else ""
        changes = f"{opening:>16.2f} s{painting:>10.2f} s{limit:>8}"
        print(f"{name:<22}{first:>12.2f} s{target:>6} s{changes}")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
