"""Which of the declared loops a model will use, told from the names in its planners' code.

A wrong guess costs time only: a loop too many is compiled ahead, or a run compiles one itself.
"""

import functools
import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from workbench.backends.numpy import CpuNamespace
from workbench.backends.numpy.ahead import Needs
from workbench.backends.numpy.kernels.table import PLANNERS
from workbench.backends.numpy.loops.compiler import DECLARED, Routine
from workbench.ops import contraction, registry, unary

_USUAL = frozenset(["float32", "int64", "bool"])
_QUANTIZED = frozenset(["int8", "uint8", "int32"])  # A model with bytes soon makes all three.
_LENT = contraction.matmul, unary.erf  # Any portable kernel may reach these through its namespace.


def routines_for(needs: Needs | None) -> list[Routine]:
    """Those that are needed, or else all. The ones for float32 come first."""
    routines = list(DECLARED.values())
    if needs is not None:
        kernels = {operator.kernel for operator in registry() if operator.name in needs.operators}
        kernels = {each for kernel in kernels for each in _applied_by(kernel)}
        planners = [PLANNERS[kernel] for kernel in PLANNERS.keys() & {*kernels, *_LENT}]
        # What no planner leads to, such as the threads' own code, may serve any model.
        unneeded = _subjects(PLANNERS.values()) - _subjects([*planners, CpuNamespace])
        routines = [routine for routine in routines if id(routine.subject) not in unneeded]
        routines = list(_closest_in_dtypes(routines, set(needs.dtypes)))
    return sorted(routines, key=lambda routine: len(set(routine.dtypes) - _USUAL))


def _applied_by(kernel: Any) -> set[Any]:
    """The kernel, and the operators' kernels that it names, as it does for `xp.apply`."""
    function = inspect.unwrap(kernel)
    if not isinstance(function, FunctionType):
        return {kernel}
    named = [function.__globals__.get(name) for name in _names_in(function.__code__)]
    others = [other.kernel for other in registry() if any(other.kernel is each for each in named)]
    return {kernel}.union(*[_applied_by(other) for other in others if other is not kernel])


def _closest_in_dtypes(routines: Iterable[Routine], dtypes: set[str]) -> Iterator[Routine]:
    """Of each loop's routines, those with the fewest dtypes that the model lacks."""
    present = dtypes | _USUAL | (_QUANTIZED if dtypes & {"int8", "uint8"} else set())
    loops: dict[str, dict[Routine, int]] = defaultdict(dict)
    for routine in routines:
        loops[routine.stem][routine] = len(set(routine.dtypes) - present)
    for lacking in loops.values():
        yield from (routine for routine in lacking if lacking[routine] == min(lacking.values()))


def _subjects(starts: Iterable[object]) -> set[int]:
    """The `id` of each subject of a routine that the code of `starts` leads to."""
    subjects = {id(routine.subject) for routine in DECLARED.values()}
    seen: dict[int, object] = {}
    pending = list(starts)
    while pending:
        if id(thing := pending.pop()) not in seen:
            seen[id(thing)] = thing
            pending += [] if id(thing) in subjects else _referred_to(thing)
    return subjects & seen.keys()


def _referred_to(thing: Any) -> list[Any]:
    if isinstance(thing, dict | list | tuple):
        return list(thing.values() if isinstance(thing, dict) else thing)
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if not str(getattr(thing, "__module__", "")).startswith(CpuNamespace.__module__):
        return []
    if isinstance(thing, type):
        return list(vars(thing).values())
    if not isinstance(thing, FunctionType):
        return [getattr(thing, "__wrapped__", None)]
    names = set(_names_in(thing.__code__))
    found = [thing.__globals__[name] for name in names & thing.__globals__.keys()]
    modules = [vars(item) for item in found if isinstance(item, ModuleType)]
    found += [module[name] for module in modules for name in names & module.keys()]
    return found + [cell.cell_contents for cell in thing.__closure__ or ()]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
