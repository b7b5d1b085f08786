"""A log that can be passed over many times: in memory, or a partition at a time from disk or on a cluster."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from fastroc.engine import batches, lookup, progress
from fastroc.engine.backend import Backend, Reference
from fastroc.engine.buckets import BucketedRanking, Ranker, StoredValues, gathered
from fastroc.engine.numbering import changed_meanwhile
from fastroc.engine.ranking import rank
from fastroc.engine.steps import Ranking, RankingSpec, RowValues
from fastroc.inputs.batch import Batch
from fastroc.kernels.ranges import Scored
from fastroc.kernels.sweep import FEW_SCORES
from fastroc.threads import each, imap, joined, runs_of

Result = TypeVar("Result")
Reader = Callable[[], list[Batch]]
Transform = Callable[
    ..., list[Batch]
]  # takes a partition's batches, the threads that it may use, and the partition's arguments
PartOf = Callable[[Batch], np.ndarray]  # each row's part, as uint8 or int32

TASK_ROWS = 4_000_000  # where memory allows: enough to dwarf a task's overhead, and its arrays are still reused
MOST_TASKS = 128  # where memory allows. Every partition sends a part to every bucket, so the parts grow as its square
CACHED_PART_ROWS = 2**18  # rows of a part whose hash table stays in the cache


@dataclass
class MemoryLog:
    """A log that is one partition."""

    batches: list[Batch]
    threads: int

    @property
    def sizes(self) -> list[int]:
        """The rows of each partition."""
        return [sum(map(batches.size, self.batches))]

    def map(
        self,
        text: str,
        function: Callable[..., Result],
        *each_partition: Sequence[object],
        values: Sequence[RowValues] = (),
    ) -> Iterator[Result]:
        """`function(batches, threads, values, *arguments)` of each partition, in order.

        `values` are results of its rankings' `per_row`, of which the function gets the partition's own part.
        """
        progress.stage(text, self.sizes[0])
        yield function(self.batches, self.threads, values, *(arguments[0] for arguments in each_partition))

    def transformed(self, function: Transform, *each_partition: Sequence[object], repeats: int = 1) -> "MemoryLog":
        """The log whose batches `function` returns. It keeps every row, and gives each batch `repeats` times over."""
        return MemoryLog(
            function(self.batches, self.threads, *(arguments[0] for arguments in each_partition)), self.threads
        )

    def stored(self) -> "MemoryLog":
        """The same log, in the form that is quickest to read again."""
        return self

    def split(self, part_of: PartOf, parts: int) -> Iterator["Log"]:
        """The rows of each part as a log."""
        return (MemoryLog(part, self.threads) for part in self._split(part_of, parts))

    def map_parts(
        self, text: str, function: Callable[..., Result], part_of: Callable[..., np.ndarray]
    ) -> Iterator[Result]:
        """`function(batches, threads)` of each part of the rows that has any.

        `part_of(batch, parts)` spreads a batch's rows over that many parts.
        """
        progress.stage(text, self.sizes[0])
        parts = self.sizes[0] // CACHED_PART_ROWS + 1
        filled = filter(None, self._split(partial(part_of, parts=parts), parts))
        return imap(partial(function, threads=self.threads), filled, self.threads)

    def rankings_at_once(self, count: int, looked_up: bool) -> int:
        """How many of `count` rankings to make side by side, if they are all `looked_up` or not.

        A short one spends much of its time on one thread. So does a lookup, which also needs little memory.
        """
        short = count >= 2 * self.threads and self.sizes[0] * self.threads <= 2 * TASK_ROWS
        return self.threads if short or (looked_up and (count % self.threads == 0 or count > 2 * self.threads)) else 1

    def rank(self, ranker: Ranker, spec: RankingSpec) -> Ranking:
        progress.stage("Ranking")
        return rank(each(ranker, self.batches, self.threads if ranker.copies else 1), spec, self.threads)

    def _split(self, part_of: PartOf, parts: int) -> list[list[Batch]]:
        if parts == 1:
            return [self.batches]
        runs = runs_of(self.batches, list(map(batches.size, self.batches)), CACHED_PART_ROWS)
        by_run = each(lambda run: batches.split(run, part_of, parts), runs, self.threads)
        return [list(itertools.chain(*stored)) for stored in zip(*by_run, strict=True)]


class Kept(NamedTuple):
    """Batches that are out of memory."""

    source: Reader | Reference
    rows: int
    cost: int  # the bytes that working on them takes
    sample: list[tuple[Batch, float]]  # a few rows of each, and how many rows each of those stands for


@dataclass(frozen=True)
class _Recipe:
    """What a task must know of its partition, besides the sources."""

    rows: int
    arguments: tuple[tuple[object, ...], ...] = ()  # for each of the log's transforms


class Partition(NamedTuple):
    """As many batches as one task works on."""

    sources: list[Reader | Reference]
    recipe: _Recipe


@dataclass
class StoredLog:
    """A log of many partitions, with the methods of `MemoryLog`. A backend runs one task, on one thread, for each."""

    backend: Backend
    partitions: list[Partition]
    sample: list[Batch]
    strides: list[float]  # how many rows each row of a batch of the sample stands for
    task_rows: int
    threads: int  # for a part of it that fits in memory
    transforms: tuple[Transform, ...] = ()  # shared by all tasks, and so kept apart from each partition's arguments
    repeats: int = 1  # how many rows the transforms make of each

    @staticmethod
    def of(kept: Sequence[Kept], backend: Backend, task_rows: int, threads: int) -> "StoredLog":
        partitions = _partitions([part.source for part in kept], [part.rows for part in kept], task_rows)
        sample, strides = zip(*(pair for part in kept for pair in part.sample), strict=True)
        return StoredLog(backend, partitions, list(sample), list(strides), task_rows, threads)

    @property
    def sizes(self) -> list[int]:
        return [partition.recipe.rows * self.repeats for partition in self.partitions]

    def map(
        self,
        text: str,
        function: Callable[..., Result],
        *each_partition: Sequence[object],
        values: Sequence[StoredValues] = (),
    ) -> Iterator[Result]:
        progress.stage(text, sum(self.sizes))
        calls = [
            (*partition, [stored[index] for stored in values], *(arguments[index] for arguments in each_partition))
            for index, partition in enumerate(self.partitions)
        ]
        return self.backend.gather(partial(_run, function, self.transforms), calls, self.sizes)

    def transformed(self, function: Transform, *each_partition: Sequence[object], repeats: int = 1) -> "StoredLog":
        arguments = [
            tuple(of_partitions[index] for of_partitions in each_partition) for index in range(len(self.partitions))
        ]
        partitions = [
            Partition(sources, _Recipe(recipe.rows, (*recipe.arguments, added)))
            for (sources, recipe), added in zip(self.partitions, arguments, strict=True)
        ]
        sample = function(self.sample, 1, *arguments[0])
        strides, transforms = [stride for stride in self.strides for _ in range(repeats)], (*self.transforms, function)
        return replace(
            self,
            partitions=partitions,
            sample=sample,
            strides=strides,
            transforms=transforms,
            repeats=self.repeats * repeats,
        )

    def stored(self) -> "StoredLog":
        (partitions,) = zip(*self._dealt("Numbering rows", None, 1), strict=True)
        return replace(
            self, partitions=[Partition([source], _Recipe(rows)) for source, rows in partitions], transforms=()
        )

    def split(self, part_of: PartOf, parts: int) -> Iterator["Log"]:
        samples = [batches.split([batch], part_of, parts) for batch in self.sample]
        for part, stored in enumerate(self._store_by_part(part_of, parts)):
            partitions = _partitions([source for source, _ in stored], [rows for _, rows in stored], self.task_rows)
            sampled = [
                (batch, stride) for split, stride in zip(samples, self.strides, strict=True) for batch in split[part]
            ]
            if len(partitions) > 1 and sampled:
                sample, strides = zip(*sampled, strict=True)
                yield replace(self, partitions=partitions, sample=list(sample), strides=list(strides), transforms=())
            else:
                fetched = self.backend.gather(
                    partial(_read, ()), [tuple(partition) for partition in partitions], [0] * len(partitions)
                )
                yield MemoryLog(list(itertools.chain(*fetched)), self.threads)

    def map_parts(
        self, text: str, function: Callable[..., Result], part_of: Callable[..., np.ndarray]
    ) -> Iterator[Result]:
        parts = sum(self.sizes) // self.task_rows + 1
        filled = [stored for stored in self._store_by_part(partial(part_of, parts=parts), parts) if stored]
        rows = [sum(size for _, size in stored) for stored in filled]
        calls = [([source for source, _ in stored], _Recipe(size)) for stored, size in zip(filled, rows, strict=True)]
        progress.stage(text, sum(rows))
        return self.backend.gather(partial(_apply, partial(function, threads=1), ()), calls, rows)

    def rankings_at_once(self, count: int, looked_up: bool) -> int:
        return 1

    def rank(self, ranker: Ranker, spec: RankingSpec) -> BucketedRanking | Ranking:
        sample, partitions = list(map(ranker, self.sample)), [tuple(partition) for partition in self.partitions]
        scored = partial(_apply, partial(_map_batches, ranker), self.transforms)
        # A rare class that fits in memory spares the spill: the partitions are read again, and looked up in it.
        if spec.merging and not spec.traced and spec.merging.rare_rows + spec.groups <= self.task_rows // 8:
            keys, rows = np.unique(spec.order.keys(joined([share.bits for share in sample]))), sum(self.sizes)
            if len(keys) > FEW_SCORES and lookup.is_quicker(spec.merging.rare_rows, rows):
                thinned = keys[:: len(keys) // lookup.MOST_SAMPLED + 1]
                return lookup.LookupRanking(_StoredPieces(self.backend, scored, partitions, self.sizes), spec, thinned)
        ranking = BucketedRanking(self.backend, spec)
        ranking.plan(sample, np.array(self.strides), self.task_rows)
        ranking.fill(scored, partitions, self.sizes)
        return ranking

    def _dealt(self, text: str, part_of: PartOf | None, parts: int) -> list[list[tuple[Reference, int]]]:
        """For each partition, a reference to each part of its batches, with the part's rows."""
        progress.stage(text, sum(self.sizes))
        task = partial(_apply, partial(_split_partition, part_of, parts), self.transforms)
        dealt = self.backend.deal(task, [tuple(partition) for partition in self.partitions], self.sizes, parts)
        return [list(zip(references, rows, strict=True)) for rows, references in dealt]

    def _store_by_part(self, part_of: PartOf, parts: int) -> list[list[tuple[Reference, int]]]:
        """For each part, a reference to each partition's batches in it, if it has any, with their rows."""
        by_part = zip(*self._dealt("Splitting rows", part_of, parts), strict=True)
        return [[(source, rows) for source, rows in stored if rows] for stored in by_part]


