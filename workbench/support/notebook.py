"""What is known of the IPython session that this runs in, if there is one."""

import sys
from typing import Any


def current_shell() -> Any:
    """IPython's shell, or None. A script does not pay for importing it."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def in_notebook() -> bool:
    return hasattr(current_shell(), "kernel")
