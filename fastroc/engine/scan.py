"""The first pass over a source: survey each batch, and keep it, within the memory limit, if the job needs it again."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from fastroc.engine import batches, progress
from fastroc.engine.dropped import Dropped
from fastroc.engine.log import LEAST_TASK_ROWS, Kept, Log, MemoryLog, StoredLog, task_rows
from fastroc.engine.ranges import scattered
from fastroc.engine.ranking import MOST_ROWS
from fastroc.engine.spill import Spill
from fastroc.engine.survey import Survey, Surveys
from fastroc.inputs.batch import Batch, Loader, Piece
from fastroc.threads import AHEAD, batch_rows, imap, runs_of

UNKNOWN_ROWS = 2**22  # assumed of a piece that cannot tell before it is read
BATCHES_IN_LIMIT = 4  # a few are in flight at once
COLUMN_BYTES = 48  # of a row while it is read, as a guess
CLUSTER_TASK_ROWS = 14_000_000  # each part that passes between tasks costs the scheduler a millisecond
SCAN_TASKS = 4  # for each thread of a cluster

Result = TypeVar("Result")


class Job(Protocol):
    """What the first pass must know of the work to come."""

    @property
    def keeps_rows(self) -> bool: ...

    def load(self, loader: Callable[[], Batch]) -> Batch:
        """The rows of a batch that count."""

    def survey(self, batch: Batch) -> Survey | Dropped:
        """The batch's survey or, if it is empty, its dropped rows."""

    def cost(self, batch: Batch) -> int:
        """The bytes that the batch and the work on it take."""

    def row_cost(self) -> int:
        """The bytes of the work on one row, as far as is known before any is read."""


