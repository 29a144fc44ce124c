"""The fixed experiments, which `catalogue` finds by name."""
