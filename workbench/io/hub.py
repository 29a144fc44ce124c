"""Models on the Hugging Face hub: `hf://owner/repo[@revision]/path/to/model.onnx`."""

import contextlib
import dataclasses
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench import hooks
from workbench.errors import BackendError, LoadError, WorkbenchWarning, listing, warn


class HubFile:
    """The address of a file in a repository, and the way to the files beside it."""

    def __init__(self, address: str) -> None:
        self._hub = hooks.require("huggingface_hub", "Loading from hf://")
        if not hasattr(self._hub, "parse_hf_uri"):
            raise BackendError("Loading from hf:// needs: pip install 'huggingface_hub>=1.13'")
        self._given = address
        try:
            self._uri = self._hub.parse_hf_uri(address.rstrip("/"))
        except ValueError:
            raise LoadError(
                f"{address!r} is not a hub address. Write hf://owner/repo/model.onnx."
            ) from None

    @property
    def address(self) -> str:
        """After `download`, it names the file and its commit."""
        return str(self._uri.to_uri())

    def download(self) -> Path:
        """The file in the hub's cache. An address that names none means the only model."""
        with self._explaining(self._given):
            name = self._uri.path_in_repo or self._only_model()
            path = self._download(name)
        # The cache names the folder after the commit: the weights must come from the same one.
        snapshot = path.parents[name.count("/")]
        revision = snapshot.name if snapshot.parent.name == "snapshots" else self._uri.revision
        self._uri = dataclasses.replace(self._uri, path_in_repo=name, revision=revision)
        return path

    def fetch_weights(self, location: str) -> None:
        """Download a data file to its place beside the model."""
        with self._explaining(f"{location!r}, the weights of {self._given}"):
            try:
                self._download(self._beside(location))
            except self._hub.errors.LocalEntryNotFoundError:
                raise
            except self._hub.errors.EntryNotFoundError:
                warn(f"{self._given} cannot run: its repository lacks {location!r}.")

    def neighbour(self, name: str) -> Path | None:
        """A file beside this one, unless neither the repository nor the cache gives it."""
        place = self._beside(name)
        if place.startswith(("../", "/")):
            return None
        with (
            self._explaining(f"{name!r} beside {self._given}"),
            contextlib.suppress(self._hub.errors.EntryNotFoundError),
        ):
            return self._download(place)
        return None

    def _beside(self, name: str) -> str:
        folder: str = posixpath.dirname(self._uri.path_in_repo)
        return posixpath.normpath(posixpath.join(folder, name))

    def _ask(self, function: Any, *arguments: Any, **options: Any) -> Any:
        if self._uri.type != "model":
            options["repo_type"] = self._uri.type
        return function(self._uri.id, *arguments, revision=self._uri.revision, **options)

    def _download(self, name: str) -> Path:
        return Path(self._ask(self._hub.hf_hub_download, name))

    def _only_model(self) -> str:
        models = [name for name in self._file_names() if name.endswith(".onnx")]
        if len(models) != 1:
            found = f"Add one of {listing(models)} to the address." if models else ""
            raise LoadError(f"{self._given} holds {len(models)} .onnx files. {found}".strip())
        return models[0]

    def _file_names(self) -> list[str]:
        """Those of the repository, or when it cannot be asked, those of its models in the cache."""
        try:
            return list(self._ask(self._hub.list_repo_files))
        except Exception:
            with contextlib.suppress(OSError):
                options = {"local_files_only": True, "ignore_patterns": "*"}
                folder = Path(self._ask(self._hub.snapshot_download, **options))
                if cached := sorted(folder.rglob("*.onnx")):
                    return [path.relative_to(folder).as_posix() for path in cached]
            raise

    @contextlib.contextmanager
    def _explaining(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (LoadError, WorkbenchWarning):
            raise
        except Exception as error:  # Each version of the hub's client has another HTTP library.
            cause = _cause(error, self._hub.errors)
            raise LoadError(f"Cannot download {subject}: {cause}") from error


def _cause(error: Exception, errors: Any) -> str:
    unreachable = errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled
    causes = [
        (errors.GatedRepoError, "the repository is gated. Accept its terms, and `hf auth login`."),
        (errors.RepositoryNotFoundError, "no such repository. If it is private, `hf auth login`."),
        (errors.RevisionNotFoundError, "the repository has no such revision."),
        (unreachable, "the hub cannot be reached, and it is not in the cache."),
        (errors.EntryNotFoundError, "the repository has no such file."),
    ]
    return next((cause for kind, cause in causes if isinstance(error, kind)), str(error))
