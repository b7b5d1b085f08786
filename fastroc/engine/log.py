"""The rows that the first pass kept, in a form that later passes can go over.

A `MemoryLog` holds its batches. A `StoredLog` has the same methods, but its batches are on disk, on Dask workers or
still in their source files, and each task loads one *partition* of them. A *part*, by contrast, is a subset of the rows
that the caller chooses, such as those of some slices. In every method, `text` is the pass's name in the progress bar.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastroc.engine import batches, lookup, progress
from fastroc.engine.backend import Backend, Reference, Result
from fastroc.engine.buckets import BucketedRanking, PieceMaker, StoredValues, partition_values
from fastroc.engine.numbering import file_changed_error
from fastroc.engine.ranking import rank
from fastroc.engine.steps import Ranking, RankingSpec, RowValues
from fastroc.inputs.batch import Batch
from fastroc.kernels.ranges import Scored
from fastroc.kernels.sweep import FEW_SCORES
from fastroc.threads import each, imap, joined, runs_of

Reader = Callable[[], list[Batch]]  # reads some batches from their source again
Transform = Callable[..., list[Batch]]  # called as `transform(batches, threads, *arguments)` for each partition
PartOf = Callable[[Batch], np.ndarray]  # each row's part, as uint8 or int32

# The size and the number of partitions, as far as the memory limit allows.
TASK_ROWS = 4_000_000  # enough to dwarf a task's overhead, yet so few that the allocator reuses its arrays
MOST_TASKS = 128  # every partition sends a part to every bucket, so the parts grow with the square of this
CACHED_PART_ROWS = 2**18  # rows of a part whose hash table stays in the cache


@dataclass
class MemoryLog:
    """A log whose batches are all in memory, as a single partition."""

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
        """Yield `function(batches, threads, values, *arguments)` for each partition, in order.

        Each sequence in `each_partition` has one argument for each partition. `values` are results of `per_row` on
        rankings of this log, and the function gets those of the partition's rows.
        """
        progress.stage(text, self.sizes[0])
        yield function(self.batches, self.threads, values, *(arguments[0] for arguments in each_partition))

    def transformed(self, function: Transform, *each_partition: Sequence[object], repeats: int = 1) -> "MemoryLog":
        """The log with `function(batches, threads, *arguments)` in place of each partition's batches.

        The function must keep every row. It may return each batch several times, which `repeats` must then say.
        """
        return MemoryLog(
            function(self.batches, self.threads, *(arguments[0] for arguments in each_partition)), self.threads
        )

    def stored(self) -> "MemoryLog":
        """The same log with its transforms applied for good, so that later passes need not repeat them."""
        return self

    def split(self, part_of: PartOf, parts: int) -> Iterator["Log"]:
        """A log for each of `parts` parts. `part_of(batch)` gives each row's part."""
        return (MemoryLog(part, self.threads) for part in self._split(part_of, parts))

    def map_parts(
        self, text: str, function: Callable[..., Result], part_of: Callable[..., np.ndarray]
    ) -> Iterator[Result]:
        """Split the rows into parts of a convenient size, and yield `function(batches, threads)` for each with rows.

        The log chooses the number of parts, and `part_of(batch, parts)` gives each row's.
        """
        progress.stage(text, self.sizes[0])
        parts = self.sizes[0] // CACHED_PART_ROWS + 1
        filled = filter(None, self._split(partial(part_of, parts=parts), parts))
        return imap(partial(function, threads=self.threads), filled, self.threads)

    def rankings_at_once(self, count: int, looked_up: bool) -> int:
        """How many of `count` rankings to make side by side, each on one thread. 1 means in turn, on all threads.

        A short ranking spends much of its time on one thread anyway. So does one that is `looked_up`, which also
        needs little memory. Either way there must be enough rankings to keep the threads busy.
        """
        are_short = self.sizes[0] * self.threads <= 2 * TASK_ROWS
        if are_short and count >= 2 * self.threads:
            return self.threads
        if looked_up and (count % self.threads == 0 or count > 2 * self.threads):
            return self.threads
        return 1

    def rank(self, make_piece: PieceMaker, spec: RankingSpec) -> Ranking:
        """Rank the pieces that `make_piece` makes of the batches."""
        progress.stage("Ranking")
        return rank(each(make_piece, self.batches, self.threads if make_piece.copies else 1), spec, self.threads)

    def _split(self, part_of: PartOf, parts: int) -> list[list[Batch]]:
        if parts == 1:
            return [self.batches]
        runs = runs_of(self.batches, list(map(batches.size, self.batches)), CACHED_PART_ROWS)
        by_run = each(lambda run: batches.split(run, part_of, parts), runs, self.threads)
        return [list(itertools.chain(*stored)) for stored in zip(*by_run, strict=True)]


