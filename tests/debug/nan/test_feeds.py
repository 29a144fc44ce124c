import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from tests.support.passes import parse
from workbench.errors import InputError

GOOD, BAD = np.float32([1, 2]), np.float32([1, -2])


def root(shape="2"):
    return parse(f"g (float[{shape}] x) => (float[{shape}] y) {{ [root] y = Sqrt(x) }}")


@pytest.mark.parametrize("form", [list, iter, lambda arrays: [{"x": x} for x in arrays]])
def test_the_first_feed_with_a_fault_is_reported(form):
    finding = root().find_nan(form([GOOD, GOOD, BAD, 2 * BAD]))
    assert (finding.feed, finding.node.name) == (2, "root")
    assert finding.debug()["x"].tolist() == BAD.tolist()
    assert str(finding).startswith("Feed 2: ")
    assert "of feed 2" in finding._repr_html_()
    assert root().find_nan(form([GOOD, GOOD])) is None


def test_a_list_of_rows_is_one_feed():
    finding = root("2, 2").find_nan([GOOD, BAD])
    assert finding.feed is None
    assert "[1,1]" in finding.cause


def test_a_bad_feed_is_named_and_no_feed_is_no_verdict():
    with pytest.raises(InputError, match="This is feed 1"):
        root().find_nan([{"x": GOOD}, {"z": GOOD}])
    with pytest.raises(InputError, match="no feeds"):
        root().find_nan(iter([]))


def test_ipython_shows_that_nothing_was_found_and_a_script_does_not(capsys):
    assert root().find_nan(GOOD) is None
    assert capsys.readouterr().out == ""
    InteractiveShell.instance()
    try:
        with capture_output() as shown:
            assert root().find_nan([GOOD, GOOD]) is None
            assert root().find_nan(BAD) is not None
    finally:
        InteractiveShell.clear_instance()
    (output,) = shown.outputs
    sentence = "No NaN, infinity or overflow spoils the outputs in any of the 2 feeds."
    assert output.data["text/plain"] == sentence
    assert sentence in output.data["text/html"]
