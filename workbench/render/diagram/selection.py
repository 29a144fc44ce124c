"""What is selected in a picture, and the tokens by which a browser names things."""

from workbench.errors import InputError
from workbench.ir import Node, Value
from workbench.render.diagram.parts import Kind, Part
from workbench.render.picture import Picture
from workbench.structure import Item, Layer, layers, names_in

Target = Item | Part


class Selection:
    """`target` is a box that was clicked, or else a node, layer or value that was named."""

    def __init__(self, picture: Picture) -> None:
        self.target: Target | None = None
        self.reveals = 0  # The view centres the selection whenever this grows.
        self._picture = picture
        self._tokens: dict[str, Target] = {}

    def token(self, target: Target) -> str:
        """A model's own names, which may hold anything, never go to the browser and back."""
        token = target.id if isinstance(target, Part) else f"t{id(target):x}"
        self._tokens[token] = target
        return token

    def target_of(self, token: str) -> Target:
        if token not in self._tokens:
            raise InputError("That is no longer in the picture.")
        return self._tokens[token]

    def choose(self, target: Target | None, reveal: bool) -> None:
        """Select `target`. A stub leads to what it stands for."""
        if isinstance(target, Part) and target.refers_to is not None:
            target, reveal = target.refers_to, True
        if target is not None and reveal:
            picture = self._picture
            picture.reveal(
                self.place(target) if isinstance(target, Part) else picture.locate(target)
            )
            self.reveals += 1
        self.target = target

    def refresh(self) -> None:
        """After an edit, select nothing if what was selected has been removed."""
        subject = self.subject
        if isinstance(subject, Node | Value) and subject.graph is None:
            self.target = None
        elif isinstance(subject, Layer):
            now = (layer for layer in layers(self._picture.program) if layer.path == subject.path)
            self.target = next(now, None)

    def place(self, target: Target) -> Part:
        """The part that shows `target` now, though it may come from an earlier outline."""
        outline = self._picture.outline
        if not isinstance(target, Part):
            return outline.part_for(target)
        if target.kind is Kind.STUB and target.refers_to is not None:
            target = target.refers_to
        is_current = outline.root in (target, *target.ancestors())
        return target if is_current else outline.find(target.id) or outline.root

    @property
    def subject(self) -> Target | None:
        """What to describe. It is a part only for a group that the model has no name for."""
        if isinstance(value := self.target, Value) and value not in self._picture.outline.parts:
            return value.producer or value
        if not isinstance(part := self.target, Part):
            return part
        return part.node or part.layer or (None if part.children else part.value) or part

    @property
    def name(self) -> str | None:
        """A node's label, a layer's path, or the name of an input or an output."""
        subject = self.subject
        if isinstance(subject, Part):
            subject = next(group.layer for group in subject.ancestors() if group.layer)
        elif isinstance(subject, Value) and subject not in self._picture.outline.parts:
            subject = next(iter(subject.consumers), subject)
        return None if subject is None else names_in(self._picture.program).name_of(subject)

    def shown(self) -> Part | None:
        """The box or frame to highlight."""
        part = None if self.target is None else self.place(self.target)
        return self._picture.drawing().diagram.shown(part) if part and part.parent else None

    def trail(self) -> list[Part]:
        """The groups from the root down to the selection, or else to the focus."""
        picture = self._picture
        end = (
            picture.top
            if picture.focus and not picture.focus.children
            else self.shown() or picture.top
        )
        groups = [*end.ancestors()][::-1]
        return [*groups, end] if end.children or end is picture.top else groups