class SampledRows(NamedTuple):
    """A few rows of one batch. Buckets are planned from these, without reading the log."""

    batch: Batch
    stride: float  # how many rows of the log each of them stands for


class StoredBatches(NamedTuple):
    """Some consecutive batches that are not in memory, and how to get them back."""

    source: Reader | Reference
    rows: int
    cost: int  # the bytes that working on them takes
    samples: list[SampledRows]  # one for each batch


@dataclass(frozen=True)
class _PartitionSpec:
    """A partition's rows before any transform, and its arguments for each of the log's transforms."""

    rows: int
    arguments: tuple[tuple[object, ...], ...] = ()


class Partition(NamedTuple):
    """As many batches as one task works on."""

    sources: list[Reader | Reference]
    spec: _PartitionSpec


@dataclass
class StoredLog:
    """A log of many partitions. A backend runs one task, on one thread, for each. `MemoryLog` describes the methods.

    Transforms are lazy: each pass applies them again as it loads a partition.
    """

    backend: Backend
    partitions: list[Partition]
    samples: list[SampledRows]
    task_rows: int  # the most rows that a task should hold
    threads: int  # for a part of it that fits in memory
    transforms: tuple[Transform, ...] = ()  # shared by all tasks, and so kept apart from each partition's arguments
    repeats: int = 1  # how many rows the transforms make of each

    @staticmethod
    def of(kept: Sequence[StoredBatches], backend: Backend, task_rows: int, threads: int) -> "StoredLog":
        """The log of these batches, in partitions of up to `task_rows` rows."""
        partitions = _partitions([part.source for part in kept], [part.rows for part in kept], task_rows)
        samples = [sample for part in kept for sample in part.samples]
        return StoredLog(backend, partitions, samples, task_rows, threads)

    @property
    def sizes(self) -> list[int]:
        return [partition.spec.rows * self.repeats for partition in self.partitions]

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
            Partition(sources, _PartitionSpec(spec.rows, (*spec.arguments, added)))
            for (sources, spec), added in zip(self.partitions, arguments, strict=True)
        ]
        sampled = function([sample.batch for sample in self.samples], 1, *arguments[0])
        strides = [sample.stride for sample in self.samples for _ in range(repeats)]
        return replace(
            self,
            partitions=partitions,
            samples=[SampledRows(batch, stride) for batch, stride in zip(sampled, strides, strict=True)],
            transforms=(*self.transforms, function),
            repeats=self.repeats * repeats,
        )

    def stored(self) -> "StoredLog":
        by_partition = self._store_by_partition("Numbering rows", None, 1)
        partitions = [Partition([source], _PartitionSpec(rows)) for [(source, rows)] in by_partition]
        return replace(self, partitions=partitions, transforms=())

    def split(self, part_of: PartOf, parts: int) -> Iterator["Log"]:
        split_samples = [(batches.split([batch], part_of, parts), stride) for batch, stride in self.samples]
        for part, stored in enumerate(self._store_by_part(part_of, parts)):
            partitions = _partitions([source for source, _ in stored], [rows for _, rows in stored], self.task_rows)
            samples = [SampledRows(batch, stride) for by_part, stride in split_samples for batch in by_part[part]]
            if len(partitions) > 1 and samples:
                yield replace(self, partitions=partitions, samples=samples, transforms=())
            else:  # the part is small enough to load
                calls = [tuple(partition) for partition in partitions]
                loaded = self.backend.gather(partial(_read, ()), calls, [0] * len(calls))
                yield MemoryLog(list(itertools.chain(*loaded)), self.threads)

    def map_parts(
        self, text: str, function: Callable[..., Result], part_of: Callable[..., np.ndarray]
    ) -> Iterator[Result]:
        parts = sum(self.sizes) // self.task_rows + 1
        filled = [stored for stored in self._store_by_part(partial(part_of, parts=parts), parts) if stored]
        rows = [sum(size for _, size in stored) for stored in filled]
        calls = [
            ([source for source, _ in stored], _PartitionSpec(size)) for stored, size in zip(filled, rows, strict=True)
        ]
        progress.stage(text, sum(rows))
        return self.backend.gather(partial(_apply, partial(function, threads=1), ()), calls, rows)

    def rankings_at_once(self, count: int, looked_up: bool) -> int:
        return 1

    def rank(self, make_piece: PieceMaker, spec: RankingSpec) -> BucketedRanking | Ranking:
        sample = [make_piece(batch) for batch, _ in self.samples]
        partitions = [tuple(partition) for partition in self.partitions]
        read_pieces = partial(_apply, partial(_map_batches, make_piece), self.transforms)
        # If a rare class fits in memory, no bucket is needed: the partitions are read again, and looked up in it.
        if spec.merging and not spec.traced and spec.merging.rare_rows + spec.groups <= self.task_rows // 8:
            keys, rows = np.unique(spec.order.keys(joined([piece.bits for piece in sample]))), sum(self.sizes)
            if len(keys) > FEW_SCORES and lookup.is_quicker(spec.merging.rare_rows, rows):
                thinned = keys[:: len(keys) // lookup.MOST_SAMPLED + 1]
                return lookup.LookupRanking(
                    _StoredPieces(self.backend, read_pieces, partitions, self.sizes), spec, thinned
                )
        ranking = BucketedRanking(self.backend, spec)
        ranking.plan(sample, np.array([stride for _, stride in self.samples]), self.task_rows)
        ranking.fill(read_pieces, partitions, self.sizes)
        return ranking

    def _store_by_partition(self, text: str, part_of: PartOf | None, parts: int) -> list[list[tuple[Reference, int]]]:
        """Split each partition into parts, and store those. Returns `(reference, rows)` by partition, then by part."""
        progress.stage(text, sum(self.sizes))
        task = partial(_apply, partial(_split_partition, part_of, parts), self.transforms)
        results = self.backend.store_parts(task, [tuple(partition) for partition in self.partitions], self.sizes, parts)
        return [list(zip(references, rows, strict=True)) for rows, references in results]

    def _store_by_part(self, part_of: PartOf, parts: int) -> list[list[tuple[Reference, int]]]:
        """As `_store_by_partition`, but by part and then by partition, and without those that are empty."""
        by_part = zip(*self._store_by_partition("Splitting rows", part_of, parts), strict=True)
        return [[(source, rows) for source, rows in stored if rows] for stored in by_part]


Log = MemoryLog | StoredLog


class _StoredPieces:
    """The `lookup.Pieces` of a stored log. Each partition is one run, which `read_pieces(*partition)` loads."""

    def __init__(
        self, backend: Backend, read_pieces: Callable[..., list[Scored]], partitions: list[tuple], sizes: list[int]
    ) -> None:
        self._backend, self._read_pieces, self._partitions, self._sizes = backend, read_pieces, partitions, sizes
        self.rows, self.threads = sum(sizes), 1

    def map(self, function: Callable[[lookup.Run], Result], task_rows: int = 1) -> Iterator[Result]:
        progress.stage("Ranking", self.rows)
        return self._backend.gather(partial(_apply_to_run, function, self._read_pieces), self._partitions, self._sizes)

    def keep_places(self) -> None:
        return None


def _apply_to_run(
    function: Callable[[lookup.Run], Result], read_pieces: Callable[..., list[Scored]], *partition: object
) -> Result:
    return function(lookup.Run(read_pieces(*partition)))


def _partitions(sources: Sequence[Reader | Reference], sizes: Sequence[int], task_rows: int) -> list[Partition]:
    """Join consecutive sources, which have `sizes` rows, into partitions of up to `task_rows` rows."""
    runs = runs_of(range(len(sources)), sizes, max(task_rows - max(sizes, default=0), 0) + 1)
    return [
        Partition([sources[index] for index in run], _PartitionSpec(sum(sizes[index] for index in run))) for run in runs
    ]


def _read(transforms: tuple[Transform, ...], sources: list[Reader | list[Batch]], spec: _PartitionSpec) -> list[Batch]:
    """Load and transform a partition's batches. The backend has already replaced each reference by its batches."""
    partition = list(itertools.chain(*each(lambda source: source() if callable(source) else source, sources, 1)))
    if sum(map(batches.size, partition)) != spec.rows:
        raise file_changed_error()
    for transform, arguments in zip(transforms, spec.arguments, strict=True):
        partition = transform(partition, 1, *arguments)
    return partition


def _apply(
    function: Callable[[list[Batch]], Result],
    transforms: tuple[Transform, ...],
    sources: list[Reader | list[Batch]],
    spec: _PartitionSpec,
) -> Result:
    """A task that calls `function` with a partition's batches."""
    return function(_read(transforms, sources, spec))


def _run(
    function: Callable[..., Result],
    transforms: tuple[Transform, ...],
    sources: list[Reader | list[Batch]],
    spec: _PartitionSpec,
    values: list[list],
    *arguments: object,
) -> Result:
    """The task of `StoredLog.map`."""
    return function(_read(transforms, sources, spec), 1, [partition_values(*stored) for stored in values], *arguments)


def _map_batches(function: Callable[[Batch], Result], partition: list[Batch]) -> list[Result]:
    return list(map(function, partition))


def _split_partition(part_of: PartOf | None, parts: int, partition: list[Batch]) -> tuple[list[int], list[list[Batch]]]:
    """The rows and the batches of each part. Without `part_of`, the whole partition is the one part."""
    by_part = [partition] if part_of is None else batches.split(partition, part_of, parts)
    return [sum(map(batches.size, part)) for part in by_part], by_part
