"""The backend that keeps what does not fit in memory in a private temporary folder."""

import contextlib
import itertools
import os
import pickle
import shutil
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from fastroc.engine import memory, progress
from fastroc.engine.backend import Reference, Result
from fastroc.threads import imap


class _File:
    """A file that its `Spill` removes once nothing refers to this object."""

    def __init__(self, path: str) -> None:
        self.path = path


@dataclass(frozen=True)
class _SpilledValue:
    """A reference to a value whose arrays lie in a file, from `offset` on, with these `sizes` in bytes.

    The rest of the value stays in memory as a pickle. Only raw array data is read from disk, so a tampered file cannot
    run code.
    """

    file: _File
    pickled: bytes
    offset: int
    sizes: tuple[int, ...]

    def read(self) -> object:
        buffers = [np.empty(size, np.uint8) for size in self.sizes]
        with open(self.file.path, "rb") as file:
            file.seek(self.offset)
            if any(file.readinto(buffer.data) != len(buffer) for buffer in buffers):
                raise OSError(f"The temporary file {self.file.path} was cut short while it was in use.")
        return pickle.loads(self.pickled, buffers=buffers)


class Spill:
    """A `Backend` that runs tasks on `threads` threads and stores values in files.

    A file is removed soon after the last reference to its values is gone, and the whole folder when `cleanup` closes.
    """

    def __init__(self, cleanup: contextlib.ExitStack, threads: int) -> None:
        self.threads, self._names = threads, itertools.count()
        self._paths: dict[weakref.ref[_File], str] = {}
        self._unused: deque[weakref.ref[_File]] = deque()
        self._folder = tempfile.mkdtemp(prefix="fastroc-")
        for _ in range(2):  # if Ctrl-C cuts the first removal short, the second finishes it
            cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)

    def _new_file(self) -> _File:
        file = _File(os.path.join(self._folder, f"{os.getpid()}-{next(self._names)}"))
        # Python drops an exception that is raised in a finalizer, so a signal handled in `__del__` would be lost.
        # No signal is handled within `deque.append`, which runs no Python code.
        self._paths[weakref.ref(file, self._unused.append)] = file.path
        return file

    def remove_unused_files(self) -> None:
        with contextlib.suppress(IndexError):  # none is left; other threads take from the same queue
            while True:
                path = self._paths.pop(self._unused.popleft())
                if os.path.basename(path).startswith(f"{os.getpid()}-"):  # a fork leaves its parent's files alone
                    with contextlib.suppress(OSError):
                        os.remove(path)

    def store(self, values: Sequence[object]) -> list[Reference]:
        """Write the values to one new file, and return a reference to each."""
        self.remove_unused_files()
        handle, stored = self._new_file(), []
        try:
            with open(handle.path, "xb") as file:
                for value in values:
                    buffers: list[pickle.PickleBuffer] = []
                    pickled, offset = pickle.dumps(value, 5, buffer_callback=buffers.append), file.tell()
                    sizes = tuple(file.write(buffer.raw()) for buffer in buffers)
                    stored.append(_SpilledValue(handle, pickled, offset, sizes))
        except OSError as error:
            advice = "Free some disk space, set TMPDIR to a larger disk, or raise memory_limit."
            folder = os.path.dirname(self._folder)
            raise OSError(error.errno, f"Cannot spill rows to {folder}: {error.strerror}. {advice}") from error
        return cast(list[Reference], stored)

    def gather(self, function: Callable[..., Result], calls: Sequence[tuple], rows: Sequence[int]) -> Iterator[Result]:
        def run(call: tuple) -> Result:
            result = function(*map(resolved, call))
            memory.release_unused()
            return result

        with contextlib.closing(imap(run, calls, self.threads, ahead=1)) as results:
            for result, done in zip(results, rows, strict=True):
                self.remove_unused_files()
                progress.advance(done)
                yield result

    def store_parts(
        self, function: Callable[..., tuple[Result, Sequence]], calls: Sequence[tuple], rows: Sequence[int], parts: int
    ) -> Iterator[tuple[Result, list[Reference]]]:
        def run(*arguments: object) -> tuple[Result, list[Reference]]:
            result, large = function(*arguments)
            return result, self.store(large)

        return self.gather(run, calls, rows)


def resolved(argument: object) -> object:
    """A task's argument with each reference, also within nested lists, replaced by the value that it stands for."""
    if isinstance(argument, list):
        return [resolved(item) for item in argument]
    return argument.read() if isinstance(argument, _SpilledValue) else argument
