"""Nested tuples of buffers, with a matching tree of shapes that outlives them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

import numpy as np

from workbench import hooks
from workbench.errors import InputError, WorkbenchError
from workbench.ir.types import TensorType, ValueType, type_of
from workbench.support import a_type, format_bytes

Path: TypeAlias = tuple[int, ...]
Index: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...]

_TAKEN = object()  # stands in a tree for a subtree that has moved out
_REPR_LINES = 40


class TakenError(WorkbenchError):
    """The buffers that were asked for have moved to another tree."""


class TreeIndexError(InputError, IndexError):
    """A tree has no such child."""


class OutlineItem(NamedTuple):
    """One line of a tree's outline."""

    path: Path
    text: str  # 'tuple of 2' or 'float32[2,3]'
    place: str  # 'host', 'GPU 0' or 'taken'; empty for a tuple that is still held


class BufferTree:
    """Nested tuples of arrays, on the host or a GPU, from which subtrees can be moved out.

        tree = wb.BufferTree(((a, b), (c, d)))
        tree[1, 0] is c
        right = tree.take(1)         # no copy; tree.shape is as it was
        right.map(cupy.asarray)      # the same nesting on the GPU

    A list counts as a tuple. A leaf is an array, or else None or a dictionary, as ONNX's optional
    values and maps are. `tree[i]` is a view: it sees what `take` does, and keeps no buffer alive.
    """

    __slots__ = ("_path", "_root", "_types")

    def __init__(self, buffers: Any) -> None:
        types: dict[int, ValueType] = {}  # Many leaves may be one array.

        def noted(leaf: Any) -> Any:
            if id(leaf) not in types:
                types[id(leaf)] = _type_of_leaf(leaf)
            return leaf

        self._root: list[Any] = [_rebuild(buffers, noted, list)]  # shared with views
        self._path: Path = ()
        self._types: Any = _rebuild(self._root[0], lambda leaf: types[id(leaf)], tuple)

    @property
    def shape(self) -> Any:
        """The same nesting with each array's shape in its place, taken ones included."""
        return _rebuild(self._types, lambda type: getattr(type, "shape", None), tuple)

    @property
    def types(self) -> Any:
        """Like `shape`, with types such as `float32[2,3]`."""
        return self._types

    @property
    def nbytes(self) -> int:
        """The sum of `nbytes` over the arrays that the tree still holds."""
        return sum(getattr(leaf, "nbytes", 0) for leaf in _flatten(self._find(self._path)))

    def leaves(self) -> list[Any]:
        """The arrays themselves, from left to right. It is an error if any has been taken."""
        return [self._present(leaf) for leaf in _flatten(self._find(self._path))]

    def to_tuple(self) -> Any:
        """The arrays themselves in plain nested tuples."""
        return _rebuild(self._find(self._path), self._present, tuple)

    def map(self, function: Callable[[Any], Any]) -> BufferTree:
        """A new tree with `function(array)` in the place of each array."""

        def mapped(leaf: Any) -> Any:
            return function(leaf) if _is_array(leaf) else leaf

        return BufferTree(_rebuild(self.to_tuple(), mapped, tuple))

    def take(self, *index: Index) -> BufferTree:
        """Move a subtree out, in a time that does not depend on its size.

        `take(i, j)` takes a grandchild, and `take()` everything. This tree keeps the shapes. The
        memory is freed when the result is dropped, unless something else refers to the arrays.
        """
        path, types = self._locate(index[0] if len(index) == 1 else index)  # type: ignore[arg-type]
        buffers = self._read(path)
        parent = self._find(path[:-1]) if path else self._root
        parent[path[-1] if path else 0] = _TAKEN
        return _assembled([buffers], (), types)

    def outline(self) -> Iterator[OutlineItem]:
        """A description of each tuple and leaf, parents first."""
        pending: list[tuple[Path, Any, Any]] = [((), self._types, self._find(self._path))]
        while pending:
            path, types, buffers = pending.pop()
            if not isinstance(types, tuple):
                yield OutlineItem(path, _describe(types), _place(buffers))
                continue
            yield OutlineItem(path, f"tuple of {len(types)}", "taken" if buffers is _TAKEN else "")
            pending += [
                ((*path, i), types[i], _TAKEN if buffers is _TAKEN else buffers[i])
                for i in reversed(range(len(types)))
            ]

    def __getitem__(self, index: Index) -> Any:
        """A view of a subtree, or the array itself at a leaf."""
        path, types = self._locate(index)
        buffers = self._read(path)
        return _assembled(self._root, path, types) if isinstance(types, tuple) else buffers

    def __len__(self) -> int:
        if not isinstance(self._types, tuple):
            raise TypeError("This tree is a single buffer, so it has no length. Read it: tree[()].")
        return len(self._types)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.to_tuple(), dtype=dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return BufferTree, (self.to_tuple(),)

    def __repr__(self) -> str:
        lines = [f"BufferTree, {format_bytes(self.nbytes)}"]
        for count, (path, text, place) in enumerate(self.outline()):
            if count == _REPR_LINES:
                lines.append("...")
                break
            label = f"[{path[-1]}] " if path else ""
            lines.append("  " * len(path) + label + text + (f" ({place})" if place else ""))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return str(hooks.render("buffers").tree_html(self))

    def _locate(self, index: Index) -> tuple[Path, Any]:
        """The path from the root, and the types there."""
        path, types = self._path, self._types
        for item in index if isinstance(index, tuple) else (index,):
            try:
                position = operator.index(item)
            except TypeError:
                raise InputError(f"A tree is indexed by whole numbers, not {item!r}.") from None
            count = len(types) if isinstance(types, tuple) else 0
            if not -count <= position < count:
                found = f"has {count} children" if isinstance(types, tuple) else "is one buffer"
                raise TreeIndexError(f"{_name(path)} {found}, so it has no child {position}.")
            path, types = (*path, position % count), types[position]
        return path, types

    def _find(self, path: Path) -> Any:
        buffers = self._root[0]
        for position in path:
            if buffers is _TAKEN:
                break
            buffers = buffers[position]
        return buffers

    def _read(self, path: Path) -> Any:
        if (buffers := self._find(path)) is _TAKEN:
            raise _taken(path)
        return buffers

    def _present(self, leaf: Any) -> Any:
        if leaf is _TAKEN:
            first = next(entry.path for entry in self.outline() if entry.place == "taken")
            raise _taken(self._path + first)
        return leaf


