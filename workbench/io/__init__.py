"""ONNX files and messages, to and from the IR."""

from workbench.io.loading import beside, load, parse
from workbench.io.reader import from_proto
from workbench.io.saving import save
from workbench.io.writer import to_proto
