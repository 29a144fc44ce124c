"""Changes to a whole model. Each copies a program, edits it, and returns a `Rewrite`."""

from workbench.passes.extraction import extract
from workbench.passes.float16.options import to_float16
from workbench.passes.opsets.conversion import to_opset
from workbench.passes.pinning import pin
from workbench.passes.rewrite import Rewrite
