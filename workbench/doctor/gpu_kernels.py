"""The fused CUDA kernels in float32, against the portable kernels in float64 on the host."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from workbench import runtime
from workbench.backends import get_backend
from workbench.doctor.checks import Check, correctness
from workbench.ir.building import single_node
from workbench.ir.types import type_of
from workbench.tensors import measure

_TOLERANCE = 1e-5
_PADDED = {"kernel_shape": (3, 3), "pads": (1, 0, 1, 2), "strides": (2, 2), "ceil_mode": 1}

# The operator, its opset, the shapes of its inputs and its attributes.
CASES: list[tuple[str, int, Sequence[tuple[int, ...]], Any]] = [
    ("Add", 23, [(33, 28), (33, 28)], {}),
    ("Add", 23, [(28,), (5, 7, 28)], {}),
    ("Mul", 23, [(5, 7, 28), (7, 28)], {}),
    ("Sum", 23, [(1, 300), (1, 300)], {}),
    ("Relu", 23, [(1001, 4)], {}),
    ("Gelu", 23, [(1001, 4)], {}),
    ("Gelu", 23, [(1001, 4)], {"approximate": "tanh"}),
    ("BatchNormalization", 23, [(4, 5, 7, 7), *[(5,)] * 4], {}),
    ("BatchNormalization", 23, [(12, 3), *[(3,)] * 4], {}),
    ("MatMul", 23, [(3, 17, 65), (65, 9)], {}),
    ("Softmax", 11, [(9, 5, 7)], {}),
    *[("Softmax", 23, [(19, width)], {}) for width in (1, 31, 128, 1025, 50_257)],
    *[("LayerNormalization", 23, [(3, 7, n), (n,), (n,)], {}) for n in (5, 384, 4099)],
    ("LayerNormalization", 23, [(3, 7, 9), (7, 9)], {"axis": 1}),
    *[("RMSNormalization", 23, [(11, n), (n,)], {}) for n in (5, 4096)],
    ("Conv", 23, [(3, 5, 17, 19), (7, 5, 3, 3), (7,)], {"pads": (1, 2, 0, 1), "strides": (2, 1)}),
    ("Conv", 23, [(3, 8, 14, 14), (6, 8, 1, 1), (6,)], {}),
    ("Conv", 23, [(3, 8, 7, 7), (6, 8, 1, 1)], {"strides": (2, 2)}),
    ("Conv", 23, [(3, 8, 2, 2), (6, 8, 1, 1)], {"strides": (2, 2), "pads": (1, 1, 0, 0)}),
    ("Conv", 23, [(2, 6, 50), (4, 3, 5), (4,)], {"group": 2, "dilations": (3,), "pads": (6, 6)}),
    ("Conv", 23, [(2, 4, 9, 9), (8, 1, 3, 3), (8,)], {"group": 4, "auto_pad": "SAME_LOWER"}),
    ("Conv", 23, [(2, 3, 5, 6, 7), (4, 3, 2, 3, 2)], {"pads": (1,) * 6}),
    ("MaxPool", 23, [(2, 3, 12, 13)], _PADDED),
    ("MaxPool", 23, [(2, 3, 20)], {"kernel_shape": (3,), "dilations": (2,)}),
    ("AveragePool", 23, [(2, 3, 12, 13)], _PADDED),
    ("AveragePool", 23, [(2, 3, 12, 13)], {**_PADDED, "count_include_pad": 1}),
]


def check_fused_kernels(backend: str) -> Iterator[Check]:
    rng = np.random.default_rng(0)
    errors: dict[str, list[float]] = {}
    for op_type, opset, shapes, attributes in CASES:
        for spoilt in (False, True):
            inputs = [rng.standard_normal(shape, dtype=np.float32) for shape in shapes]
            if op_type == "BatchNormalization":
                inputs[4] = np.abs(inputs[4])
            if spoilt:
                inputs[0].flat[rng.integers(inputs[0].size, size=3)] = np.nan, np.inf, -np.inf
            actual = _run(op_type, opset, inputs, attributes, backend)
            expected = _run(op_type, opset, [x.astype(float) for x in inputs], attributes, "numpy")
            errors.setdefault(op_type, []).append(relative_error(actual, expected))
    for op_type, found in errors.items():
        detail = f"error {max(found):.1e} in {len(found)} cases, half of them with NaN and Inf"
        yield correctness(f"fused {op_type}", max(found) <= _TOLERANCE, detail, errors=found)
    kernels = get_backend(backend).fused.values()  # type: ignore[attr-defined]
    unused = [k.portable.__name__ for k in kernels if k.failure or not k.verified]
    yield correctness(
        "fused kernels", not unused, f"not in use: {unused}" if unused else "all in use"
    )


def relative_error(actual: Any, expected: Any) -> float:
    """At most 1, which JSON can hold."""
    return min(measure(expected, actual).error, 1.0)


def _run(
    op_type: str, opset: int, inputs: Sequence[Any], attributes: Mapping[str, Any], backend: str
) -> Any:
    program = single_node(op_type, list(map(type_of, inputs)), {"": opset}, attributes)
    feeds = {f"input{slot}": x for slot, x in enumerate(inputs)}
    return runtime.run(program, feeds, backend=backend)["output0"]
