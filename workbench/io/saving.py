"""Save a model."""

import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import BinaryIO

import onnx

from workbench.errors import GraphError, InputError, LoadError, SaveError
from workbench.io.checking import check
from workbench.io.neighbours import readers
from workbench.io.replacing import Replacement
from workbench.io.serializing import serialize
from workbench.io.tensors import ExternalTensor, ListedTensor, all_tensors, point_to, raw_bytes
from workbench.io.writer import to_proto
from workbench.ir import Program, Tensor

MAX_INLINE_BYTES = 2 * 10**9
"""The weights that one file may hold. The rest of protobuf's 2 GiB is left for the graph."""

_SMALLEST_EXTERNAL_BYTES = 1024  # Shapes and axes stay inline, where shape inference reads them.


def save(
    program: Program,
    path: str | os.PathLike[str],
    *,
    external_data: bool | None = None,
    force: bool = False,
    confirm_sizes: Callable[[Program], bool] | None = None,
) -> None:
    """Write a model's file, and its data file if it needs one. A failure leaves the old ones.

    With `external_data=None` each weight stays inline or external as it was loaded, unless the
    file would pass 2 GB. `force` saves a model that fails `check`, which takes `confirm_sizes`.
    """
    target = _checked_target(path)
    if isinstance(external_data, str | os.PathLike):
        raise InputError("external_data= is True or False. The data file is named after the model.")
    tensors = all_tensors(program)
    goes_outside = _placement(tensors, external_data)
    try:
        _refuse_data_file(target, tensors)
        if not force:
            check(program, confirm_sizes)
        replacement = Replacement(target)
        try:
            _keep_readable(tensors, replacement.old_data)
            if any(map(goes_outside, tensors)):
                _save_with_data(program, replacement, goes_outside)
            else:
                replacement.commit(serialize(to_proto(program), target))
        finally:
            replacement.discard()
    except GraphError as error:
        advice = "" if force else "\nTo save it anyway, pass force=True."
        raise SaveError(f"The model is invalid, so it was not saved. {error}{advice}") from None
    except LoadError as error:
        raise SaveError(f"'{target}' was not saved. {error}") from None
    except OSError as error:
        raise SaveError(
            f"Cannot write '{target}': {error.strerror or error}. What was there is unchanged."
        ) from None


class _DataWriter:
    """A `WeightHook` that streams weights into a file, one at a time."""

    def __init__(self, file: BinaryIO, goes_outside: Callable[[Tensor], bool]) -> None:
        self._file = file
        self._goes_outside = goes_outside
        self._offsets: dict[Hashable, int] = {}
        self._locations: list[onnx.StringStringEntryProto] = []

    def __call__(self, tensor: Tensor, proto: onnx.TensorProto) -> bool:
        if not self._goes_outside(tensor):
            return False
        key: Hashable = tensor
        if isinstance(tensor, ExternalTensor):
            key = tensor.file, tensor.offset, tensor.nbytes
        if key not in self._offsets:  # Tied weights are written once.
            self._file.write(bytes(-self._file.tell() % tensor.dtype.itemsize))
            self._offsets[key] = self._file.tell()
            data = raw_bytes(tensor)
            self._file.write(data if isinstance(data, bytes) else data.data)
        point_to(proto, "", self._offsets[key], tensor.nbytes)
        self._locations.append(proto.external_data[0])
        return True

    @property
    def is_used(self) -> bool:
        return bool(self._locations)

    def name_file(self, location: str) -> None:
        for entry in self._locations:
            entry.value = location


def _save_with_data(
    program: Program, replacement: Replacement, goes_outside: Callable[[Tensor], bool]
) -> None:
    with replacement.temporary("data") as file:
        weights = _DataWriter(file, goes_outside)
        proto = to_proto(program, weight=weights)

    def content_for(location: str) -> bytes:
        weights.name_file(location)
        return serialize(proto, replacement.path)

    if weights.is_used:
        replacement.commit_with_data(Path(file.name), content_for)
    else:  # The only large tensors were parts of sparse ones.
        replacement.commit(serialize(proto, replacement.path))


def _checked_target(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise InputError(f"Give a path to save to, not {path!r}. For a message, use to_onnx().")
    target = Path(os.path.expanduser(path))
    if os.fspath(path).endswith(("/", os.sep)) or (
        os.path.exists(target) and not os.path.isfile(target)
    ):
        raise SaveError(f"'{target}' is a folder or a device. Give a name such as 'model.onnx'.")
    if not os.path.isdir(target.parent):
        raise SaveError(f"Cannot write '{target}': the folder '{target.parent}' does not exist.")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise SaveError(f"Cannot write '{target}': it is read-only.")
    return target.parent.resolve() / target.name


def _refuse_data_file(target: Path, tensors: list[Tensor]) -> None:
    """Completing a model's name with Tab easily gives that of its data file."""
    if not target.is_file():
        return
    files = (tensor.file for tensor in tensors if isinstance(tensor, ExternalTensor))
    is_own = any(target in (file.path, file.path.resolve()) for file in set(files) if file)
    others = () if is_own or target.suffix == ".onnx" else readers(target, [target])
    if owner := "this model" if is_own else next((repr(path.name) for path, _ in others), None):
        raise SaveError(f"'{target}' holds the weights of {owner}. Save under another name.")


def _placement(tensors: list[Tensor], external_data: bool | None) -> Callable[[Tensor], bool]:
    """The test for whether a weight goes into the data file."""

    def was_external(tensor: Tensor) -> bool:
        return external_data is None and isinstance(tensor, ExternalTensor)

    def is_large(tensor: Tensor) -> bool:
        return tensor.nbytes >= _SMALLEST_EXTERNAL_BYTES and tensor.dtype.kind != "O"

    inline_bytes = sum(_inline_size(tensor) for tensor in tensors if not was_external(tensor))
    if not external_data and inline_bytes <= MAX_INLINE_BYTES:
        return was_external
    if external_data is False:
        raise SaveError("The weights take over 2 GB, too much for one file. Drop external_data.")
    return lambda tensor: is_large(tensor) or was_external(tensor)


def _inline_size(tensor: Tensor) -> int:
    return len(tensor.shell) if isinstance(tensor, ListedTensor) else tensor.nbytes


def _keep_readable(tensors: list[Tensor], doomed: set[Path]) -> None:
    """Read the weights whose files this save replaces, unless those are held open."""
    for tensor in tensors:
        file = tensor.file if isinstance(tensor, ExternalTensor) else None
        if file is not None and not file.is_held_open and file.path in doomed:
            tensor.numpy()
