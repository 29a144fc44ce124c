"""ONNX Runtime: for whole models, and for single nodes that nothing here can run."""

import ctypes
import functools
import importlib.metadata
import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import onnx

from workbench import hooks
from workbench.backends.onnxruntime_optimizers import optimizer_names
from workbench.backends.onnxruntime_settings import CPU, LEVELS, Settings, short_provider
from workbench.errors import (
    BackendError,
    ExecutionError,
    WorkbenchError,
    did_you_mean,
    listing,
    warn,
)
from workbench.io import to_proto
from workbench.io.tensors import point_to, raw_bytes
from workbench.ir import Program, Tensor
from workbench.ir.cache import Cache
from workbench.ir.dtypes import dtype_code, dtype_from_code, numpy_lacks, stored_bits

_MOST_INLINE_BYTES = 1 << 30
_DEFAULTS = Settings()


class ProviderError(BackendError):
    """A provider that was asked for does not do the work. The model is not at fault."""


def module() -> ModuleType:
    return hooks.require("onnxruntime", "The backend 'onnxruntime'")


def is_installed() -> bool:
    try:
        return importlib.util.find_spec("onnxruntime") is not None
    except (ImportError, ValueError):
        return False


def installation_clash() -> str:
    """What is wrong if several builds are installed, or ''. They all write the same folder."""
    builds = sorted(set(importlib.metadata.packages_distributions().get("onnxruntime", ())))
    if len(builds) < 2:
        return ""
    wanted = next(build for build in builds if build != "onnxruntime")
    return (
        f"{listing(builds, quoted=False)} are installed over each other, and only the last one "
        f"works. To keep {wanted}: pip uninstall -y {' '.join(builds)} && pip install {wanted}"
    )


def knows(domain: str, op_type: str) -> bool:
    """Whether ONNX Runtime is installed and has this operator."""
    return is_installed() and (domain, op_type) in _operators()


@functools.cache
def _operators() -> frozenset[tuple[str, str]]:
    schemas = module().capi.onnxruntime_pybind11_state.get_all_operator_schema()
    return frozenset((schema.domain, schema.name) for schema in schemas)


def check(settings: Settings) -> None:
    """Refuse an absent provider, and warn of an unknown optimizer. ONNX Runtime ignores both."""
    providers_of(settings)
    for name in settings.disabled_optimizers:
        if name not in optimizer_names():
            warn(
                f"{name!r} is not among ONNX Runtime's known optimizers, so disabling it may "
                f"change nothing.{did_you_mean(name, optimizer_names())}"
            )


def providers_of(settings: Settings) -> dict[str, dict[str, str]]:
    """The options of each provider, by its full name: 'cuda' is 'CUDAExecutionProvider'."""
    available = {short_provider(name).lower(): name for name in module().get_available_providers()}
    providers = {}
    for name, options in settings.provider_options.items():
        if (found := available.get(short_provider(name).lower())) is None:
            advice = installation_clash() or "Install a build that has it, such as onnxruntime-gpu."
            raise ProviderError(
                f"This build of ONNX Runtime has no provider {name!r}, only "
                f"{listing(available.values())}. {advice}"
            )
        providers[found] = options
    return providers


def session_options(settings: Settings = _DEFAULTS) -> Any:
    """Without logging: errors come as exceptions."""
    options = module().SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, settings.threads or 0
    level = LEVELS[settings.optimization]
    options.graph_optimization_level = getattr(module().GraphOptimizationLevel, level)
    if settings.providers:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


class Session:
    """A program loaded into ONNX Runtime. `outputs` may name any of its values.

    `options`, if given, started as the `session_options` of the same settings.
    """

    def __init__(
        self,
        program: Program,
        outputs: Sequence[str] | None = None,
        settings: Settings = _DEFAULTS,
        options: Any = None,
    ) -> None:
        self._settings, self.providers = settings, providers_of(settings)
        options = options or session_options(settings)
        proto, self._weights = _message(program, options)
        _drop_repeated_names(proto.graph)
        declared = {info.name: info for info in proto.graph.output}
        self.outputs = list(dict.fromkeys(declared if outputs is None else outputs))
        proto.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in self.outputs if name not in declared
        )
        with _translated(BackendError, "ONNX Runtime cannot load the model"):
            self.native = module().InferenceSession(
                proto.SerializeToString(),
                options,
                providers=list(self.providers.items()),
                disabled_optimizers=set(settings.disabled_optimizers),
                enable_fallback=False,
            )
        self.native.disable_fallback()  # Old releases ignore the argument.
        if lost := [name for name in self.providers if name not in self.native.get_providers()]:
            raise ProviderError(
                f"ONNX Runtime could not start {listing(lost)}, and would fall back to "
                f"{listing(self.native.get_providers())}. Check its libraries, device and options."
            )
        kinds = {info.name: info.type for info in self.native.get_outputs()}
        self._needs_raw_outputs = any(_is_foreign_to_numpy(kinds[name]) for name in self.outputs)

    def partitions(self) -> list[tuple[str, list[str]]]:
        """Each provider's parts of the graph, as names of nodes. Old releases do not tell."""
        read = getattr(self.native, "get_provider_graph_assignment_info", None)
        parts = read() if read and self._settings.providers else ()
        return [(part.ep_name, [node.name for node in part.get_nodes()]) for part in parts]

    def refuse_fallback(self) -> None:
        """All of a model may fall to the CPU only if the CPU is among the chosen providers."""
        if CPU not in self.providers and {name for name, _ in self.partitions()} == {CPU}:
            raise ProviderError(
                f"No node of this model runs on {listing(self.providers)}: all fall back to the "
                f"CPU. To allow that, add {CPU!r} to the providers."
            )

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        if not self.outputs:
            return {}
        with _translated(ExecutionError, "ONNX Runtime failed"):
            if self._needs_raw_outputs:
                values = {name: _to_ort_value(data) for name, data in feeds.items()}
                raw = self.native.run_with_ort_values(self.outputs, values)
                results = [_from_ort_value(value) for value in raw]
            else:
                given = {name: _to_feed(data) for name, data in feeds.items() if data is not None}
                results = self.native.run(self.outputs, given)
        # An input that is also an output comes back as a view of the caller's array.
        return {
            name: np.array(result) if name in feeds and isinstance(result, np.ndarray) else result
            for name, result in zip(self.outputs, results, strict=True)
        }


