"""Without VNNI, ONNX Runtime on x86 adds pairs of uint8 × int8 products in 16 bits, and clamps."""

import functools
from collections.abc import Iterator

import numpy as np

from workbench.comparison.trial import Trial
from workbench.errors import WorkbenchError
from workbench.ir import Program, Tensor, TensorType, is_op
from workbench.ir.building import single_node
from workbench.ir.tensor import as_tensor
from workbench.runtime import Engine

_LARGEST_SAFE_WEIGHT = 64  # 2 × 255 × 64 still fits into 16 bits.


def notes_on_saturation(trial: Trial, engines: tuple[Engine, Engine]) -> Iterator[str]:
    programs = trial.alignment.program, trial.alignment.other
    if any(
        engine.settings and any(map(_is_unsafe, _weights(program))) and saturates(engine)
        for program, engine in zip(programs, engines, strict=True)
    ):
        yield (
            "On this processor, ONNX Runtime's products with int8 weights can saturate, so these "
            "errors may differ on another. Quantizing with reduce_range=True prevents that."
        )


@functools.cache
def saturates(engine: Engine) -> bool:
    """It is tried, since the provider and its version matter as much as the processor."""
    x, weight = np.full((16, 16), 255, np.uint8), np.full((16, 16), 127, np.int8)
    product = single_node("MatMulInteger", [TensorType(x.dtype, x.shape), as_tensor(weight)])
    try:
        return bool((engine.run(product, {"input0": x})["output0"] != 16 * 255 * 127).any())
    except WorkbenchError:  # The chosen providers lack the operator.
        return False


def _weights(program: Program) -> set[Tensor]:
    """A Gather's table is only looked up."""
    readers = (node for node in program.all_nodes() if not is_op(node, "Gather"))
    return {value.tensor for node in readers for value in node.operands if value.tensor is not None}


def _is_unsafe(weight: Tensor) -> bool:
    if weight.dtype != np.int8 or len(weight.shape) < 2:
        return False
    data = weight.numpy()
    return max(int(data.max(initial=0)), -int(data.min(initial=0))) > _LARGEST_SAFE_WEIGHT
