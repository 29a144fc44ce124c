import pytest

from workbench.support.text import shorten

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


def test_a_path_loses_its_unnumbered_middle_first():
    assert shorten(NAMES[0], 32) == "/encoder/layer.1/…/query/MatMul"
