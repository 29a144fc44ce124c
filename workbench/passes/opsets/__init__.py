"""`conversion` takes each node across opsets, one version at a time.

A node goes by a rule of `raising`, `lowering` or `resizing`, and else through ONNX's converter. An
operator that the target lacks is replaced by its definition, which for norms is in `norms`. Rules
make their changes through an `edit.Edit`.
"""
