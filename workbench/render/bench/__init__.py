"""Timings as charts and static HTML."""
