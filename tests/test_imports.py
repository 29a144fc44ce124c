"""The shape of the package, beyond the order of layers that `lint-imports` holds."""

import ast
import graphlib
import importlib
import re
from pathlib import Path

import pytest

import workbench

ROOT = Path(workbench.__file__).parent
SOURCES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}
TEXT = "\n".join(path.read_text("utf-8") for path in SOURCES.values())


def imports_of(module):
    """Late ones and those for types too."""
    for node in ast.walk(ast.parse(SOURCES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in SOURCES else node.module for name in inner)


def test_there_is_no_circle_but_in_the_ir_and_through_hooks():
    def merged(module):
        return "workbench.ir" if module.startswith("workbench.ir.") else module

    graph = {}
    for module in SOURCES.keys() - {"workbench.hooks"}:
        needed = {merged(name) for name in imports_of(module) if name in SOURCES}
        graph.setdefault(merged(module), set()).update(needed - {merged(module)})
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= graph.keys()


def test_every_string_that_hooks_imports_leads_somewhere():
    calls = re.findall(r'hooks\.(render|widgets|selection)\(\s*(?:"([\w.]+)")?\s*\)\.(\w+)', TEXT)
    assert len(calls) == len(re.findall(r"hooks\.(?:render|widgets|selection)\(", TEXT)) > 10
    for hook, name, member in calls:
        assert callable(getattr(getattr(workbench.hooks, hook)(*filter(None, [name])), member))
    for package in re.findall(r'require\(\s*"(\w+)"', TEXT):
        assert importlib.util.find_spec(package), package


@pytest.mark.parametrize("name", workbench.__all__)
def test_every_public_name_loads(name):
    assert getattr(workbench, name).__name__ == name


def test_every_package_says_what_it_is_for():
    packages = [path for path in SOURCES.values() if path.name == "__init__.py"]
    assert [
        path for path in packages if not ast.get_docstring(ast.parse(path.read_text("utf-8")))
    ] == []
