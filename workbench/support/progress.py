"""A progress bar that appears only when the work turns out to be long."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from workbench.support.notebook import in_notebook

_DELAY_SECONDS, _LOG_SECONDS = 3.0, 10.0


@contextmanager
def progress_bar(
    title: str, unit: str | None = None, total: int | None = 100
) -> Iterator[Callable[[float], object]]:
    """Gives a function to call with the share that is done, or with how many of `unit` are."""
    try:
        from tqdm.auto import tqdm
    except ImportError:
        yield lambda done: None
        return
    how = "the interrupt button (■)" if in_notebook() else "Ctrl-C"
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, " + f"{how} keeps what is measured"
    style: dict[str, Any] = {"unit": unit} if unit else {"bar_format": layout}
    style["disable"] = total == 1 if unit else None
    # A log cannot erase a bar. There it moves seldom, and ends its line.
    is_log = not (in_notebook() or (sys.stderr and sys.stderr.isatty()))
    style |= {"mininterval": _LOG_SECONDS} if is_log else {}
    with tqdm(desc=title, total=total, delay=_DELAY_SECONDS, leave=is_log, **style) as bar:
        try:
            yield lambda done: bar.update(max(0, int(done if unit else 100 * done) - bar.n))
        finally:
            if total and not is_log:  # In a notebook, one that ends short stays, in red.
                bar.n = total
