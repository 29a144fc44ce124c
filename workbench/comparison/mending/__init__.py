"""Splice as little as possible of a reference back into its quantized or float16 form.

`links` are the tensors at which the two models can be joined, and `pieces` what lies between them.
`splicing` restores any set of pieces, and the `judge` measures that model on the feeds. `causes`
finds what each piece costs the outputs, which tells the `search` what to try first. The `driver`
runs all that, and the `result` gets its `speed` and its `wording`.
"""
