"""Stepping, the search for NaNs, and comparison."""
