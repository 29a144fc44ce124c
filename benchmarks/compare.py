"""Comparison: its time and memory on a quantized model, and its verdicts on real ones.

Usage: python benchmarks/compare.py MODELS_FOLDER
"""

import multiprocessing
import sys
import threading
import time
from pathlib import Path

import psutil
from real_models import standard_inputs

import workbench as wb

DISTURBED = "/encoder/layer.3/output/dense/MatMul"


def against_int8(folder: Path) -> tuple[float, int, str]:
    """Seconds with the loading, the peak bytes of the process, and the worst MatMul."""
    process, finished, sizes = psutil.Process(), threading.Event(), [0]

    def watch() -> None:
        while not finished.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    model, other = wb.load(folder / "minilm.onnx"), wb.load(folder / "minilm_int8.onnx")
    diff = wb.compare(model, other, standard_inputs("minilm"))
    seconds = time.perf_counter() - start
    finished.set()
    return seconds, max(sizes), str(diff.table(by="op").node["MatMul"])


def blamed_for_one_percent(folder: Path) -> str:
    model = wb.load(folder / "minilm.onnx")
    other = model.copy()
    for value in other.graph.node(DISTURBED).operands:
        if value.tensor is not None:
            value.tensor = value.tensor.numpy() * 1.01
    diff = wb.compare(model, other, standard_inputs("minilm"))
    blamed = dict.fromkeys([diff.first_divergence, diff.worst])
    return " and ".join(node.name if node else "none" for node in blamed)


def main(folder: Path) -> None:
    def show(what: str, measured: object, target: str) -> None:
        print(f"{what:<44}{measured!s:<40}{target}", flush=True)

    show("", "measured", "target")
    # Each in a fresh process. The first fills the cache of compiled loops, if it is empty.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        first, _, _ = pool.apply(against_int8, (folder,))
        seconds, peak, worst = pool.apply(against_int8, (folder,))
    show("minilm against minilm_int8: time", f"{seconds:.2f} s (first: {first:.2f} s)", "under 5 s")
    show("minilm against minilm_int8: peak memory", f"{peak / 1e6:.0f} MB", "under 1,000 MB")
    show("minilm against minilm_int8: worst MatMul", worst, "layer.1/output/dense")
    show("minilm, one weight 1% off: first and worst", blamed_for_one_percent(folder), DISTURBED)
    for name in ("minilm", "resnet50"):
        model = wb.load(folder / f"{name}.onnx")
        others: dict[str, wb.Model | str] = {
            "itself": model,
            "simplify()": model.simplify(),
            "ONNX Runtime": "onnxruntime",
        }
        for label, other in others.items():
            diff = wb.compare(model, other, standard_inputs(name))
            found = diff.first_divergence or f"none in {diff.aligned} values"
            show(f"{name} against {label}: divergence", found, "none")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
