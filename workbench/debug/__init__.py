"""Stepping, the search for NaNs, and comparison."""

from workbench.debug.debugger import Debugger
from workbench.debug.finding import Finding
from workbench.debug.nan_search import find_nan

__all__ = ["Debugger", "Finding", "find_nan"]
