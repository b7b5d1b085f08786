"""A progress bar for jobs that pass a second, and a notice while kernels compile. Both go to standard error."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from fastroc.kernels.compiler import on_compile

PATIENCE = 1.0  # seconds


class _Bar:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.text, self.done = "Starting", 0
        self.total: int | None = None
        self.display: Any = None

    def show(self) -> None:
        from rich import progress
        from rich.console import Console

        rows = progress.TextColumn("{task.completed:,.0f} rows")
        columns = ("{task.description}", progress.BarColumn(), rows, progress.TimeRemainingColumn())
        console = Console(stderr=True)
        display = progress.Progress(*columns, console=console, transient=console.is_terminal, redirect_stdout=False)
        with self.lock:
            self.display = display
            self.task = display.add_task(self.text, total=self.total, completed=self.done)
            display.start()

    def stage(self, text: str, total: int | None) -> None:
        with self.lock:
            self.text, self.total, self.done = text, total, 0
            if self.display:
                self.display.remove_task(self.task)
                self.task = self.display.add_task(text, total=total)

    def advance(self, rows: int) -> None:
        with self.lock:
            self.done += rows
            if self.display:
                self.display.update(self.task, completed=self.done)


_current: ContextVar[_Bar | None] = ContextVar("progress", default=None)


def stage(text: str, rows: int | None = None) -> None:
    """Begin a pass over this many rows."""
    if bar := _current.get():
        bar.stage(text, rows)


def advance(rows: int) -> None:
    """Count rows as done. Only the thread that called `showing` is heard."""
    if bar := _current.get():
        bar.advance(rows)


@functools.cache
def _say_compiling() -> None:
    print("fastroc is compiling kernels for this kind of job. That takes some seconds, once.", file=sys.stderr)


def compile_notice() -> contextlib.AbstractContextManager[None]:
    """Within this, the first compilation of the process is announced."""
    return on_compile(_say_compiling)


@contextlib.contextmanager
def showing(wanted: bool | None) -> Iterator[None]:
    """Show progress within this, if it is wanted or, by default, on a terminal or in a notebook."""
    if wanted is None:
        wanted = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    if not wanted:
        yield
        return
    bar = _Bar()
    timer, token = threading.Timer(PATIENCE, bar.show), _current.set(bar)
    timer.start()
    try:
        with compile_notice():
            yield
    finally:
        _current.reset(token)
        timer.cancel()
        timer.join()
        if bar.display:
            bar.display.stop()
