"""The entry point of `Profile.show`."""

from workbench.widgets.view import show as ProfileView

__all__ = ["ProfileView"]
