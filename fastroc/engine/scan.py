"""The first pass over a source. It profiles each batch and, if later passes need the rows, keeps them.

Batches are kept in memory while they fit the limit. Past it, they are read again from their files, or spilled to disk.
"""

import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

import numpy as np

from fastroc.engine import batches, progress
from fastroc.engine.dropped import Dropped
from fastroc.engine.log import MOST_TASKS, TASK_ROWS, Log, MemoryLog, SampledRows, StoredBatches, StoredLog
from fastroc.engine.profile import Profile, ProfileMerger
from fastroc.engine.ranges import sample_positions
from fastroc.engine.spill import Spill, resolved
from fastroc.engine.steps import MOST_ROWS
from fastroc.inputs.batch import Batch, Fragment, Loader
from fastroc.threads import AHEAD, batch_rows, imap

if TYPE_CHECKING:
    from fastroc.inputs.join import Join

UNKNOWN_ROWS = 2**22  # the rows assumed for a fragment that cannot tell its size before it is read
BATCHES_IN_LIMIT = 4  # a few are in flight at once, and a batch may have twice the rows that were asked for
READING_COPIES = 2  # how many copies of a row's columns exist while it is decoded and checked
MOST_SAMPLED_ROWS = 2**22  # about the most in the samples of a whole log, which stay in memory
# However small the limit, a task may take this many rows or else this many bytes, so that its overhead stays small.
LEAST_TASK_ROWS, LEAST_TASK_BYTES = 2**16, 2**24


class Scanner(Protocol):
    """What the first pass needs from the query. The pipeline implements it, since the engine knows no metric."""

    @property
    def keeps_rows(self) -> bool:
        """Whether later passes need the rows."""

    @property
    def changes_row_count(self) -> bool:
        """Whether the batches may well have other numbers of rows than the source, as after a filter."""

    def load(self, loader: Callable[[], Batch]) -> Batch:
        """Call the loader, and return its batch with only the rows that are to be evaluated."""

    def profile(self, batch: Batch) -> Profile | Dropped:
        """The batch's profile or, if it is empty, its dropped rows."""

    def working_bytes(self, width: int | None) -> int:
        """The bytes that later passes need for each row, besides its columns. `width` is a row's probabilities."""


class FirstPassResult(NamedTuple):
    """The result of the first pass."""

    profiles: ProfileMerger
    log: Callable[[], Log]  # makes the log of the kept rows. Call it only if the scanner keeps rows

    def with_unpaired(self, scanner: Scanner, join: "Join | None") -> "FirstPassResult":
        """The same result, in which the rows of the joined table that no row was paired with count as dropped."""
        unpaired = join and join.unpaired(self.profiles.partners)
        if unpaired is None:
            return self
        profiles = ProfileMerger()
        profiles.extend(self.profiles)
        profiles.add(scanner.profile(unpaired))
        return self._replace(profiles=profiles)


