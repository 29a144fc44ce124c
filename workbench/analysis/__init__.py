"""Shapes, cost, memory and layers, without running the model."""