Log = MemoryLog | StoredLog


class _StoredPieces:
    """Implements `lookup.Pieces`, with a run for each partition. A partition is the arguments of `scored`."""

    def __init__(
        self, backend: Backend, scored: Callable[..., list[Scored]], partitions: list[tuple], sizes: list[int]
    ) -> None:
        self._backend, self._scored, self._partitions, self._sizes = backend, scored, partitions, sizes
        self.rows, self.threads = sum(sizes), 1

    def map(self, function: Callable[[lookup.Run], Result], task_rows: int = 1) -> Iterator[Result]:
        progress.stage("Ranking", self.rows)
        return self._backend.gather(partial(_apply_to_run, function, self._scored), self._partitions, self._sizes)

    def keep_places(self) -> None:
        return None


def _apply_to_run(
    function: Callable[[lookup.Run], Result], scored: Callable[..., list[Scored]], *partition: object
) -> Result:
    return function(lookup.Run(scored(*partition)))


def _partitions(sources: Sequence[Reader | Reference], sizes: Sequence[int], task_rows: int) -> list[Partition]:
    runs = runs_of(range(len(sources)), sizes, max(task_rows - max(sizes, default=0), 0) + 1)
    return [Partition([sources[index] for index in run], _Recipe(sum(sizes[index] for index in run))) for run in runs]


