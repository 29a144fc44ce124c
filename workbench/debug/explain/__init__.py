"""From one element of a step's output to the sum that made it, written out."""
