"""The process that runs Graphviz. It is started as a script, and imports nothing of ours.

Graphviz holds the GIL and cannot be interrupted, so only a process of its own can be stopped.
"""

import faulthandler
import os
import pickle
import sys


def serve() -> None:
    """Answer each (DOT, format, seconds) on stdin with the output, or with an error's text."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever Graphviz prints must not get among the replies.
    import pygraphviz

    while True:
        try:
            source, format, seconds = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        # This watchdog needs no GIL, and also works after the parent has died.
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            reply = pygraphviz.AGraph(string=source).draw(format=format, prog="dot")
        except Exception as error:
            reply = str(error)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
