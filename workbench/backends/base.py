"""What the runtime needs from a place where kernels run."""

import enum
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from workbench.ir import DType
from workbench.ops.machinery import Array, Kernel, Namespace, Operator


class Role(enum.Enum):
    """The part that a node can have in a fused kernel."""

    PRODUCT = enum.auto()  # It comes first, and the others finish each tile of its result.
    ELEMENTS = enum.auto()
    ROWS = enum.auto()  # It reads whole rows.


class Member(NamedTuple):
    """A node of a fused kernel. Values are numbered: the kernel's inputs, then each result."""

    kernel: Kernel
    reads: tuple[int | None, ...]
    settings: tuple[tuple[str, Any], ...]


class Backend:
    """The portable kernels on NumPy. Other backends override what they do better or differently."""

    name = "numpy"
    array_type: type = np.ndarray

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)  # Its results must not pass for NumPy's.

    def __init__(self, xp: Namespace | None = None) -> None:
        self.xp = xp or Namespace()
        self.host: Backend = self  # runs shape arithmetic, and whatever a device cannot
        self.transferred_bytes = 0  # between host and device, in all

    @property
    def is_device(self) -> bool:
        return self.host is not self

    def kernel(self, operator: Operator) -> Kernel:
        """The function to call for an operator, with the signature of its portable kernel."""
        return operator.kernel

    def fusion_role(self, operator: Operator) -> Role | None:
        """None if its nodes always run alone."""
        return None

    def fuse(self, members: tuple[Member, ...], constant: Sequence[bool]) -> Callable[..., Any]:
        """A function of the inputs, of which some are `constant`, for nodes that have roles.

        It gives a tuple of the last one's result, to the bit, or None if they must run apart.
        """
        return lambda *inputs: None

    # Moving data. `upload` and `download` take any run-time value, sequences included.

    def holds(self, dtype: DType) -> bool:
        """Whether the backend's own arrays can have this dtype."""
        return True

    def as_array(self, data: Any) -> Array:
        """A caller's input as an array, on whichever side it already is."""
        if hasattr(data, "__cuda_array_interface__"):
            # CuPy's own method knows bfloat16, which NumPy does not take through DLPack.
            return data.get() if hasattr(data, "get") else np.from_dlpack(data, device="cpu")
        if hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
            return np.from_dlpack(data)
        return np.asarray(data)

    def upload(self, data: Any) -> Any:
        """`data` where kernels run. A dtype that the backend lacks stays on the host."""
        return data

    def download(self, data: Any) -> Any:
        """`data` on the host."""
        return data

    def namespace_of(self, array: Array) -> Namespace:
        return self.host.xp if isinstance(array, np.ndarray | np.generic) else self.xp

    def release_memory(self) -> None:
        """Give the device the memory that is kept for later runs, so that others may use it."""

    # Running

    def running(self, *, defer_errors: bool = False) -> AbstractContextManager[Any]:
        """Kernels run inside this. A NaN or an overflow is a result here, not a warning.

        With `defer_errors`, an error that a device must be waited for comes at the end.
        """
        return np.errstate(all="ignore")

    def one_read(self) -> AbstractContextManager[Any]:
        """As `running`, but the deferred errors of runs in here come with the next `download`."""
        return self.running()

    def guard(self, call: Callable[..., Any], subject: str) -> Callable[..., Any]:
        """Wrap a node's call so that an error that is found later can name `subject`."""
        return call

    # Timing

    def synchronize(self) -> None:
        """Wait until all work that was started is done."""

    def mark(self) -> Any:
        """A point in the backend's stream of work. Making one does not wait."""
        return time.perf_counter()

    def seconds_between(self, start: Any, end: Any) -> float:
        return float(end - start)

    def describe(self) -> dict[str, Any]:
        """The device and its libraries, for the record of a measurement."""
        return {}
