"""How the command behaves as a process: its exit statuses, its signals and its standard streams."""

import contextlib
import errno
import io
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import click

from fastroc.errors import InputError, RequirementFailed

RULE_FAILED = 1
BAD_INPUT = 2
_SIGNALLED = 128  # plus the signal's number, as shells report it


class _Terminated(BaseException):
    """Unwinds the stack on SIGTERM, so that temporary files are removed."""


class Program(click.Group):
    """A group whose commands end with one message and a status, where a library call would raise."""

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")  # a class may have letters that the terminal lacks
        try:
            with _unwinding_on_termination():
                return super().invoke(ctx)
        except RequirementFailed as error:
            status, message = RULE_FAILED, str(error)
        except InputError as error:
            status, message = BAD_INPUT, f"Error: {error}"
        except OSError as error:
            status, message = BAD_INPUT, f"Error: {_cause(error)}"
        except MemoryError:
            status, message = BAD_INPUT, "Error: out of memory. A lower --memory-limit moves work to the disk."
        except KeyboardInterrupt:
            status, message = _SIGNALLED + signal.SIGINT, "Interrupted."
        except _Terminated:
            status, message = _SIGNALLED + signal.SIGTERM, "Terminated."
        notify(message)
        ctx.exit(status)


def emit(pieces: Iterable[str]) -> None:
    """Write to standard output. If the reader leaves, as `head` does, the command goes on to its files and rules."""
    try:
        for piece in pieces:
            click.echo(piece, nl=False, color=False if os.environ.get("NO_COLOR") else None)
    except OSError as error:
        _discard(sys.stdout)
        if error.errno != errno.EPIPE:
            raise


def notify(message: str) -> None:
    """Write to standard error, with any control codes from the data spelled out."""
    lines = message.split("\n")
    if not all(map(str.isprintable, lines)):
        from fastroc.report.wording import printable  # only now: Ctrl-C may have cut an import short

        lines = list(map(printable, lines))
    try:
        click.echo("\n".join(lines), err=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: Any) -> None:
    """Point a broken stream at nothing, or Python would fail again as it flushes it on exit."""
    with contextlib.suppress(OSError), open(os.devnull, "w") as nothing:
        os.dup2(nothing.fileno(), stream.fileno())


def _cause(error: OSError) -> str:
    cause = error.strerror or str(error)
    if error.errno == errno.ENOSPC and "full" not in cause:
        cause += " (the disk is full)"
    return cause if error.filename is None else f"{cause}: {error.filename}"


@contextlib.contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    def unwind(*_: Any) -> None:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
