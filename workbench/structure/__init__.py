"""A program's parts, worked out from its graph alone.

Node names and metadata give `scopes`, and those the tree of layers. `roles` says what kind of work
a node does. `selection` leads from any name that a user writes to nodes, layers and values.
"""

from workbench.structure.layer_tree import Layer, LayerTree, layers
from workbench.structure.roles import families, is_inference_dropout, is_proportional, is_random
from workbench.structure.roles import shape_arithmetic
from workbench.structure.selection import Item, Name, Reading, names_in, nodes_of, one_or_many
