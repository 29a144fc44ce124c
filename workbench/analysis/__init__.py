"""Shapes, cost, memory and layers, worked out without running the model."""

from workbench.analysis.costs import NodeCost, add_costs
from workbench.analysis.layer_tree import Layer, LayerTree, layers
from workbench.analysis.report import Report, analyze
from workbench.analysis.roles import family_of, shape_arithmetic
from workbench.analysis.shapes.inference import infer_types
from workbench.analysis.sizes import format_size

__all__ = [
    "Layer",
    "LayerTree",
    "NodeCost",
    "Report",
    "add_costs",
    "analyze",
    "family_of",
    "format_size",
    "infer_types",
    "layers",
    "shape_arithmetic",
]
