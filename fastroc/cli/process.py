"""How the command behaves as a process: its exit statuses and its standard streams."""

import contextlib
import errno
import io
import os
import signal
import sys
import traceback
from collections.abc import Iterable, Iterator
from typing import TextIO

import click

from fastroc.cli.signals import Stopped, unwinding_on_signals
from fastroc.errors import InputError, RequirementFailed

RULE_FAILED = 1
BAD_INPUT = 2
UNEXPECTED_FAILURE = 3
_SIGNALLED = 128  # plus the signal's number, as shells report it


class Program(click.Group):
    """The command's group of subcommands. It turns every exception into one message and an exit status.

    Python and Click both exit with 1 on errors, but here 1 means that a rule failed. So no error may reach either.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _reporting_failures():  # --help and --version are printed here
            _prepare_streams()
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _reporting_failures(), unwinding_on_signals():
            return super().invoke(ctx)


def emit(pieces: Iterable[str]) -> None:
    """Write to standard output. If the reader leaves, as `head` does, the command goes on to its files and rules."""
    try:
        for piece in pieces:
            click.echo(piece, nl=False, color=False if os.environ.get("NO_COLOR") else None)
    except OSError as error:
        if not isinstance(error, BrokenPipeError) and error.errno != errno.EINVAL:  # EINVAL: a closed pipe on Windows
            raise
        _discard(sys.stdout)


def notify(message: str) -> None:
    """Write to standard error, with any control codes from the data spelled out."""
    lines = message.split("\n")
    if not all(map(str.isprintable, lines)):
        from fastroc.report.wording import printable  # only if needed: after Ctrl-C, an import may fail

        lines = list(map(printable, lines))
    try:
        click.echo("\n".join(lines), err=True)
    except OSError:
        _discard(sys.stderr)


def _prepare_streams() -> None:
    """Cope with standard streams that are closed, which Python sets to None, or that cannot encode every letter."""
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (else `print` would put notices into the report)
    if sys.stdout is None:
        raise OSError(errno.EBADF, "Standard output is closed. To discard the report, redirect it to /dev/null.")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a class may have letters that the terminal lacks


@contextlib.contextmanager
def _reporting_failures() -> Iterator[None]:
    """A context that prints any exception as a message, and raises Click's `Exit` with the matching status."""
    try:
        yield
    except click.exceptions.Exit:  # after --help or --version
        raise
    except BaseException as error:
        status = _status(error)
        with contextlib.suppress(Exception):  # the status must be right even if no message can be given
            if isinstance(error, click.UsageError):
                error.show()
            else:
                notify(_message(error, status))
        for stream in filter(None, (sys.stdout, sys.stderr)):
            try:
                stream.flush()
            except (OSError, ValueError):
                _discard(stream)
        raise click.exceptions.Exit(status) from error


def _status(error: BaseException) -> int:
    if isinstance(error, RequirementFailed):
        return RULE_FAILED
    if isinstance(error, InputError | click.UsageError) or _is_about_a_file(error):
        return BAD_INPUT
    if isinstance(error, Stopped):
        return _SIGNALLED + error.signal
    if isinstance(error, KeyboardInterrupt):
        return _SIGNALLED + signal.SIGINT
    return UNEXPECTED_FAILURE


def _is_about_a_file(error: BaseException) -> bool:
    """Whether a file could not be read or written, as opposed to a lost connection or a closed stream."""
    if not isinstance(error, OSError) or isinstance(error, ConnectionError | TimeoutError):
        return False
    return error.errno not in (None, errno.EBADF, errno.ENOMEM)


def _message(error: BaseException, status: int) -> str:
    if status == RULE_FAILED:
        return str(error)
    if status > _SIGNALLED:
        return "Interrupted." if status == _SIGNALLED + signal.SIGINT else "Terminated."
    if isinstance(error, InputError):
        return f"Error: {error}"
    if isinstance(error, OSError) and error.errno is not None:
        return f"Error: {_cause(error)}"
    if isinstance(error, MemoryError):
        return "Error: out of memory. A lower --memory-limit moves work to the disk."
    if sys.flags.dev_mode:
        return "".join(traceback.format_exception(error))
    return f"Unexpected failure: {type(error).__name__}: {error}\nTo see where it arose, set PYTHONDEVMODE=1."


def _cause(error: OSError) -> str:
    cause = error.strerror or str(error)
    if error.errno == errno.ENOSPC and "full" not in cause:
        cause += " (the disk is full)"
    return cause if error.filename is None else f"{cause}: {error.filename}"


def _discard(stream: TextIO) -> None:
    """Point a broken stream at nothing, or Python would fail again as it flushes it on exit."""
    with contextlib.suppress(OSError, ValueError), open(os.devnull, "w") as nothing:
        os.dup2(nothing.fileno(), stream.fileno())
