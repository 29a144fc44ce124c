import numpy as np
import pytest

import workbench as wb
from workbench.errors import InputError

TEXT = "g (int64[b, n] words) => (int64[b, n] y) { y = Neg(words) }"
TIME_FIRST = "g (float[steps, batch, 2] x) => (float[steps, batch, 2] y) { y = Neg(x) }"
IMAGE = "g (float[N, 3, height, 4] x) => (float[N, 3, height, 4] y) { y = Neg(x) }"
VECTOR = "g (float[n] x) => (float[n] y) { y = Neg(x) }"


def amounts(timings, unit):
    table = timings.table()
    return list((table[f"{unit}_per_second"] * table["seconds"]).round(6))


def labels(timings, x):
    (axes,) = timings.plot("throughput", x=x).axes
    return axes.get_xlabel(), axes.get_ylabel()


@pytest.mark.parametrize(
    ("text", "dims", "unit", "expected", "axis"),
    [
        (TEXT, {"n": [5, 7], "b": 3}, "tokens", [15, 21], "n (tokens)"),
        (TEXT, {"b": [2, 3], "n": 5}, "samples", [2, 3], "b (samples)"),
        (TIME_FIRST, {"steps": [5, 7], "batch": 3}, "samples", [3, 3], "steps (elements)"),
        (IMAGE, {"height": [5, 7], "N": 2}, "samples", [2, 2], "height (pixels)"),
        (VECTOR, {"n": [5, 7]}, "runs", [1, 1], "n (elements)"),
    ],
)
def test_a_sweep_counts_its_inputs_and_saves_the_units(text, dims, unit, expected, axis, tmp_path):
    timings = wb.sweep(wb.parse(text), dims, unit=unit, budget=0)
    timings.save(tmp_path / "sweep.json")
    for each in timings, wb.load_results(tmp_path / "sweep.json"):
        assert amounts(each, unit) == expected
        assert labels(each, next(iter(dims))) == (axis, f"throughput ({unit}/s)")
        assert f"{unit}/s" in str(each)


def test_tokens_in_a_cache_are_not_counted():
    dims = {"batch": 2, "sequence_length": 3, "past_sequence_length": [4, 16]}
    timings = wb.sweep(wb.example("writer"), dims, unit="tokens", budget=0)
    assert amounts(timings, "tokens") == [6, 6]
    assert labels(timings, None)[0] == "past_sequence_length (tokens)"


def test_inputs_from_setup_are_counted_too():
    def setup(k):
        return [[1, 2, 3]] * k

    timings = wb.sweep(wb.parse(TEXT), {"k": [1, 2]}, setup=setup, unit="tokens", budget=0)
    assert amounts(timings, "tokens") == [3, 6]


@pytest.mark.parametrize("subject", [wb.parse(VECTOR), lambda n: np.ones(n)])
def test_work_counts_any_unit_and_a_point_without_work_is_a_note(subject):
    timings = wb.sweep(subject, {"n": [2, 0, 5]}, unit="bytes", work=lambda n: 4 * n, budget=0)
    assert amounts(timings, "bytes") == [8, 20]
    assert "n=0: The work of a call must be a number above 0" in timings.notes[0]


@pytest.mark.parametrize(
    ("subject", "options", "message"),
    [
        (wb.parse(IMAGE), {"unit": "tokens"}, "takes token IDs. Give work="),
        (wb.parse(VECTOR), {"unit": "samples"}, "has a batch axis. Give work="),
        (wb.parse(TEXT), {"unit": "words"}, "not 'words'. Give work="),
        (print, {"unit": "tokens"}, "how many tokens it does. Give work="),
        (print, {"work": lambda: 1}, "unit must name"),
        (print, {"unit": "bytes", "work": 8}, "work must be a function"),
    ],
)
def test_what_cannot_be_counted_is_refused(subject, options, message):
    with pytest.raises(InputError, match=message):
        wb.sweep(subject, **options)


def test_sweeps_in_different_units_are_not_overlaid(tmp_path):
    for unit in ("tokens", "samples"):
        wb.sweep(wb.parse(TEXT), unit=unit, budget=0).save(tmp_path / f"{unit}.json")
    with pytest.raises(InputError, match=r"counts tokens, and .* samples"):
        wb.load_results(tmp_path / "tokens.json", tmp_path / "samples.json")
