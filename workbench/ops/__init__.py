"""Portable kernels and cost rules, a file per operator family. Each file registers its own."""

from workbench.ops.machinery.registry import Family, Trait, moved_inputs, registry, traits_of
from workbench.ops.machinery.registry import own_schema_of
