"""Record an eager module by hooks. Only this file imports torch."""

import contextlib
import dataclasses
import functools
import inspect
import os
import traceback
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten
from torch.utils.weak import WeakIdKeyDictionary

from workbench.comparison.exports.recording import Call, Observed, Recording
from workbench.errors import ExecutionError, InputError, listing
from workbench.ir import Program, required_inputs
from workbench.ir.dtypes import as_dtype
from workbench.ops.machinery import HostArray
from workbench.runtime.inputs import by_name

_TORCH = os.path.dirname(torch.__file__)
_DECISIONS = ("__bool__", "__float__", "__int__", "item", "tolist")
_SIZES = ("__len__", "numel", "size")


class ModuleSource:
    """A module, and the way in which it takes the inputs of the model."""

    framework = "PyTorch"

    def __init__(self, module: Any, program: Program) -> None:
        if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
            raise InputError("A scripted module takes no hooks. Pass the eager torch.nn.Module.")
        self.name, self._module, self._graph = type(module).__name__, module, program.graph
        self._call: tuple[list[Any], Any, dict[int, str]] | None = None

    def feeds(self, inputs: Any) -> Iterable[dict[str, HostArray]]:
        """A tuple is one call, as is a list with a tensor for each input. Others are streams."""
        count = len(required_inputs(self._graph))
        is_call = isinstance(inputs, list) and len(inputs) == count and all(map(_is_array, inputs))
        is_one = is_call or _is_array(inputs) or isinstance(inputs, tuple | Mapping | str)
        is_stream = isinstance(inputs, Iterable) and not is_one
        return map(self._feed, inputs) if is_stream else [self._feed(inputs)]

    def _feed(self, inputs: Any) -> dict[str, HostArray]:
        """The model's feed, from arguments by position or by name."""
        names = [value.name for value in required_inputs(self._graph)]
        if isinstance(inputs, str | os.PathLike):
            inputs = by_name(self._graph, inputs)
        leaves, layout = tree_flatten(self._arguments(inputs, names))
        slots = [slot for slot, leaf in enumerate(leaves) if _is_array(leaf)]
        if isinstance(inputs, Mapping) and inputs.keys() >= set(names):
            named = [
                (s, k) for s, k in zip(slots, self._keys(inputs, names), strict=False) if k in names
            ]
            slots, names = [slot for slot, _ in named], [key for _, key in named]
        if len(slots) != len(names):
            raise InputError(
                f"The module is given {len(slots)} tensors, but the model takes {listing(names)}. "
                "Give them as a dictionary by those names."
            )
        self._call = self._call or (leaves, layout, dict(zip(slots, names, strict=True)))
        return {name: _to_numpy(leaves[slot]) for slot, name in zip(slots, names, strict=True)}

    def record(self, feed: Mapping[str, HostArray]) -> Recording:
        assert self._call is not None
        leaves, layout, names = self._call
        given = [
            self._tensor(feed[names[slot]] if slot in names else leaf, leaf)
            if _is_array(leaf)
            else leaf
            for slot, leaf in enumerate(leaves)
        ]
        positional, keywords = tree_unflatten(given, layout)
        tracer = _Tracer()
        with _left_as_it_was(self._module) as stack, torch.no_grad():
            for name, part in self._module.named_modules():
                enter = functools.partial(tracer.enter, name)
                stack.callback(part.register_forward_pre_hook(enter, with_kwargs=True).remove)
                stack.callback(part.register_forward_hook(tracer.leave).remove)
            try:
                with tracer:
                    self._module(*positional, **keywords)
            except Exception as error:
                reason = f"{type(error).__name__}: {error}"
                raise ExecutionError(
                    f"The PyTorch module fails on these inputs: {reason}"
                ) from error
        tracer.recording.outputs = tracer.recording.calls[0].outputs
        if not tracer.recording.outputs:
            raise InputError("The module returns no tensor to compare. Wrap it in one that does.")
        return tracer.recording

    def _arguments(self, inputs: Any, names: list[str]) -> tuple[list[Any], dict[str, Any]]:
        if not isinstance(inputs, Mapping):
            return [*inputs] if isinstance(inputs, tuple | list) else [inputs], {}
        keys = self._keys(inputs, names)
        if self._takes_by_name(inputs):
            return [], {key: inputs[key] for key in keys}
        return [inputs[k] for k in keys if k in names], {
            k: inputs[k] for k in keys if k not in names
        }

    def _keys(self, inputs: Mapping[str, Any], names: list[str]) -> list[str]:
        """Those of tensors first, in the order of the model's inputs or else of `forward`."""
        order = (
            [*names, *self._parameters()] if inputs.keys() >= set(names) else [*self._parameters()]
        )
        known = dict.fromkeys(key for key in (*order, *inputs) if key in inputs)
        return sorted(known, key=lambda key: not _is_array(inputs[key]))

    def _takes_by_name(self, inputs: Mapping[str, Any]) -> bool:
        parameters = self._parameters()
        required = {
            k
            for k, p in parameters.items()
            if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD
        }
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        is_known = inputs.keys() <= parameters.keys() or (
            takes_any and inputs.keys() & parameters.keys()
        )
        return bool(is_known) and required <= inputs.keys()

    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self._module.forward).parameters

    def _tensor(self, data: Any, like: Any) -> Any:
        """A copy, since a module may write to its inputs. An array follows the module's weights."""
        array = _to_numpy(data)
        tensor = torch.tensor(array.astype(np.float32) if array.dtype.kind == "V" else array)
        if isinstance(like, torch.Tensor):
            return tensor.to(like)
        weight = next(self._module.parameters(), torch.empty(0))
        return tensor.to(weight) if tensor.is_floating_point() else tensor.to(weight.device)


