"""The `drumbeat` command."""

from drumbeat.cli.main import main

__all__ = ["main"]
