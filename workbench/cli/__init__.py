"""The `workbench` command: arguments become one call on a `Model`, whose result is printed."""

from workbench.cli.commands import main
