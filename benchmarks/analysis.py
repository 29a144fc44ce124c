"""The analyzer's time and exactness on the real models, and how its time grows with the nodes.

Usage: python benchmarks/analysis.py MODELS_FOLDER
"""

import gc
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from real_models import NAMES, standard_inputs

import workbench as wb
from workbench import runtime
from workbench.analysis import Report

# Counted from the shapes of a real run.
MACS = {
    "minilm": 1_434_451_968,
    "minilm_int8": 1_434_451_968,
    "piper": 3_812_088_576,
    "resnet50": 4_089_184_256,
    "vit": 17_563_828_224,
    "distilgpt2": 10_527_277_056,
}
TARGET_SECONDS = {"minilm": 0.5, "piper": 3.0}
TARGET_GROWTH = 12
SMALL_GRAPH = 10_000


def best_time(model: wb.Model, analyze: Callable[[wb.Model], Report]) -> tuple[float, Report]:
    """The best of three, each on a fresh copy, so that no report, order or plan is cached."""
    times = []
    for _ in range(3):
        fresh = model.copy()
        gc.collect()
        start = time.perf_counter()
        report = analyze(fresh)
        times.append(time.perf_counter() - start)
    return min(times), report


def count_wrong_shapes(model: wb.Model, inputs: dict[str, Any], report: Report) -> int:
    wrong = []

    def observe(step: runtime.Step, _: Any, outputs: Any) -> None:
        for value, data in zip(step.outputs, outputs, strict=True):
            if value is not None and report.shape(value.name) != data.shape:
                wrong.append(value)

    runtime.start(model.program, inputs).advance(observe=observe)
    return len(wrong)


def measure_model(folder: Path, name: str) -> None:
    model, inputs = wb.load(folder / f"{name}.onnx"), standard_inputs(name)
    shapes = {key: data.shape for key, data in inputs.items()}
    given: dict[str, Any] = {"inputs": inputs} if name == "piper" else {"shapes": shapes}
    seconds, report = best_time(model, lambda fresh: fresh.analyze(**given))
    symbolic_seconds, _ = best_time(model, wb.Model.analyze)
    target = f"{TARGET_SECONDS[name]:.1f} s" if name in TARGET_SECONDS else ""
    macs = "exact" if report.macs == MACS[name] else f"WRONG: {report.macs}"
    wrong = count_wrong_shapes(model, inputs, report)
    print(f"{name:<12}{seconds:>8.3f} s{target:>8}{symbolic_seconds:>9.3f} s{wrong:>14}  {macs}")


def residual_chain(nodes: int) -> wb.Model:
    graph = wb.Graph()
    x = graph.add_input("x", "float32", (4, 16))
    for _ in range(nodes // 2):
        (x,) = graph.add_node("Add", [x, *graph.add_node("Relu", [x]).outputs]).results
    graph.add_output(x)
    return wb.Model(graph)


def measure_growth() -> None:
    small, large = (
        best_time(residual_chain(nodes), wb.Model.analyze)[0]
        for nodes in (SMALL_GRAPH, 10 * SMALL_GRAPH)
    )
    print(
        f"\n{SMALL_GRAPH:,} nodes take {small:.2f} s and {10 * SMALL_GRAPH:,} take {large:.2f} s: "
        f"{large / small:.1f} times as long (target: about {TARGET_GROWTH})"
    )


def main(folder: str) -> None:
    print(f"{'Model':<12}{'Numbers':>10}{'Target':>8}{'Formulas':>11}{'Wrong shapes':>14}  MACs")
    for name in NAMES:
        measure_model(Path(folder), name)
    measure_growth()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
