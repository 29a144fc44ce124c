"""Shapes, cost and memory, worked out without running the model.

`shapes` traces a program to facts about its values, `cost` turns those into work and bytes, and
`report` holds both. A size is an int, a formula or None: `sizes` has its arithmetic.
"""

from workbench.analysis.cost.totals import NodeCost
from workbench.analysis.report import Report, analyze
from workbench.analysis.shapes.inference import infer_types
