"""Models on the Hugging Face hub: `hf://owner/repo[@revision]/path/to/model.onnx`."""

import contextlib
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from workbench import hooks
from workbench.errors import LoadError, listing

_ADDRESS = re.compile(r"hf://(?P<repo>[^/@]+/[^/@]+)(@(?P<revision>[^/]+))?(/(?P<file>.*))?")


class HubModel:
    """A model's file, downloaded into the hub's cache, and the way to its data files."""

    def __init__(self, address: str) -> None:
        match = _ADDRESS.fullmatch(address)
        if match is None:
            raise LoadError(f"{address!r} is not a hub address. Write hf://owner/repo/model.onnx.")
        self._hub = hooks.require("huggingface_hub", "Loading from hf://")
        self._address = address
        self._repo = match["repo"]
        self._revision = match["revision"] and unquote(match["revision"])
        with self._explaining():
            self._file = match["file"] or self._only_model()
            self.path = self._download(self._file)
        # The cache names the folder after the commit: the weights must come from the same one.
        snapshot = self.path.parents[self._file.count("/")]
        self._revision = snapshot.name if snapshot.parent.name == "snapshots" else self._revision

    def fetch(self, location: str) -> None:
        """Download a data file to its place beside the model, if the repository has it."""
        name = posixpath.normpath(posixpath.join(posixpath.dirname(self._file), location))
        with self._explaining(), contextlib.suppress(self._hub.errors.EntryNotFoundError):
            self._download(name)

    def _download(self, name: str) -> Path:
        return Path(self._hub.hf_hub_download(self._repo, name, revision=self._revision))

    def _only_model(self) -> str:
        files = self._hub.list_repo_files(self._repo, revision=self._revision)
        models: list[str] = [name for name in files if name.endswith(".onnx")]
        if len(models) != 1:
            found = f"Add one of {listing(models)} to the address." if models else ""
            raise LoadError(f"{self._address} holds {len(models)} .onnx files. {found}".strip())
        return models[0]

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except LoadError:
            raise
        except Exception as error:  # Each version of the hub's client has another HTTP library.
            raise LoadError(
                f"Cannot download {self._address}: {_cause(error, self._hub.errors)}"
            ) from error


def _cause(error: Exception, errors: Any) -> str:
    causes = [
        (errors.GatedRepoError, "the repository is gated. Accept its terms, and `hf auth login`."),
        (errors.RepositoryNotFoundError, "no such repository. If it is private, `hf auth login`."),
        (errors.RevisionNotFoundError, "the repository has no such revision."),
        (errors.LocalEntryNotFoundError, "the hub cannot be reached, and it is not in the cache."),
        (errors.EntryNotFoundError, "the repository has no such file."),
    ]
    return next((cause for kind, cause in causes if isinstance(error, kind)), str(error))
