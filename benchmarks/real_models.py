"""The six real models that the benchmarks measure.

Usage: python benchmarks/real_models.py FOLDER

Three are downloaded, which needs huggingface_hub. Three are exported from PyTorch, which needs
torch, transformers and onnxscript.
"""

import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

DOWNLOADED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
EXPORTED = {
    "resnet50": "microsoft/resnet-50",
    "vit": "google/vit-base-patch16-224",
    "distilgpt2": "distilbert/distilgpt2",
}
NAMES = (*DOWNLOADED, *EXPORTED)


def standard_inputs(name: str, batch: int = 1, length: int | None = None) -> dict[str, Any]:
    """128 tokens, 224 pixels or 50 phonemes, unless `length` says otherwise."""
    rng = np.random.default_rng(0)
    if name in ("resnet50", "vit"):
        return {"pixel_values": rng.standard_normal((batch, 3, 224, 224), dtype=np.float32)}
    if name == "piper":
        return {
            "input": rng.integers(1, 100, (batch, length or 50)),
            "input_lengths": np.full(batch, length or 50),
            "scales": np.array([0, 1, 0], np.float32),  # No noise, so that runs can be compared.
        }
    shape = (batch, length or 128)
    if name == "distilgpt2":
        return {"input_ids": rng.integers(0, 20000, shape)}
    return {
        "input_ids": rng.integers(1000, 20000, shape),
        "attention_mask": np.ones(shape, np.int64),
        "token_type_ids": np.zeros(shape, np.int64),
    }


def torch_module(name: str) -> Any:
    import torch
    import transformers

    is_text = name == "distilgpt2"
    kind = "AutoModelForCausalLM" if is_text else "AutoModelForImageClassification"

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.m = getattr(transformers, kind).from_pretrained(EXPORTED[name])

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return (self.m(x, use_cache=False) if is_text else self.m(x)).logits

    return Logits().eval()


def export(name: str, path: Path) -> None:
    import torch

    dims = {0: torch.export.Dim("batch")}
    if name == "distilgpt2":
        dims[1] = torch.export.Dim("seq", max=1024)
    ((input_name, sample),) = standard_inputs(name, batch=2, length=16).items()
    torch.onnx.export(
        torch_module(name),
        (torch.from_numpy(sample),),
        path,
        input_names=[input_name],
        output_names=["logits"],
        dynamic_shapes=(dims,),
        external_data=name != "resnet50",
        verbose=False,
    )


def main(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    folder.mkdir(parents=True, exist_ok=True)
    for name in NAMES:
        path = folder / f"{name}.onnx"
        if not path.exists() and name in DOWNLOADED:
            shutil.copyfile(hf_hub_download(*DOWNLOADED[name]), path)
        elif not path.exists():
            export(name, path)
        print(path)


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
