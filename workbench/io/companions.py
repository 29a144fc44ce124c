"""The files that come with a model: its settings, its tokenizer and its other parts."""

from __future__ import annotations

import functools
import json
import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.errors import LoadError
from workbench.io import beside
from workbench.ir import Program

_SETTINGS_FILES = ("generation_config.json", "genai_config.json", "config.json")


class Companions:
    """Those of the model at `origin`, a path or a hub address. Without one there are none."""

    def __init__(self, origin: str | None) -> None:
        self.origin = origin
        self.folder, self.file = posixpath.split((origin or "").replace("\\", "/"))

    @staticmethod
    def of(program: Program) -> Companions:
        return program.cache.get(("companions", program.origin), lambda: Companions(program.origin))

    def find(self, name: str) -> str | None:
        """A local path. transformers.js keeps its models in onnx/, and the rest above that."""
        if self.origin is None:
            return None
        is_nested = posixpath.basename(self.folder) == "onnx"
        places = [name, f"../{name}"] if is_nested else [name]
        return next(filter(None, (beside(self.origin, place) for place in places)), None)

    def setting(self, *names: str) -> Any:
        """The first of these that has a value, or None."""
        found = (part.get(name) for name in names for part in self._settings)
        return next((value for value in found if value is not None), None)

    @functools.cached_property
    def _settings(self) -> list[Mapping[str, Any]]:
        parts = []
        for path in filter(None, map(self.find, _SETTINGS_FILES)):
            whole = _read_object(path)
            model = _section(whole, "model")
            parts += [whole, model, _section(model, "decoder"), _section(whole, "decoder")]
        return parts


def _section(settings: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    section = settings.get(name)
    return section if isinstance(section, dict) else {}


def _read_object(path: str) -> Mapping[str, Any]:
    try:
        return dict(json.loads(Path(path).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise LoadError(f"Cannot read the settings in '{path}': {error}.") from None
