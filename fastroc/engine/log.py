"""A log that can be passed over many times: in memory, or a load at a time from disk or on a cluster."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastroc.engine import batches, progress
from fastroc.engine.buckets import Backend, BucketedRanking, Ranker, gathered
from fastroc.engine.ranking import Ranking
from fastroc.errors import InputError
from fastroc.inputs.batch import Batch
from fastroc.kernels.keys import Order
from fastroc.threads import each, runs_of

Pass = Callable[..., Any]  # takes a load's batches, the threads that it may use, and the load's own arguments
TASK_ROWS = 4_000_000  # where memory allows: enough to dwarf a task's overhead, and its arrays are still reused
LEAST_TASK_ROWS = 2**16
MOST_TASKS = 128  # where memory allows. Every load sends a part to every bucket, so the parts grow as its square


@dataclass
class MemoryLog:
    """A log that is one load. Its rankings' row values are plain arrays."""

    parts: list[Batch]
    threads: int

    @property
    def sizes(self) -> list[int]:
        """The rows of each load."""
        return [sum(map(batches.size, self.parts))]

    def map(
        self, text: str, function: Pass, *each_load: Sequence[Any], values: Sequence[Any] | None = None
    ) -> Iterator[Any]:
        """What `function` makes of each load. Results of `per_row` in `values` reach it last, as arrays."""
        progress.stage(text, self.sizes[0])
        yield function(self.parts, self.threads, *(own[0] for own in each_load), *([] if values is None else [values]))

    def changed(self, function: Pass, *each_load: Sequence[Any]) -> "MemoryLog":
        """The log whose batches `function` returns."""
        return MemoryLog(function(self.parts, self.threads, *(own[0] for own in each_load)), self.threads)

    def rankings_at_once(self, count: int) -> int:
        """How many of `count` rankings to make side by side. A short one spends much of its time on one thread."""
        return self.threads if count >= 2 * self.threads and self.sizes[0] * self.threads <= 2 * TASK_ROWS else 1

    def rank(self, ranker: Ranker, order: Order, groups: int, traced: bool, squares: bool) -> Ranking:
        progress.stage("Ranking")
        pieces = each(ranker, self.parts, self.threads) if ranker.works else list(map(ranker, self.parts))
        return Ranking(pieces, order, groups=groups, traced=traced, squares=squares, threads=self.threads)


class Kept(NamedTuple):
    """Batches that are out of memory."""

    read: Callable[[], list[Batch]]
    rows: int
    cost: int  # the bytes that working on them takes
    sample: list[tuple[Batch, int]]  # a few rows of each, and how many rows those stand for


@dataclass(frozen=True)
class Load:
    """As many batches as one task works on."""

    readers: tuple[Callable[[], list[Batch]], ...]
    rows: int
    changes: tuple[tuple[Any, ...], ...] = ()  # its own arguments for each change to the log

    def __call__(self, *changes: Pass) -> list[Batch]:
        parts = list(itertools.chain.from_iterable(each(lambda read: read(), self.readers, 1)))
        if sum(map(batches.size, parts)) != self.rows:
            raise InputError("A file changed while it was being evaluated. Try again once it is complete.")
        for change, arguments in zip(changes, self.changes, strict=True):
            parts = change(parts, 1, *arguments)
        return parts


@dataclass
class StoredLog:
    """A log of many loads, with the methods of `MemoryLog`. A backend runs one task, on one thread, for each."""

    backend: Backend
    loads: list[Load]
    sample: list[Batch]
    represented: list[int]  # the rows that each batch of the sample stands for
    task_rows: int
    changes: tuple[Pass, ...] = ()  # shared by all tasks, and so kept apart from each load's arguments

    @staticmethod
    def of(kept: Sequence[Kept], backend: Backend, task_rows: int) -> "StoredLog":
        runs = runs_of(kept, [part.rows for part in kept], max(task_rows - max(part.rows for part in kept), 0) + 1)
        loads = [Load(tuple(part.read for part in run), sum(part.rows for part in run)) for run in runs]
        sample, represented = zip(*(pair for part in kept for pair in part.sample), strict=True)
        return StoredLog(backend, loads, list(sample), list(represented), task_rows)

    @property
    def sizes(self) -> list[int]:
        return [load.rows for load in self.loads]

    def map(
        self, text: str, function: Pass, *each_load: Sequence[Any], values: Sequence[Any] | None = None
    ) -> Iterator[Any]:
        progress.stage(text, sum(self.sizes))
        calls = [
            (load, values if values is None else [found[index] for found in values], *(own[index] for own in each_load))
            for index, load in enumerate(self.loads)
        ]
        return self.backend.gather(partial(_run, function, self.changes), calls, self.sizes)

    def changed(self, function: Pass, *each_load: Sequence[Any]) -> "StoredLog":
        arguments = [tuple(own[index] for own in each_load) for index in range(len(self.loads))]
        loads = [replace(load, changes=(*load.changes, own)) for load, own in zip(self.loads, arguments, strict=True)]
        sample = function(self.sample, 1, *arguments[0])
        return replace(self, loads=loads, sample=sample, changes=(*self.changes, function))

    def rankings_at_once(self, count: int) -> int:
        return 1

    def rank(self, ranker: Ranker, order: Order, groups: int, traced: bool, squares: bool) -> BucketedRanking:
        ranking = BucketedRanking(self.backend, order, groups, traced, squares)
        ranking.plan(list(map(ranker, self.sample)), np.array(self.represented) * ranker.repeats, self.task_rows)
        ranking.fill(partial(_scored, ranker, self.changes), self.loads, self.sizes)
        return ranking


Log = MemoryLog | StoredLog


def task_rows(kept: Sequence[Kept], room: int, usual: int = TASK_ROWS) -> int:
    """The rows of a task that may use `room` bytes."""
    rows = sum(part.rows for part in kept)
    fitting = room * rows // sum(part.cost for part in kept)
    return max(min(fitting, max(usual, rows // MOST_TASKS), 2**29), LEAST_TASK_ROWS)


def _run(function: Pass, changes: tuple[Pass, ...], load: Load, values: list[Any] | None, *arguments: Any) -> Any:
    return function(load(*changes), 1, *arguments, *([] if values is None else [[gathered(*own) for own in values]]))


def _scored(ranker: Ranker, changes: tuple[Pass, ...], load: Load) -> list[Any]:
    return list(map(ranker, load(*changes)))
