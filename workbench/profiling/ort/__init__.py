"""ONNX Runtime runs a copy whose names are `tags`; `mapping` leads its kernels back to nodes."""
