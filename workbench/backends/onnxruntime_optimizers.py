"""The names of ONNX Runtime's graph optimizers. No call lists them, but its verbose log does."""

import functools
import re
import subprocess
import sys

import numpy as np

from workbench.io import to_proto
from workbench.ir import TensorType
from workbench.ir.building import single_node

# The log names only the transformers that apply these rules, and not the rules.
_RULES = (
    "CastChainElimination", "CastElimination", "ClipQuantRewrite", "ConvAddFusion", "ConvBNFusion",
    "ConvMulFusion", "DivMulFusion", "EliminateDropout", "EliminateIdentity", "EliminateSlice",
    "ExpandElimination", "FuseReluClip", "GemmSumFusion", "GemmTransposeFusion",
    "LabelEncoderFusion", "MatMul_BatchNormalization_Fusion", "NoopElimination", "NotWhereFusion",
    "Pad_Fusion", "PreShapeNodeElimination", "ReluQuantRewrite", "UnsqueezeElimination",
)  # fmt: skip
_LOAD_ALOUD = """
import sys, onnxruntime
options = onnxruntime.SessionOptions()
options.log_severity_level = 0
onnxruntime.InferenceSession(sys.stdin.buffer.read(), options, providers=["CPUExecutionProvider"])
"""


@functools.cache
def optimizer_names() -> tuple[str, ...]:
    """The rules, and then the transformers of the installed release in the order of their work.

    The log goes to the standard error of the whole process, so another process writes it.
    """
    program = single_node("Neg", [TensorType(np.dtype(np.float32), (1,))], {"": 17})
    log = subprocess.run(
        [sys.executable, "-P", "-c", _LOAD_ALOUD],
        input=to_proto(program).SerializeToString(),
        capture_output=True,
        check=False,
    ).stderr.replace(b"\0", b"")  # On Windows it is in UTF-16.
    logged = re.findall(rb"GraphTransformer (\w+) modified", log)
    return tuple(dict.fromkeys([*_RULES, *(name.decode() for name in logged)]))
