"""Each fast kernel against the portable one, on the same node."""

import numpy as np
import pytest

from tests.support.cpu import assert_agrees, normal, outputs_on, poisoned, scattered, uses_loops
from tests.support.oracle import assert_same, run_node
from workbench.backends import get_backend
from workbench.backends.numpy import dispatch, thresholds

IMAGE = (2, 5, 61, 59)
ROWS = (3, 89, 131)
f32 = np.float32


def integers(shape, dtype, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def case(op_type, *inputs, name="", **attributes):
    return pytest.param(op_type, list(inputs), attributes, id=f"{op_type} {name}".strip())


x, image, channels = normal(ROWS) * 3, normal(IMAGE), [normal(5, seed) for seed in range(3)]
token = normal((2, 1, 577))
FLOAT_CASES = [
    *[case(name, x, normal(131, 1)) for name in ("Add", "Sub", "Mul", "Div", "PRelu")],
    case("Add", x, normal((3, 1, 131), 1), name="along the middle"),
    case("Sub", normal((89, 1), 1), x, name="by row"),
    case("Add", image, normal((2, 1, 61, 1), 1), name="along alternate axes"),
    case("Mul", normal((40000, 1)), normal((1, 3), 1), name="outer"),
    case("Div", x, f32(3), name="by a scalar"),
    *[case(name, x) for name in ("Erf", "Relu", "Sigmoid", "HardSwish", "Gelu")],
    *[case(name, x) for name in ("Tanh", "Neg", "Reciprocal")],
    case("Sqrt", np.abs(x)),
    case("Gelu", x, approximate="tanh", name="tanh"),
    case("Swish", x, alpha=1.5, opset=24),
    case("LeakyRelu", x, alpha=-2.0),
    case("HardSigmoid", x, alpha=0.3, beta=0.4),
    case("Clip", x, f32(-1), f32(2)),
    case("Clip", x, None, f32(2), name="above"),
    *[case("Pow", x, f32(exponent), name=str(exponent)) for exponent in (2, 3)],
    case("Softmax", x),
    case("Softmax", x, axis=1, opset=11, name="flattened"),
    case("LayerNormalization", x, normal(131, 1), normal(131, 2)),
    case("LayerNormalization", x, normal((89, 131), 1), axis=1, name="two axes"),
    case("RMSNormalization", x, normal(131, 1), opset=23),
    case("InstanceNormalization", image, *channels[:2]),
    case("GroupNormalization", normal((2, 6, 3001)), normal(6, 1), normal(6, 2), num_groups=2),
    case("BatchNormalization", image, *channels, np.abs(channels[0]) + 1),
    case("ReduceSum", x, np.array([-1])),
    case("ReduceMean", token, np.array([-1]), name="of a token"),
    case("Sigmoid", token, name="of a token"),
    case("ReduceMean", x, np.array([2, 1]), keepdims=0),
    case("ReduceMean", normal((2, 140_003)) + 1, np.array([1]), name="long rows"),
    case("GlobalAveragePool", image),
    case("MaxPool", image, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]),
    case("MaxPool", x, kernel_shape=[4], dilations=[2], strides=[3], ceil_mode=1, name="1-D"),
    case("AveragePool", image, kernel_shape=[2, 3], pads=[1, 0, 0, 2]),
    case("Conv", image, normal((5, 1, 3, 3)), channels[0], group=5, pads=[1] * 4, name="depthwise"),
]
whole = normal((12, 70_003)).round()  # Its sums are exact in any order.
PRODUCT_CASES = [
    case("MatMul", normal((2, 37, 301)), normal((301, 203), 1)),
    case("MatMul", normal((2, 1, 70, 33)), normal((3, 33, 250), 1), name="broadcast"),
    case("MatMul", normal((601, 300)), normal((263, 300), 1).T[:, :19], name="by columns"),
    case("MatMul", normal((3, 131)), normal((131, 2501), 1), name="few rows"),
    case("MatMul", normal((2, 1, 1, 701)), normal((2, 701, 403), 1), name="one row each"),
    case("MatMul", token, normal((577, 61), 1), name="of a token"),
    case("MatMul", normal((1001, 300)), normal((300, 1), 1), name="one column"),
    case("MatMul", whole[:5], whole[5:].T.copy(), name="deep"),
    case("Gemm", whole[:2, :65_536], whole[3:, :65_536], transB=1, name="deep"),
    case("Gemm", normal((2, 301)), normal((503, 301), 1), normal(503, 2), transB=1, name="thin"),
    case("Gemm", normal((70, 300)), normal((85, 300), 1), normal(85, 2), transB=1),
    case("Conv", image, normal((11, 5, 3, 3), 1), normal(11, 2), pads=[1, 2, 0, 1]),
    case("Conv", image, normal((9, 5, 8, 7), 1), strides=[2, 3], dilations=[2, 1], name="strided"),
    case("Conv", normal((1, 300, 7, 7)), normal((530, 300, 1, 1), 1), name="1x1"),
    case("Conv", normal((2, 12, 1500)), normal((9, 4, 5), 1), group=3, pads=[7, 7], name="1-D"),
    case("Conv", normal((1, 4, 20, 21, 22)), normal((3, 4, 2, 3, 2), 1), pads=[1] * 6, name="3-D"),
    case("ConvTranspose", x, normal((89, 3, 8), 1), normal(3, 2), strides=[4], pads=[2, 5]),
    case(
        "ConvTranspose",
        normal((1, 6, 75, 77)),
        normal((6, 2, 4, 3), 1),
        group=2,
        strides=[2, 3],
        pads=[1, 0, 2, 4],
        output_padding=[1, 2],
        name="2-D",
    ),
]
ALL_FLOAT_CASES = FLOAT_CASES + PRODUCT_CASES
each_float_case = pytest.mark.parametrize(("op_type", "inputs", "attributes"), ALL_FLOAT_CASES)


