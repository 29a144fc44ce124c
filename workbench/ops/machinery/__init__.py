"""How a node reaches its kernel: `registry` finds it, `binding` gives it its arguments."""

from workbench.ops.machinery.cost import Cost, CostRule, NodeShapes, Size, UnknownCost, free
from workbench.ops.machinery.cost import per_element, per_input_element
from workbench.ops.machinery.namespace import Array, Floats, HostArray, Ints, K, Namespace
from workbench.ops.machinery.namespace import check_index_range, in_float32, normalize_axis
from workbench.ops.machinery.registry import Family, Kernel, Operator, Trait, operators_of
from workbench.ops.machinery.registry import register_op, unregister_op
from workbench.ops.machinery.schema import NodeTypes, OwnSchema, Shape, dtype_of