def _assembled(root: list[Any], path: Path, types: Any) -> BufferTree:
    tree = object.__new__(BufferTree)
    tree._root, tree._path, tree._types = root, path, types
    return tree


def _rebuild(nested: Any, leaf: Callable[[Any], Any], branch: Callable[[list[Any]], Any]) -> Any:
    """The same nesting, with `leaf` applied to each leaf and `branch` to each list of children."""
    stack: list[tuple[Iterator[Any], list[Any]]] = [(iter([nested]), [])]
    while True:
        remaining, built = stack[-1]
        for item in remaining:
            if isinstance(item, BufferTree):
                item = item.to_tuple()
            if isinstance(item, (tuple, list)):
                stack.append((iter(item), []))
                break
            built.append(leaf(item))
        else:
            stack.pop()
            if not stack:
                return built[0]
            stack[-1][1].append(branch(built))


def _flatten(buffers: Any) -> Iterator[Any]:
    pending = [buffers]
    while pending:
        if isinstance(item := pending.pop(), list):
            pending += reversed(item)
        else:
            yield item


def _is_array(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and hasattr(leaf, "shape")


def _type_of_leaf(leaf: Any) -> ValueType:
    if _is_array(leaf) or leaf is None or isinstance(leaf, dict):
        return type_of(leaf)
    raise InputError(
        f"A BufferTree holds arrays in nested tuples, but got {a_type(leaf)}. "
        "Convert it with numpy.asarray."
    )


def _describe(type: ValueType) -> str:
    return str(type) if isinstance(type, TensorType) else str(type).partition("<")[0]


def _place(leaf: Any) -> str:
    if leaf is _TAKEN:
        return "taken"
    number = getattr(getattr(leaf, "device", None), "id", None)
    return "host" if number is None else f"GPU {number}"


def _name(path: Path) -> str:
    return f"tree[{', '.join(map(str, path))}]" if path else "The tree"


def _taken(path: Path) -> TakenError:
    return TakenError(
        f"{_name(path)} has been taken, so only its shapes are left here. "
        "Read its buffers from the tree that take() returned."
    )
