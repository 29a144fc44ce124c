"""Match a node's inputs and attributes to a kernel's parameters, once, when the plan is built.

- Positional parameters are arrays of the backend. They take the node's inputs in order, and a
  skipped optional input is None. `*inputs` takes a variadic input.
- Keyword-only parameters are read on the host. Each takes the attribute or the input of the same
  name in the schema (`trans_a` is `transA`), so one `axes` serves both forms. An input is
  converted as its annotation says: `int`, `float`, `bool` or `str` to a scalar, `Ints` or `Floats`
  to a list, and anything else to a NumPy array. A tensor attribute arrives as a NumPy array.
- What the node leaves out takes the schema's default, then the parameter's own, then None.
- Four keyword-only names are the runtime's: `opset`, `output_count`, `output_slots` (those that
  are not skipped), and `rng`, a `numpy.random.Generator` seeded from the run's seed, the node and
  the loop iterations.

A kernel returns one value, or a tuple with at least as many as the node has outputs. A sequence
is a list, and an empty optional is None.
"""

import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from onnx.defs import OpSchema

from workbench.errors import GraphError, listing
from workbench.ir import Node, Tensor
from workbench.ir.schemas import attribute_defaults, find_schema
from workbench.ops.machinery.namespace import HostArray, Namespace
from workbench.ops.machinery.registry import Kernel, Operator, Trait
from workbench.ops.machinery.schema import OwnSchema

_REQUIRED = inspect.Parameter.empty


class HostInput(NamedTuple):
    """An input that the kernel reads on the host, through a keyword-only parameter."""

    slot: int
    parameter: str
    convert: Callable[[HostArray], Any]


@dataclass(frozen=True, slots=True)
class Binding:
    """How to call one node's kernel."""

    operator: Operator
    array_slots: tuple[int, ...]  # the inputs that go to positional parameters
    padding: tuple[Any, ...]  # for positional parameters beyond the node's inputs
    host_inputs: tuple[HostInput, ...]
    settings: Mapping[str, Any]
    random: bool  # The call takes `rng=` as well.

    def bind(self, kernel: Kernel, xp: Namespace) -> Callable[..., Any]:
        """A function of the node's inputs. `kernel` has the signature of the operator's own."""
        call = functools.partial(kernel, xp, **self.settings)
        if not self.host_inputs and not self.padding:
            return call
        array_slots, padding, host_inputs = self.array_slots, self.padding, self.host_inputs

        def rearranged(*inputs: Any, **keywords: Any) -> Any:
            for slot, parameter, convert in host_inputs:
                if inputs[slot] is not None:
                    keywords[parameter] = convert(inputs[slot])
            return call(*[inputs[slot] for slot in array_slots], *padding, **keywords)

        return rearranged


class Signature(NamedTuple):
    positional: tuple[inspect.Parameter, ...]
    variadic: bool
    keywords: dict[str, inspect.Parameter]  # by `plain_name`
    takes_any_keyword: bool


def plain_name(name: str) -> str:
    return name.replace("_", "").lower()


@functools.lru_cache(maxsize=1024)
def signature_of(kernel: Kernel) -> Signature:
    parameters = list(inspect.signature(kernel).parameters.values())[1:]
    kinds = {parameter.kind for parameter in parameters}
    return Signature(
        tuple(p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)),
        inspect.Parameter.VAR_POSITIONAL in kinds,
        {plain_name(p.name): p for p in parameters if p.kind is p.KEYWORD_ONLY},
        inspect.Parameter.VAR_KEYWORD in kinds,
    )


def bind_node(operator: Operator, node: Node, attributes: Mapping[str, Any], opset: int) -> Binding:
    """`attributes` are the node's, with references to a function's attributes resolved."""
    signature = signature_of(operator.kernel)
    schema = find_schema(node.domain, node.op_type, opset)
    own = None if operator.custom else operator.schema
    if own is None:
        formal_inputs = _formal_inputs(node.domain, node.op_type, opset)
    else:
        formal_inputs = _declared_inputs(operator.kernel, own)
        attributes = {name: item for name, item in attributes.items() if name not in own.only}
    _check_inputs(node, formal_inputs)

    array_slots, host_inputs = [], []
    for slot in range(len(node.inputs)):
        name = formal_inputs[slot].name if slot < len(formal_inputs) else ""
        if (parameter := signature.keywords.get(plain_name(name))) is not None:
            host_inputs.append(HostInput(slot, parameter.name, _converter(parameter.annotation)))
        elif own and not name and node.inputs[slot] is None:
            host_inputs.append(HostInput(slot, name, np.asarray))  # Skipped, so it goes nowhere.
        else:
            array_slots.append(slot)
    if len(array_slots) > len(signature.positional) and not signature.variadic:
        raise GraphError(f"{node} has {len(node.inputs)} inputs, which is more than it takes.")

    given = {**attribute_defaults(node.domain, node.op_type, opset), **attributes}
    settings = _settings(node, signature, schema, given)
    for name, provided in (("opset", opset), ("output_count", _output_count(node, schema))):
        if plain_name(name) in signature.keywords:
            settings.setdefault(name, provided)
    if plain_name("output_slots") in signature.keywords:
        settings.setdefault("output_slots", [slot for slot, y in enumerate(node.outputs) if y])
    padding = []
    for parameter in signature.positional[len(array_slots) :]:
        default = None if parameter.default is _REQUIRED else parameter.default
        padding.append(settings.pop(parameter.name, default))
    supplied = (*settings, *(host.parameter for host in host_inputs if own), "rng")
    for parameter in signature.keywords.values():
        if parameter.default is _REQUIRED and parameter.name not in supplied:
            if schema is None:
                raise GraphError(f"{node} lacks the attribute {parameter.name!r}.")
            settings[parameter.name] = None
    random = Trait.RANDOM in operator.traits and "rng" in signature.keywords
    return Binding(
        operator, tuple(array_slots), tuple(padding), tuple(host_inputs), settings, random
    )


