"""ONNX Runtime's settings as flags."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

from workbench.backends import ONNXRUNTIME
from workbench.backends.onnxruntime_settings import LEVELS, Provider
from workbench.errors import InputError
from workbench.runtime.engines import OnnxRuntime, Runner


def add_flags(add: Callable[..., Any]) -> None:
    repeated: dict[str, Any] = {"action": "extend", "default": []}
    add(
        "--threads",
        **repeated,
        type=lambda text: [_count(word) for word in text.split(",")],
        metavar="N",
        help="ONNX Runtime's threads; bench takes several, such as 1,2,4",
    )
    add(
        "--provider",
        "--providers",
        **repeated,
        type=_providers,
        metavar="NAME[:KEY=VALUE...]",
        help="ONNX Runtime's providers, the preferred first, such as cuda:device_id=1,cpu",
    )
    add("--optimization", choices=LEVELS, help="ONNX Runtime's level (default: all)")
    add(
        "--disable-optimizer",
        "--disabled-optimizers",
        **repeated,
        type=lambda text: text.split(","),
        metavar="NAME",
        help="ONNX Runtime's optimizers to leave out",
    )


def with_flags(backends: Sequence[str], flags: argparse.Namespace) -> list[Runner]:
    """The backends, with an engine for each number of threads in the place of 'onnxruntime'."""
    engines = [
        OnnxRuntime(n, flags.provider or None, flags.optimization or "all", flags.disable_optimizer)
        for n in flags.threads or [None]
    ]
    if ONNXRUNTIME not in backends and (flags.optimization or engines != [OnnxRuntime()]):
        raise InputError(
            "--threads, --provider, --optimization and --disable-optimizer are settings of "
            "ONNX Runtime. Add --backend onnxruntime."
        )
    runners: list[Runner] = []
    for backend in backends:
        runners += engines if backend == ONNXRUNTIME else [backend]
    return runners


def one_with_flags(backend: str, flags: argparse.Namespace) -> Runner:
    runner, *others = with_flags([backend], flags)
    if others:
        raise InputError("Only bench takes several numbers of --threads.")
    return runner


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _providers(text: str) -> list[Provider]:
    providers: list[Provider] = []
    for name, *options in (provider.split(":") for provider in text.split(",")):
        if not all("=" in option for option in options):
            raise argparse.ArgumentTypeError(f"{text!r} is not NAME:KEY=VALUE")
        providers.append((name, dict(option.split("=", 1) for option in options)))
    return providers
