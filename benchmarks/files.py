"""Opening, changing and saving: a model of 3 GB, round trips, and a simplified minilm.

Usage: python benchmarks/files.py MODELS_FOLDER
"""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import onnx
import psutil
from real_models import NAMES

import workbench as wb

WIDTH = 4096
LAYERS = 48  # 3.2 GB of float32.


def write_large_model(folder: Path) -> Path:
    """Its data file is one hole, which takes no room on the disk."""
    size, helper = WIDTH * WIDTH * 4, onnx.helper
    ends = [helper.make_tensor_value_info(f"h{i}", 1, [1, WIDTH]) for i in (0, LAYERS)]
    graph = helper.make_graph([], "large", ends[:1], ends[1:])
    for i in range(LAYERS):
        graph.node.append(helper.make_node("MatMul", [f"h{i}", f"w{i}"], [f"h{i + 1}"]))
        weight = graph.initializer.add(name=f"w{i}", data_type=1, dims=[WIDTH, WIDTH])
        weight.data_location = onnx.TensorProto.EXTERNAL
        for key, value in (("location", "large.data"), ("offset", i * size), ("length", size)):
            weight.external_data.add(key=key, value=str(value))
    with (folder / "large.data").open("wb") as file:
        file.truncate(LAYERS * size)
    onnx.save(helper.make_model(graph), folder / "large.onnx")
    return folder / "large.onnx"


def open_draw_analyze(path: Path) -> tuple[float, int]:
    """The seconds that it takes, and the memory of the whole process afterwards."""
    start = time.perf_counter()
    model = wb.load(path)
    model.to_svg()
    model.analyze()
    return time.perf_counter() - start, psutil.Process().memory_info().rss


def show(what: str, measured: str, target: str) -> None:
    print(f"{what:<44}{measured:<36}{target}")


def main(models: Path, scratch: Path) -> None:
    show("", "measured", "target")
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        seconds, memory = fresh.apply(open_draw_analyze, [write_large_model(scratch)])
    show("Open, draw, analyze 3 GB", f"{seconds:.2f} s, {memory / 1e6:.0f} MB", "2 s, 300 MB")
    for name in NAMES:
        source, copy = models / f"{name}.onnx", scratch / f"{name}.onnx"
        start = time.perf_counter()
        model = wb.load(source)
        loaded = time.perf_counter()
        model.save(copy)
        times = f"load {loaded - start:.2f} s, save {time.perf_counter() - loaded:.2f} s"
        verdict = "equal" if onnx.load(copy) == onnx.load(source) else "DIFFERENT"
        show(f"Round trip of {name}", f"{verdict}, {times}", "equal")
    pinned = wb.load(models / "minilm.onnx").pin({"batch_size": 1, "sequence_length": 128})
    show("minilm, pinned and simplified", f"{len(pinned.simplify().graph.nodes)} nodes", "330")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
