"""Stepping, the search for NaNs, and comparison."""

from workbench.debug.comparison import Comparison, compare
from workbench.debug.debugger import Debugger
from workbench.debug.finding import Finding
from workbench.debug.nan_search import find_nan

__all__ = ["Comparison", "Debugger", "Finding", "compare", "find_nan"]
