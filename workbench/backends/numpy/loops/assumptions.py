"""What the loops take for granted about CPython and NumPy. If it were false they would crash."""

import ctypes
import sys

import numpy as np

from workbench.backends.numpy.buffers import aligned

# Where the C interfaces of CPython and NumPy fix the items of a tuple and the data of an array.
# Reading them there is many times faster than asking for addresses in Python.
TUPLE_ITEMS, ARRAY_DATA = tuple.__basicsize__, object.__basicsize__

_WORD = 8


def check() -> None:
    """Raises RuntimeError, which names what is different here."""
    if sys.implementation.name != "cpython" or ctypes.sizeof(ctypes.c_void_p) != _WORD:
        raise RuntimeError("they need a 64-bit CPython")
    vector = aligned(8, np.dtype(np.float32))
    unviewed = sys.getrefcount(vector)
    views = vector.reshape(2, 4)[1], vector[::-1]
    if sys.getrefcount(vector) != unviewed + len(views):
        raise RuntimeError("a view does not count as a reference to its array")
    for index, view in enumerate(views):
        if _word_in(views, TUPLE_ITEMS + index * _WORD) != id(view):
            raise RuntimeError("the items of a tuple are not where they are expected")
        if _word_in(view, ARRAY_DATA) != view.ctypes.data:
            raise RuntimeError("the data of an array is not where it is expected")


def _word_in(thing: object, offset: int) -> int | None:
    is_inside = 0 <= offset <= thing.__sizeof__() - _WORD
    return ctypes.c_void_p.from_address(id(thing) + offset).value if is_inside else None
