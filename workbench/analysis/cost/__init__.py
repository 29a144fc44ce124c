"""From traced shapes to the work of one run of a node, its totals, and the bytes that are alive."""
