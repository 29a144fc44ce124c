"""From a program and inputs to outputs.

`planner` binds each node to a function, once. An `Execution` steps through that `Plan` in frames.
An engine runs a model whole: by such an execution, or in ONNX Runtime.
"""

from workbench.runtime.engines import Engine, Runner, get_engine, run
from workbench.runtime.execution import Execution, Frame
from workbench.runtime.plan import Plan, Step
from workbench.runtime.planner import build_plan, start
