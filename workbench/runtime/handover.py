"""Make a run's results the caller's own."""

from typing import Any

import numpy as np

from workbench.errors import ExecutionError, KernelError
from workbench.ir import Listed
from workbench.runtime.execution import Execution


def hand_over(
    execution: Execution, *, on_device: bool = False, shared: bool = False
) -> dict[str, Any]:
    """The outputs by name. Writing to one changes nothing else: no input, weight or other output.

    `shared` says that the execution lives on, as a debugger's does, so everything is copied.
    """
    backend = execution.backend
    given_away: set[int] = set()

    def owned(data: Any) -> Any:
        if isinstance(data, Listed):
            return [owned(item) for item in data]
        if not hasattr(data, "dtype"):
            return data
        moved = backend.upload(data) if on_device else backend.download(data)
        if isinstance(moved, np.ndarray):
            buffer = moved.base if isinstance(moved.base, np.ndarray) else moved
            is_free = moved is not data or (not shared and id(buffer) not in given_away)
            if is_free and moved.flags.carray and moved.nbytes == buffer.nbytes:
                given_away.add(id(buffer))
                return moved
        backend.namespace_of(moved).require_memory(moved.shape, moved.dtype)
        return moved.copy(order="C")

    results = {}
    with backend.running():
        for value, data in zip(execution.frames[0].plan.outputs, execution.outputs(), strict=True):
            try:
                results[value.name] = owned(data)
            except (KernelError, MemoryError) as error:
                source = f", the result of {value.producer}," if value.producer else ""
                raise ExecutionError(
                    f"{value.name!r}{source} cannot be returned: {error}."
                ) from None
    return results
