"""Shapes, cost, memory and layers, worked out without running the model."""

from workbench.analysis.layer_tree import Layer, LayerTree, layers
from workbench.analysis.roles import family_of, shape_arithmetic

__all__ = ["Layer", "LayerTree", "family_of", "layers", "shape_arithmetic"]
