"""Tell what a file is from its content, and turn it into a `ModelProto` or a useful refusal."""

import codecs
import gzip
import re
import zlib
from typing import IO

import onnx
from google.protobuf.message import DecodeError

from workbench.errors import LoadError
from workbench.io.syntax import parse_text
from workbench.support import format_bytes

MAX_FILE_BYTES = 2**31 - 1
"""Protobuf's own limit. Larger models keep their weights in external data."""
MAX_TEXT_BYTES = 2**28

_HEAD_BYTES = 4096
_CHUNK_BYTES = 2**24
GZIP = b"\x1f\x8b"
_FROM_TORCH = "Build the network in PyTorch, then export it with torch.onnx.export."
_FOREIGN = [
    (
        rb"version https://git-lfs",
        "a Git LFS pointer",
        "Run `git lfs pull` in its repository, or load it as hf://owner/repo/file.",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|\?xml|(html|head|body|meta|script)[\s>])",
        "an HTML page",
        "A web page was downloaded in place of the file. Use the raw link (on Hugging Face, "
        "/resolve/ in place of /blob/), or load it as hf://owner/repo/file.",
    ),
    (rb"PK\x03\x04.*(data|constants)\.pkl", "a PyTorch checkpoint (.pt)", _FROM_TORCH),
    (rb"\x80[\x02-\x05]", "a pickle, such as an old PyTorch checkpoint (.pt)", _FROM_TORCH),
    (
        rb"PK\x03\x04",
        "a zip archive, such as a PyTorch checkpoint (.pt) or a Keras file",
        "Unpack it if it holds an .onnx file. Otherwise export the network, as with "
        "torch.onnx.export.",
    ),
    (
        rb'.{4}\x00{4}\{\s*["}]',
        "a safetensors file, which holds weights but no graph",
        "Export the network that uses them, with torch.onnx.export or `optimum-cli export onnx`.",
    ),
    (
        rb".{4}ORTM",
        "in ONNX Runtime's own ORT format (.ort)",
        "It cannot be converted back. Open the .onnx file that it was made from.",
    ),
    (rb".{4}TFL3", "a TensorFlow Lite file", "Convert it with tf2onnx."),
    (rb"\x89HDF", "an HDF5 file, such as Keras writes", "Export the network to ONNX from Keras."),
    (rb"GGUF", "a GGUF file, which holds weights but no graph", "Look for an ONNX export."),
    (rb"\x93NUMPY", "a NumPy array", "Read it with numpy.load."),
    (rb".{257}ustar", "a tar archive", "Unpack it, and open the .onnx file inside."),
    (rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd", "a compressed file other than gzip", "Unpack it first."),
    (rb"[\x00-\x07]", "some other kind of file", "If it holds a model's weights, open the model."),
]


def read_model(file: IO[bytes], subject: str) -> onnx.ModelProto:
    """Read a seekable file in any of ONNX's formats. `subject` names it in messages."""
    head, size = file.read(_HEAD_BYTES), file.seek(0, 2)
    if head.startswith(GZIP):
        data = _decompress(file, subject)
    else:
        _check(head, size, subject)
        file.seek(0)
        data = file.read()
    encoding = _text_encoding(data[:_HEAD_BYTES])
    if encoding is None:
        return _parse_binary(data, subject)
    return parse_text(data.decode(encoding, errors="replace"), subject)


def _check(head: bytes, size: int, subject: str) -> None:
    """Refuse what the first bytes and the size already rule out."""
    if not head.strip() and size <= len(head):
        raise LoadError(f"{subject} is empty. Download or export the model again.")
    for pattern, kind, advice in _FOREIGN:
        if re.match(pattern, head, re.DOTALL):
            raise LoadError(f"{subject} is {kind}, not an ONNX model. {advice}")
    limit = MAX_TEXT_BYTES if _text_encoding(head) else MAX_FILE_BYTES
    if size > limit:
        raise LoadError(
            f"{subject} is beyond the size limit of {format_bytes(limit)} for its format. "
            "Export the model as binary ONNX with external data."
        )


def _decompress(file: IO[bytes], subject: str) -> bytes:
    file.seek(max(0, file.tell() - 4))
    declared_size = int.from_bytes(file.read(4), "little")
    file.seek(0)
    try:
        with gzip.open(file) as stream:
            chunks = [stream.read(_HEAD_BYTES)]
            size = len(chunks[0])
            _check(chunks[0], size, subject)
            while chunk := stream.read(_CHUNK_BYTES):
                chunks.append(chunk)
                size += len(chunk)
                # A cut file ends in noise, so the declared size only counts once it is plausible.
                is_bomb = size > 100 * file.tell()
                _check(chunks[0], max(size, declared_size) if is_bomb else size, subject)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise LoadError(
            f"{subject} is a truncated or damaged gzip file ({error}). Download it again."
        ) from None
    return b"".join(chunks)


def _text_encoding(head: bytes) -> str | None:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return None if re.search(rb"[\x00-\x08\x0e-\x1f]", head) else "utf-8-sig"


def _parse_binary(data: bytes, subject: str) -> onnx.ModelProto:
    starts_like_onnx = data.startswith(b"\x08")  # The tag of ir_version.
    try:
        proto = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        if re.search("depth|recursion", str(error), re.IGNORECASE):
            raise LoadError(f"{subject} has subgraphs or types nested beyond the limit.") from None
        problem = "its content breaks off or is corrupt"
        if "corrupt" not in str(error):  # Before protobuf 7, every failure has the same message.
            problem += ", unless it is nested beyond the limit"
    else:
        if not proto.HasField("graph"):
            problem = "it ends before any graph"
        elif not proto.opset_import and proto.ir_version not in (1, 2):
            problem = "it ends before its opset imports"
        else:
            return proto
    if starts_like_onnx:
        raise LoadError(
            f"{subject} is truncated or damaged: {problem}. It has {len(data):,} bytes. "
            "Download or export the model again."
        )
    raise LoadError(
        f"{subject} is not an ONNX model, in binary or in text. "
        "Export the network to ONNX, as with torch.onnx.export or tf2onnx."
    )
