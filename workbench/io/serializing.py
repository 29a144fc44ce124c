"""A model's message as the bytes of a file, in the format that the file's name asks for."""

import gzip
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import EncodeError, Message

from workbench.errors import LoadError, SaveError
from workbench.io.formats import MAX_FILE_BYTES, read_model
from workbench.io.tensors import read_tensor
from workbench.ir.dtypes import STRING

# No result depends on these, so a text format may drop them.
_REMARKS = frozenset({
    "configuration", "denotation", "device_configurations", "doc_string", "metadata_props",
    "quantization_annotation", "training_info", "value_info",
})  # fmt: skip


def serialize(proto: onnx.ModelProto, path: Path) -> bytes:
    """The extension picks the format, as it does for `onnx.load`."""
    formats = onnx.serialization.registry
    extension = Path(path.name.removesuffix(".gz")).suffix
    kind = formats.get_format_from_file_extension(extension) or "protobuf"
    try:
        content: bytes = formats.get(kind).serialize_proto(proto)
    except (EncodeError, ValueError) as error:
        raise SaveError(f"'{path}' was not saved: {error}") from None
    if len(content) > MAX_FILE_BYTES:
        raise SaveError(f"'{path}' would be over 2 GiB. Save it with external_data=True.")
    if kind != "protobuf" and (loss := _loss(proto, content)):
        raise SaveError(f"'{path}' was not saved: {loss.rstrip('.')}.\nSave it as .onnx instead.")
    return gzip.compress(content, compresslevel=6, mtime=0) if path.suffix == ".gz" else content


def _loss(proto: onnx.ModelProto, text: bytes) -> str | None:
    """ONNX's printers drop what they cannot write without a word, so the text is read back."""
    try:
        reread = read_model(io.BytesIO(text), "its text")
        place = next(_differences(proto, reread, "model"), None)
    except LoadError as error:
        for tensor in filter(_is_elided, proto.graph.initializer if b"..." in text else ()):
            kind = onnx.TensorProto.DataType.Name(tensor.data_type).lower()
            return f"this format cannot hold the {kind} weight {tensor.name!r}"
        return f"it would not open again, since {error}"
    return place and f"this format would change or drop {place}"


def _is_elided(tensor: onnx.TensorProto) -> bool:
    """Whether ONNX's text syntax has "..." in place of its numbers."""
    printed = onnx.printer.to_text(onnx.GraphProto(initializer=[tensor]))
    return tensor.data_type != onnx.TensorProto.STRING and "..." in printed.rpartition("= ")[2]


def _differences(old: Any, new: Any, place: str) -> Iterator[str]:
    if isinstance(old, onnx.TensorProto):
        if _content(old) != _content(new):
            yield f"the tensor {old.name!r}"
    elif isinstance(old, Message):
        names = {field.name: None for each in (old, new) for field, _ in each.ListFields()}
        for name in (name for name in names if name not in _REMARKS):
            yield from _differences(getattr(old, name), getattr(new, name), f"{place}.{name}")
    elif isinstance(old, str | bytes | int | float):
        if repr(old) != repr(new):  # A NaN must equal a NaN.
            yield place
    elif len(old) != len(new):
        yield place
    else:
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, f"{place}[{index}]")


def _content(tensor: onnx.TensorProto) -> tuple[Any, ...]:
    """What a tensor holds, in whichever field."""
    data: Any = [(entry.key, entry.value) for entry in tensor.external_data]
    if not data:
        array = read_tensor(onnx.TensorProto.FromString(tensor.SerializeToString()), None).numpy()
        data = array.tolist() if array.dtype == STRING else array.tobytes()
    return tensor.data_type, tensor.dims[:], data