def _message(program: Program, options: Any) -> tuple[onnx.ModelProto, list[Any]]:
    """A message cannot exceed 2 GB, so a large model's weights go as files held in memory."""
    weights = {value.tensor for value in program.graph.initializers if value.tensor is not None}
    if sum(tensor.nbytes for tensor in weights) <= _MOST_INLINE_BYTES:
        return to_proto(program, sort=True), []
    if not hasattr(options, "add_external_initializers_from_files_in_memory"):
        raise BackendError(
            f"A model of over 1 GiB needs onnxruntime 1.24 or later, not {module().__version__}."
        )
    files: dict[str, Any] = {}

    def set_aside(tensor: Tensor, proto: onnx.TensorProto) -> bool:
        if tensor not in weights or tensor.size <= 1024:  # Its shape inference reads small ones.
            return False
        name = f"weight{len(files)}"
        files[name] = np.frombuffer(raw_bytes(tensor), np.uint8)
        point_to(proto, name, 0, tensor.nbytes)
        return True

    proto = to_proto(program, weight=set_aside, sort=True)
    buffers = list(files.values())
    sizes = [buffer.nbytes for buffer in buffers]
    options.add_external_initializers_from_files_in_memory(list(files), buffers, sizes)
    return proto, buffers


def _drop_repeated_names(graph: onnx.GraphProto) -> None:
    """Exporters repeat node names. ONNX Runtime refuses that, but accepts nodes without one."""
    seen = set()
    for node in graph.node:
        if node.name in seen:
            node.ClearField("name")
        seen.add(node.name)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _drop_repeated_names(attribute.g)


def cached_session(
    program: Program, outputs: Sequence[str] | None = None, settings: Settings = _DEFAULTS
) -> Session:
    """Each holds a copy of the weights, so of those with other outputs only the latest is kept."""

    def load() -> Session:
        check(settings)
        session = Session(program, outputs, settings)
        session.refuse_fallback()
        return session

    names = None if outputs is None else tuple(outputs)
    latest = program.cache.get(("onnxruntime", *vars(settings).values(), names is None), Cache)
    return latest.at(names).get(names, load)


@contextmanager
def _translated(error_type: type[WorkbenchError], what: str) -> Iterator[None]:
    try:
        yield
    except WorkbenchError:
        raise
    except Exception as error:  # Its exception classes share no base.
        raise error_type(f"{what}: {str(error).strip()}") from None


def _is_foreign_to_numpy(ort_type: str) -> bool:
    return any(name in ort_type for name in ("bfloat16", "float8", "float4", "int4)", "int2)"))


def _to_feed(data: Any) -> Any:
    is_foreign = isinstance(data, np.ndarray) and numpy_lacks(data.dtype)
    return _to_ort_value(data) if is_foreign else data


def _to_ort_value(array: np.ndarray[Any, Any]) -> Any:
    if stored_bits(array.dtype) < 8:
        raise BackendError(f"ONNX Runtime's Python interface cannot take {array.dtype} inputs.")
    bits = np.asarray(array, order="C").view(f"u{array.dtype.itemsize}")
    return module().OrtValue.ortvalue_from_numpy_with_onnx_type(bits, dtype_code(array.dtype))


def _from_ort_value(value: Any) -> np.ndarray[Any, Any]:
    if not _is_foreign_to_numpy(value.data_type()):
        return np.array(value.numpy())
    size = value.tensor_size_in_bytes()
    if not size:
        return np.empty(value.shape(), dtype_from_code(value.element_type()))
    data = ctypes.string_at(value.data_ptr(), size)
    proto = onnx.TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=data)
    return np.array(onnx.numpy_helper.to_array(proto))