def unhandled(operator: Operator, node: Node, attributes: Mapping[str, Any]) -> str | None:
    """What the node has that a kernel with a schema of its own does not handle, if anything."""
    own = operator.schema
    if own is None or operator.custom:
        return None
    signature = signature_of(operator.kernel)
    for name, item in attributes.items():
        is_taken = plain_name(name) in signature.keywords or name.startswith("_")
        if not is_taken and (name not in own.only or own.only[name] != item):
            return f"{name}={item!r}"
    inputs = len(node.inputs if signature.variadic else _declared_inputs(operator.kernel, own))
    for role, values, count in (
        ("input", node.inputs, inputs),
        ("output", node.outputs, own.outputs),
    ):
        for slot in range(count, len(values)):
            if values[slot] is not None:
                return f"{role} {slot}"
    return None


def _output_count(node: Node, schema: OpSchema | None) -> int:
    """Optional outputs that are skipped at the end are not asked for. Variadic ones all count."""
    count = len(node.outputs)
    if count > 1 and node.outputs[-1] is None and schema and count <= len(schema.outputs):
        while count > 1 and node.outputs[count - 1] is None:
            count -= 1
    return count


class _FormalInput(NamedTuple):
    name: str
    required: bool


@functools.lru_cache(maxsize=4096)
def _formal_inputs(domain: str, op_type: str, opset: int) -> tuple[_FormalInput, ...]:
    schema = find_schema(domain, op_type, opset)
    if schema is None:
        return ()
    optional = OpSchema.FormalParameterOption.Optional
    return tuple(
        _FormalInput(formal.name, formal.option != optional and slot < schema.min_input)
        for slot, formal in enumerate(schema.inputs)
    )


@functools.lru_cache(maxsize=256)
def _declared_inputs(kernel: Kernel, schema: OwnSchema) -> tuple[_FormalInput, ...]:
    """The inputs by the kernel's signature, in which an optional one may be None."""
    inputs = [
        _FormalInput(parameter.name, "None" not in str(parameter.annotation))
        for parameter in signature_of(kernel).positional
    ]
    for slot, name in sorted(schema.host_inputs.items()):
        inputs.insert(slot, _FormalInput(name, True))
    return tuple(inputs)


def _check_inputs(node: Node, formal_inputs: Sequence[_FormalInput]) -> None:
    for slot, formal in enumerate(formal_inputs):
        absent = slot >= len(node.inputs) or node.inputs[slot] is None
        if formal.required and absent and formal.name not in node.attributes:
            raise GraphError(f"{node} lacks its input {slot}, {formal.name!r}.")


def _settings(
    node: Node, signature: Signature, schema: OpSchema | None, given: Mapping[str, Any]
) -> dict[str, Any]:
    known = _known_attributes(schema.domain, schema.name, schema.since_version) if schema else {}
    if missing := [name for name, required in known.items() if required and name not in given]:
        raise GraphError(f"{node} lacks the attribute {listing(missing)}.")
    settings = {}
    for name, attribute in given.items():
        if isinstance(attribute, Tensor):
            attribute = attribute.numpy()
        if (parameter := signature.keywords.get(plain_name(name))) is not None:
            settings[parameter.name] = attribute
        elif signature.takes_any_keyword or any(
            p.name == name for p in signature.positional[len(node.inputs) :]
        ):
            settings[name] = attribute
        elif name not in known and not name.startswith("_"):
            takes = listing(known or [p.name for p in signature.keywords.values()], 20) or "none"
            raise GraphError(f"{node} has the unknown attribute {name!r}. It takes {takes}.")
    return settings


@functools.lru_cache(maxsize=4096)
def _known_attributes(domain: str, op_type: str, opset: int) -> dict[str, bool]:
    """Each attribute's name, and whether it is required."""
    schema = find_schema(domain, op_type, opset)
    return {name: item.required for name, item in schema.attributes.items()} if schema else {}


@functools.lru_cache(maxsize=256)
def _converter(annotation: Any) -> Callable[[HostArray], Any]:
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    if re.match(r"(int|float|bool|str)\b", text):
        return lambda array: array.item()
    if re.match(r"Ints|Floats|(collections\.abc\.|typing\.)?Sequence|list", text):
        return lambda array: array.ravel().tolist()
    return lambda array: array