def _read(transforms: tuple[Transform, ...], sources: list[Reader | list[Batch]], recipe: _Recipe) -> list[Batch]:
    """A partition's batches. The backend has already put batches in the place of references."""
    partition = list(itertools.chain(*each(lambda source: source() if callable(source) else source, sources, 1)))
    if sum(map(batches.size, partition)) != recipe.rows:
        raise changed_meanwhile()
    for transform, arguments in zip(transforms, recipe.arguments, strict=True):
        partition = transform(partition, 1, *arguments)
    return partition


def _apply(
    function: Callable[[list[Batch]], Result],
    transforms: tuple[Transform, ...],
    sources: list[Reader | list[Batch]],
    recipe: _Recipe,
) -> Result:
    return function(_read(transforms, sources, recipe))


def _run(
    function: Callable[..., Result],
    transforms: tuple[Transform, ...],
    sources: list[Reader | list[Batch]],
    recipe: _Recipe,
    values: list[list],
    *arguments: object,
) -> Result:
    return function(_read(transforms, sources, recipe), 1, [gathered(*stored) for stored in values], *arguments)


def _map_batches(function: Callable[[Batch], Result], partition: list[Batch]) -> list[Result]:
    return list(map(function, partition))


def _split_partition(part_of: PartOf | None, parts: int, partition: list[Batch]) -> tuple[list[int], list[list[Batch]]]:
    stored = [partition] if part_of is None else batches.split(partition, part_of, parts)
    return [sum(map(batches.size, share)) for share in stored], stored
