"""Whether a program is fit to be saved."""

import onnx

from workbench.errors import GraphError
from workbench.io.fields import is_unedited
from workbench.io.writer import ONNX_ERRORS, outline
from workbench.ir import Program


def check(program: Program) -> None:
    """Raise `GraphError` unless the program passes our validation and ONNX's checker.

    An edited one must pass strict type and shape inference too: that is what finds a swapped
    operator that does not fit. The order of nodes, and an unknown rank, are no faults.
    """
    for graph in program.top_graphs():
        graph.validate()
    proto = outline(program)
    try:
        onnx.checker.check_model(_with_ranks(proto))
        if not all(map(is_unedited, program.top_graphs())):
            onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
    except ONNX_ERRORS as error:
        raise GraphError(" ".join(str(error).split())[:1000]) from None


def _with_ranks(proto: onnx.ModelProto) -> onnx.ModelProto:
    """The checker wants a rank for each input and output, but runtimes do without."""
    ranked = onnx.ModelProto()
    ranked.CopyFrom(proto)
    for info in (*ranked.graph.input, *ranked.graph.output):
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.shape.SetInParent()
    for info in ranked.graph.output:
        if not info.type.WhichOneof("value"):  # The result of an operator that has no schema.
            info.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, []))
    return ranked
