"""Products of matrices."""

from workbench.backends.numpy.kernels.pieces import plan_deep_product
from workbench.backends.numpy.kernels.table import BYTES, UINT8, are_floats, on_dense, plans
from workbench.backends.numpy.layout import FLOAT32, INT32, Layout, dense
from workbench.backends.numpy.loops import formulas, integers, maps, matmul, nibbles
from workbench.backends.numpy.loops.launch import ZERO, Call, Launch
from workbench.backends.numpy.loops.processor import MULTIPLIES_FAST
from workbench.ops import contraction, quantized_layers
from workbench.ops.machinery import Array, Namespace
from workbench.ops.microsoft import packed_weights
from workbench.ops.routines import product_shape


def _suits_loops(a: Layout, b: Layout) -> bool:
    """Raises KernelError when there is no such product."""
    return MULTIPLIES_FAST and a.ndim >= 2 and b.ndim >= 2 and 0 not in product_shape(a, b)


def _is_by_column(x: Layout, b: Layout) -> bool:
    return x.is_dense and x.shape in ((), (1,), b.shape[-1:], (1, b.shape[-1]))


@plans(contraction.matmul)
def multiply(xp: Namespace, a: Layout, b: Layout, bias: Layout | None = None) -> Call | None:
    if not are_floats(a, b, bias) or not _suits_loops(a, b):
        return None
    if bias is None and (deep := plan_deep_product(xp, a, b)):
        return deep
    if a.dtype == FLOAT32:
        return matmul.plan(a, b, bias)
    call = matmul.plan(Layout.dense(a.shape), b, bias)
    return lambda a, *others: xp.cast(call(dense(xp.widen(a)), *others), a.dtype)


@plans(contraction.gemm)
def gemm(
    xp: Namespace,
    a: Layout,
    b: Layout,
    c: Layout | None = None,
    *,
    alpha: float,
    beta: float,
    trans_a: int,
    trans_b: int,
) -> Call | None:
    """A linear layer. The portable kernel does the other forms, and its product comes here too."""
    if a.ndim != 2 or b.ndim != 2 or trans_a or alpha != 1:
        return None
    b = b.transposed() if trans_b else b
    if c is not None and (beta != 1 or not _is_by_column(c, b)):
        return None
    call = multiply(xp, a, b, c)
    if call is None or not trans_b or isinstance(call, Launch):  # A launch reads only addresses.
        return call
    return lambda a, b, *c: call(a, b.T, *c)


@plans(quantized_layers.matmul_integer)
def matmul_integer(
    xp: Namespace, a: Layout, b: Layout, a_zero: Layout | None = None, b_zero: Layout | None = None
) -> Call | None:
    if not {x.dtype for x in (a, b, a_zero, b_zero) if x} <= BYTES or not _suits_loops(a, b):
        return None
    if (a_zero and a_zero.shape not in ((), (1,))) or (b_zero and not _is_by_column(b_zero, b)):
        return None
    zero_types = [zero.dtype == x.dtype for x, zero in ((a, a_zero), (b, b_zero)) if zero]
    if integers.suits(b) and all(zero_types):
        return integers.plan(a, b, a_zero, b_zero)
    centre = maps.plan(formulas.subtract, FLOAT32, a, a_zero or ZERO)
    call = matmul.plan(Layout.dense(a.shape), b, b_zero, INT32)

    def run(a: Array, b: Array, a_zero: Array = None, b_zero: Array = None) -> Array:
        return centre and call(dense(centre(a, a_zero)), b, b_zero)

    return run


@plans(packed_weights.matmul_nbits)
def matmul_nbits(
    xp: Namespace,
    a: Layout,
    b: Layout,
    scales: Layout,
    zero_points: Layout | None = None,
    g_idx: Layout | None = None,
    bias: Layout | None = None,
    *,
    bits: int = 4,
    block_size: int,
    k: int,
    n: int,
    **unused: int,
) -> Call | None:
    """For decoding. With more rows, the portable kernel's dequantized weights are faster."""
    if bits != 4 or block_size < 2 or block_size % 2 or g_idx or a.shape[-1:] != (k,):
        return None
    blocks = -(-k // block_size)
    if (b.shape, b.dtype, scales.size) != ((n, blocks, block_size // 2), UINT8, n * blocks):
        return None
    if zero_points and (zero_points.dtype, zero_points.size) != (UINT8, n * -(-blocks // 2)):
        return None
    if a.dtype != FLOAT32 or not are_floats(a, scales, bias) or (bias and bias.shape != (n,)):
        return None
    if (call := nibbles.plan(a, b, scales, zero_points)) is None:
        return None
    product = on_dense(call, a, b, scales, zero_points)
    return product if bias is None else lambda *inputs: product(*inputs[:4]) + inputs[5]
