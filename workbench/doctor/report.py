"""Run the checks, and make the record of them that is saved."""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

from workbench.backends import get_backend
from workbench.doctor.checks import Check, guarded
from workbench.doctor.gpu import check_gpu
from workbench.doctor.installation import check_installation
from workbench.errors import InputError
from workbench.results import Format
from workbench.timing import describe_machine

FORMAT = Format("workbench.doctor", 1)


class Examination:
    """Of the installation, and of the backend `gpu` in depth: in the `groups` named, or in all."""

    def __init__(self, gpu: str | None = None, groups: Sequence[str] = ()) -> None:
        on_gpu = check_gpu(gpu, groups) if gpu else iter(())
        if gpu and not get_backend(gpu).is_device:
            raise InputError(f"The backend {gpu!r} is not a GPU.")
        self.checks: list[Check] = []
        self._to_come = itertools.chain(guarded("installation", check_installation), on_gpu)
        self._machine = describe_machine([gpu] if gpu else [])  # while the GPU still answers
        self._start, self._finished = time.monotonic(), False

    def run(self) -> Iterator[Check]:
        for check in self._to_come:
            self.checks.append(check)
            yield check
        self._finished = True

    def record(self) -> dict[str, Any]:
        """All that is known so far."""
        return {
            **FORMAT._asdict(),
            "machine": self._machine,
            "seconds": round(time.monotonic() - self._start, 1),
            "finished": self._finished,
            "checks": [dataclasses.asdict(check) for check in self.checks],
        }
