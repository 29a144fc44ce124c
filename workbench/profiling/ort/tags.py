"""A copy of a model whose every name is a tag that can be found again in ONNX Runtime's names.

Real names may be empty or repeated, and ONNX Runtime writes them into its JSON unescaped.
"""

import re
from typing import Any

from workbench.ir import Node, Program, Value
from workbench.structure.inlining import inline_functions

_NODE_TAG, _VALUE_TAG = re.compile(r"@n(\d+)@"), re.compile(r"@v(\d+)@")


class TaggedProgram:
    """`program` is the copy. Its functions are inlined, or ONNX Runtime would do that."""

    def __init__(self, original: Program) -> None:
        self._labels = original.labels()
        twins: dict[Any, Any] = {}
        self.program = original.copy(twins)
        self._originals = {twins[node]: node for node in self._labels}
        for node, (source, *_) in inline_functions(self.program).items():
            self._originals[node] = self._originals[source]
        self._nodes = self.program.graph.all_nodes()
        self._values = [value for graph in self.program.graph.walk() for value in graph.values()]
        self._value_names = [value.name for value in self._values]
        inputs = {value.name: value for value in self.program.graph.inputs}
        for index, node in enumerate(self._nodes):
            node.name = f"@n{index}@"
        for index, value in enumerate(self._values):
            value.name = f"@v{index}@"
        self._input_tags = {name: value.name for name, value in inputs.items()}

    def feeds(self, feeds: dict[Value, Any]) -> dict[str, Any]:
        return {self._input_tags[value.name]: data for value, data in feeds.items()}

    def node_in(self, name: str) -> Node | None:
        """The node of the copy after which ONNX Runtime has named something."""
        match = _NODE_TAG.search(name)
        return self._nodes[int(match[1])] if match else None

    def value_in(self, name: str) -> Value | None:
        match = _VALUE_TAG.search(name)
        return self._values[int(match[1])] if match else None

    def original(self, node: Node) -> Node:
        return self._originals[node]

    def untagged(self, text: str) -> str:
        """With the user's own names in the place of tags."""
        text = _NODE_TAG.sub(lambda m: self._labels[self.original(self._nodes[int(m[1])])], text)
        return _VALUE_TAG.sub(lambda match: self._value_names[int(match[1])], text)
