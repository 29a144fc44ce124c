"""The GPU's own kernels in each float type, against the portable kernels in float64 on the host."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from workbench import runtime
from workbench.backends import Backend, get_backend
from workbench.backends.cupy.launch import ELEMENTS
from workbench.doctor.checks import Check, correctness, guarded
from workbench.ir import DType
from workbench.ir.building import single_node
from workbench.ir.types import type_of
from workbench.tensors import measure

_TOLERANCE = 1e-5
_PADDED = {"kernel_shape": (3, 3), "pads": (1, 0, 1, 2), "strides": (2, 2), "ceil_mode": 1}

# The operator, its opset, the shapes of its inputs and its attributes.
CASES: list[tuple[str, int, Sequence[tuple[int, ...]], Any]] = [
    ("Add", 23, [(33, 24), (33, 24)], {}),
    ("Add", 23, [(24,), (5, 7, 24)], {}),
    ("Add", 23, [(5, 7, 3), (7, 1)], {}),
    ("Mul", 23, [(5, 7, 24), (7, 24)], {}),
    ("Div", 23, [(5, 7, 3), (7, 1)], {}),
    ("Sum", 23, [(1, 296), (1, 296)], {}),
    *[(op_type, 23, [(1001, 8)], {}) for op_type in ("Relu", "Erf", "Sigmoid", "Gelu", "Tanh")],
    ("Gelu", 23, [(1001, 8)], {"approximate": "tanh"}),
    ("ReduceMean", 13, [(9, 5000)], {"axes": (1,)}),
    ("GlobalAveragePool", 23, [(3, 5, 7, 7)], {}),
    ("BatchNormalization", 23, [(8, 5, 7, 7), *[(5,)] * 4], {}),
    ("BatchNormalization", 23, [(16, 3), *[(3,)] * 4], {}),
    ("MatMul", 23, [(3, 17, 65), (65, 9)], {}),
    ("MatMul", 23, [(2, 3, 17, 65), (2, 3, 65, 9)], {}),
    ("MatMul", 23, [(2, 1, 17, 65), (3, 65, 9)], {}),
    ("MatMul", 23, [(17, 65), (3, 65, 9)], {}),
    ("MatMul", 23, [(8, 20_000), (20_000, 8)], {}),  # cuBLAS splits so long a sum.
    ("Gemm", 23, [(17, 65), (9, 65), (9,)], {"transB": 1}),
    ("Gemm", 23, [(65, 17), (65, 9), (17, 1)], {"transA": 1, "alpha": 0.5, "beta": 2.0}),
    ("Softmax", 11, [(9, 5, 7)], {}),
    *[
        ("Softmax", 23, [shape], {})
        for shape in ((7, 1), (11, 31), (7, 128), (4, 1025), (4, 50_257))
    ],
    *[("LayerNormalization", 23, [(2, 5, n), (n,), (n,)], {}) for n in (5, 384)],
    ("LayerNormalization", 23, [(4, 4099), (4099,), (4099,)], {}),
    ("LayerNormalization", 23, [(3, 7, 9), (7, 9)], {"axis": 1}),
    *[("RMSNormalization", 23, [(4, n), (n,)], {}) for n in (5, 4096)],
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


def check_fused_kernels(backend: str | Backend) -> Iterator[Check]:
    device = get_backend(backend)
    for op_type in dict.fromkeys(op_type for op_type, *_ in CASES):
        for dtype in filter(device.holds, ELEMENTS):
            name = f"fused {op_type}" + ("" if dtype == np.float32 else f" in {dtype}")
            yield from guarded(name, functools.partial(_check, name, op_type, dtype, device))
    kernels = device.fused.values()  # type: ignore[attr-defined]
    unused = {
        k.portable.__name__: k.failure or "never ran"
        for k in kernels
        if k.failure or not k.verified
    }
    yield correctness(
        "fused kernels", not unused, f"not in use: {unused}" if unused else "all in use"
    )


def _check(name: str, op_type: str, dtype: DType, device: Backend) -> Iterator[Check]:
    rng, errors = np.random.default_rng(0), []
    for _, opset, shapes, attributes in (case for case in CASES if case[0] == op_type):
        for spoilt in (False, True):
            inputs = [rng.standard_normal(shape).astype(dtype) for shape in shapes]
            if op_type == "BatchNormalization":
                inputs[4] = np.abs(inputs[4])
            if spoilt:
                inputs[0].flat[rng.integers(inputs[0].size, size=3)] = np.nan, np.inf, -np.inf
            actual = _run(op_type, opset, inputs, attributes, device)
            expected = _run(op_type, opset, [x.astype(float) for x in inputs], attributes, "numpy")
            errors.append(relative_error(actual, expected.astype(dtype)))
    limit = max(_TOLERANCE, float(ml_dtypes.finfo(dtype).eps), rounding_of(device))
    detail = f"error {max(errors):.1e} in {len(errors)} cases, half of them with NaN and Inf"
    yield correctness(name, max(errors) <= limit, detail, errors=errors)


def rounding_of(device: Backend) -> float:
    """The error that its float32 products may have on purpose: TF32 keeps 11 bits."""
    return 1e-2 if device.describe().get("tf32") else 0.0


def relative_error(actual: Any, expected: Any) -> float:
    """At most 1, which JSON can hold."""
    return min(measure(expected, actual).error, 1.0)


def _run(
    op_type: str,
    opset: int,
    inputs: Sequence[Any],
    attributes: Mapping[str, Any],
    backend: str | Backend,
) -> Any:
    program = single_node(op_type, list(map(type_of, inputs)), {"": opset}, attributes)
    feeds = {f"input{slot}": x for slot, x in enumerate(inputs)}
    return runtime.run(program, feeds, backend=backend)["output0"]
