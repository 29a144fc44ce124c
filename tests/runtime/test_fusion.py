"""A plain run takes shortcuts. Stepping takes none, and must see the same bits."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.support.cpu import normal, poisoned
from workbench import runtime
from workbench.backends.numpy.loops.processor import MULTIPLIES_FAST
from workbench.errors import ExecutionError
from workbench.runtime.plan import Shortcut

f32 = np.float32
needs_tiles = pytest.mark.skipif(not MULTIPLIES_FAST, reason="Products are BLAS's here.")


class Builder:
    def __init__(self):
        self.graph, self.feeds = wb.Graph(), {}

    def input(self, data):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = data
        return self.graph.add_input(name, data.dtype, [None] * data.ndim)

    def __call__(self, op_type, *inputs, **attributes):
        values = [
            self.graph.add_initializer(self.graph.fresh_name("w"), np.asarray(x))
            if isinstance(x, np.ndarray | np.generic)
            else x
            for x in inputs
        ]
        return self.graph.add_node(op_type, values, **attributes).outputs[0]

    def model(self, *outputs):
        for value in dict.fromkeys(outputs):
            self.graph.add_output(value)
        return wb.Model(self.graph)


def fused_runs(model, feeds, outputs=None):
    """The operators of each shortcut that a plain run takes, once its results prove the same."""
    taken = []

    def observe(step, inputs, results):
        if isinstance(step, Shortcut):
            taken.append("+".join(member.node.op_type for member in step.members))

    plain = runtime.start(model.program, feeds, outputs=outputs, fold=True)
    plain.advance(observe=observe, as_run=True)
    stepped = runtime.start(model.program, feeds, outputs=outputs)
    stepped.advance()
    for actual, expected in zip(plain.outputs(), stepped.outputs(), strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        assert actual.flags.c_contiguous == expected.flags.c_contiguous
        is_nan = expected != expected  # Which NaN comes out of two is the compiler's choice.
        assert np.array_equal(actual != actual, is_nan)
        assert actual[~is_nan].tobytes() == expected[~is_nan].tobytes()
    return taken


def spelled_out_norm(add, x, width, dtype=f32):
    centred = add("Sub", x, add("ReduceMean", x, np.array([-1])))
    variance = add("ReduceMean", add("Pow", centred, dtype(2)), np.array([-1]))
    y = add("Div", centred, add("Sqrt", add("Add", variance, dtype(1e-5))))
    return add("Add", add("Mul", y, normal(width, 1).astype(dtype)), normal(width, 2).astype(dtype))


NORM = "ReduceMean+Sub+Pow+ReduceMean+Add+Sqrt+Div+Mul+Add"


@pytest.mark.parametrize("shape", [(3, 89, 131), (5, 9001), (1, 40000), (20000, 2), (1, 1, 576)])
def test_a_spelled_out_norm_is_done_a_row_at_a_time(shape):
    add = Builder()
    model = add.model(spelled_out_norm(add, add.input(poisoned(normal(shape))), shape[-1]))
    assert fused_runs(model, add.feeds) == ([NORM] if shape[-1] < 40000 else [])


@needs_tiles
def test_a_product_adds_its_bias_activation_and_residual():
    add = Builder()
    x, residual = add.input(normal((2, 70, 300))), add.input(normal((2, 70, 501), 1))
    y = add("Add", add("MatMul", x, normal((300, 501), 2)), normal(501, 3))
    model = add.model(add("Add", residual, add("Mul", y, add("Sigmoid", y))))
    assert fused_runs(model, add.feeds) == ["MatMul+Add+Sigmoid+Mul+Add"]


@needs_tiles
@pytest.mark.parametrize("group", [1, 2, 6])
def test_a_convolution_finishes_its_tiles(group):
    add = Builder()
    x = add.input(normal((2, 6, 61, 59)))
    y = add("Conv", x, normal((6, 6 // group, 3, 3), 1), normal(6, 2), group=group, pads=[1] * 4)
    y = add("Clip", add("Add", add("Mul", y, normal((6, 1, 1), 3)), x), f32(0), f32(6))
    y = add("QuantizeLinear", y, f32(0.03), np.uint8(3))
    model = add.model(add("DequantizeLinear", y, f32(0.03), np.uint8(3)))
    assert fused_runs(model, add.feeds) == ["Conv+Mul+Add+Clip+QuantizeLinear+DequantizeLinear"]


@needs_tiles
def test_nodes_that_a_quantizer_interleaved_are_brought_together():
    add = Builder()
    x, scale = add.input(normal((130, 300)).view(np.uint8)), add.input(np.array(0.1, f32))
    weights = [normal((1200, 70), seed).view(np.int8) for seed in range(2)]
    sums = [add("MatMulInteger", x, w, np.uint8(3), np.int8(1)) for w in weights]
    floats = [add("Cast", y, to=1) for y in sums]
    scales = [add("Mul", scale, normal(280, seed)) for seed in range(2)]
    model = add.model(*[add("Mul", y, s) for y, s in zip(floats, scales, strict=True)])
    assert [run.endswith("Cast+Mul+Mul") for run in fused_runs(model, add.feeds)] == [True] * 2


def test_a_value_that_is_asked_for_is_still_made():
    add = Builder()
    first = add("Relu", add.input(normal((300, 200))))
    middle = add("Mul", first, first)
    last = add("Tanh", add("Neg", middle))
    model = add.model(last)
    assert fused_runs(model, add.feeds) == ["Relu+Mul+Neg+Tanh"]
    assert fused_runs(model, add.feeds, [middle.name, last.name]) == ["Relu+Mul", "Neg+Tanh"]


def test_small_nodes_run_one_by_one():
    add = Builder()
    model = add.model(spelled_out_norm(add, add.input(normal((4, 64))), 64))
    assert fused_runs(model, add.feeds) == []


def test_an_error_in_a_fused_run_names_its_node_and_the_debuggers_step():
    add = Builder()
    x = add.input(normal((300, 200)))
    y = add("Relu", x)
    other = add("Transpose", x)
    offsets = add("Neg", normal(7))
    model = add.model(add("Sigmoid", add("Add", y, offsets)), other)
    with pytest.raises(ExecutionError, match=r"Add .*\(step 3\) cannot broadcast"):
        model.run(add.feeds)


def test_a_profile_shows_a_fused_kernel_with_its_nodes():
    add = Builder()
    model = add.model(add("Transpose", add("Sigmoid", add("Relu", add.input(normal((300, 200)))))))
    table = model.profile(add.feeds, budget=0.05).table().set_index("op")
    assert table["status"].to_dict() == {"Relu": "fused", "Sigmoid": "fused", "Transpose": "ran"}
    assert table.loc["Relu", "kernel"] == table.loc["Sigmoid", "kernel"]


def heads(add, x, count):
    sizes = add("Shape", x)
    rows = add("Unsqueeze", add("Gather", sizes, np.array(0)), np.array([0]))
    return add("Reshape", x, add("Concat", rows, np.array([count, -1]), axis=0))


def test_shape_arithmetic_that_differs_in_a_constant_or_a_shape_is_kept_apart():
    add = Builder()
    x, y = add.input(normal((2, 12))), add.input(normal((5, 12)))
    model = add.model(*[heads(add, add("Abs", z), n) for z in (x, y) for n in (3, 3, 4)])
    for rows in (2, 5, 1, 2):
        feeds = {**add.feeds, "x0": normal((rows, 12))}
        assert fused_runs(model, feeds) == ["Shape+Gather+Unsqueeze+Concat"] * 6
        shapes = [result.shape for result in model.run(feeds).values()]
        assert shapes == [(size, n, 12 // n) for size in (rows, 5) for n in (3, 3, 4)]


def test_a_caller_may_write_to_sizes_that_were_remembered():
    add = Builder()
    model = add.model(add("Mul", add("Shape", add.input(normal((2, 3)))), np.array(2)))
    for _ in range(2):
        (sizes,) = model.run(add.feeds).values()
        assert sizes.tolist() == [4, 6]
        sizes[:] = 0


UNARY = ["Relu", "Sigmoid", "Tanh", "Erf", "Gelu", "Neg", "Sqrt", "Reciprocal", "HardSwish"]
SHAPES = [(2, 3, 47, 131), (1, 260, 13, 13), (3, 2, 5, 2100), (1, 1, 2, 17000), (2, 3, 9, 11)]


@st.composite
def random_models(draw):
    add, shape = Builder(), draw(st.sampled_from(SHAPES))
    dtype = draw(st.sampled_from([f32, f32, f32, np.float16]))

    def pick(*choices):
        return draw(st.sampled_from(choices))

    def operand(shape):
        data = normal(shape, draw(st.integers(0, 9))).astype(dtype)
        form = pick("weight", "input", "input", "poisoned", "transposed", "sliced", "repeated")
        if form == "poisoned" and data.size > 100:
            data = poisoned(data)
        elif form == "transposed":
            data = data.T.copy().T
        elif form == "sliced" and data.ndim:
            data = np.concatenate([data, data], axis=-1)[..., : shape[-1]]
        elif form == "repeated" and data.ndim:
            data = np.broadcast_to(data[:1], shape)
        return data if form == "weight" else add.input(np.asarray(data))

    def broadcast_operand():
        sizes = [pick(1, size) for size in shape]
        return operand(sizes[draw(st.integers(0, 4)) :])

    values, width = [add.input(normal(shape).astype(dtype))], shape[-1]
    for _ in range(draw(st.integers(2, 10))):
        x = pick(values[-1], values[-1], values[-1], *values)
        kind = pick("unary", "binary", "binary", "binary", "rows", "product", "other")
        if kind == "unary":
            y = add(pick(*UNARY), x)
        elif kind == "binary":
            other = pick(*values) if draw(st.booleans()) else broadcast_operand()
            y = add(pick("Add", "Sub", "Mul", "Div"), *draw(st.permutations([x, other])))
        elif kind == "rows":
            axes = np.array(pick([-1], [-1], [2, 3], [1]))
            y = pick(
                lambda x, axes: add("Softmax", x),
                lambda x, axes: add("LayerNormalization", x, operand([width]), operand([width])),
                lambda x, axes: add("Sub", x, add("Neg", add("ReduceMean", x, axes))),
                lambda x, axes: add("Div", x, add("Sigmoid", add("ReduceSum", x, axes))),
            )(x, axes)
        elif kind == "product" and width < 200 and draw(st.booleans()):
            y = add("MatMul", x, operand([width, width]))
        elif kind == "product":
            group = pick(1, shape[1])
            y = add("Conv", x, operand([shape[1], shape[1] // group, 1, 1]), group=group)
        else:
            y = pick(
                lambda x: add("Pow", x, dtype(pick(2, 3, 0.5))),
                lambda x: add("Clip", x, dtype(pick(0.0, -0.0, 2)), dtype(1)),
                lambda x: add("Where", add("IsNaN", x), broadcast_operand(), x),
                lambda x: add("Cast", add("Cast", x, to=10), to=1 if dtype is f32 else 10),
            )(x)
        values.append(y)
    last = add("ReduceSum", values[-1], np.array([-1])) if draw(st.booleans()) else values[-1]
    return add.model(last, *draw(st.lists(st.sampled_from(values[1:]), max_size=1))), add.feeds


def test_any_graph_gives_the_bits_of_its_steps():
    fusions = []

    @settings(max_examples=200, deadline=None, suppress_health_check=list(HealthCheck))
    @given(random_models())
    def check(case):
        fusions.extend(fused_runs(*case))

    check()
    assert len(set(fusions)) > 20
