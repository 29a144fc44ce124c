"""float32 to float16: `choice` says which nodes stay float32, and `conversion` rewrites the rest.

`flow` traces what the numbers in a graph are, such as positions, masks or learned activations.
`forms` says how a node looks in float16, and `narrowing` how a number does.
"""