@each_float_case
def test_the_fast_kernel_is_used_and_agrees(op_type, inputs, attributes):
    with uses_loops(products="Conv" in op_type or op_type in ("MatMul", "Gemm")):
        assert_agrees(op_type, inputs, **attributes)


@each_float_case
def test_nan_and_infinity_land_in_the_same_places(op_type, inputs, attributes):
    largest = max(
        range(len(inputs)), key=lambda slot: np.size(inputs[slot]) * (slot == 0 or op_type == "Sub")
    )
    inputs = [poisoned(x) if slot == largest else x for slot, x in enumerate(inputs)]
    assert_agrees(op_type, inputs, **attributes)


@each_float_case
@pytest.mark.parametrize("arrangement", ["transposed", "spaced", "reversed", "misaligned"])
def test_inputs_may_lie_anyhow_in_memory(op_type, inputs, attributes, arrangement):
    assert_agrees(op_type, [scattered(x, arrangement) for x in inputs], **attributes)


@each_float_case
def test_an_empty_input_gives_an_empty_result(op_type, inputs, attributes):
    rank = max(np.ndim(x) for x in inputs)
    first = np.broadcast_to(inputs[0], (*[1] * (rank - inputs[0].ndim), *inputs[0].shape))
    if op_type in ("Add", "Sub", "Mul", "Div"):
        first = np.empty((0, *first.shape), f32)
    assert assert_agrees(op_type, [first[:0], *inputs[1:]], **attributes).size == 0


HALVED = {"Add", "Erf", "Softmax", "LayerNormalization", "ReduceMean", "MaxPool", "Gemm", "Conv"}


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"), [c for c in ALL_FLOAT_CASES if c.id in HALVED]
)
def test_float16_is_computed_in_float32(op_type, inputs, attributes):
    halves = [x.astype(np.float16) if x.dtype == f32 else x for x in inputs]
    assert_agrees(op_type, [poisoned(halves[0]), *halves[1:]], tolerance=2e-3, **attributes)


ties = (np.arange(-20000, 20000, dtype=f32) / 64).reshape(8, -1)
bytes_, signed = integers((2, 40, 700), np.uint8), integers((700, 53), np.int8, 1)
filters = integers((11, 8, 3, 3), np.int8)
every_half = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
every_half[np.isnan(every_half)] = np.nan  # Comparing a signalling NaN would warn.
EXACT_CASES = [
    case("IsNaN", poisoned(x)),
    case("Where", x > 0, poisoned(x), f32(-np.inf)),
    case("Cast", poisoned(x) * 1e4, to=10, name="to float16"),
    case("Cast", every_half, to=1, name="every float16"),
    case("Cast", integers(ROWS, np.int32), to=1, name="from int32"),
    case("QuantizeLinear", poisoned(ties), f32(0.5), np.uint8(7)),
    case("QuantizeLinear", ties, np.arange(1, 9, dtype=f32), integers(8, np.int8), axis=0),
    case("DequantizeLinear", bytes_, normal(40), integers(40, np.uint8)),
    case("DynamicQuantizeLinear", x, outputs=3),
    case("DynamicQuantizeLinear", np.abs(x).T, outputs=3, name="positive"),
    case("DynamicQuantizeLinear", poisoned(x), outputs=3, name="NaN"),
    case("MatMulInteger", bytes_, signed, np.uint8(3), integers(53, np.int8, 2)),
    case("MatMulInteger", bytes_[:1, :1], integers((700, 1600), np.int8), name="one row"),
    case(
        "MatMulInteger",
        np.full((5, 4001), 255, np.uint8),
        np.full((4001, 60), 127, np.int8),
        np.uint8(0),
        np.int8(-128),
        name="largest sums",
    ),
    case("ConvInteger", bytes_, integers((7, 40, 9), np.int8), np.uint8(200), pads=[4, 4]),
    *[
        case("ConvInteger", integers((2, 8, 45, 47), np.uint8), *others, name=name, **attributes)
        for name, others, attributes in [
            ("1x1", [integers((70, 8, 1, 1), np.uint8)], {}),
            ("1x1 strided", [integers((70, 8, 1, 1), np.int8), np.uint8(7)], {"strides": [2, 2]}),
            ("alike", [filters, np.uint8(9), np.full(11, -3, np.int8)], {"pads": [2, 1, 0, 3]}),
            ("by filter", [filters, np.uint8(9), integers(11, np.int8)], {"dilations": [2, 1]}),
        ]
    ],
    case("ConvInteger", bytes_, integers((40, 1, 3), np.uint8), None, np.uint8(9), group=40),
]


