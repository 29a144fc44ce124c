"""Changes to a whole model. Each returns a new program, and leaves its argument alone."""

from workbench.passes.extraction import extract
from workbench.passes.opsets import to_opset
from workbench.passes.pinning import pin
from workbench.passes.precision import to_float16
from workbench.passes.rewrite import Rewrite
from workbench.passes.simplification import simplify

__all__ = ["Rewrite", "extract", "pin", "simplify", "to_float16", "to_opset"]
