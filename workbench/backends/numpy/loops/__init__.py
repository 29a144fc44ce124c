"""Loops compiled by Numba. They take arrays that a kernel has checked, and return new ones."""
