"""The type and shape of every value: ONNX's inference node by node, with small values folded."""
