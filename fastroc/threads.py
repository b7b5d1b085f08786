"""The thread pool that runs kernels, and how rows are shared out to it.

Numba's own `parallel=True` aborts after a fork, or when two threads call it.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fastroc import containers

Item = TypeVar("Item")
Result = TypeVar("Result")

AHEAD = 3  # items in flight for each thread, so that none runs dry while the caller works on its own

_worker = threading.local()


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="fastroc")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container's CPU quota keeps only so many busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_cpu_quotas()])


@functools.cache
def _cpu_quotas() -> list[int]:
    return containers.cpu_quotas(Path("/"))


class _Task:
    """An item that whichever thread gets to it first works on."""

    __slots__ = ("error", "item", "pending", "result")

    def __init__(self, item: Any) -> None:
        self.item, self.pending = item, threading.Lock()
        self.result: Any = None
        self.error: BaseException | None = None
        self.pending.acquire()


def imap(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int = AHEAD
) -> Generator[Result, None, None]:
    """`map` on threads, in order, with few items in flight. A call from within `function` runs in place.

    The caller is one of the threads, which spares waking it for each result, and only it draws from `items`.
    """
    rest = iter(items)
    first = list(islice(rest, 2)) if threads > 1 and not hasattr(_worker, "abandoned") else []
    alone, rest = len(first) < 2, chain((first.pop(0) for _ in range(len(first))), rest)
    if alone:
        for item in rest:
            if getattr(_worker, "abandoned", None):
                raise CancelledError
            yield function(item)
        return
    tasks: deque[_Task] = deque()
    untaken: deque[_Task] = deque()
    helpers: list[Future[None]] = []
    abandoned: list[bool] = []  # after an error or Ctrl-C, long items stop at their next inner step

    errors: Any = np.geterr()

    @np.errstate(**errors)
    def work(once: bool) -> None:
        while not abandoned:
            try:
                task = untaken.popleft()
            except IndexError:
                return
            try:
                _worker.abandoned = abandoned
                task.result = function(task.item)
            except BaseException as error:
                task.error = error
                if once and not isinstance(error, Exception):
                    raise
            finally:
                del _worker.abandoned, task.item
                task.pending.release()
            if once:
                return

    try:
        while True:
            for item in islice(rest, ahead * threads + 1 - len(tasks)):
                tasks.append(_Task(item))
                untaken.append(tasks[-1])
                helpers = [helper for helper in helpers if not helper.done()]
                if len(helpers) < threads - 1:
                    helpers.append(_pool(threads - 1).submit(work, False))
            if not tasks:
                return
            if tasks[0].pending.acquire(blocking=not untaken):
                if tasks[0].error:
                    raise tasks[0].error
                yield tasks.popleft().result
            else:
                work(True)
    finally:
        abandoned.append(True)
        for helper in helpers:
            if not helper.cancel():
                helper.exception()


def each(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """The results of `imap`, as a list."""
    if threads == 1 and not hasattr(_worker, "abandoned"):
        return list(map(function, items))
    return list(imap(function, items, threads))


def stretches(rows: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `rows`."""
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def runs_of(items: Sequence[Item], sizes: Sequence[int], least: int) -> list[list[Item]]:
    """Consecutive items joined until their sizes add up to `least`."""
    runs: list[list[Item]] = []
    total = least
    for item, size in zip(items, sizes, strict=True):
        if total >= least:
            runs.append([])
            total = 0
        runs[-1].append(item)
        total += size
    return runs


def totals(rows: Iterable[Sequence[Any]]) -> list[Any]:
    """The sum of each column of partial results, added in order."""
    return list(functools.reduce(lambda left, right: list(map(np.add, left, right)), rows))


def joined(arrays: Sequence[Any]) -> np.ndarray:
    """The arrays end to end along their last axis; a lone one is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)


def even_share(rows: int, most: int) -> int:
    """The size, up to `most`, of an even number of equal parts, so that no thread is left waiting for a last one."""
    return rows // (2 * (rows // (2 * most) + 1)) + 1


def batch_rows(rows: int) -> int:
    """How many rows to handle at once: enough pieces for the threads, each worth a call from Python."""
    return max(even_share(rows, 2**19 if rows < 2**22 else 2**20), 2**16)
