"""A claim is a sentence of a lesson, with the code that checks it in that lesson's kernel.

    @claim("the two rows swap their answers")
    def _(model, rows):
        assert model.run(rows)["y"].tolist() == [[0], [2]]

It runs after the code cells that follow its sentence. Its parameters are the lesson's variables,
or `above` and `below`: the text of the outputs between its cell and the prose on either side.
"""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import NamedTuple


class Claim(NamedTuple):
    quotes: tuple[str, ...]
    check: Callable[..., None]


_by_module = {}


def claim(*quotes):
    """All quotes must be of one cell."""

    def register(check):
        _by_module.setdefault(check.__module__, []).append(Claim(quotes, check))

    return register


@functools.cache
def claims_of(lesson):
    """Those of '08-your-own-model' are in claims/your_own_model.py."""
    module = f"tests.lessons.claims.{lesson.partition('-')[2].replace('-', '_')}"
    importlib.import_module(module)
    return _by_module[module]


def verify(lesson, index, names):
    check = claims_of(lesson)[index].check
    check(*(names[name] for name in inspect.signature(check).parameters))
