"""What every widget shares: its files, its requests, its errors and its static fallback."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import anywidget
import traitlets
from IPython.display import DisplayHandle, display

from workbench.errors import InputError, WorkbenchError
from workbench.render import html
from workbench.support import printable
from workbench.support.waiting import waits_told_to

F = TypeVar("F", bound=Callable[..., Any])

RUN_AGAIN = "This is a static picture. For the live view, run this cell again."

_STATIC = Path(__file__).parent / "static"


def script(*names: str) -> str:
    """One module for `_esm`: base.js, then these files of static/. They share its scope."""
    return static_text("base.js", *names)


def stylesheet(*names: str) -> str:
    """The theme, then these files of static/, for `_css`."""
    return html.style() + static_text("theme.css", *names)


def static_text(*names: str) -> str:
    return "\n".join((_STATIC / name).read_text(encoding="utf-8") for name in names)


def request(method: F) -> F:
    """Let the browser call this method by name. It gets what the method returns, as JSON."""
    method.is_request = True  # type: ignore[attr-defined]
    return method


def find_request(owner: object, action: str) -> Callable[..., Any]:
    method: Any = getattr(owner, f"_{action}", None)
    if not hasattr(method, "is_request"):
        raise InputError(f"The widget has no action {action!r}.")
    return method  # type: ignore[no-any-return]


def _stand_in(forms: Mapping[str, str]) -> dict[str, str]:
    if "text/html" in forms:
        still = html.Html(forms["text/html"])
    elif "image/svg+xml" in forms:
        still = html.card("", html.note(RUN_AGAIN), html.image(forms["image/svg+xml"]))
    else:
        return {}
    style = html.tag("style", html.Html(static_text("stand-in.css")))
    return {"text/html": style + html.tag("div", still, class_="wb-stand-in", style="display:none")}


class Widget(anywidget.AnyWidget):
    """A widget that answers requests and shows its own errors.

        class Counter(Widget):
            _esm, _css = script("counter.js"), stylesheet("counter.css")

            @request
            def _add(self, amount: int) -> int: ...      # link.ask("add", {amount: 1})

    Synced traits may be set at any rate: the browser always ends on their last values.
    """

    error = traitlets.Unicode().tag(sync=True)

    # Jupyter drops messages, the last one too, when a kernel sends 1,000 in a second.
    _MESSAGES_PER_WINDOW: ClassVar[int] = 10
    _WINDOW_SECONDS: ClassVar[float] = 0.1

    def __init__(self, **traits: Any) -> None:
        self._sending = threading.RLock()
        self._unsent: set[str] = set()
        self._window_end, self._window_count = 0.0, 0
        self._stand_ins: list[DisplayHandle] = []
        super().__init__(**traits)
        self.on_msg(self._answer)

    def _fallback(self) -> dict[str, str]:
        """A static form by MIME type, for a reader that has no widgets."""
        return {}

    def _repr_mimebundle_(self, **options: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return {**data, **self._fallback()}, metadata

    def _ipython_display_(self) -> None:
        """Without its kernel, JupyterLab shows an error for a widget and ignores the fallback.

        So a hidden copy of that goes first, and appears whenever the widget after it does not.
        """
        data, metadata = self._repr_mimebundle_()
        if markup := _stand_in(data):
            self._stand_ins.append(display(markup, raw=True, display_id=True))
        display(data, metadata=metadata, raw=True)

    def _update_stand_ins(self) -> None:
        if self._stand_ins and (markup := _stand_in(self._fallback())):
            for handle in self._stand_ins:
                handle.update(markup, raw=True)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    @contextlib.contextmanager
    def _showing_errors(self) -> Iterator[None]:
        """Show an exception in the widget. Outside a cell, it would appear nowhere."""
        try:
            yield
        except WorkbenchError as error:
            self.error = printable(error)
        except Exception as error:
            self.error = printable(f"{type(error).__name__}: {error}")

    def _answer(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        if message.get("event") == "rested":
            with self._showing_errors():
                self._update_stand_ins()
            return
        self.error, result = "", None
        with self._showing_errors(), waits_told_to(lambda words: self.send({"waiting": words})):
            result = find_request(self, message["action"])(**message.get("arguments", {}))
        self._flush()
        self.send({"reply": message.get("id"), "result": result})

    def set_state(self, sync_data: dict[str, Any]) -> None:
        with self._showing_errors():
            super().set_state(sync_data)

    def send_state(self, key: str | Iterable[str] | None = None) -> None:
        """Send at once, or else, in a flood, when the current window of time is over."""
        with self._sending:
            now = time.monotonic()
            if now >= self._window_end and not self._unsent:
                self._window_end, self._window_count = now + self._WINDOW_SECONDS, 0
            self._window_count += 1
            if key is None or self._window_count <= self._MESSAGES_PER_WINDOW:
                super().send_state(key)
                return
            if not self._unsent:
                timer = threading.Timer(max(self._window_end - now, 0), self._flush)
                timer.daemon = True
                timer.start()
            self._unsent.update([key] if isinstance(key, str) else key)

    def _flush(self) -> None:
        with self._sending:
            keys, self._unsent = self._unsent, set()
            if keys:
                super().send_state(keys)
