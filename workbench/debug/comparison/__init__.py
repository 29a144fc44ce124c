"""Compare two models, or one model on two backends, value by value."""

from workbench.debug.comparison.driver import compare
from workbench.debug.comparison.result import Comparison

__all__ = ["Comparison", "compare"]
