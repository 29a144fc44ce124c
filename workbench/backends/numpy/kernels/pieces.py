"""A small result of very many terms gives threads nothing to share, so the terms are cut up.

The pieces follow from the shapes alone. The number of threads therefore changes no bit.
"""

import numpy as np

from workbench.backends.numpy.layout import FLOAT32, Layout, Shape
from workbench.backends.numpy.loops import long_sums
from workbench.backends.numpy.loops.launch import Call
from workbench.ops.machinery import Array, Namespace

_FEW_RESULTS = 1 << 16
_LEAST_DEPTH, _MOST_PIECES = 1 << 13, 64  # of a product


def plan_long_sums(x: Layout, shape: Shape, width: int, divisor: int) -> Call | None:
    """The sum of each row of dense `x` over `divisor`, or None if the rows are short."""
    if width < 2 * long_sums.PIECE:
        return None
    call = long_sums.plan_piece_sums(x, width)
    return lambda x: (call(x).sum(1, np.float64) / divisor).astype(x.dtype).reshape(shape)


def plan_deep_product(xp: Namespace, a: Layout, b: Layout) -> Call | None:
    """`a @ b` as the sum of a batch of products, or None if it is not deep and small."""
    if a.ndim != 2 or b.ndim != 2 or a.dtype != FLOAT32:
        return None
    (rows, depth), columns = a.shape, b.shape[1]
    count = min(depth // _LEAST_DEPTH, _MOST_PIECES)
    if count < 8 or rows * columns > _FEW_RESULTS:
        return None
    whole = depth - depth % count

    def run(a: Array, b: Array, *unused: Array) -> Array:
        left, right = a[:, :whole].reshape(rows, count, -1), b[:whole].reshape(count, -1, columns)
        return xp.matmul(left.swapaxes(0, 1), right).sum(0) + xp.matmul(a[:, whole:], b[whole:])

    return run
