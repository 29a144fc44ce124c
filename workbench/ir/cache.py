"""Results derived from a graph, kept until it is edited."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Cache:
    """Holds the most recently used results for one version of its owner. Thread-safe."""

    LIMIT = 32

    def __init__(self) -> None:
        self._version: Hashable = None
        self._results: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()

    def at(self, version: Hashable) -> Cache:
        """This cache, emptied first if it was filled at another version."""
        if version != self._version:
            self._results, self._version = {}, version
        return self

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        results = self._results
        with self._lock:
            if key in results:
                results[key] = results.pop(key)
                return results[key]  # type: ignore[no-any-return]
        result = compute()  # Not under the lock: it may be slow, and may use other caches.
        with self._lock:
            result = results.setdefault(key, result)
            if len(results) > self.LIMIT:
                del results[next(iter(results))]
        return result
