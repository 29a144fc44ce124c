"""Loops compiled by Numba. They take arrays that a kernel has checked, and return new ones."""


class LoopUnavailable(Exception):
    """A loop did not compile, and the user has been warned. Portable kernels take its place."""
