"""Stepping through a run, and the search for NaNs.

A `Subject` freezes a program with its inputs. A `Timeline` reaches any step of it by checkpoints
and replay. `Stepper` moves along that to `targets`, and `Debugger` adds reading and assigning.
"""

from workbench.debug.debugger import Debugger
from workbench.debug.nan.feeds import find_nan
from workbench.debug.nan.finding import Finding
