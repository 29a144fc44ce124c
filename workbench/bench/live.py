"""Timings that are still being filled in, perhaps by another thread."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from workbench.bench.points import Design, Point
from workbench.bench.timings import Timings


class LiveTimings(Timings):
    """What `background=True` returns. It can be read, drawn and saved at any moment."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.stopping = threading.Event()
        self._is_running = True
        self._finished = threading.Event()  # Set last, when the watchers have heard of the end.
        self._failure: BaseException | None = None
        self._watchers: list[Callable[[], None]] = []

    @property
    def running(self) -> bool:
        return self._is_running

    def wait(self, timeout: float | None = None) -> Timings:
        try:
            self._finished.wait(timeout)
        except KeyboardInterrupt:
            self.stop()
        if self._failure is not None:
            raise self._failure
        return self

    def stop(self, *, wait: bool = True) -> Timings:
        self.stopping.set()
        if wait:
            self._finished.wait()
        return self

    def watch(self, changed: Callable[[], None]) -> None:
        self._watchers.append(changed)

    def update(self, points: Sequence[Point], remarks: Sequence[str]) -> None:
        self.points, self.remarks = tuple(points), tuple(remarks)
        for changed in self._watchers:
            changed()

    def finish(self, failure: BaseException | None = None) -> None:
        if failure is not None:
            self.remarks = (*self.remarks, f"Failed: {failure}")
        self._failure, self._is_running = failure, False
        try:
            self.update(self.points, self.remarks)
        finally:
            self._finished.set()

    def snapshot(self) -> Timings:
        return Timings(self.design, self.points, self.remarks)

    def __reduce__(self) -> tuple[Any, ...]:
        return Timings, (self.design, self.points, self.remarks)
