"""`conversion` takes each node across opsets, by our `rules` or else by ONNX's converter."""
