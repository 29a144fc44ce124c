"""What `error=` means: the relative L2 error of the worst output, pooled over the feeds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.tensors.difference import Difference, measure


@dataclass(frozen=True)
class PooledError:
    """A few numbers for each output, however many feeds they cover."""

    outputs: Mapping[str, Difference] = field(default_factory=dict)
    feeds: int = 0

    @classmethod
    def of(cls, expected: Mapping[str, Any], actual: Mapping[str, Any]) -> PooledError:
        """Of one feed, from two runs' outputs on the host. `actual` may have more of them."""
        return cls({name: measure(data, actual[name]) for name, data in expected.items()}, 1)

    def merged(self, other: PooledError) -> PooledError:
        outputs = dict(self.outputs)
        for name, difference in other.outputs.items():
            outputs[name] = outputs.get(name, Difference()).merged(difference)
        return PooledError(outputs, self.feeds + other.feeds)

    @property
    def worst(self) -> str | None:
        """The name of the output that has the `error`."""
        return max(self.outputs, key=lambda name: self.outputs[name].error, default=None)

    @property
    def error(self) -> float:
        """It is infinite when one side alone has a NaN or an infinity, or the shapes differ."""
        return max((difference.error for difference in self.outputs.values()), default=0.0)
