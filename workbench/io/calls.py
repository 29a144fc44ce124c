"""Refuse functions whose calls would never end, before anything tries to follow them."""

import graphlib

from workbench.errors import LoadError
from workbench.ir import Function, Graph, Program

MAX_CALL_DEPTH = 100
MAX_EXPANDED_NODES = 10_000_000
"""Forty functions that each call the next one twice are a tiny file, and a trillion nodes."""


def check_calls(program: Program) -> None:
    """Raise `LoadError` for recursion, and for calls beyond the limits of depth and size."""
    if not program.functions:
        return
    calls = {function: _calls(program, function.graph) for function in program.functions.values()}
    try:
        callees_first = list(graphlib.TopologicalSorter(calls).static_order())
    except graphlib.CycleError as error:
        chain = " calls ".join(repr(function.name) for function in error.args[1][::-1][:20])
        raise LoadError(
            f"The model's functions are recursive, which ONNX forbids: {chain}."
        ) from None
    depths: dict[Function, int] = {}
    sizes: dict[Function, int] = {}
    for function in callees_first:
        depths[function] = 1 + max(map(depths.__getitem__, calls[function]), default=0)
        if depths[function] > MAX_CALL_DEPTH:
            raise LoadError(f"The model's calls are nested beyond the limit of {MAX_CALL_DEPTH}.")
        own = len(function.graph.all_nodes())
        sizes[function] = own + sum(map(sizes.__getitem__, calls[function]))
    if sum(map(sizes.__getitem__, _calls(program, program.graph))) > MAX_EXPANDED_NODES:
        raise LoadError(
            f"The model's calls expand beyond the size limit of {MAX_EXPANDED_NODES:,} nodes."
        )


def _calls(program: Program, graph: Graph) -> list[Function]:
    return list(filter(None, map(program.function_for, graph.all_nodes())))
