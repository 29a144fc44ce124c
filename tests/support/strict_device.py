"""A stand-in for a GPU, made of NumPy, that refuses whatever CuPy refuses. It is no GPU.

Its arrays do not mix with NumPy's or turn into them, it offers only the functions, methods and
keywords that the installed CuPy has, and it counts each wait that a real device would cause.
"""

import functools
import inspect
import operator
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from workbench.backends import get_backend
from workbench.backends.device import DeviceBackend, DeviceNamespace, device_holds

cupy = pytest.importorskip("cupy", reason="The stand-in takes its rules from the real CuPy.")

UFUNC_KEYWORDS = {"out", "dtype", "casting"}
TAKES_HOST_DATA = {"array", "asarray"}
SHAPE_DEPENDS_ON_DATA = {"argwhere", "compress", "flatnonzero", "nonzero", "unique"}
UFUNC_METHODS = {
    "add": {"at", "reduce", "accumulate", "reduceat", "outer"},
    "multiply": {"reduce", "accumulate", "outer"},
    "maximum": {"at", "outer"},
    "minimum": {"at", "outer"},
}


class Counter:
    waits = 0


def check_keywords(real, name, keywords):
    """Raise TypeError unless the CuPy function `real` takes them."""
    if isinstance(real, cupy.ufunc):
        accepted = UFUNC_KEYWORDS
    else:
        try:
            parameters = inspect.signature(real).parameters
        except (TypeError, ValueError):
            # Methods have no signature, but most have a function of the same name.
            twin = getattr(cupy, name, real)
            return None if twin is real else check_keywords(twin, name, keywords)
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            return None
        accepted = set(parameters)
    if unknown := set(keywords) - accepted:
        raise TypeError(f"CuPy's {name} does not take {sorted(unknown)}")
    return None


def unwrap(item, *, allow_host=False):
    if isinstance(item, DeviceArray):
        return item._data
    if isinstance(item, np.ndarray) and not allow_host:
        raise TypeError("A host array was given to the device.")
    if type(item) in (list, tuple):
        return type(item)(unwrap(part, allow_host=allow_host) for part in item)
    return item


def wrap(item):
    if isinstance(item, np.ndarray | np.generic):
        if not device_holds(item.dtype) and item.dtype.name != "bfloat16":
            raise TypeError(f"The device has no {item.dtype}.")
        return DeviceArray(np.asarray(item))
    return tuple(map(wrap, item)) if isinstance(item, list | tuple) else item


def call(function, real, name, *arguments, **keywords):
    check_keywords(real, name, keywords)
    array_repeats = name == "repeat" and any(isinstance(a, DeviceArray) for a in arguments[1:])
    Counter.waits += name in SHAPE_DEPENDS_ON_DATA or array_repeats
    if name in TAKES_HOST_DATA and isinstance(arguments[0], np.ndarray):
        arguments = (DeviceArray(arguments[0].copy()), *arguments[1:])
    if name == "take":
        keywords["mode"] = "wrap"
    settings = {key: unwrap(item) for key, item in keywords.items()}
    return wrap(function(*unwrap(arguments), **settings))


class DeviceArray:
    __array_ufunc__ = None  # NumPy's scalars then leave arithmetic to this class.
    __hash__ = None

    def __init__(self, data, dtype=None):
        """With a dtype, `data` is a shape, as for `cupy.ndarray`. NaN shows what is not written."""
        self._data = data if dtype is None else np.full(data, np.nan, dtype)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._data.ctypes.data)

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getattr__(self, name):
        real = getattr(cupy.ndarray, name)
        attribute = getattr(self._data, name)
        if callable(attribute) and not isinstance(attribute, np.dtype):
            return functools.partial(call, attribute, real, name)
        return wrap(attribute) if isinstance(attribute, np.ndarray) else attribute

    def get(self):
        Counter.waits += 1
        return self._data.copy()

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __len__(self):
        return len(self._data)

    def __iter__(self):
        return map(wrap, self._data)

    def __getitem__(self, index):
        return wrap(self._data[self._subscript(index)])

    def __setitem__(self, index, data):
        self._data[self._subscript(index)] = unwrap(data)

    def _subscript(self, index):
        """Masks wait for the device, and indices out of bounds wrap around."""
        parts = list(unwrap(index if isinstance(index, tuple) else (index,), allow_host=True))
        spans = [0 if p is None or p is ... else p.ndim if _is_mask(p) else 1 for p in parts]
        axis = 0
        for position, part in enumerate(parts):
            Counter.waits += _is_mask(part)
            if isinstance(part, np.ndarray) and not _is_mask(part) and self._data.shape[axis]:
                parts[position] = part.astype(np.int64) % self._data.shape[axis]
            axis += self._data.ndim - sum(spans) if part is ... else spans[position]
        return tuple(parts)


def _is_mask(part):
    return isinstance(part, np.ndarray) and part.dtype == bool


def _add_operators():
    def method(function):
        return lambda *operands: wrap(function(*unwrap(operands)))

    for name in "lt le gt ge eq ne neg pos abs invert".split():  # noqa: SIM905
        setattr(DeviceArray, f"__{name}__", method(getattr(operator, f"__{name}__")))
    for name in "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul".split():  # noqa: SIM905
        forward = getattr(operator, f"__{name}__")
        setattr(DeviceArray, f"__{name}__", method(forward))
        setattr(DeviceArray, f"__r{name}__", method(lambda a, b, f=forward: f(b, a)))
        setattr(DeviceArray, f"__i{name}__", method(getattr(operator, f"__i{name}__")))


_add_operators()


class Strict:
    """A module or function of NumPy, cut down to its counterpart in CuPy."""

    ndarray = DeviceArray

    def __init__(self, working=np, real=cupy, name="cupy"):
        self._working, self._real, self._name = working, real, name

    def __getattr__(self, name):
        if isinstance(self._real, cupy.ufunc) and name not in UFUNC_METHODS.get(self._name, ()):
            raise NotImplementedError(f"CuPy has no {self._name}.{name}")
        real, working = getattr(self._real, name), getattr(self._working, name)
        is_code = isinstance(real, ModuleType) or (callable(real) and not isinstance(real, type))
        return Strict(working, real, name) if is_code else real

    def __call__(self, *arguments, **keywords):
        return call(self._working, self._real, self._name, *arguments, **keywords)


class StrictBackend(DeviceBackend):
    """Portable kernels only, and like any `DeviceBackend` it leaves bfloat16 to the host."""

    name = "strict stand-in"

    def __init__(self):
        super().__init__(DeviceNamespace(Strict()), get_backend("numpy"))

    @property
    def waits(self):
        return Counter.waits
