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
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="fastroc")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def imap(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Generator[Result, None, None]:
    """`map` on the pool, in order, with few items in flight. A lone item, or a call from the pool, runs in place."""
    rest = iter(items)
    first = list(islice(rest, 2)) if threads > 1 and not hasattr(_worker, "abandoned") else []
    if len(first) < 2:
        for item in chain(first, rest):
            if getattr(_worker, "abandoned", None):
                raise CancelledError
            yield function(item)
        return
    running: deque[Future[Result]] = deque()
    abandoned: list[bool] = []

    def run(item: Item) -> Result:
        _worker.abandoned = abandoned
        return function(item)

    try:
        for item in chain((first.pop(0) for _ in range(2)), rest):
            running.append(_pool(threads).submit(run, item))
            if len(running) > 2 * threads:
                yield running[0].result()
                running.popleft()
        while running:
            yield running[0].result()
            running.popleft()
    finally:
        abandoned.append(True)  # after an error or Ctrl-C, long items stop at their next inner step
        _join(reversed(running))


def each(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """As `imap`, for items that can all be held. Threads take the next item themselves, and the caller is one."""
    waiting = list(items)
    if min(threads, len(waiting)) < 2 or hasattr(_worker, "abandoned"):
        return list(imap(function, waiting, 1))
    results: list[Any] = [None] * len(waiting)
    queue = enumerate(waiting)
    abandoned: list[bool] = []
    errors: dict[int, Exception] = {}

    def work() -> None:
        _worker.abandoned = abandoned
        for index, item in queue:
            try:
                results[index] = function(item)
            except Exception as error:
                errors[index] = error
            if errors or abandoned:
                return

    helpers = [_pool(threads).submit(work) for _ in range(min(threads, len(waiting)) - 1)]
    try:
        work()
        _join(helpers)
    except BaseException:
        abandoned.append(True)
        _join(helpers)
        raise
    finally:
        del _worker.abandoned
    if errors:
        raise errors[min(errors)]
    return results


def _join(futures: Iterable[Future[Any]]) -> None:
    for future in futures:
        if not future.cancel():
            future.exception()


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


def batch_rows(rows: int) -> int:
    """How many rows to handle at once: enough pieces for the threads, each worth a call from Python."""
    return min(max(rows // 8 + 1, min(rows // 2 + 1, 2**18), 2**16), 2**20)
