"""The first pass over a source: profile each batch, and keep it, within the memory limit, if it is needed again."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

import numpy as np

from fastroc.engine import batches, progress
from fastroc.engine.dropped import Dropped
from fastroc.engine.log import MOST_TASKS, TASK_ROWS, Kept, Log, MemoryLog, StoredLog
from fastroc.engine.profile import Profile, Profiles
from fastroc.engine.ranges import scattered
from fastroc.engine.spill import Spill, resolved
from fastroc.engine.steps import MOST_ROWS
from fastroc.inputs.batch import Batch, Fragment, Loader
from fastroc.threads import AHEAD, batch_rows, imap

if TYPE_CHECKING:
    from fastroc.inputs.join import Join

UNKNOWN_ROWS = 2**22  # assumed of a fragment that cannot tell before it is read
BATCHES_IN_LIMIT = 4  # a few are in flight at once, and a batch may have twice the rows that were asked for
READING_COPIES = 2  # of a row's columns, while it is decoded and checked
# However small the limit, a task may take this many rows or else this many bytes, so that its overhead stays small.
LEAST_TASK_ROWS, LEAST_TASK_BYTES = 2**16, 2**24


class Scanner(Protocol):
    """What the first pass must know of the work to come."""

    @property
    def keeps_rows(self) -> bool: ...

    @property
    def changes_row_count(self) -> bool:
        """Whether the batches may well have other numbers of rows than the source, as after a filter."""

    def load(self, loader: Callable[[], Batch]) -> Batch:
        """The rows of a batch that count."""

    def profile(self, batch: Batch) -> Profile | Dropped:
        """The batch's profile or, if it is empty, its dropped rows."""

    def working_bytes(self, width: int | None) -> int:
        """The memory that the work takes for each row besides its columns, where a row has so many probabilities."""


class Scanned(NamedTuple):
    profiles: Profiles
    log: Callable[[], Log]  # only if the scanner keeps rows

    def with_unpaired(self, scanner: Scanner, join: "Join | None") -> "Scanned":
        """The whole log: the rows of a joined table that were nobody's partner count as missing."""
        unpaired = join and join.unpaired(self.profiles.partners)
        if unpaired is None:
            return self
        profiles = Profiles()
        profiles.extend(self.profiles)
        profiles.add(scanner.profile(unpaired))
        return self._replace(profiles=profiles)


