"""How ONNX Runtime is set up. Settings are plain data, and need no ONNX Runtime to be made."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

from workbench.errors import InputError, unknown_name

LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
CPU = "CPUExecutionProvider"

Provider: TypeAlias = str | tuple[str, Any]
"""A name, or a name with its options."""


@dataclass(frozen=True)
class Settings:
    """See `workbench.OnnxRuntime`. Lists and dictionaries become tuples, so that it is a key."""

    threads: int | None = None
    providers: Sequence[Provider] | None = None
    optimization: str = "all"
    disabled_optimizers: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.optimization not in tuple(LEVELS):
            raise unknown_name("level of optimization", self.optimization, LEVELS)
        object.__setattr__(self, "threads", _checked_threads(self.threads))
        object.__setattr__(self, "providers", _checked_providers(self.providers))
        object.__setattr__(self, "disabled_optimizers", _checked_names(self.disabled_optimizers))

    @property
    def provider_options(self) -> dict[str, dict[str, str]]:
        """The providers in order of preference, as the user named them."""
        named = ((p, ()) if isinstance(p, str) else p for p in self.providers or [CPU])
        return {name: dict(options) for name, options in named}

    def to_dict(self) -> dict[str, Any]:
        """JSON data, and the arguments that make these settings again."""
        providers = [[n, options] if options else n for n, options in self.provider_options.items()]
        return {
            **dataclasses.asdict(self),
            "providers": providers,
            "disabled_optimizers": list(self.disabled_optimizers),
        }

    def changes(self) -> list[str]:
        """What differs from the defaults, such as ['threads=2', 'CUDA']."""
        providers = [
            " ".join([short_provider(name), *(f"{key}={item}" for key, item in options.items())])
            for name, options in self.provider_options.items()
        ]
        words = [
            self.threads and f"threads={self.threads}",
            self.providers and "+".join(providers),
            self.optimization != "all" and f"optimization={self.optimization}",
            self.disabled_optimizers and f"without {'+'.join(self.disabled_optimizers)}",
        ]
        return [word for word in words if isinstance(word, str)]


def short_provider(name: str) -> str:
    return name.removesuffix("ExecutionProvider")


def _checked_threads(threads: Any) -> int | None:
    if threads is None:
        return None
    if isinstance(threads, bool) or not isinstance(threads, Integral) or int(threads) < 1:
        raise InputError(
            "threads must be a whole number from 1 up, or None for ONNX Runtime's own choice, "
            f"not {threads!r}."
        )
    return int(threads)


def _checked_providers(providers: Any) -> tuple[Provider, ...] | None:
    if providers is None:
        return None
    checked: list[Provider] = []
    for provider in _as_list(providers) or [providers]:
        match provider:
            case str():
                checked.append(provider)
            case (str(name), Mapping() | (*_,) as options):
                pairs = sorted((str(key), str(item)) for key, item in dict(options).items())
                checked.append((name, tuple(pairs)) if pairs else name)
            case _:
                raise InputError(
                    "providers= takes a list of names, or of (name, options) pairs, such as "
                    f"['CUDAExecutionProvider', 'CPUExecutionProvider'], not {providers!r}."
                )
    return tuple(checked)


def _checked_names(names: Any) -> tuple[str, ...]:
    found = [] if names is None else _as_list(names)
    if not all(isinstance(name, str) for name in found):
        raise InputError(f"disabled_optimizers= takes a list of names, not {names!r}.")
    return tuple(sorted(set(found)))


def _as_list(items: Any) -> list[Any]:
    is_many = isinstance(items, Iterable) and not isinstance(items, str | Mapping)
    return list(items) if is_many else [items]
