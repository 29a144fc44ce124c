import pytest

from workbench.support.text import shorten, typeset

NAMES = [
    f"/encoder/layer.{layer}/attention/self/{part}/MatMul"
    for layer in (1, 11)
    for part in ("query", "key")
]


@pytest.mark.parametrize("limit", [26, 34, 40])
def test_shortened_names_are_still_told_apart(limit):
    short = {shorten(name, limit) for name in NAMES}
    assert len(short) == len(NAMES)
    assert max(map(len, short)) <= limit


@pytest.mark.parametrize(
    "names",
    [
        [f"/encoder/layer.{n}/{p}output/LayerNorm/Add" for n in (1, 2) for p in ("", "attention/")],
        [f"model.layers.{n}.attn.{p}_proj.MatMul.weight" for n in (18, 28) for p in ("qkv", "o")],
    ],
)
def test_names_in_one_list_keep_the_parts_that_differ(names):
    short = {shorten(name, 34, names) for name in names}
    assert (len(short), max(map(len, short)) <= 34) == (4, True)


def test_a_formula_is_typeset():
    assert typeset("12*batch*(n - 1)**2 + 2**n") == "12·batch·(n − 1)² + 2^n"


def test_a_path_loses_its_unnumbered_middle_first():
    assert shorten(NAMES[0], 32) == "/encoder/layer.1/…/query/MatMul"
