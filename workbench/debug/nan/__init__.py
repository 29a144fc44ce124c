"""A `survey` lists every fault of a run, `search` tries `repairs`, and `causes` words the one."""
