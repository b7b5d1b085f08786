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
from typing import Any, Generic, TypeVar

import numpy as np

from fastroc import containers

Item = TypeVar("Item")
Result = TypeVar("Result")

AHEAD = 3  # items queued for each thread, so that none runs out of work while the caller is busy with an item itself

_worker = threading.local()  # has a `queue` while the thread works on an item of a parallel `imap`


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


class _Task(Generic[Item, Result]):
    """One item of an `imap`, and then its result or its error. `pending` is locked until it has one of those."""

    __slots__ = ("error", "item", "pending", "result")
    result: Result

    def __init__(self, item: Item) -> None:
        self.item, self.pending = item, threading.Lock()
        self.error: BaseException | None = None
        self.pending.acquire()


class _Queue(Generic[Item, Result]):
    """The tasks of one `imap` that no thread has taken yet."""

    def __init__(self, function: Callable[[Item], Result]) -> None:
        self.function = function
        self.tasks: deque[_Task[Item, Result]] = deque()
        self.abandoned = False  # set when the `imap` ends. A running task then stops at its next inner `imap` item

    def run_next(self, *, by_caller: bool) -> bool:
        """Run the next task, if there is one, and say whether there was."""
        try:
            task = self.tasks.popleft()
        except IndexError:
            return False
        try:
            _worker.queue = self
            task.result = self.function(task.item)
        except BaseException as error:
            task.error = error
            if by_caller and not isinstance(error, Exception):  # Ctrl-C must not wait for the earlier results
                raise
        finally:
            del _worker.queue, task.item
            task.pending.release()
        return True


def imap(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int = AHEAD
) -> Generator[Result, None, None]:
    """Like `map`, on up to `threads` threads. Results come in order, and `ahead` items are queued for each thread.

    The caller is one of the threads, which saves waking it for each result, and only it draws from `items`. A call
    from within a parallel `imap` runs serially. There it raises `CancelledError` once the outer call has ended, as
    after an error or Ctrl-C, so that a long item need not be finished.
    """
    remaining = iter(items)
    peeked = list(islice(remaining, 2)) if threads > 1 and not hasattr(_worker, "queue") else []
    is_serial = len(peeked) < 2
    # Popping the peeked items lets go of them, and they may be large.
    remaining = chain((peeked.pop(0) for _ in range(len(peeked))), remaining)
    if is_serial:
        for item in remaining:
            if hasattr(_worker, "queue") and _worker.queue.abandoned:
                raise CancelledError
            yield function(item)
        return

    queue = _Queue(function)
    in_flight: deque[_Task[Item, Result]] = deque()  # the tasks whose results have not been yielded, in order
    workers: list[Future[None]] = []

    @np.errstate(**np.geterr())  # a pool's thread does not inherit the caller's settings
    def work() -> None:
        while not queue.abandoned and queue.run_next(by_caller=False):
            pass

    try:
        while True:
            for item in islice(remaining, ahead * threads + 1 - len(in_flight)):
                in_flight.append(_Task(item))
                queue.tasks.append(in_flight[-1])
                workers = [worker for worker in workers if not worker.done()]
                if len(workers) < threads - 1:
                    workers.append(_pool(threads - 1).submit(work))
            if not in_flight:
                return
            # Wait for the next result only if there is no task to work on meanwhile.
            if in_flight[0].pending.acquire(blocking=not queue.tasks):
                if in_flight[0].error:
                    raise in_flight[0].error
                yield in_flight.popleft().result
            else:
                queue.run_next(by_caller=True)
    finally:
        queue.abandoned = True
        for worker in workers:
            if not worker.cancel():
                worker.exception()  # waits until it has finished


def each(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """The results of `imap`, as a list."""
    if threads == 1 and not hasattr(_worker, "queue"):
        return list(map(function, items))
    return list(imap(function, items, threads))


def stretches(rows: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `rows`."""
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def runs_of(items: Sequence[Item], sizes: Sequence[int], least: int) -> list[list[Item]]:
    """Cut the items into runs of consecutive ones. A run ends once its `sizes` add up to `least` or more."""
    runs: list[list[Item]] = []
    total = least
    for item, size in zip(items, sizes, strict=True):
        if total >= least:
            runs.append([])
            total = 0
        runs[-1].append(item)
        total += size
    return runs


def joined(arrays: Sequence[Any]) -> np.ndarray:
    """The arrays end to end along their last axis; a lone one is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)


def even_share(rows: int, most: int) -> int:
    """The size of each part, if `rows` are cut into an even number of equal parts of up to `most` rows.

    With an odd number, one of two threads would be idle while the other works on the last part.
    """
    return rows // (2 * (rows // (2 * most) + 1)) + 1


def batch_rows(rows: int) -> int:
    """The rows of a batch in a log of `rows` rows: enough batches for the threads, each worth a call from Python."""
    return max(even_share(rows, 2**19 if rows < 2**22 else 2**20), 2**16)
