"""Small models to draw, and a reader of the SVG that comes out."""

import re
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

import workbench as wb

AWKWARD_NAMES = [
    'say "hi"',
    "it's",
    "ends\\",
    "\\N\\G\\l",
    "onnx::MatMul_12",
    "input:0",
    "<b>bold</b>",
    "<script>window.hacked = 1</script>",
    '"><img src=x onerror="window.hacked = 1">',
    "<unk> &amp; ]]> -->",
    "注意力层",
    "$x^2$ {a|b};",
    "bell\x07 nul\x00 line\nbreak \ufffe",
    "long" * 5000,
]


def awkward():
    """Each awkward name as a layer, node, operator, attribute, weight, value and dimension."""
    graph = wb.Graph(AWKWARD_NAMES[7])
    for name in AWKWARD_NAMES:
        value = graph.add_input(name, "float32", (name, 2))
        weight = graph.add_initializer(f"{name}.w", np.ones(2, np.float32))
        (value,) = graph.add_node("Add", [value, weight], name=name).results
        (value,) = graph.add_node("Relu", [value], name=f"/{name}/Relu").results
        last = graph.add_node(name, [value], name=f"/{name}/Last", domain="my", equation=name)
        graph.add_output(last.results[0])
    return wb.Model(graph, opset={"": 21, "my": 1})


def stack(blocks=4, width=8):
    """A stem, then identical blocks of x + relu(x @ W + b) / 2, then a head that reshapes."""
    graph = wb.Graph("stack")

    def add(path, op_type, *inputs, **attributes):
        return graph.add_node(op_type, inputs, name=f"{path}/{op_type}", **attributes).results[0]

    x = add("/stem", "Tanh", add("/stem", "Neg", graph.add_input("x", "float32", ("batch", width))))
    for index in range(blocks):
        block = f"/body/block.{index}"
        weight = np.arange(width * width, dtype=np.float32).reshape(width, width)
        y = add(f"{block}/dense", "MatMul", x, graph.add_initializer(f"w{index}", weight))
        y = add(f"{block}/dense", "Add", y, graph.add_initializer(f"b{index}", weight[0]))
        two = add(block, "Constant", value=np.array(2, np.float32))
        x = add(block, "Add", x, add(block, "Div", add(block, "Relu", y), two))
    for op_type in ["Abs", "Sqrt", "Exp", "Log", "Sin", "Cos", "Ceil", "Floor", "Sign", "Erf"]:
        x = add("/head", op_type, x)
    y = add("/head", "Reshape", x, add("/head", "Shape", x))
    y.name = "y"
    graph.add_output(y)
    return wb.Model(graph)


def chain(length, op_type="Neg"):
    graph = wb.Graph("chain")
    value = graph.add_input("x", "float32", (4,))
    for _ in range(length):
        (value,) = graph.add_node(op_type, [value]).results
    graph.add_output(value)
    return wb.Model(graph)


class Box(NamedTuple):
    id: str
    classes: list[str]
    tooltip: str
    lines: list[str]
    badge: str | None
    rect: tuple[float, float, float, float]
    fill: str


class Drawn:
    """What an SVG shows. It must be well-formed XML."""

    def __init__(self, svg):
        self.root = ElementTree.fromstring(svg)
        self.text = " ".join(self.root.itertext())
        self.boxes = [_box(group) for group in self._groups("wb-box")]
        self.frames = [_words(group.find("{*}text")) for group in self._groups("wb-heading")]
        names = {box.id: box.tooltip for box in self.boxes}
        ends = ((edge.get("data-from"), edge.get("data-to")) for edge in self._groups("wb-edge"))
        self.edges = [(names[source], names[target]) for source, target in ends]

    @property
    def titles(self):
        return [box.lines[0] for box in self.boxes]

    def box(self, tooltip):
        (found,) = [box for box in self.boxes if box.tooltip == tooltip]
        return found

    def _groups(self, name):
        return [group for group in self.root.findall(".//{*}g") if name in _classes(group)]


def _classes(element):
    return element.get("class", "").split()


def _words(element):
    return " ".join(element.itertext())


def _box(group):
    shape = next(child for child in group if "wb-shape" in _classes(child))
    badge = next((_words(child) for child in group if "wb-badge" in _classes(child)), None)
    x, y = map(float, re.findall(r"-?[\d.]+", group.get("transform")))
    return Box(
        group.get("data-id"),
        _classes(group),
        group.find("{*}title").text,
        [_words(line) for line in group.findall("{*}text")],
        badge,
        (x, y, x + float(shape.get("width")), y + float(shape.get("height"))),
        shape.get("fill"),
    )


def fan(width):
    """Branches side by side, each in a layer with a name of its own."""
    graph = wb.Graph("fan")
    x, ends = graph.add_input("x", "float32", (4,)), []
    for branch in range(width):
        name = "".join("abcdefghij"[int(digit)] for digit in f"{branch:03}")
        ends += graph.add_node("Neg", [x], name=f"/{name}/Neg").results
    graph.add_output(graph.add_node("Sum", ends).results[0])
    return wb.Model(graph)