def least_rows(row_bytes: int) -> int:
    """The fewest rows to give a task, however small the memory limit is."""
    return max(min(LEAST_TASK_ROWS, LEAST_TASK_BYTES // row_bytes), 16)


def cost(scanner: Scanner, batch: Batch) -> int:
    """The bytes that a batch and the work on it take."""
    width = batch.probas[0].shape[1] if batch.probas else None
    return batches.nbytes(batch) + scanner.working_bytes(width) * batches.size(batch)


def task_rows(kept: Sequence[StoredBatches], task_bytes: int, usual: int = TASK_ROWS) -> int:
    """How many rows of these batches to give a task that may use `task_bytes` of memory.

    Memory allowing, that is `usual`, or more in a log so long that it would make over `MOST_TASKS` tasks.
    """
    rows = sum(part.rows for part in kept)
    row_bytes = sum(part.cost for part in kept) // rows + 1
    return max(min(task_bytes // row_bytes, max(usual, rows // MOST_TASKS), 2**29), least_rows(row_bytes))


@dataclass(frozen=True)
class Budget:
    """A job's memory limit in bytes, and the sizes of batches and samples that follow from it.

    None of them depends on the threads, since the size of a batch affects how sums are rounded.
    """

    limit: int
    rows: int = 0  # the source's rows, with a guess for fragments of unknown size
    known_rows: int = 0  # the rows that the log is sure to have
    reading_bytes: int = 1  # that a row takes while it is read
    working_bytes: int = 0  # that later passes need for a row, besides its columns

    @staticmethod
    def of(scanner: Scanner, limit: int, fragments: Sequence[Fragment]) -> "Budget":
        known = sum(fragment.rows or 0 for fragment in fragments)
        rows = known + UNKNOWN_ROWS * sum(fragment.rows is None for fragment in fragments)
        if not fragments:
            return Budget(limit)
        sure = 0 if scanner.changes_row_count else known
        return Budget(
            limit, rows, sure, READING_COPIES * fragments[0].row_bytes, scanner.working_bytes(fragments[0].proba_width)
        )

    @property
    def batch_rows(self) -> int:
        row_bytes = self.reading_bytes + self.working_bytes
        return min(batch_rows(self.rows), max(self.limit // (BATCHES_IN_LIMIT * row_bytes), least_rows(row_bytes)))

    def sample(self, batch: Batch) -> SampledRows:
        """A sample of the batch, dense enough that each bucket of a ranking gets some hundreds of sampled rows."""
        stride = min(max(self.limit // 2**15, 64), 2048)  # a lower limit makes smaller buckets
        stride = max(stride, self.rows // MOST_SAMPLED_ROWS)
        rows = batches.size(batch)
        sampled = rows // stride + 1
        return SampledRows(batches.take(batch, sample_positions(rows, sampled)), rows / sampled)


class BatchStore:
    """Collects the batches of a log.

    It holds them in memory until the log is expected to pass the limit. From then on it releases them: a batch that
    has a loader will be read again from its source, and any other is spilled to disk.
    """

    def __init__(self, scanner: Scanner, budget: Budget, threads: int, cleanup: contextlib.ExitStack) -> None:
        self._scanner, self._budget, self._threads, self._cleanup = scanner, budget, threads, cleanup
        self._held: list[tuple[Batch, Callable[[], Batch] | None]] = []
        self._released: list[StoredBatches] = []
        self._spill: Spill | None = None
        self._cost = self._rows = self._held_cost = 0

    def add(self, batch: Batch, loader: Callable[[], Batch] | None = None) -> None:
        """Keep a batch. `loader` is given if calling it would read the same batch again."""
        added, rows = cost(self._scanner, batch), self._rows + batches.size(batch)
        expected = max(rows, self._budget.known_rows)
        will_pass_limit = (self._cost + added) * expected > self._budget.limit * rows  # at the cost per row so far
        if self._spill is None and (will_pass_limit or expected > MOST_ROWS):
            self._spill = Spill(self._cleanup, self._threads)
        if self._spill is not None and self._held_cost >= LEAST_TASK_BYTES // 16:  # tiny batches share a file
            self._release_held()
        self._held.append((batch, loader))
        self._cost, self._rows, self._held_cost = self._cost + added, rows, self._held_cost + added

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the `with` block raises, the batches that it added are taken out again."""
        count, totals = len(self._released) + len(self._held), (self._cost, self._rows)
        try:
            yield
        except BaseException:
            del self._held[max(count - len(self._released), 0) :], self._released[count:]
            self._cost, self._rows = totals
            raise

    def tidy(self) -> None:
        """Remove the temporary files that passes over the log have left."""
        if self._spill:
            self._spill.remove_unused_files()

    def batches(self) -> Iterator[Batch]:
        """The batches, in order. Those on disk are read a few at a time."""
        kept, held = list(self._released), [batch for batch, _ in self._held]
        for part in kept:
            yield from part.source() if callable(part.source) else cast(list[Batch], resolved(part.source))
        yield from held

    def log(self) -> Log:
        """The log of the batches so far."""
        if self._spill is None:
            return MemoryLog([batch for batch, _ in self._held], self._threads)
        self._release_held()
        rows = task_rows(self._released, self._budget.limit // 2)
        tasks_in_limit = self._budget.limit * self._rows // (self._cost * rows)
        self._spill.threads = min(self._threads, max(tasks_in_limit, 2))
        return StoredLog.of(self._released, self._spill, rows, self._threads)

    def _release_held(self) -> None:
        """Drop the held batches from memory, keeping a sample of each and the means to get it back."""
        assert self._spill is not None
        unrepeatable = [[batch] for batch, loader in self._held if loader is None]
        stored = iter(self._spill.store(unrepeatable) if unrepeatable else ())
        for batch, loader in self._held:
            source = next(stored) if loader is None else partial(_reload, self._scanner, loader)
            self._released.append(
                StoredBatches(source, batches.size(batch), cost(self._scanner, batch), [self._budget.sample(batch)])
            )
        self._held, self._held_cost = [], 0


class LoadedBatch(NamedTuple):
    """A batch that has just been read."""

    profile: Profile | Dropped
    batch: Batch | None  # if it is to be kept
    loader: Loader | None  # if calling it would read the batch again
    partners: np.ndarray | None  # with `join`: the rows of the joined table that the batch was paired with


def read(
    scanner: Scanner, fragments: Sequence[Fragment], budget: Budget, threads: int
) -> Generator[LoadedBatch, None, None]:
    """Load and profile the fragments' batches, in order, on as many threads as the memory limit has room for."""

    def read_batch(loader: Loader) -> LoadedBatch:
        batch = scanner.load(loader)
        kept = batch._replace(partners=None) if scanner.keeps_rows and batches.size(batch) else None
        return LoadedBatch(scanner.profile(batch), kept, loader if loader.repeatable else None, batch.partners)

    loaders = (loader for fragment in fragments for loader in fragment.loaders(budget.batch_rows))
    batches_in_limit = budget.limit // (budget.reading_bytes * budget.batch_rows)
    readers = min(threads, max(2, batches_in_limit // AHEAD))
    ahead = AHEAD if batches_in_limit > 4 * AHEAD else 1
    with contextlib.closing(imap(read_batch, loaders, readers, ahead)) as results:
        yield from results


def scan(
    scanner: Scanner, fragments: Sequence[Fragment], limit: int, threads: int, cleanup: contextlib.ExitStack
) -> FirstPassResult:
    """Run the first pass in this process, within `limit` bytes. Closing `cleanup` removes any spilled files."""
    budget, profiles = Budget.of(scanner, limit, fragments), ProfileMerger()
    keeper = BatchStore(scanner, budget, threads, cleanup)
    progress.stage("Reading", budget.rows if budget.known_rows == budget.rows else None)
    with contextlib.closing(read(scanner, fragments, budget, threads)) as results:
        for profile, batch, loader, partners in results:
            profiles.add(profile)
            profiles.add_partners(partners)
            if isinstance(profile, Profile):
                progress.advance(profile.stored_rows)
            if batch is not None:
                keeper.add(batch, loader)
    return FirstPassResult(profiles, keeper.log)


def _reload(scanner: Scanner, loader: Callable[[], Batch]) -> list[Batch]:
    return [scanner.load(loader)._replace(partners=None)]
