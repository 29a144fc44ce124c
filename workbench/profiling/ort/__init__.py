"""The `profiler` has ONNX Runtime run a copy whose names are `tags`, and reads its `trace`.

`mapping` leads the kernels of the optimized graph back to nodes, and `units` the trace to those.
"""
