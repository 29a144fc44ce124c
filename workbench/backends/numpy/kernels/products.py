"""Products of matrices."""

from workbench.backends.numpy.kernels.pieces import plan_deep_product
from workbench.backends.numpy.kernels.table import BYTES, are_floats, plans
from workbench.backends.numpy.layout import FLOAT32, INT32, Layout, dense
from workbench.backends.numpy.loops import formulas, maps, matmul
from workbench.backends.numpy.loops.launch import ZERO, Call, Launch
from workbench.backends.numpy.loops.processor import MULTIPLIES_FAST
from workbench.ops import contraction, quantized_layers
from workbench.ops.machinery import Array, Namespace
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
    centre = maps.plan(formulas.subtract, FLOAT32, a, a_zero or ZERO)
    call = matmul.plan(Layout.dense(a.shape), b, b_zero, INT32)

    def run(a: Array, b: Array, a_zero: Array = None, b_zero: Array = None) -> Array:
        return centre and call(dense(centre(a, a_zero)), b, b_zero)

    return run
