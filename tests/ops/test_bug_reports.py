"""Small models of the kinds that executors are known to get wrong. Each is a file in cases/."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support.oracle import assert_same

CASES = sorted(Path(__file__).with_name("cases").glob("*.toml"))


def arrays(tables):
    return {
        name: np.array(table["values"], table["dtype"]).reshape(table["shape"])
        for name, table in tables.items()
    }


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case_gives_its_expected_values(path):
    case = tomllib.loads(path.read_text(encoding="utf-8"))
    expected = arrays(case["expected"])

    actual = wb.parse(case["model"]).run(arrays(case["inputs"]))

    assert list(actual) == list(expected)
    for name, values in expected.items():
        tolerance = {"rtol": 2e-3, "atol": 1e-3} if values.dtype == np.float16 else {}
        assert_same(actual[name], values, **tolerance)
