"""The inputs that a view has, and the sizes that it is drawn for."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from workbench.analysis import analyze
from workbench.errors import InputError
from workbench.ir import required_inputs
from workbench.ir.types import format_shape, static_shape
from workbench.render.diagram.sizes import Sizes
from workbench.runtime.inputs import Inputs, input_dims
from workbench.support import short_name

Shapes: TypeAlias = Mapping[str, Sequence[int]]
Sampler: TypeAlias = Callable[..., Inputs]
"""`Model.sample_inputs`."""


def describe_shapes(shapes: Shapes) -> str:
    """Such as 'input_ids, attention_mask 1×128; pixels 1×3×224×224'."""
    alike: dict[str, list[str]] = {}
    for name, shape in shapes.items():
        size = "×".join(map(str, shape)) if len(shape) > 1 else format_shape(shape)
        alike.setdefault(size, []).append(short_name(name))
    phrases = [
        f"{', '.join(names[:3])}{', …' * (len(names) > 3)} {size}" for size, names in alike.items()
    ]
    return "; ".join(phrases[:3]) + "; …" * (len(phrases) > 3) or "no inputs"


class Sizing:
    """`chosen` is what the size fields say. Real inputs stay, whatever is typed there."""

    def __init__(self, sizes: Sizes, inputs: Inputs, sampler: Sampler | None) -> None:
        self.chosen = self._of_inputs = sizes
        self.inputs, self.are_samples = inputs, False
        self._sampler = sampler
        self._measured: tuple[Shapes, Sizes] | None = None

    @property
    def can_sample(self) -> bool:
        return self.inputs is None and self._sampler is not None

    @property
    def is_at_inputs(self) -> bool:
        return self.inputs is not None and self.chosen is self._of_inputs

    def choose(self, texts: Sequence[str]) -> None:
        """Read the size fields. Where there are inputs, an empty one means their size."""
        given = {axis.name: axis.size for axis in self._of_inputs.axes}
        sizes = {axis.name: axis.size for axis in self.chosen.axes}
        for name, text in zip(list(sizes), map(str.strip, texts), strict=False):
            if text and not (text.isdecimal() and len(text) < 13):
                raise InputError(f"{name} must be a whole number or empty, not {text!r}.")
            keeps_input = self.inputs is not None and not self.are_samples
            sizes[name] = int(text) if text else given.get(name) if keeps_input else None
        if self.inputs is not None and sizes == given:
            self.chosen = self._of_inputs
            return
        self.chosen = self.chosen.resized(sizes)
        if self.are_samples:
            self.inputs, self.are_samples = None, False

    def return_to_inputs(self) -> None:
        self.chosen = self._of_inputs

    def sample(self) -> None:
        """Make inputs of the chosen sizes, and draw for them."""
        if self._sampler is None:
            raise InputError("This view has no model to make inputs for. Try model.show().")
        graph, axes = self.chosen.program.graph, self.chosen.axes
        named = input_dims(graph)
        dims = {a.name: a.size for a in axes if a.size is not None and a.name in named}
        is_unnamed = any(axis.size is not None and axis.name not in named for axis in axes)
        shapes = shapes_in(self.chosen) if is_unnamed else None
        self.use(self._sampler(dims, shapes=shapes))
        self.are_samples = True

    def use(self, inputs: Inputs) -> None:
        """Draw for these inputs, which settle the shapes that depend on data."""
        sizes = Sizes(self.chosen.program, inputs)
        if sizes.report is None:
            analyze(sizes.program, inputs)  # It raises the reason.
        self.chosen = self._of_inputs = sizes
        self.inputs, self.are_samples = inputs, False

    def drawn_for(self, shapes: Shapes | None) -> Sizes:
        """The sizes to draw beside figures that were measured on inputs of these shapes."""
        if not shapes or (self.is_at_inputs and same_shapes(shapes, shapes_in(self.chosen))):
            return self.chosen
        if self._measured is None or self._measured[0] != shapes:
            try:
                self._measured = shapes, Sizes(self.chosen.program, shapes=shapes)
            except InputError:  # They are those of a related model with other inputs.
                return self.chosen
        return self._measured[1]

    def refresh(self) -> None:
        """After an edit. Inputs and sizes that the graph no longer takes are given up."""
        is_at_inputs, self._measured = self.chosen is self._of_inputs, None
        try:
            self._of_inputs = self._of_inputs.refreshed()
            self.chosen = self._of_inputs if is_at_inputs else self.chosen.refreshed()
        except InputError:
            self.chosen = self._of_inputs = Sizes(self.chosen.program)
            self.inputs, self.are_samples = None, False


def shapes_in(sizes: Sizes) -> Shapes:
    """Those of the inputs whose every size is given."""
    inputs = required_inputs(sizes.program.graph)
    shapes = {value.name: static_shape(sizes.type_of(value)) for value in inputs}
    return {name: shape for name, shape in shapes.items() if shape is not None}


def same_shapes(first: Shapes | None, second: Shapes | None) -> bool:
    """Whether no input has two different shapes."""
    shared = (first or {}).keys() & (second or {}).keys()
    return not (first and second) or all(tuple(first[n]) == tuple(second[n]) for n in shared)
