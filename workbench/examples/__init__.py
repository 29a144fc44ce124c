"""Bundled models, each with sample inputs that mean something. The `make` scripts make them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import unknown_name
from workbench.ir import Graph

NAMES = (
    "chain",
    "diamond",
    "skip",
    "einsum",
    "loop",
    "digits",
    "transformer",
    "overflow",
    "writer",
)
FOLDER = Path(__file__).parent


def model_path(name: str) -> Path:
    if name not in NAMES:
        raise unknown_name("example", name, NAMES)
    text = FOLDER / f"{name}.onnxtxt"
    return text if text.exists() else FOLDER / f"{name}.onnx"


def stored_samples(name: str) -> dict[str, Any]:
    with np.load(FOLDER / f"{name}.npz") as stored:
        return dict(stored)


def natural_dims(stored: Mapping[str, Any], graph: Graph) -> dict[str, int]:
    """The named sizes of the stored samples. A batch is a choice among them, so it is left out."""
    return {
        dim: size
        for value in graph.inputs
        if value.name in stored
        for dim, size in zip(value.shape or (), stored[value.name].shape, strict=False)
        if isinstance(dim, str) and dim != "batch"
    }


def pick_samples(stored: Mapping[str, Any], made: dict[str, Any], seed: int) -> dict[str, Any]:
    """Real samples in place of the `made` ones that they fit. The seed picks the first row."""
    picked = dict(made)
    for name in stored.keys() & made.keys():
        real, shape = stored[name], made[name].shape
        if real.ndim == len(shape) and real.shape[1:] == shape[1:]:
            if real.shape != shape:
                real = real[(seed + np.arange(shape[0])) % len(real)]
            picked[name] = real.astype(made[name].dtype)
    return picked
