"""A progress bar that appears only when the work turns out to be long."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 3.0


@contextmanager
def progress_bar(title: str, *, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share of the work that is done."""
    try:
        from tqdm.auto import tqdm
    except ImportError:
        shown = False
    if not shown:
        yield lambda share: None
        return
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, Ctrl-C keeps what is measured"
    with tqdm(
        desc=title, total=100, bar_format=layout, delay=_DELAY_SECONDS, leave=False, disable=None
    ) as bar:

        def advance_to(share: float) -> None:
            bar.update(max(0, int(100 * share) - bar.n))

        yield advance_to
