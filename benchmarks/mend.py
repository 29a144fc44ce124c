"""`wb.mend` on statically quantized models: its time, and its result on feeds that it never saw.

Usage: python benchmarks/mend.py MODELS_FOLDER [NAME ...]

The folder holds resnet50.onnx, distilbert/model.onnx, NAME/model.onnx for the models below, and 48
feeds each in resnet50_feeds/ and distilbert_feeds/. The first 16 calibrated the quantizer, the next
16 are searched on, and the last 16 only check.
"""

import functools
import sys
import time
from pathlib import Path

from deployed import report

import workbench as wb
from workbench.tensors.pooling import PooledError

# The reference, the error asked for, the most on unseen feeds, and the least share of int8 MACs.
RESNET = "resnet50.onnx", 0.05, 0.07, 0.7
MODELS = {
    "resnet50_qdq": RESNET,
    "resnet50_qop": RESNET,
    "distilbert_qdq": ("distilbert/model.onnx", 0.1, 0.15, 0.6),
}
MOST_SECONDS = 180


def error_on(feeds: list[Path], reference: wb.Model, model: wb.Model) -> float:
    runs = ([each.run(x, backend="onnxruntime") for each in (reference, model)] for x in feeds)
    return functools.reduce(PooledError.merged, (PooledError.of(*both) for both in runs)).error


def int8_share(model: wb.Model, feed: Path) -> float:
    """Counted in the model itself: the products of which both factors are 8-bit numbers."""

    def is_int8(node: wb.Node) -> bool:
        sources = {value.producer and value.producer.op_type for value in node.inputs[:2]}
        return node.op_type.startswith(("QLinear", "QGemm")) or sources == {"DequantizeLinear"}

    analysis = model.analyze(feed)
    return sum(cost.macs for node, cost in analysis.costs.items() if is_int8(node)) / analysis.macs


def main(folder: Path, *names: str) -> None:
    for name in names or MODELS:
        file, asked, most, least = MODELS[name]
        reference, other = wb.load(folder / file), wb.load(folder / name / "model.onnx")
        feeds = sorted((folder / f"{name.partition('_')[0]}_feeds").glob("*.npz"))
        start = time.perf_counter()
        fix = wb.mend(reference, other, feeds[16:32], error=asked)
        seconds = time.perf_counter() - start
        unseen, share = error_on(feeds[32:], reference, fix.model), int8_share(fix.model, feeds[16])
        report(name, fix.verdict, fix.reached)
        report("", f"{unseen:.1%} on unseen feeds", unseen <= most)
        report("", f"{share:.1%} of the MACs in int8", share >= least)
        report("", f"the search took {seconds:.0f} s", seconds < MOST_SECONDS)
        for line in (fix.speed, *fix.notes):
            report("", line, True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:]) if len(sys.argv) > 1 else sys.exit(__doc__)
