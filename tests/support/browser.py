"""The Python side of a widget, driven by the messages that a browser would send."""

import re


def ask(widget, request, /, **arguments):
    replies = []
    widget.send = replies.append
    widget._handle_custom_msg({"id": 1, "action": request, "arguments": arguments}, [])
    return replies.pop()["result"]


def words(markup):
    """The text of some HTML."""
    return " ".join(re.sub(r"<style>.*?</style>|<.*?>", " ", markup, flags=re.S).split())
