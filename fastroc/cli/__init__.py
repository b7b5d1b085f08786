"""The `fastroc` command. Each subcommand imports the library only when it runs, so that `--help` is instant."""

from fastroc.cli.commands import main

__all__ = ["main"]
