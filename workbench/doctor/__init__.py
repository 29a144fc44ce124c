"""Checks of an installation: what is there, and whether it gives the right answers."""
