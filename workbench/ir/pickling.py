"""Pickle whatever points into a graph. Plain pickling would recurse as deep as the graph is."""

import io
import pickle
import weakref
from typing import Any, ClassVar

from workbench.errors import LoadError
from workbench.ir.tensor import Tensor


class Linked:
    """Those that one pickle reaches are written one after another, and keep their identities."""

    __slots__ = ()
    pickles_weights: ClassVar[bool] = True

    def __reduce__(self) -> tuple[Any, ...]:
        file = io.BytesIO()
        pickler = _Pickler(file, self)
        for item in pickler.reached:  # It grows meanwhile.
            pickler.dump(item.__getstate__())
        return _restore, (type(self), file.getvalue())


class _AbsentTensor(Tensor):
    def _read(self) -> Any:
        raise LoadError("This result was pickled without the weights of its model.")


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, root: Linked) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.reached, self._numbers = [root], {id(root): 0}

    def persistent_id(self, item: Any) -> tuple[int, type] | None:
        if not isinstance(item, Linked):
            return None
        if self._numbers.setdefault(id(item), len(self.reached)) == len(self.reached):
            self.reached.append(item)
        return self._numbers[id(item)], type(item)

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, Tensor) and not self.reached[0].pickles_weights:
            return _AbsentTensor, (item.dtype, item.shape)
        if isinstance(item, weakref.ref):  # It must not draw its target into the pickle.
            return weakref.ref, (item() if id(item()) in self._numbers else object,)
        return NotImplemented


def _restore(kind: type[Linked], data: bytes) -> Linked:
    reached = [object.__new__(kind)]

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, identity: tuple[int, type[Linked]]) -> Linked:
            if identity[0] == len(reached):
                reached.append(object.__new__(identity[1]))
            return reached[identity[0]]

    unpickler = Unpickler(io.BytesIO(data))
    for item in reached:
        state = unpickler.load()
        for name, setting in (state[1] if isinstance(state, tuple) else state).items():
            setattr(item, name, setting)  # A tuple holds the slots.
    return reached[0]