@pytest.mark.parametrize(("op_type", "inputs", "attributes"), EXACT_CASES)
def test_conversions_and_integer_products_are_exact(op_type, inputs, attributes):
    with uses_loops(products="Integer" in op_type):
        assert_agrees(op_type, inputs, tolerance=0, **attributes)


@pytest.mark.parametrize("left", [np.uint8, np.int8])
@pytest.mark.parametrize("right", [np.uint8, np.int8])
@pytest.mark.parametrize(("depth", "columns"), [(132, 301), (2052, 49), (131, 301), (9000, 1)])
@pytest.mark.parametrize("arrangement", ["dense", "transposed", "reversed"])
def test_products_of_bytes_of_each_sign(left, right, depth, columns, arrangement):
    a, b = integers((2, 19, depth), left), integers((depth, columns), right, 1)
    b = b if arrangement == "dense" else scattered(b, arrangement)
    a_zero, b_zero = integers((), left, 2), integers(columns, right, 3)
    for zeros in ([], [a_zero], [None, b_zero[0]], [a_zero, b_zero]):
        with uses_loops(products=True):
            y, *_ = outputs_on(get_backend("numpy"), "MatMulInteger", [a, b, *zeros])
        p, q = (np.int64(0 if zero is None else zero) for zero in [*zeros, None, None][:2])
        assert_same(y, ((a - p) @ (b - q)).astype(np.int32))


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        case("Add", x.astype(np.float64), x.astype(np.float64)),
        case("Div", integers(ROWS, np.int32), np.int32(7)),
        case("Pow", np.abs(x), f32(0.5)),
        case("Clip", x, f32(np.nan), f32(1)),
        case("Clip", x, f32(2), f32(1), name="crossed bounds"),
        case("Softmax", x, axis=0),
        case("ReduceSum", x, np.array([1])),
        case("LayerNormalization", x, normal(131), outputs=3),
        case("BatchNormalization", image + 1e4, *channels[:2], *np.full((2, 5), 1e4, f32)),
        case("MaxPool", image, kernel_shape=[2, 2], outputs=2),
        case("MatMul", normal(1100), normal((1100, 300), 1)),
        case("Gemm", normal((300, 70)), normal((300, 85)), normal((70, 1)), transA=1, beta=2.0),
        case("ConvTranspose", image, normal((5, 3, 3, 3)), strides=[2, 2]),
    ],
)
def test_other_forms_are_left_to_the_portable_kernel(op_type, inputs, attributes):
    assert_agrees(op_type, inputs, **attributes)


@pytest.mark.parametrize("count", [40_000, 131_072, 3_000_001])
@pytest.mark.parametrize("dtype", [f32, np.float16])
def test_a_sum_of_everything_keeps_its_digits(count, dtype):
    x = np.full((count, 1), 0.01, dtype)
    with uses_loops():
        y = run_node("ReduceSum", [x], keepdims=0)
    assert_same(y, np.array(count * float(x[0, 0]), dtype), rtol=1e-6)
    assert_same(run_node("ReduceSum", [x], noop_with_empty_axes=1), x)


def test_every_threshold_has_a_planner():
    from workbench.backends.numpy.kernels.table import PLANNERS

    assert dispatch.fast_kernels()
    assert PLANNERS.keys() == thresholds.TESTS.keys()
