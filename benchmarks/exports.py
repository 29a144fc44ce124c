"""Exports: how much of a module aligns, the time against PyTorch's own verifier, and `check`.

Usage: python benchmarks/exports.py MODELS_FOLDER      (needs torch, onnxscript and transformers)
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from real_models import standard_inputs, torch_module
from torch.onnx.verification import verify_onnx_program

import workbench as wb


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(folder: Path) -> None:
    for name in ("minilm", "resnet50", "vit", "distilgpt2"):
        model = wb.load(folder / f"{name}.onnx")
        start, findings = time.perf_counter(), model.check()
        print(f"{findings.title}, in {time.perf_counter() - start:.2f} s")

    minilm = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    modules = {"minilm": minilm, **{n: torch_module(n) for n in ("resnet50", "distilgpt2")}}
    for name, module in modules.items():
        diff = wb.compare(module, wb.load(folder / f"{name}.onnx"), standard_inputs(name))
        print(f"{name}: {diff.notes[0]} {diff.verdict}")

    # The verifier takes minutes on resnet50.
    sizes = {"depths": [1, 1, 1, 1], "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic"}
    module = transformers.ResNetForImageClassification(transformers.ResNetConfig(**sizes)).eval()
    image = (torch.from_numpy(standard_inputs("resnet50")["pixel_values"]),)
    program = torch.onnx.export(module, image, verbose=False)
    proto = program.model_proto
    own = seconds(lambda: wb.compare(module, wb.load(proto), image))
    theirs = seconds(lambda: verify_onnx_program(program, compare_intermediates=True))
    print(
        f"ResNet-10: {own:.1f} s, torch.onnx.verification {theirs:.1f} s: {theirs / own:.1f} times"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
