"""From programs and results to what needs no kernel: the graph's picture, charts and HTML."""
