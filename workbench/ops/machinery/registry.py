"""Which function implements which operator."""

from __future__ import annotations

import enum
import functools
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Collection, Container, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from workbench.errors import InputError
from workbench.ir import Node
from workbench.ops.machinery.cost import CostRule
from workbench.ops.machinery.schema import OwnSchema

Kernel: TypeAlias = Callable[..., Any]
K = TypeVar("K", bound=Kernel)


class Family(enum.StrEnum):
    """The kinds of work by which nodes are counted and coloured."""

    CONTRACTION = "contraction"
    UNARY = "unary"
    BINARY = "binary"
    REDUCTION = "reduction"
    MOVEMENT = "data movement"
    OTHER = "other"


class Trait(enum.Enum):
    """What the tools may assume of an operator."""

    RANDOM = enum.auto()  # Its kernel takes `rng`.
    READS_ONLY_SHAPES = enum.auto()
    GIVES_SIZES = enum.auto()  # those of its one input
    SIZED_BY_DATA = enum.auto()  # Shapes and settings do not tell the size of its result.
    GROWS = enum.auto()  # Small inputs can give a large result.
    PICKS = enum.auto()  # It reads only as much of its first input as it gives.
    VIEW = enum.auto()  # Its result is its input, seen in another shape.
    ATTENDS = enum.auto()  # Its kernel gives the attention probabilities, after all its outputs.


@dataclass(frozen=True)
class Operator:
    """One meaning of an operator, in force from opset `since` until the next one."""

    name: str
    domain: str
    since: int
    kernel: Kernel
    family: Family
    cost: CostRule | None  # None is an unknown cost.
    host_only: bool = False  # The kernel needs NumPy itself, or reads its data in Python.
    custom: bool = False  # A user registered it.
    traits: Collection[Trait] = ()
    moves: Container[int] = ()  # the inputs whose elements it only rearranges
    tables: Container[int] = ()  # the matrices of which it reads one row for each token
    schema: OwnSchema | None = None  # for an operator that ONNX does not define


class Registry:
    """Operators by domain, name and opset. A user's take precedence over the built-in ones."""

    def __init__(self) -> None:
        self._operators: dict[tuple[bool, str, str], dict[int, Operator]] = {}
        self.version = 0  # Plans are rebuilt when it changes.

    def add(self, operator: Operator) -> None:
        key = operator.custom, operator.domain, operator.name
        self._operators.setdefault(key, {})[operator.since] = operator
        self.version += 1

    def remove_custom(self, domain: str, name: str) -> bool:
        self.version += 1
        return self._operators.pop((True, domain, name), None) is not None

    def find(self, domain: str, name: str, opset: int) -> Operator | None:
        for custom in (True, False):
            versions = self._operators.get((custom, domain, name), {})
            if in_force := [since for since in versions if since <= opset]:
                return versions[max(in_force)]
        return None

    def __iter__(self) -> Iterator[Operator]:
        for versions in self._operators.values():
            yield from versions.values()


REGISTRY = Registry()


@functools.cache
def registry() -> Registry:
    """The registry, with every family loaded. Waiting until now keeps `import workbench` quick."""
    for package in ("workbench.ops", "workbench.ops.microsoft"):
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
            importlib.import_module(f"{package}.{module.name}")
    return REGISTRY


def operator_of(node: Node) -> Operator | None:
    """The node's operator in its newest meaning, for what all of its meanings share."""
    return _newest(node.domain, node.op_type, registry().version)


@functools.lru_cache(maxsize=1024)
def _newest(domain: str, name: str, _version: int) -> Operator | None:
    return REGISTRY.find(domain, name, sys.maxsize)


def traits_of(node: Node) -> Collection[Trait]:
    return operator.traits if (operator := operator_of(node)) else ()


def moved_inputs(node: Node) -> Container[int]:
    return operator.moves if (operator := operator_of(node)) else ()


def own_schema_of(node: Node) -> OwnSchema | None:
    return operator.schema if (operator := operator_of(node)) else None


def _built_in(
    name: str, *traits: Trait, domain: str = "", since: int = 1, **facts: Any
) -> Callable[[K], K]:
    def register(kernel: K) -> K:
        REGISTRY.add(Operator(name, domain, since, kernel, traits=traits, **facts))
        return kernel

    return register


def operators_of(family: Family) -> Callable[..., Callable[[K], K]]:
    """The `op` decorator of one file of kernels.

        op = operators_of(Family.UNARY)

        @op("LeakyRelu", cost=per_element(2))
        def leaky_relu(xp: Namespace, x: Array, *, alpha: float) -> Array: ...

    Traits follow the name. It also takes `since`, on a second function where the meaning changed,
    `family`, `host_only`, `moves`, `tables` and `schema`. `binding.py` says how parameters get
    arguments.
    """
    return functools.partial(_built_in, family=family)


def register_op(
    name: str, *, domain: str = "", since: int = 1, cost: CostRule | None = None
) -> Callable[[K], K]:
    """Add an operator, or replace one, for every model in this process.

        @wb.register_op("Scale", domain="my")
        def scale(xp, x, *, alpha=1.0):
            return x * alpha

    `xp` is the backend's array module, NumPy or CuPy. Inputs come by position and attributes by
    name. Return an array, or a tuple for several outputs, and never write to an input.
    Registering again replaces the earlier function; `unregister_op` takes it away.

    `cost` receives the node's shapes and returns its operations, as in
    `lambda node: 2 * node.output_size()`. Without it the analyzer reports the cost as unknown.
    """
    if not isinstance(name, str):
        raise InputError('register_op needs the operator\'s name: @wb.register_op("MyOp").')
    domain = "" if domain == "ai.onnx" else domain

    def register(kernel: K) -> K:
        replaced = registry().find(domain, name, since)
        family = replaced.family if replaced else Family.OTHER
        schema = replaced.schema if replaced else None
        rule = cost or (replaced.cost if replaced and (schema or not domain) else None)
        traits = {*(replaced.traits if replaced else ())} - {Trait.ATTENDS}
        traits |= {Trait.RANDOM} if "rng" in inspect.signature(kernel).parameters else set()
        REGISTRY.add(
            Operator(
                name, domain, since, kernel, family, rule, custom=True, traits=traits, schema=schema
            )
        )
        return kernel

    return register


def unregister_op(name: str, *, domain: str = "") -> None:
    """Undo `register_op`. A built-in operator of that name is in force again."""
    if not REGISTRY.remove_custom("" if domain == "ai.onnx" else domain, name):
        raise InputError(f"No operator {name!r} was registered in the domain {domain!r}.")
