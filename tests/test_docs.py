"""The code, the links and the reference of the manual."""

import inspect
import re
from pathlib import Path

import pytest

import workbench as wb
from workbench.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE))


@pytest.mark.filterwarnings("error::workbench.WorkbenchWarning")
@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_code_runs_in_an_empty_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec(compile(code_of(page), str(page), "exec"), names)
    assert names["wb"] is wb


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text_of(PAGES[0])] == []


def public_members(owner):
    return {name: item for name, item in vars(owner).items() if not name.startswith("_")}


def test_the_reference_has_every_public_name():
    reference = text_of(ROOT / "docs/api.md")
    names = [*wb.__all__, *public_members(wb.Model), *public_members(wb.Graph)]
    assert [name for name in names if not re.search(rf"`(\w+\.)?{name}\b", reference)] == []


def test_the_reference_has_every_argument():
    reference = text_of(ROOT / "docs/api.md")
    functions = {name: getattr(wb, name) for name in wb.__all__} | public_members(wb.Model)
    for name, function in functions.items():
        if inspect.isfunction(function):
            arguments = set(inspect.signature(function).parameters) - {"self", "options"}
            listed = re.search(rf"`{name}\((.*?)\)`", reference)[1]
            assert set(re.findall(r"\w+", listed)) == arguments, name


def test_the_reference_lists_only_members_that_results_have():
    model, broken = wb.example("chain"), wb.example("overflow")
    x = model.sample_inputs()
    results = {
        "show": model.debug(x).show(),
        "analyze": model.analyze(x),
        "debug": model.debug(x),
        "find_nan": broken.find_nan(broken.sample_inputs()),
        "profile": model.profile(budget=0),
        "check": model.check(),
        "generate": wb.example("writer").generate("Once", max_tokens=2),
        "compare": wb.compare(model, model),
        "mend": wb.mend(model, model, [x], backend="numpy"),
        "minimize": wb.minimize(model, x, fails=lambda piece, inputs: True),
        "sweep": wb.sweep(model, budget=0),
    }
    rows = re.findall(r"^\| \[`(\w+)`\].*?\|(.*)", text_of(ROOT / "docs/api.md"), re.MULTILINE)
    assert [call for call, _ in rows] == list(results)
    for call, members in rows:
        assert set(re.findall(r"`(\w+)`", members)) - set(dir(results[call])) == set(), call


def test_the_command_line_page_has_every_command_and_flag(capsys):
    def help_of(*command):
        with pytest.raises(SystemExit):
            main([*command, "--help"])
        return capsys.readouterr().out

    def flags_in(text):
        return set(re.findall(r"--[a-z][\w-]*", text))

    page = text_of(ROOT / "docs/command-line.md")
    rows = dict(re.findall(r"^\| `workbench (\w+)(.*)", page, re.MULTILINE))
    assert set(rows) == set(re.findall(r"^ {4}(\w+)", help_of(), re.MULTILINE))
    assert flags_in(help_of()) <= flags_in(page)
    settings = flags_in(re.search(r"^\| `--threads.*", page, re.MULTILINE)[0])
    for command, row in rows.items():
        offered = flags_in(help_of(command)) - settings - {"--help", "--output", "--no-browser"}
        assert flags_in(row) == offered, command


def test_every_public_name_has_a_docstring():
    model = wb.example("chain")
    results = [model.analyze(), model.debug([1]), wb.compare(model, model), model.profile(budget=0)]
    exported = {name: getattr(wb, name) for name in wb.__all__}
    classes = [*filter(inspect.isclass, exported.values()), *map(type, results)]
    members = {
        f"{owner.__name__}.{name}": item
        for owner in classes
        for name, item in public_members(owner).items()
        if inspect.isfunction(item) or isinstance(item, property)
    }
    assert [name for name, item in {**exported, **members}.items() if not item.__doc__] == []
