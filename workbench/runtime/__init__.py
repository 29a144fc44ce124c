"""Plans, frames and the step function."""

from workbench.runtime.execution import Execution, Frame, Observer
from workbench.runtime.plan import Plan, Step
from workbench.runtime.planner import build_plan
from workbench.runtime.runner import run, start

__all__ = ["Execution", "Frame", "Observer", "Plan", "Step", "build_plan", "run", "start"]
