"""The picture as DOT, PNG and HTML, with any text in it, and whatever Graphviz does."""

import importlib.util
import os
import random
import sys
from html.parser import HTMLParser

import pygraphviz
import pytest
from PIL import Image

import workbench as wb
from tests.support.pictures import AWKWARD_NAMES, Drawn, awkward, chain, stack
from workbench.errors import BackendError, InputError, SaveError
from workbench.render import html, picture
from workbench.render.diagram import engine
from workbench.render.diagram.layout import lay_out
from workbench.support.text import printable, shorten

PLAIN_NAMES = [name for name in AWKWARD_NAMES if name.isprintable() and len(name) <= 36]


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def no_pygraphviz(monkeypatch, tmp_path):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *a: None if name == "pygraphviz" else find(name, *a),
    )
    monkeypatch.setenv("PATH", str(tmp_path))
    lay_out.cache_clear()


def test_svg_and_dot_have_the_same_boxes_and_words(tmp_path):
    model = stack()
    for suffix in ("svg", "dot", "png"):
        picture.draw(model.program, tmp_path / f"m.{suffix}", "flops", open="/head")
    assert (tmp_path / "m.svg").read_text("utf-8") == model.to_svg("flops", open="/head")
    assert (tmp_path / "m.dot").read_text("utf-8") == model.to_graphviz(
        "flops", open="/head"
    ).source
    boxes = Drawn((tmp_path / "m.svg").read_text("utf-8")).boxes
    graph = pygraphviz.AGraph(string=(tmp_path / "m.dot").read_text("utf-8"))
    assert set(graph.nodes()) == {box.id for box in boxes}
    assert all(box.lines[-1] in graph.get_node(box.id).attr["label"] for box in boxes)
    assert len(Image.open(tmp_path / "m.png").convert("RGB").getcolors(2**24)) > 10


def test_a_bad_file_name_is_explained(tmp_path):
    with pytest.raises(InputError, match=r"\.svg, \.png or \.dot"):
        picture.draw(chain(1).program, tmp_path / "m.jpg")
    with pytest.raises(SaveError, match="missing"):
        picture.draw(chain(1).program, tmp_path / "missing" / "m.svg")


def test_any_name_stays_text_in_svg():
    drawn = Drawn(awkward().to_svg(open="all"))
    assert set(PLAIN_NAMES) <= set(drawn.titles)
    assert not {"script", "img", "b"} & {e.tag.partition("}")[2] for e in drawn.root.iter()}
    assert max(box.rect[2] - box.rect[0] for box in drawn.boxes) < 700


def test_any_name_stays_text_in_dot():
    source = awkward().to_graphviz(open="all").source
    drawn = Drawn(engine.run_dot(source, "svg", 60))
    assert set(PLAIN_NAMES) <= {text.text for text in drawn.root.findall(".//{*}text")}
    assert len(pygraphviz.AGraph(string=source)) == 5 * len(AWKWARD_NAMES)


def test_any_name_stays_text_in_the_summary():
    markup = awkward()._repr_html_()
    page = Page(markup)
    assert "script" not in page.tags
    assert markup.count("<img") == markup.count('<img alt="Picture"') == 1
    assert "onerror" not in page.attributes
    assert AWKWARD_NAMES[7] in page.text


def test_the_summary_has_figures_ports_and_a_picture():
    page = Page(stack(blocks=2)._repr_html_())
    assert "svg" in page.tags
    assert f"{2 * (8 * 8 + 8)}parameters" in page.text
    assert "inputxfloat32 batch×8" in page.text


@pytest.mark.usefixtures("no_pygraphviz")
def test_without_graphviz_the_summary_remains_and_drawing_says_what_to_install():
    page = Page(chain(3)._repr_html_())
    assert "svg" not in page.tags
    assert "3nodes" in page.text
    with pytest.raises(BackendError, match="pip install pygraphviz"):
        chain(3).to_svg()


@pytest.mark.skipif(os.name == "nt", reason="The stand-in for dot is a script.")
@pytest.mark.usefixtures("no_pygraphviz")
def test_the_systems_dot_is_used_without_pygraphviz(tmp_path):
    (tmp_path / "dot").write_text(
        f"#!{sys.executable}\nimport sys, pygraphviz\n"
        "graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())\n"
        "sys.stdout.buffer.write(graph.draw(format=sys.argv[1][2:], prog='dot'))\n"
    )
    (tmp_path / "dot").chmod(0o755)
    assert Drawn(chain(3).to_svg()).titles.count("Neg") == 3


def test_a_layout_that_would_take_minutes_is_stopped_and_the_next_one_works():
    pick = random.Random(0).randrange
    tangle = "".join(f"{pick(1500)} -> {pick(1500)};" for _ in range(9000))
    with pytest.raises(engine.LayoutError, match="did not finish"):
        engine.run_dot(f"digraph {{{tangle}}}", "json0", 0.2)
    assert b"<svg" in engine.run_dot("digraph {a -> b}", "svg", 60)


@pytest.mark.parametrize(("failures", "note"), [(1, "a rougher one"), (2, "only the main edges")])
def test_a_stopped_layout_is_redone_more_coarsely_with_a_note(monkeypatch, failures, note):
    sources = []

    def slow_at_first(source, seconds):
        sources.append(source)
        if len(sources) <= failures:
            raise engine.LayoutError("Out of time.")
        return lay_out(source, seconds)

    monkeypatch.setattr(picture, "lay_out", slow_at_first)
    assert note in Drawn(stack().to_svg(open="all")).text
    assert "splines=line" in sources[-1]


def test_too_many_boxes_are_folded_before_graphviz_sees_them(monkeypatch):
    monkeypatch.setattr(picture, "MOST_BOXES", 20)
    drawn = Drawn(stack().to_svg(open="all"))
    assert len(drawn.boxes) <= 20
    assert "too many to draw" in drawn.text


def test_html_pieces_escape_text_once_and_cut_long_names():
    cell = html.tag("i", "<&>", title='"')
    assert cell == '<i title="&quot;">&lt;&amp;&gt;</i>'
    assert cell in html.table(["a"], [[cell]])
    assert shorten("abcdefghij", 5) == "ab…ij"
    assert printable("a\nb\x00\ud800") == "a b\ufffd\ufffd"


def test_every_bundled_example_draws():
    for name in wb.examples():
        assert Drawn(wb.example(name).to_svg(open="all", shape_arithmetic=True)).edges
