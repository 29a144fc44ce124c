"""An engine runs a whole model; a backend runs kernels. Tools ask an engine what it can do."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

from workbench.backends import NAMES, ONNXRUNTIME, Backend, get_backend, onnxruntime
from workbench.backends.onnxruntime_settings import Settings
from workbench.errors import (
    ExecutionError,
    InputError,
    SizeConflictError,
    UnknownNameError,
    unknown_name,
)
from workbench.ir import Program
from workbench.ops import registry
from workbench.runtime.handover import hand_over
from workbench.runtime.inputs import Inputs, check_feeds
from workbench.runtime.inputs.feeds import size_conflict
from workbench.runtime.legacy import bind_any_opset
from workbench.runtime.planner import find_outputs, start
from workbench.support import blas_threads, physical_cores


class Request(NamedTuple):
    """The options of `Model.run`."""

    outputs: Sequence[str] | None = None
    seed: int = 0
    on_device: bool = False


_PLAIN = Request()


class Engine(ABC):
    """It opens nothing until it is used, so it can be sent to a machine with another device."""

    can_step: ClassVar[bool]
    obeys_seed: ClassVar[bool]
    optimizes: ClassVar[bool]  # A whole run may differ from one node after another.
    has_own_pools: ClassVar[bool]  # of threads, which spin on after a run, and of memory

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def settings(self) -> Settings | None:
        """Those of its sessions, if it runs models in sessions."""
        return None

    def plain(self) -> "Engine":
        """The engine with its threads and no other setting, which is the one that has ceilings."""
        return self

    @abstractmethod
    def open(self) -> Backend:
        """The backend that holds its arrays. Whatever is missing is an error now."""

    @abstractmethod
    def thread_pool(self) -> tuple[str, int]:
        """The name and size of the pool that does its work."""

    @abstractmethod
    def run(
        self, program: Program, inputs: Inputs, request: Request = _PLAIN
    ) -> dict[str, Any]: ...

    @abstractmethod
    def bare_call(self, program: Program, arrays: Sequence[Any]) -> Callable[[], Any]:
        """The kernel of a program's only node on these inputs, with nothing around it."""

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Interpreter(Engine):
    """Our own executor on a backend."""

    backend: str | Backend
    can_step = obeys_seed = True
    optimizes = has_own_pools = False

    @property
    def name(self) -> str:
        return self.backend if isinstance(self.backend, str) else self.backend.name

    def open(self) -> Backend:
        return get_backend(self.backend)

    def thread_pool(self) -> tuple[str, int]:
        return "blas", blas_threads()  # The compiled loops use as many.

    def run(self, program: Program, inputs: Inputs, request: Request = _PLAIN) -> dict[str, Any]:
        outputs, seed, on_device = request
        execution = start(
            program, inputs, outputs=outputs, backend=self.backend, seed=seed, fold=outputs is None
        )
        try:
            execution.advance()
            return hand_over(execution, on_device=on_device)
        finally:
            # A notebook keeps the last traceback, which must not keep the activations.
            for frame in execution.frames:
                frame.values.clear()

    def bare_call(self, program: Program, arrays: Sequence[Any]) -> Callable[[], Any]:
        device, (node,), opset = self.open(), program.graph.nodes, program.opsets[""]
        operator = registry().find("", node.op_type, opset)
        assert operator is not None
        call = bind_any_opset(operator, node, {}, opset).bind(device.kernel(operator), device.xp)
        with device.running():
            return functools.partial(call, *map(device.upload, arrays))


@dataclass(frozen=True)
class OnnxRuntime(Settings, Engine):
    """ONNX Runtime as you deploy it. It goes wherever "onnxruntime" does.

        model.profile(x, backend=wb.OnnxRuntime(threads=1))
        wb.compare(model, wb.OnnxRuntime(providers=["CUDAExecutionProvider"]), x)

    Attributes:
        threads: For the work inside an operator. None leaves the choice to ONNX Runtime.
        providers: Names, or (name, options) pairs, the preferred first. None is the CPU.
        optimization: "none", "basic", "extended" or "all".
        disabled_optimizers: Names such as "MatmulTransposeFusion".
    """

    can_step = obeys_seed = False
    optimizes = has_own_pools = True

    @property
    def name(self) -> str:
        """With the settings that differ from the defaults."""
        changes = ", ".join(self.changes())
        return f"{ONNXRUNTIME}({changes})" if changes else ONNXRUNTIME

    @property
    def settings(self) -> Settings:
        """Those of its sessions."""
        return self

    def plain(self) -> Engine:
        """With its threads, and no other setting."""
        return OnnxRuntime(self.threads)

    def open(self) -> Backend:
        """NumPy, which holds its arrays. A missing package or provider is an error now."""
        onnxruntime.check(self)
        return get_backend("numpy")

    def thread_pool(self) -> tuple[str, int]:
        """The name and size of the pool that does its work."""
        return ONNXRUNTIME, self.threads or physical_cores()

    def run(self, program: Program, inputs: Inputs, request: Request = _PLAIN) -> dict[str, Any]:
        """What `Model.run` calls."""
        if request.on_device:
            raise InputError("on_device=True needs backend='cupy'.")
        find_outputs(program.graph, request.outputs or [])
        feeds = check_feeds(program.graph, inputs)
        session = onnxruntime.cached_session(program, request.outputs, self)
        try:
            return session.run({value.name: data for value, data in feeds.items()})
        except ExecutionError as error:
            if conflict := size_conflict(feeds):
                raise SizeConflictError(f"{error} {conflict}") from None
            raise

    def bare_call(self, program: Program, arrays: Sequence[Any]) -> Callable[[], Any]:
        """A session's run on these inputs, with nothing around it."""
        session = onnxruntime.cached_session(program, None, self).native
        feeds = {value.name: x for value, x in zip(program.graph.inputs, arrays, strict=True)}
        return lambda: session.run(None, feeds)[0]


Runner: TypeAlias = str | Backend | Engine
"""What `backend=` takes."""


def get_engine(backend: Runner, hint: str = "") -> Engine:
    if isinstance(backend, Engine):
        return backend
    if not isinstance(backend, Backend) and str(backend).partition(":")[0] not in NAMES:
        raise UnknownNameError(f"{unknown_name('backend', backend, NAMES)}{hint}")
    return OnnxRuntime() if backend == ONNXRUNTIME else Interpreter(backend)


def run(
    program: Program, inputs: Inputs = None, backend: Runner = "numpy", **options: Any
) -> dict[str, Any]:
    """See `Model.run`."""
    return get_engine(backend).run(program, inputs, Request(**options))