class _Tracer(TorchFunctionMode):  # type: ignore[misc]
    """Hooks see what enters and leaves each module, and the mode what each tensor comes from."""

    def __init__(self) -> None:
        super().__init__()
        self.recording = Recording()
        self._stack: list[Call] = []
        self._origins, self._places = WeakIdKeyDictionary(), WeakIdKeyDictionary()

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        name = getattr(function, "__name__", "")
        origins = frozenset().union(*(self._origins.get(t, ()) for t in _tensors([args, kwargs])))
        if origins and self._stack:
            self._origins.update(
                (t, origins) for t in _tensors(args[0] if name == "__setitem__" else result)
            )
            call = self._stack[-1]
            if name in _DECISIONS and not call.decision:
                call.decision = _calling_line()
            if (name in _SIZES or isinstance(result, torch.Size)) and not call.measurement:
                call.measurement = _calling_line()
        return result

    def enter(self, name: str, module: Any, args: Any, kwargs: Any) -> None:
        with torch._C.DisableTorchFunction():
            own = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
            weights = {key: _to_numpy(t) for key, t in own if t.is_floating_point()}
            is_leaf = next(module.children(), None) is None
            call = Call(
                name, type(module).__name__, _source_of(module), is_leaf, module.training, weights
            )
            call.inputs = [self._observe(tensor) for tensor in _tensors([args, kwargs])]
        self.recording.calls.append(call)
        self._stack.append(call)

    def leave(self, module: Any, args: Any, result: Any) -> None:
        call = self._stack[-1]
        with torch._C.DisableTorchFunction():
            # What a leaf only passes on is seen again, since the file may do more in its place.
            call.outputs = [self._observe(tensor, call.is_leaf) for tensor in _results(result)]
        self._stack.pop()

    def _observe(self, tensor: Any, again: bool = False) -> int:
        tensors = self.recording.tensors
        place, version = self._places.get(tensor, (0, None))
        if (is_same := version == tensor._version) and not again:
            return int(place)
        # A copy, since operators that work in place will overwrite it.
        data = tensors[place].data if is_same else _to_numpy(tensor).copy()
        maker = self._stack[-1] if self._stack else None
        tensors.append(Observed(data, maker, self._origins.get(tensor, ())))
        self._places[tensor] = len(tensors) - 1, tensor._version
        self._origins[tensor] = frozenset([len(tensors) - 1])
        return len(tensors) - 1


@contextlib.contextmanager
def _left_as_it_was(module: Any) -> Iterator[contextlib.ExitStack]:
    """A run in training mode draws random numbers, and updates or replaces buffers."""
    buffers = [
        (part, name, buffer, buffer.clone())
        for part in module.modules()
        for name, buffer in part.named_buffers(recurse=False)
    ]
    devices = {weight.device for weight in module.parameters() if weight.is_cuda}
    with torch.random.fork_rng(devices), contextlib.ExitStack() as stack:
        try:
            yield stack
        finally:
            for part, name, buffer, before in buffers:
                setattr(part, name, buffer)
                buffer.data.copy_(before)


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, torch.Tensor | np.ndarray)


def _tensors(nested: Any) -> list[Any]:
    leaves = tree_leaves(nested)
    return [
        leaf
        for leaf in leaves
        if isinstance(leaf, torch.Tensor) and leaf.layout is torch.strided and not leaf.is_nested
    ]


def _results(returned: Any, depth: int = 4) -> list[Any]:
    """Also the tensors in objects that pytree does not know, such as dataclasses and caches."""
    found = []
    for leaf in tree_leaves(returned):
        if isinstance(leaf, torch.Tensor | torch.nn.Module) or not depth:
            found += _tensors(leaf)
        elif dataclasses.is_dataclass(leaf):
            found += _results([getattr(leaf, f.name) for f in dataclasses.fields(leaf)], depth - 1)
        else:
            found += _results(dict(getattr(leaf, "__dict__", {})), depth - 1)
    return found


def _to_numpy(data: Any) -> HostArray:
    if not isinstance(data, torch.Tensor):
        return np.asarray(data)
    if data.dtype is torch.bfloat16:
        return np.asarray(data.float().numpy(force=True), as_dtype("bfloat16"))
    return np.asarray(data.numpy(force=True))


def _source_of(module: Any) -> str:
    code = getattr(inspect.unwrap(module.forward), "__code__", None)
    return f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}" if code else "built in"


def _calling_line() -> str:
    """Nothing where PyTorch's own code asks."""
    frame = traceback.extract_stack(limit=3)[0]
    is_users = not frame.filename.startswith(_TORCH)
    return f"{os.path.basename(frame.filename)}:{frame.lineno}" * is_users
