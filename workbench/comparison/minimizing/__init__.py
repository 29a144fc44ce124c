"""Cut a failing model down to the fewest nodes that still fail.

The `search` tries smaller and smaller `pieces`. What counts as failing is the user's to say, or
else a fault of ONNX Runtime's `optimizer`. The `reproducer` is the result, and `saving` writes it.
"""
