"""Array routines that several families of kernels share. None is an operator itself."""

from workbench.ops.routines.arrays import along, as_scalar, broadcast_shape, broadcasting
from workbench.ops.routines.arrays import finite_range, normalize_axes, on_host, positions
from workbench.ops.routines.arrays import require_one_dtype, zeros
from workbench.ops.routines.operands import add_channel_bias, along_axis, choose, require_broadcast
from workbench.ops.routines.operands import require_choice, require_indices, require_rank
from workbench.ops.routines.operands import require_shape
from workbench.ops.routines.products import matrix_product, product_shape
from workbench.ops.routines.windows import Windows, sliding_windows, transposed_windows, window_view
