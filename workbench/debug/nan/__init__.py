"""A `survey` lists every fault of a run, `search` tries `repairs`, and `causes` words the one.

`feeds` does so for each feed in turn. `conversions` leads from an inserted Cast to the user's node.
"""
