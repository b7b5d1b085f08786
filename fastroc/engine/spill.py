"""The backend that keeps what does not fit in memory in a private temporary folder."""

import contextlib
import itertools
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastroc.engine import progress
from fastroc.threads import imap


class _File:
    """A file that is removed as soon as nothing refers to it."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __del__(self) -> None:
        with contextlib.suppress(OSError):
            os.remove(self.path)


@dataclass(frozen=True)
class Stored:
    """A value whose arrays lie in a file. Its outline never leaves this process, so nothing read is unpickled."""

    file: _File
    outline: bytes
    offset: int
    sizes: tuple[int, ...]

    def __call__(self) -> Any:
        buffers = [np.empty(size, np.uint8) for size in self.sizes]
        with open(self.file.path, "rb") as file:
            file.seek(self.offset)
            if any(file.readinto(buffer.data) != len(buffer) for buffer in buffers):
                raise OSError(f"The temporary file {self.file.path} was cut short while it was in use.")
        return pickle.loads(self.outline, buffers=buffers)


class Spill:
    """Runs tasks on `threads` threads. Its folder is removed when `cleanup` closes."""

    def __init__(self, cleanup: contextlib.ExitStack, threads: int) -> None:
        self.threads, self._names = threads, itertools.count()
        self._folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fastroc-"))

    def store(self, values: Sequence[Any]) -> list[Stored]:
        """Write the values to one new file."""
        handle, stored = _File(os.path.join(self._folder, str(next(self._names)))), []
        try:
            with open(handle.path, "xb") as file:
                for value in values:
                    buffers: list[pickle.PickleBuffer] = []
                    outline, offset = pickle.dumps(value, 5, buffer_callback=buffers.append), file.tell()
                    stored.append(Stored(handle, outline, offset, tuple(file.write(own.raw()) for own in buffers)))
        except OSError as error:
            advice = "Free some disk space, set TMPDIR to a larger disk, or raise memory_limit."
            folder = os.path.dirname(self._folder)
            raise OSError(error.errno, f"Cannot spill rows to {folder}: {error.strerror}. {advice}") from error
        return stored

    def gather(self, function: Callable[..., Any], calls: Sequence[tuple], rows: Sequence[int]) -> Iterator[Any]:
        with contextlib.closing(
            imap(lambda call: function(*map(_read, call)), calls, self.threads, ahead=1)
        ) as results:
            for result, done in zip(results, rows, strict=True):
                progress.advance(done)
                yield result

    def deal(
        self, function: Callable[..., tuple[Any, list[Any]]], calls: Sequence[tuple], rows: Sequence[int], hands: int
    ) -> tuple[list[Any], list[list[Any]]]:
        def run(*arguments: Any) -> tuple[Any, list[Stored]]:
            result, parts = function(*arguments)
            return result, self.store(parts)

        found = list(self.gather(run, calls, rows))
        return [result for result, _ in found], [parts for _, parts in found]


def _read(argument: Any) -> Any:
    if isinstance(argument, list):
        return [_read(item) for item in argument]
    return argument() if isinstance(argument, Stored) else argument
