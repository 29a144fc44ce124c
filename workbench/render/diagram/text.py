"""Lines of text whose width is known without a font, so that a box can be sized for them."""

import unicodedata
from typing import NamedTuple

from workbench.support import printable

FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif"
TITLE_SIZE, DETAIL_SIZE = 13, 11

# Widths in ems of classes of characters in those fonts, which share their metrics. Rounded up.
_EMS = {
    **dict.fromkeys("abdeghnopqu0123456789_#$?×=+<>–L", 0.58),
    **dict.fromkeys("cksvxyzJ", 0.52),
    **dict.fromkeys("ijl'|", 0.25),
    **dict.fromkeys(" !,./:;[]\\ftI", 0.29),
    **dict.fromkeys('r()-{}*"·', 0.37),
    **dict.fromkeys("mMW%@…→", 1.0),
}
_OTHER_EMS, _WIDE_EMS, _BOLD = 0.75, 1.2, 1.07


class Span(NamedTuple):
    """Text in one of the styles 'title', 'name', 'detail', 'shape', 'remark' and 'warning'."""

    text: str
    style: str

    @property
    def width(self) -> float:
        if self.style == "title":
            return text_width(self.text, TITLE_SIZE) * _BOLD
        return text_width(self.text, DETAIL_SIZE)


def span(text: object, style: str, limit: int = 44) -> Span:
    return Span(printable(text, limit), style)


def text_width(text: str, size: float) -> float:
    return size * sum(_EMS.get(character) or _other_width(character) for character in text)


def _other_width(character: str) -> float:
    return _WIDE_EMS if unicodedata.east_asian_width(character) in "WF" else _OTHER_EMS
