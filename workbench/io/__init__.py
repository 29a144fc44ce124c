"""ONNX files to the IR and back."""
