"""What the results of all tools share.

A tool fills a `NodeTable`. `Result` makes of it the tables by node, operator and layer, an
`Overlay` to paint, and a file. Rows are snapshots of nodes, joined across models by key.
"""

from workbench.results.amounts import Amount, Doubt, roll_up, worst
from workbench.results.files import Format, PathLike, Record, Saved, read_result, write_json
from workbench.results.nodes import NO_LAYER, NodeInfo, join_nodes, snapshot, with_layers
from workbench.results.overlay import Overlay
from workbench.results.result import Result, check_grouping
from workbench.results.table import Column, Group, NodeTable, Row
