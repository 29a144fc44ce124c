"""Nodes that behave as they do while a network is trained."""

from workbench.ir import Node, constant_of, is_op


def is_training(node: Node) -> bool:
    """A Dropout whose mode an input decides is left to its caller."""
    if is_op(node, "BatchNormalization"):
        return bool(node.attributes.get("training_mode", len(node.results) > 1))
    if not is_op(node, "Dropout") or len(node.inputs) < 3:
        return False
    ratio, mode = map(constant_of, node.inputs[1:3])
    return bool(mode and mode.numpy().any() and (ratio is None or ratio.numpy().any()))
