"""A debugger and profiler for ONNX models that lives in a notebook.

import workbench as wb

model = wb.example("digits")
model.show()
"""

import importlib
from typing import TYPE_CHECKING, Any

from workbench.errors import WorkbenchError, WorkbenchWarning
from workbench.ir import Graph, Node, Value
from workbench.model import Model, compare, example, examples, load, mend, minimize, parse, sweep
from workbench.ops.machinery import register_op, unregister_op
from workbench.runtime.engines import OnnxRuntime

if TYPE_CHECKING:
    from workbench.bench import benchmark
    from workbench.ir.buffer_tree import BufferTree
    from workbench.saved import load_results

__version__ = "0.1.0"

__all__ = [
    "BufferTree",
    "Graph",
    "Model",
    "Node",
    "OnnxRuntime",
    "Value",
    "WorkbenchError",
    "WorkbenchWarning",
    "benchmark",
    "compare",
    "example",
    "examples",
    "load",
    "load_results",
    "mend",
    "minimize",
    "parse",
    "register_op",
    "sweep",
    "unregister_op",
]

_LAZY = {"benchmark": "bench", "load_results": "saved", "BufferTree": "ir.buffer_tree"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(importlib.import_module(f"workbench.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
