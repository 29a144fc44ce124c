"""Driving a widget: by the messages that a browser would send, or in a real one."""

import re


def ask(widget, request, /, **arguments):
    replies = []
    widget.send = replies.append
    widget._handle_custom_msg({"id": 1, "action": request, "arguments": arguments}, [])
    return replies.pop()["result"]


def box_in(area, tooltip):
    return area.locator(f".wb-box:has(> title:text-is('{tooltip}'))")


def wait_until_still(page):
    """Graphs glide to their places. A click waits for that, unless forced; a measurement must."""
    page.wait_for_function(
        """() => [...document.querySelectorAll(".wb-canvas")]
            .every(canvas => !canvas.getAnimations({ subtree: true }).length)"""
    )


def words(markup):
    """The text of some HTML."""
    return " ".join(re.sub(r"<style>.*?</style>|<.*?>", " ", markup, flags=re.S).split())
