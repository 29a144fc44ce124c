"""Run the checks, and make the record of them that is saved."""

import dataclasses
import itertools
import time
from collections.abc import Callable
from typing import Any

from workbench.backends import get_backend
from workbench.doctor.checks import Check
from workbench.doctor.gpu import check_gpu
from workbench.doctor.installation import check_installation
from workbench.errors import InputError
from workbench.results import Format
from workbench.timing import describe_machine

FORMAT = Format("workbench.doctor", 1)


def examine(gpu: str | None, tell: Callable[[Check], None]) -> tuple[list[Check], dict[str, Any]]:
    """Check the installation, and the backend `gpu` in depth. `tell` hears of each check."""
    if gpu is not None and not get_backend(gpu).is_device:
        raise InputError(f"The backend {gpu!r} is not a GPU.")
    start, checks = time.monotonic(), []
    for check in itertools.chain(check_installation(), check_gpu(gpu) if gpu else ()):
        tell(check)
        checks.append(check)
    return checks, {
        **FORMAT._asdict(),
        "machine": describe_machine([gpu] if gpu else []),
        "seconds": round(time.monotonic() - start, 1),
        "checks": [dataclasses.asdict(check) for check in checks],
    }
