import itertools

import pytest
import sympy

from workbench.errors import KernelError
from workbench.ops.routines.windows import sliding_windows, transposed_windows

SIZE = sympy.Symbol("size", integer=True, positive=True)
AUTO_PADS = ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def test_counts_equal_the_windows_that_fit():
    for size, kernel, stride, dilation, begin, end in itertools.product(
        range(7, 11), (1, 2, 3), (1, 2, 3), (1, 2), (0, 1), (0, 2)
    ):
        settings = {"pads": [begin, end], "strides": [stride], "dilations": [dilation]}
        starts = range(-begin, size + end, stride)
        fitting = [s for s in starts if s + (kernel - 1) * dilation < size + end]
        assert sliding_windows([size], [kernel], **settings).counts == (len(fitting),)


def test_ceil_mode_drops_a_window_that_would_start_in_the_padding():
    assert sliding_windows([5], [2], strides=[2], ceil_mode=1).counts == (3,)
    assert sliding_windows([5], [2], strides=[2], pads=[1, 1], ceil_mode=1).counts == (3,)


@pytest.mark.parametrize(("auto_pad", "pads"), [("SAME_UPPER", (1, 2)), ("SAME_LOWER", (2, 1))])
def test_odd_padding_goes_to_the_end_that_auto_pad_names(auto_pad, pads):
    windows = sliding_windows([7], [4], auto_pad=auto_pad)
    assert (*windows.begins, *windows.ends) == pads


@pytest.mark.parametrize("auto_pad", AUTO_PADS)
@pytest.mark.parametrize(
    ("geometry", "extra"),
    [
        (sliding_windows, {"ceil_mode": 0}),
        (sliding_windows, {"ceil_mode": 1}),
        (transposed_windows, {"output_padding": [1]}),
    ],
)
def test_formulas_in_a_symbolic_size_give_the_concrete_geometry(geometry, extra, auto_pad):
    settings = {"auto_pad": auto_pad, "strides": [3], "dilations": [2], "pads": [1, 2], **extra}
    formulas = geometry([SIZE], [3], **settings)
    for size in range(5, 12):
        evaluated = [(sympy.sympify(field[0]).subs(SIZE, size),) for field in formulas]
        assert evaluated == list(geometry([size], [3], **settings))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strides": [0]}, r"strides=\[0\], but needs 1 values of 1 or more"),
        ({"pads": [1]}, r"pads=\[1\], but needs 2 values"),
        ({"auto_pad": "SAME"}, "auto_pad='SAME', but takes only"),
        ({"dilations": [9]}, "window of 19 on spatial axis 0, where the input has only 5"),
    ],
)
def test_bad_attributes_are_named(settings, message):
    with pytest.raises(KernelError, match=message):
        sliding_windows([5], [3], **settings)
