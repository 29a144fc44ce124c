"""OpenVINO as a rival in `models`. It is timed only, and is no backend."""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.bench.experiment import Skipped

NAME = "openvino"
_TELEMETRY = "openvino_telemetry"

# Left to itself, it computes in bfloat16 or float16 where the processor can, and rounds
# activations and caches to bytes.
_FLOAT32 = {
    "INFERENCE_PRECISION_HINT": "f32",
    "EXECUTION_MODE_HINT": "ACCURACY",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    "KV_CACHE_PRECISION": "f32",
}


def is_installed() -> bool:
    return importlib.util.find_spec(NAME) is not None


def module() -> ModuleType:
    """Importing OpenVINO reports to an analytics service, unless the package for that is absent."""
    present = sys.modules.get(_TELEMETRY)
    sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
    try:
        return importlib.import_module(NAME)
    finally:
        sys.modules.pop(_TELEMETRY, None)
        if present:
            sys.modules[_TELEMETRY] = present


def prepared_run(path: Path, feeds: Mapping[str, Any], threads: int) -> Callable[[], Any]:
    """One run of the file on the CPU. It reads the feeds in place, as ONNX Runtime does."""
    settings = {
        **_FLOAT32,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Otherwise it may take fewer threads than its rivals.
        "ENABLE_CPU_PINNING": False,
    }
    try:
        request = module().Core().compile_model(str(path), "CPU", settings).create_infer_request()
        copies = {name: data.copy() for name, data in feeds.items()}  # Ours are read-only.
        run = functools.partial(request.infer, copies, share_inputs=True, share_outputs=True)
        run()
    except RuntimeError as error:
        raise Skipped(f"OpenVINO cannot run it: {_reason(error)}") from None
    return run


def _reason(error: RuntimeError) -> str:
    """Its messages begin with a line for each C++ function that they went through."""
    lines = str(error).strip().splitlines()
    return " ".join(line for line in lines if not line.startswith(("Exception from", "Check '")))
