"""The operators that ONNX Runtime's optimizer, quantizers and model builder write.

The onnx package has no schema for them, so each kernel declares its own: see `OwnSchema`. A node
with an attribute, input or output that its kernel lacks goes to ONNX Runtime.
"""

import functools
from collections.abc import Callable

from workbench.ops.machinery import Family, K, operators_of

DOMAIN = "com.microsoft"


def microsoft_operators_of(family: Family) -> Callable[..., Callable[[K], K]]:
    return functools.partial(operators_of(family), domain=DOMAIN)
