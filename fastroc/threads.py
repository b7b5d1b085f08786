"""The thread pool that runs kernels. Numba's own `parallel=True` aborts after a fork or when two threads call it."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_PREFIX = "fastroc-pool"


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix=_PREFIX)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def imap(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`map` on the pool, in order, with few items in flight. A lone item, or a call from the pool, runs in place."""
    rest = iter(items)
    first = list(islice(rest, 2))
    if threads == 1 or len(first) < 2 or threading.current_thread().name.startswith(_PREFIX):
        yield from map(function, chain(first, rest))
        return
    running: deque[Future[Result]] = deque()
    try:
        for item in chain((first.pop(0) for _ in range(2)), rest):
            running.append(_pool(threads).submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        wait([future for future in running if not future.cancel()])


def each(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """The results of `imap`, as a list."""
    return list(imap(function, items, threads))


def stretches(rows: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `rows`."""
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
