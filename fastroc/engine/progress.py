"""A progress bar for jobs that pass a second, and a notice while kernels compile. Neither goes to standard output."""

import contextlib
import functools
import html
import math
import sys
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar

from fastroc.kernels.compiler import on_compile

PATIENCE = 1.0  # seconds before a bar is shown
REDRAW = 0.2  # seconds between updates in a notebook. Jupyter stops passing on output that comes too fast


class _TerminalBar:
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        rows = progress.TextColumn("{task.completed:,.0f} rows")
        columns = ("{task.description}", progress.BarColumn(), rows, progress.TimeRemainingColumn())
        console = Console(stderr=True)
        self._bar = progress.Progress(*columns, console=console, transient=console.is_terminal, redirect_stdout=False)

    def begin(self, text: str, done: int, total: int | None) -> None:
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        self._task = self._bar.add_task(text, total=total, completed=done)
        self._bar.start()

    def update(self, done: int) -> None:
        self._bar.update(self._task, completed=done)

    def close(self) -> None:
        self._bar.stop()


class _NotebookBar:
    """An HTML `<progress>` bar. Rich's bar needs ipywidgets, and stays in the notebook when the job is done."""

    def __init__(self) -> None:
        from IPython.display import display

        self._output = display({"text/plain": ""}, raw=True, display_id=True)

    def begin(self, text: str, done: int, total: int | None) -> None:
        self._text, self._total, self._drawn_at = text, total, -math.inf
        self.update(done)

    def update(self, done: int) -> None:
        if time.monotonic() - self._drawn_at >= REDRAW:
            self._drawn_at = time.monotonic()
            share = f' value="{done}" max="{self._total}"' if self._total else ""
            line = f"{self._text}: {done:,} rows"
            forms = {"text/plain": line, "text/html": f"<progress{share}></progress> {html.escape(line)}"}
            self._output.update(forms, raw=True)

    def close(self) -> None:
        self._output.update({"text/plain": ""}, raw=True)


class _Progress:
    """Tracks the current pass from the start of a job, so that a bar which appears later shows the right count."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.text, self.done = "Starting", 0
        self.total: int | None = None
        self.display: _TerminalBar | _NotebookBar | None = None

    def show(self) -> None:
        display = _NotebookBar() if _in_notebook() else _TerminalBar()
        with self.lock:
            self.display = display
            display.begin(self.text, self.done, self.total)

    def stage(self, text: str, total: int | None) -> None:
        with self.lock:
            self.text, self.total, self.done = text, total, 0
            if self.display:
                self.display.begin(text, 0, total)

    def advance(self, rows: int) -> None:
        with self.lock:
            self.done += rows
            if self.display:
                self.display.update(self.done)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and getattr(ipython.get_ipython(), "kernel", None) is not None


_current: ContextVar[_Progress | None] = ContextVar("progress", default=None)


def stage(text: str, rows: int | None = None) -> None:
    """Begin a pass named `text`, over `rows` rows if that is known."""
    if bar := _current.get():
        bar.stage(text, rows)


def advance(rows: int) -> None:
    """Count rows of the current pass as done. It has an effect only on the thread that called `showing`."""
    if bar := _current.get():
        bar.advance(rows)


@functools.cache
def _say_compiling() -> None:
    print("fastroc is compiling kernels for this kind of job. That takes some seconds, once.", file=sys.stderr)


def compile_notice() -> contextlib.AbstractContextManager[None]:
    """A context in which the process's first compilation of a kernel is announced on standard error."""
    return on_compile(_say_compiling)


@contextlib.contextmanager
def showing(wanted: bool | None) -> Iterator[None]:
    """A context in which progress is shown if `wanted`. None means on a terminal or in a notebook."""
    if wanted is None:
        wanted = _in_notebook() or bool(sys.stderr and sys.stderr.isatty())
    if not wanted:
        yield
        return
    bar = _Progress()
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
            bar.display.close()