def least_rows(row_bytes: int) -> int:
    return max(min(LEAST_TASK_ROWS, LEAST_TASK_BYTES // row_bytes), 16)


def cost(scanner: Scanner, batch: Batch) -> int:
    """The bytes that a batch and the work on it take."""
    width = batch.probas[0].shape[1] if batch.probas else None
    return batches.nbytes(batch) + scanner.working_bytes(width) * batches.size(batch)


def task_rows(kept: Sequence[Kept], task_bytes: int, usual: int = TASK_ROWS) -> int:
    """The rows of a task that may use so many bytes."""
    rows = sum(part.rows for part in kept)
    row_bytes = sum(part.cost for part in kept) // rows + 1
    return max(min(task_bytes // row_bytes, max(usual, rows // MOST_TASKS), 2**29), least_rows(row_bytes))


@dataclass(frozen=True)
class Budget:
    """The memory that a job may use, and what follows from it. Nothing that shapes a sum depends on the threads."""

    limit: int
    rows: int = 0  # of the log, in part a guess
    known_rows: int = 0  # those that it surely has
    reading_bytes: int = 1  # of a row while it is read
    working_bytes: int = 0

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

    def sample(self, batch: Batch) -> tuple[Batch, float]:
        """So many of a batch's rows that each bucket gets some hundreds, and how many rows each one stands for."""
        rows, stride = batches.size(batch), max(min(max(self.limit >> 15, 64), 2048), self.rows >> 22)
        sampled = rows // stride + 1
        return batches.take(batch, scattered(rows, sampled)), rows / sampled


class Keeper:
    """Holds batches while they fit the limit. Past it, each is read again from its source, or else spilled."""

    def __init__(self, scanner: Scanner, budget: Budget, threads: int, cleanup: contextlib.ExitStack) -> None:
        self._scanner, self._budget, self._threads, self._cleanup = scanner, budget, threads, cleanup
        self._held: list[tuple[Batch, Callable[[], Batch] | None]] = []
        self._kept: list[Kept] = []
        self._spill: Spill | None = None
        self._cost = self._rows = self._held_cost = 0

    def add(self, batch: Batch, loader: Callable[[], Batch] | None = None) -> None:
        """Keep a batch, which `loader`, if there is one, gives again."""
        added, rows = cost(self._scanner, batch), self._rows + batches.size(batch)
        expected = max(rows, self._budget.known_rows)
        if self._spill is None and (
            (self._cost + added) * expected > self._budget.limit * rows or expected > MOST_ROWS
        ):
            self._spill = Spill(self._cleanup, self._threads)
        if self._spill is not None and self._held_cost >= LEAST_TASK_BYTES // 16:  # tiny batches share a file
            self._let_go()
        self._held.append((batch, loader))
        self._cost, self._rows, self._held_cost = self._cost + added, rows, self._held_cost + added

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If what is done within this fails, the batches added meanwhile are taken out again."""
        count, totals = len(self._kept) + len(self._held), (self._cost, self._rows)
        try:
            yield
        except BaseException:
            del self._held[max(count - len(self._kept), 0) :], self._kept[count:]
            self._cost, self._rows = totals
            raise

    def tidy(self) -> None:
        """Remove the temporary files that passes over the log have left."""
        if self._spill:
            self._spill.remove_unused_files()

    def batches(self) -> Iterator[Batch]:
        """The batches, in order. Those on disk are read a few at a time."""
        kept, held = list(self._kept), [batch for batch, _ in self._held]
        for part in kept:
            yield from part.source() if callable(part.source) else cast(list[Batch], resolved(part.source))
        yield from held

    def log(self) -> Log:
        if self._spill is None:
            return MemoryLog([batch for batch, _ in self._held], self._threads)
        self._let_go()
        rows = task_rows(self._kept, self._budget.limit // 2)
        self._spill.threads = min(self._threads, max(self._budget.limit * self._rows // (self._cost * rows), 2))
        return StoredLog.of(self._kept, self._spill, rows, self._threads)

    def _let_go(self) -> None:
        assert self._spill is not None
        unrepeatable = [[batch] for batch, loader in self._held if loader is None]
        stored = iter(self._spill.store(unrepeatable) if unrepeatable else ())
        for batch, loader in self._held:
            source = next(stored) if loader is None else partial(_reload, self._scanner, loader)
            self._kept.append(
                Kept(source, batches.size(batch), cost(self._scanner, batch), [self._budget.sample(batch)])
            )
        self._held, self._held_cost = [], 0


class Read(NamedTuple):
    """A batch that has just been read."""

    profile: Profile | Dropped
    batch: Batch | None  # if it is to be kept
    loader: Loader | None  # if that can give it again
    partners: np.ndarray | None  # as in a batch


def read(scanner: Scanner, fragments: Sequence[Fragment], budget: Budget, threads: int) -> Iterator[Read]:
    """The fragments' batches, in order. As many threads read as the limit has room for."""

    def read_batch(loader: Loader) -> Read:
        batch = scanner.load(loader)
        kept = batch._replace(partners=None) if scanner.keeps_rows and batches.size(batch) else None
        return Read(scanner.profile(batch), kept, loader if loader.repeatable else None, batch.partners)

    loaders = (loader for fragment in fragments for loader in fragment.loaders(budget.batch_rows))
    batches_in_limit = budget.limit // (budget.reading_bytes * budget.batch_rows)
    readers = min(threads, max(2, batches_in_limit // AHEAD))
    with contextlib.closing(
        imap(read_batch, loaders, readers, AHEAD if batches_in_limit > 4 * AHEAD else 1)
    ) as results:
        yield from results


def scan(
    scanner: Scanner, fragments: Sequence[Fragment], limit: int, threads: int, cleanup: contextlib.ExitStack
) -> Scanned:
    """Read the fragments in this process."""
    budget, profiles = Budget.of(scanner, limit, fragments), Profiles()
    keeper = Keeper(scanner, budget, threads, cleanup)
    progress.stage("Reading", budget.rows if budget.known_rows == budget.rows else None)
    with contextlib.closing(read(scanner, fragments, budget, threads)) as results:  # type: ignore[type-var]
        for profile, batch, loader, partners in results:
            profiles.add(profile)
            profiles.add_partners(partners)
            if isinstance(profile, Profile):
                progress.advance(profile.stored_rows)
            if batch is not None:
                keeper.add(batch, loader)
    return Scanned(profiles, keeper.log)


def _reload(scanner: Scanner, loader: Callable[[], Batch]) -> list[Batch]:
    return [scanner.load(loader)._replace(partners=None)]
