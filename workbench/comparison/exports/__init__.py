"""Compare a model with what it was exported from: a PyTorch module, or recorded values.

`pytorch` or `stored` makes a `Recording`. `matching` finds its tensors among the model's values by
their numbers. Where a fault has changed those, `anchors` finds them by path or by weight. `pairing`
decides between the two, `trial` judges the pairs, and `blame` names the module and the cause.
"""
