"""float32 to float16.

`flow` traces what the numbers in a graph are, such as positions, masks or learned activations.
From that, `choice` and `protection` say which nodes stay float32. Given inputs, a `search` adds
those that the values' `ranges` call for, checks the result, and adds those that have `effects` on
the outputs. An `assignment` then gives each value its type, and `conversion` rewrites the graph.
`forms` says how a node looks in float16, `narrowing` how a number does, and `scaling` how a product
is made to fit. `casts` knows the nodes that a converter adds.
"""
