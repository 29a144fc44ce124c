"""The nodes that a conversion to float16 adds. Their names tell them, in a saved file too."""

import re

from workbench.ir import Node, is_op

_ADDED = re.compile(
    r"(_float(16|32)(_\d+)?_cast|_clamped(_\d+)?_clip|_(un)?scaled(_\d+)?_mul)(_\d+)?$"  # ours
    r"|_(in|out)put_cast_?\d+$|_cast_to_fp(16|32)_node$"  # those of ONNX Runtime's tools
)


def is_inserted(node: Node | None) -> bool:
    """Whether it is a Cast, or a clamp or scale beside one, that a converter wrote."""
    return (
        node is not None and is_op(node, "Cast", "Clip", "Mul") and bool(_ADDED.search(node.name))
    )