@dataclass(frozen=True)
class Budget:
    """The memory that a job may use, and what follows from it. Nothing that shapes a sum depends on the threads."""

    limit: int
    rows: int  # of the log, in part a guess
    known: int = 0  # the rows that it surely has
    row_cost: int = 0

    @staticmethod
    def of(job: Job, limit: int, pieces: Sequence[Piece]) -> "Budget":
        known = sum(piece.rows or 0 for piece in pieces)
        return Budget(limit, known + UNKNOWN_ROWS * sum(piece.rows is None for piece in pieces), known, job.row_cost())

    @property
    def batch_rows(self) -> int:
        return min(
            batch_rows(self.rows),
            max(self.limit // (BATCHES_IN_LIMIT * (COLUMN_BYTES + self.row_cost)), LEAST_TASK_ROWS),
        )

    def kept(self, job: Job, read: Callable[[], list[Batch]], parts: Sequence[Batch]) -> Kept:
        """Batches that `read` gives again, with a sample that has some hundreds of rows for each bucket."""
        stride = max(min(max(self.limit >> 15, 64), 2048), self.rows >> 22)
        sizes = list(map(batches.size, parts))
        sample = [(batches.take(part, scattered(n, n // stride + 1)), n) for part, n in zip(parts, sizes, strict=True)]
        return Kept(read, sum(sizes), sum(map(job.cost, parts)), sample)


class Keeper:
    """Holds batches while they fit the limit. Past it, each is read again from its source, or else spilled."""

    def __init__(self, job: Job, budget: Budget, threads: int, cleanup: contextlib.ExitStack) -> None:
        self._job, self._budget, self._threads, self._cleanup = job, budget, threads, cleanup
        self._held: list[tuple[Batch, Callable[[], Batch] | None]] = []
        self._kept: list[Kept] = []
        self._spill: Spill | None = None
        self._cost = self._rows = 0

    def add(self, batch: Batch, loader: Callable[[], Batch] | None) -> None:
        """Keep a batch, which `loader`, if there is one, gives again."""
        self._held.append((batch, loader))
        self._cost, self._rows = self._cost + self._job.cost(batch), self._rows + batches.size(batch)
        rows = max(self._rows, self._budget.known)
        if self._spill or self._cost * rows > self._budget.limit * self._rows or rows > MOST_ROWS:
            self._spill = self._spill or Spill(self._cleanup, self._threads)
            while self._held:
                held, again = self._held.pop(0)
                read = partial(_reload, self._job, again) if again else self._spill.store([[held]])[0]
                self._kept.append(self._budget.kept(self._job, read, [held]))

    def log(self) -> Log:
        if self._spill is None:
            return MemoryLog([batch for batch, _ in self._held], self._threads)
        rows = task_rows(self._kept, self._budget.limit // 2)
        self._spill.threads = min(self._threads, max(self._budget.limit * self._rows // (self._cost * rows), 2))
        return StoredLog.of(self._kept, self._spill, rows)


def scan(
    job: Job, pieces: Sequence[Piece], limit: int, threads: int, cleanup: contextlib.ExitStack
) -> tuple[Surveys, Callable[[], Log]]:
    """Read the pieces here, on threads. Returns their surveys, and a way to get the log if the job keeps rows."""
    budget, surveys = Budget.of(job, limit, pieces), Surveys()
    keeper = Keeper(job, budget, threads, cleanup)
    progress.stage("Reading", None if any(piece.rows is None for piece in pieces) else budget.rows)

    def read(loader: Loader) -> tuple[Survey | Dropped, Batch | None, Loader | None]:
        batch = job.load(loader)
        return job.survey(batch), batch if job.keeps_rows else None, loader if loader.repeatable else None

    loaders = (loader for piece in pieces for loader in piece.loaders(budget.batch_rows))
    readers = min(threads, max(2, limit // (AHEAD * COLUMN_BYTES * budget.batch_rows)))
    with contextlib.closing(imap(read, loaders, readers)) as results:
        for found, batch, loader in results:
            surveys.add(found)
            if isinstance(found, Survey):
                progress.advance(found.rows)
                if batch is not None:
                    keeper.add(batch, loader)
    return surveys, keeper.log


def scan_on_cluster(job: Job, pieces: Sequence[Piece], room: int, cluster: Any) -> tuple[Surveys, Callable[[], Log]]:
    """As `scan`, but workers read the pieces, now and in each later pass. A task may use `room` bytes."""
    if any(piece.rows is None for piece in pieces):
        # Text is cut into byte ranges first, so that no later task has to read a file from its top.
        parts = _on_cluster("Finding rows", _divide_pieces, job, Budget.of(job, 2 * room, pieces), pieces, cluster)
        pieces = list(itertools.chain.from_iterable(parts))
    budget, surveys, kept = Budget.of(job, 2 * room, pieces), Surveys(), []
    for found, own in _on_cluster("Reading", _scan_pieces, job, budget, pieces, cluster):
        surveys.extend(found)
        kept += own

    def log() -> Log:
        shared = sum(part.rows for part in kept) // (2 * cluster.threads)
        return StoredLog.of(kept, cluster, min(task_rows(kept, room, CLUSTER_TASK_ROWS), max(shared, LEAST_TASK_ROWS)))

    return surveys, log


def _on_cluster(
    stage: str,
    task: Callable[[Iterable[Piece], Job, Budget], Result],
    job: Job,
    budget: Budget,
    pieces: Sequence[Piece],
    cluster: Any,
) -> Iterator[Result]:
    """What `task` makes of each run of consecutive pieces, in order."""
    sizes = [UNKNOWN_ROWS if piece.rows is None else piece.rows for piece in pieces]
    runs = runs_of(range(len(pieces)), sizes, max(budget.rows // (SCAN_TASKS * cluster.threads), 1))
    progress.stage(stage, budget.rows)
    calls = [(partial(task, [pieces[index] for index in run]),) for run in runs]
    rows = [sum(sizes[index] for index in run) for run in runs]
    return cluster.gather(partial(_call_with, job, budget), calls, rows)


def _divide_pieces(pieces: Iterable[Piece], job: Job, budget: Budget) -> list[Piece]:
    return [part for piece in pieces for part in piece.divided(budget.batch_rows)]


def _call_with(job: Job, budget: Budget, task: Callable[[Job, Budget], Any]) -> Any:
    return task(job, budget)


def _scan_pieces(pieces: Iterable[Piece], job: Job, budget: Budget) -> tuple[Surveys, list[Kept]]:
    surveys, kept, size = Surveys(), [], budget.batch_rows
    for piece in pieces:
        own = []
        for index, loader in enumerate(piece.loaders(size)):
            batch = job.load(loader)
            surveys.add(job.survey(batch))
            if job.keeps_rows and batches.size(batch):
                own.append((index, budget.kept(job, list, [batch])))
        # A piece may be readable only from its start, so as many of its batches as fit are read together.
        for run in runs_of(own, [part.cost for _, part in own], max(budget.limit // 4, 1)):
            read = partial(_reread, job, piece, size, run[0][0], run[-1][0] + 1)
            rows, cost = sum(part.rows for _, part in run), sum(part.cost for _, part in run)
            kept.append(Kept(read, rows, cost, [pair for _, part in run for pair in part.sample]))
    return surveys, kept


def _reread(job: Job, piece: Piece, size: int, start: int, stop: int) -> list[Batch]:
    return list(filter(batches.size, map(job.load, itertools.islice(piece.loaders(size), start, stop))))


def _reload(job: Job, loader: Callable[[], Batch]) -> list[Batch]:
    return [job.load(loader)]
