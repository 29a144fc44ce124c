"""Single operators on the CPU, at the sizes of real models, as our time over ONNX Runtime's.

Usage: python benchmarks/operators.py [OPERATOR ...]

The range in brackets goes from our lower quartile over their upper one to the reverse. Starting a
run costs as much as a small node, so those are timed again with eight of them in one model. ONNX
Runtime gets as many threads as BLAS has, which OMP_NUM_THREADS sets.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import workbench as wb
from workbench.support import blas_threads, format_seconds
from workbench.timing import Task, measure

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
NO_LIMIT = np.iinfo(np.int64).max
SMALL_SECONDS, COPIES = 5e-4, 8

rng = np.random.default_rng(0)


class Fed(NamedTuple):
    """An input of the model. Every other operand is a weight."""

    array: Any


class Case(NamedTuple):
    note: str
    operands: list[Any]
    attributes: Mapping[str, Any] = {}


def normal(*shape: int) -> Any:
    return rng.standard_normal(shape, np.float32)


def boxes_around(objects: int, count: int, side: float, sizes: tuple[float, float]) -> Any:
    """As a detector proposes them: in clusters, one for each object."""
    centres, extents = rng.uniform(0, side, (objects, 2)), rng.uniform(*sizes, (objects, 2))
    which = rng.integers(objects, size=count)
    centres = centres[which] + 0.15 * extents[which] * normal(count, 2)
    extents = extents[which] * np.exp(0.15 * normal(count, 2))
    return np.hstack([centres - extents / 2, centres + extents / 2]).astype(np.float32)


def suppressions() -> Iterator[Case]:
    for note, classes, count, rarity, limit, least in [
        ("YOLO, 80 × 8,400, few scores pass", 80, 8400, 3000, 100, 0.25),
        ("YOLO, 80 × 8,400, a crowd", 80, 8400, 100, 100, 0.25),
        ("SSD, 90 × 1,917, all scores pass", 90, 1917, 1, 100, 1e-8),
        ("R-CNN's proposals, 4,700", 1, 4700, 1, NO_LIMIT, None),
        ("R-CNN's detections, 300", 1, 300, 1, NO_LIMIT, None),
        ("faces, 896, few scores pass", 1, 896, 20, 100, 0.5),
    ]:
        boxes = boxes_around(count // 20, count, 640, (20, 200))[None]
        scores = rng.random((1, classes, count), np.float32) ** rarity
        thresholds = [np.float32([value]) for value in (0.5, least) if value]
        yield Case(note, [Fed(boxes), Fed(scores), np.array([limit]), *thresholds])


def recurrences(op_type: str) -> Iterator[Case]:
    for note, steps, batch, features, hidden, directions in [
        ("streaming, 1 step of 128", 1, 1, 128, 128, 1),
        ("text line, 80 steps of 48, both ways", 80, 1, 288, 48, 2),
        ("200 steps of 256", 200, 1, 256, 256, 1),
        ("speech, 300 steps of 512, both ways", 300, 1, 512, 512, 2),
        ("50 steps of 1,024", 50, 1, 1024, 1024, 1),
        ("batch 32, 100 steps of 256", 100, 32, 256, 256, 1),
    ]:
        rows = GATES[op_type] * hidden
        weights = [normal(directions, rows, size) / size**0.5 for size in (features, hidden)]
        operands = [Fed(normal(steps, batch, features)), *weights, normal(directions, 2 * rows)]
        attributes = {
            "hidden_size": hidden,
            "direction": ["forward", "bidirectional"][directions - 1],
        }
        if op_type == "GRU":
            attributes["linear_before_reset"] = 1  # as PyTorch exports it
        yield Case(note, operands, attributes)


def warps() -> Iterator[Case]:
    def flow(*sizes: int) -> Any:
        """Each pixel moves a little."""
        places = np.meshgrid(*[np.linspace(-1, 1, size) for size in sizes], indexing="ij")
        return (np.stack(places[::-1], -1)[None] + normal(1, *sizes, len(sizes)) / 100).astype("f")

    windows = normal(2852, 1, 1, 2) / 2 + flow(9, 9) / 8
    border = {"padding_mode": "border", "align_corners": 1}
    for note, image, grid, attributes in [
        ("features, 64 × 128²", (1, 64, 128, 128), normal(1, 128, 128, 2) / 2, {}),
        ("RAFT's lookup, 2,852 × 9²", (2852, 1, 46, 62), windows, {"align_corners": 1}),
        ("a frame of 720p", (1, 3, 720, 1280), flow(720, 1280), border),
        ("deformable attention", (8, 32, 80, 80), normal(8, 300, 4, 2) / 2, {}),
        ("a text line, 32 × 100", (1, 1, 32, 100), flow(32, 100), border),
        ("nearest, 3 × 256²", (1, 3, 256, 256), flow(256, 256), {"mode": "nearest"}),
        ("cubic, 3 × 256²", (1, 3, 256, 256), flow(256, 256), {"mode": "cubic"}),
        ("a volume, 32 × 16 × 64²", (1, 32, 16, 64, 64), flow(16, 64, 64), {}),
    ]:
        yield Case(note, [Fed(normal(*image)), Fed(grid)], attributes)


def poolings() -> Iterator[Case]:
    for note, image, count, bins, ratio, mode in [
        ("1,000 boxes on 200²", (256, 200, 200), 1000, 7, 2, "avg"),
        ("100 masks on 100²", (256, 100, 100), 100, 14, 2, "avg"),
        ("10 boxes on 200²", (256, 200, 200), 10, 7, 2, "avg"),
        ("300 boxes, adaptive", (256, 50, 50), 300, 7, 0, "avg"),
        ("100 boxes, max", (256, 50, 50), 100, 7, 2, "max"),
        ("5 boxes of 32 channels", (32, 40, 40), 5, 7, 2, "avg"),
    ]:
        regions = boxes_around(max(count // 5, 5), count, image[-1], (7, 28))
        operands = [Fed(normal(1, *image)), Fed(regions), Fed(np.zeros(count, np.int64))]
        sizes = {"output_height": bins, "output_width": bins, "sampling_ratio": ratio}
        yield Case(note, operands, {**sizes, "mode": mode})


def resizings() -> Iterator[Case]:
    operands = [Fed(normal(1, 64, 128, 128)), None, np.float32([1, 1, 2, 2])]
    return (Case(mode, operands, {"mode": mode}) for mode in ("nearest", "linear", "cubic"))


def cells(*updates: Any) -> list[Case]:
    places = np.stack(np.divmod(rng.permutation(512 * 512)[:100_000], 512), axis=1)
    return [Case("100,000 cells", [Fed(normal(512, 512, 4)), places, *updates])]


def filtering(note: str, weights: tuple[int, ...], **attributes: Any) -> list[Case]:
    return [Case(note, [Fed(normal(1, 64, 128, 128)), normal(*weights)], attributes)]


def spectra() -> list[Case]:
    window = np.hanning(400).astype(np.float32)
    return [Case("30 s of speech", [Fed(normal(1, 480_000, 1)), np.array(160), window])]


CASES: dict[str, Callable[[], Any]] = {
    "NonMaxSuppression": suppressions,
    **{op_type: functools.partial(recurrences, op_type) for op_type in reversed(GATES)},
    "GridSample": warps,
    "RoiAlign": poolings,
    "Resize": resizings,
    "ScatterND": lambda: cells(normal(100_000, 4)),
    "GatherND": cells,
    "STFT": spectra,
    "Conv": lambda: filtering("depthwise", (64, 1, 3, 3), group=64, pads=[1] * 4),
    "ConvTranspose": lambda: filtering("2 × 2", (64, 32, 2, 2), strides=[2, 2]),
}


def rivals(op_type: str, case: Case, copies: int = 1) -> list[Callable[[], Any]]:
    """Our run and ONNX Runtime's. Each gives the first output."""
    graph, values, inputs = wb.Graph(), [], {}
    for slot, operand in enumerate(case.operands):
        if isinstance(operand, Fed):
            x = inputs[f"x{slot}"] = operand.array
            values.append(graph.add_input(f"x{slot}", x.dtype, x.shape))
        else:
            values.append(None if operand is None else graph.add_initializer(f"w{slot}", operand))
    for _ in range(copies):
        graph.add_output(graph.add_node(op_type, values, **case.attributes).outputs[0])
    model, first = wb.Model(graph), graph.outputs[0].name
    theirs = wb.OnnxRuntime(blas_threads(), disabled_optimizers=["CommonSubexpressionElimination"])
    return [lambda: model.run(inputs)[first], theirs.bare_call(model.program, [*inputs.values()])]


def report(what: str, calls: list[Callable[[], Any]]) -> float:
    """Print a row, and return ONNX Runtime's time."""
    actual, expected = (call() for call in calls)
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    ours, theirs = measure(*map(Task, calls), budget=0.3, pause=0.05)
    low, ratio, high = np.divide(ours.quartiles, theirs.quartiles[::-1])
    times = "".join(f"{format_seconds(each.median):>9}" for each in (ours, theirs))
    figures = f"{ratio:6.2f}  {f'({low:.2f} to {high:.2f})':<18}{times}{error:9.0e}"
    print(f"{what:<54}{figures}  {ours.doubt or theirs.doubt}", flush=True)
    return theirs.median


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= CASES.keys():
        sys.exit(f"{__doc__}\nThe operators are {', '.join(CASES)}.")
    print(f"{'':<54}{'ratio':>6}{'ours':>29}{'theirs':>9}{'error':>9}")
    for chosen in sys.argv[1:] or CASES:
        rng = np.random.default_rng(0)  # A case has the same data, whichever others run.
        for each in CASES[chosen]():
            if report(f"{chosen}, {each.note}", rivals(chosen, each)) < SMALL_SECONDS:
                report(f"  {COPIES} in one model", rivals(chosen, each, COPIES))
