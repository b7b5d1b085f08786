"""Ranks a log that does not fit in memory, by splitting it into buckets that do.

A *bucket* holds the rows from one (group, key) up to the next bucket's, so ranking the buckets in turn ranks the log.
The buckets are planned from a sample. One pass then splits each partition's rows by bucket, and the backend stores the
parts. Each later request loads one bucket at a time, and ranks it in memory.

Equal scores cannot be split, so one very common score could overfill a bucket. It gets a *tied* bucket of its own, for
which only sums are kept. The other buckets are *stored*. `steps` explains the other terms.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller
from typing import NamedTuple, Protocol

import numpy as np

from fastroc.engine import progress
from fastroc.engine.backend import Backend, Reference, Result
from fastroc.engine.ranges import slots_between, slots_of
from fastroc.engine.ranking import rank
from fastroc.engine.steps import BucketContext, Ranking, RankingSpec, RowValues, StepValues, UnitSums, steps_of_counts
from fastroc.inputs.batch import Batch
from fastroc.kernels import ranges as kernels
from fastroc.kernels.compiler import frozen
from fastroc.kernels.ranges import Scored
from fastroc.kernels.sweep import FEW_SCORES, Steps
from fastroc.kernels.tally import add_to, add_up
from fastroc.threads import each, joined

EDGE_SLOT_BITS = 12  # keys are cut into 2**12 slots, so that a row is compared with only the few edges in its slot
TIED_SHARE = 0.25  # a score with this share of a bucket's rows gets a tied bucket

# The result of `BucketedRanking.per_row`: for each partition, the two arguments of `partition_values`. They are in
# lists because that is where a backend looks for references.
StoredValues = list[list]


class PieceMaker(Protocol):
    """Makes a batch into the piece that one ranking needs: its scores, labels, groups and weights."""

    @property
    def copies(self) -> bool:
        """Whether that takes a pass over the rows, and so is worth threads."""

    def __call__(self, batch: Batch) -> Scored: ...


class Edges:
    """The group and the key at which each bucket begins, in sorted order. The first bucket begins at (0, 0).

    `sample` is the keys of some rows. It only serves to make `find` fast.
    """

    def __init__(self, group: np.ndarray, key: np.ndarray, sample: np.ndarray, groups: int = 1) -> None:
        self.group, self.key = group, key
        self._slots = slots_between(np.sort(sample), EDGE_SLOT_BITS)
        self._before_slot = _last_before(slots_of(key, self._slots), 2**EDGE_SLOT_BITS + 4)
        self._before_group = _last_before(group, groups)

    def find(self, keys: np.ndarray, group: np.ndarray | None) -> np.ndarray:
        """Each row's bucket, as int32."""
        if group is None:
            buckets, before = slots_of(keys, self._slots).view(np.int32), self._before_slot
        else:
            buckets, before = group.copy(), self._before_group
        kernels.find_buckets(keys, self.key, before, buckets)
        return buckets


def _last_before(slots: np.ndarray, count: int) -> np.ndarray:
    """For each slot from 0 to `count`, the index of the last edge in an earlier slot, where a search can start.

    `slots` has each edge's slot or, in a ranking with groups, its group.
    """
    return slots[1:].searchsorted(np.arange(count + 1, dtype=slots.dtype)).astype(np.int32)


class _Part(NamedTuple):
    """One partition's rows in one bucket, the negatives first."""

    negatives: int
    bits: np.ndarray
    others: tuple[np.ndarray | None, ...]  # group, weight, square and unit, as in `Scored`

    def scored(self) -> Scored:
        positive = np.ones(len(self.bits), np.uint8)
        positive[: self.negatives] = 0
        others = (None if column is None else frozen(column) for column in self.others)
        return Scored(frozen(self.bits), frozen(positive), *others)


@dataclass
class _BucketSums:
    """What is summed while rows are split into buckets. The last axis of each array is the label."""

    rows: np.ndarray  # by bucket
    weight: np.ndarray  # by bucket
    square: np.ndarray  # by bucket: the squared weights
    tail: np.ndarray  # by bucket: its weight in the group that the next bucket begins in
    totals: np.ndarray  # by group: its weight
    tied_units: dict[int, np.ndarray] = field(default_factory=dict)  # by tied bucket: the weight of each unit

    def add(self, other: "_BucketSums") -> None:
        # Not in place: without weights, several of the fields are one array.
        self.rows = self.rows + other.rows
        self.weight = self.weight + other.weight
        self.square = self.square + other.square
        self.tail = self.tail + other.tail
        self.totals = self.totals + other.totals
        for bucket, weights in other.tied_units.items():
            self.tied_units[bucket] = self.tied_units.get(bucket, 0) + weights


class _TiedValues(NamedTuple):
    """The values of one partition's rows in a tied bucket, where all rows with one label have the same."""

    values: np.ndarray  # (label, width)
    rows: np.ndarray  # by label


class BucketedRanking:
    """A ranking in buckets, ready once `plan` and then `fill` have been called.

    It has the methods of `Ranking`, except that `per_row` leaves the values in the backend.
    """

    def __init__(self, backend: Backend, spec: RankingSpec) -> None:
        self._backend, self._spec = backend, spec

    def plan(self, sample: Sequence[Scored], strides: np.ndarray, bucket_rows: int) -> None:
        """Choose buckets of up to about `bucket_rows` rows from a sample of the whole log.

        Each row of `sample[i]` stands for `strides[i]` rows of the log.
        """
        keys = self._spec.order.keys(joined([piece.bits for piece in sample]))
        groups = [piece.group for piece in sample if piece.group is not None]
        group = joined(groups) if groups else np.zeros(len(keys), np.int32)
        ranked = np.lexsort([keys, group])
        keys, group, rows = keys[ranked], group[ranked], strides.repeat([len(piece.bits) for piece in sample])[ranked]

        # From here on, arrays have an entry for each distinct (group, key) of the sample.
        firsts = np.flatnonzero(np.concatenate([[True], (keys[1:] != keys[:-1]) | (group[1:] != group[:-1])]))
        rows = np.add.reduceat(rows, firsts)
        is_tied = (rows >= TIED_SHARE * bucket_rows) & (np.diff(firsts, append=len(keys)) > 1)
        stored_so_far = np.cumsum(np.where(is_tied, 0, rows))
        stored_buckets = np.ceil(stored_so_far[-1] / bucket_rows + 1e-9)
        begins_bucket = np.diff(stored_so_far // (stored_so_far[-1] / stored_buckets + 1), prepend=0) > 0

        tied = {(int(group[i]), int(keys[i])) for i in firsts[is_tied]}
        even = {(int(group[i]), int(keys[i])) for i in firsts[begins_bucket]}
        edges = sorted({(0, 0), *even, *tied, *(_edge_after(*edge) for edge in tied)})
        edge_groups, edge_keys = zip(*edges, strict=True)
        self._edges = Edges(np.array(edge_groups, np.int32), np.array(edge_keys, np.uint64), keys, self._spec.groups)
        self._stored = [bucket for bucket, edge in enumerate(edges) if edge not in tied]
        self._few, self._weighted = len(firsts) <= FEW_SCORES, sample[0].weight is not None

    def fill(self, read_pieces: Callable[..., list[Scored]], partitions: Sequence[tuple], rows: Sequence[int]) -> None:
        """Split every partition's rows into the buckets.

        `read_pieces(*partition)` gives a partition's rows, and `rows` says how many each partition has.
        """
        progress.stage("Splitting rows by score", sum(rows))
        task = partial(_split_partition, read_pieces, self._spec, self._edges, self._stored)
        parts: dict[int, list[Reference]] = {bucket: [] for bucket in self._stored}
        counts: list[np.ndarray] = []
        self._places: list[Reference] = []
        for sums, (*references, places) in self._backend.store_parts(task, partitions, rows, len(self._stored) + 1):
            if counts:
                self._sums.add(sums)
            else:
                self._sums: _BucketSums = sums
            counts.append(sums.rows)
            self._places.append(places)
            for bucket, reference in zip(self._stored, references, strict=True):
                if sums.rows[bucket].any():
                    parts[bucket].append(reference)
        self._counts = np.array(counts)  # (partition, bucket, label)
        self._parts = {bucket: references for bucket, references in parts.items() if references}
        self._above = np.zeros((len(self._edges.key), 2))  # the weight of each bucket's first group in earlier buckets
        for bucket, same_group in enumerate(np.diff(self._edges.group) == 0):
            self._above[bucket + 1] = self._sums.tail[bucket]
            if same_group:
                self._above[bucket + 1] += self._above[bucket]

    def sweep(self, view: Callable[[Steps], Result]) -> list[Result]:
        ranking_of, calls, rows = self._tasks("Ranking")
        swept = self._backend.gather(partial(_query_bucket, ranking_of, methodcaller("sweep", view)), calls, rows)
        by_bucket = dict(zip(self._parts, swept, strict=True))
        by_bucket |= {bucket: [view(steps)] for bucket, steps in self._tied_steps()}
        return [result for bucket in sorted(by_bucket) for result in by_bucket[bucket]]

    def per_row(self, view: StepValues, width: int) -> StoredValues:
        ranking_of, calls, rows = self._tasks("Placing rows")
        sizes = self._counts.sum(axis=2)
        calls = [(sizes[:, bucket], *call) for call, bucket in zip(calls, self._parts, strict=True)]
        traced = self._backend.store_parts(partial(_trace_bucket, ranking_of, view, width), calls, rows, len(sizes))
        by_bucket: dict[int, Sequence] = {bucket: parts for bucket, (_, parts) in zip(self._parts, traced, strict=True)}
        for bucket, steps in self._tied_steps():
            values = _values_by_label(view, steps)
            by_bucket[bucket] = [_TiedValues(values, counts[bucket]) for counts in self._counts]
        in_order = [by_bucket[bucket] for bucket in sorted(by_bucket)]
        return [[places, [parts[partition] for parts in in_order]] for partition, places in enumerate(self._places)]

    def per_unit(self, view: StepValues, width: int) -> UnitSums:
        unit_starts = self._spec.unit_starts
        assert unit_starts is not None
        ranking_of, calls, rows = self._tasks("Summing by cluster")
        total = UnitSums.zeros(unit_starts, 0, self._spec.groups - 1, width)
        for part in self._backend.gather(
            partial(_query_bucket, ranking_of, methodcaller("per_unit", view, width)), calls, rows
        ):
            total.add(part)
        for bucket, steps in self._tied_steps():
            sums = self._sums.tied_units[bucket].T[:, :, None] * _values_by_label(view, steps)[:, None]
            total.add(UnitSums(int(unit_starts[steps.groups[0]]), sums))
        return total

    def _tasks(self, text: str) -> tuple[Callable[..., Ranking], list[tuple], list[int]]:
        """Begin a pass over the stored buckets that have rows, shown as `text` in the progress bar.

        Returns the function that ranks a bucket, its arguments for each of them, and each one's rows.
        """
        rows = [int(self._sums.rows[bucket].sum()) for bucket in self._parts]
        progress.stage(text, sum(rows))
        calls = [(parts, int(self._edges.group[bucket]), self._above[bucket]) for bucket, parts in self._parts.items()]
        return partial(_rank_bucket, self._spec, self._sums.totals, self._few), calls, rows

    def _tied_steps(self) -> Iterator[tuple[int, Steps]]:
        """The index of each tied bucket that has rows, with its one step."""
        for bucket in sorted(set(np.flatnonzero(self._sums.rows.sum(axis=1)).tolist()) - set(self._stored)):
            at = slice(bucket, bucket + 1)
            if self._weighted:
                weight, square = self._sums.weight[at], self._sums.square[at]
            else:
                weight = square = self._sums.rows[at]
            context = BucketContext(self._sums.totals, int(self._edges.group[bucket]), self._above[bucket], self._few)
            yield bucket, steps_of_counts(self._edges.key[at], weight, square, context)


def _edge_after(group: int, key: int) -> tuple[int, int]:
    """The next possible (group, key)."""
    return (group + 1, 0) if key == 2**64 - 1 else (group, key + 1)


def _values_by_label(view: StepValues, steps: Steps) -> np.ndarray:
    """The values, as (label, width), that `view` gives the one step of a tied bucket. It follows the leading entry."""
    return view(steps)[:, 2:].T


def _split_partition(
    read_pieces: Callable[..., list[Scored]], spec: RankingSpec, edges: Edges, stored: list[int], *partition: object
) -> tuple[_BucketSums, list[_Part | np.ndarray | None]]:
    """Split one partition's rows into buckets.

    Returns its sums, and the values for the backend to store: its part of each `stored` bucket, and last each row's
    index in the order of the buckets, or None if the rows are not traced.
    """
    pieces = read_pieces(*partition)

    def cells_of(piece: Scored) -> np.ndarray:
        """Each row's `2 * bucket + label`."""
        cells = edges.find(spec.order.keys(piece.bits), piece.group)
        cells += cells
        cells += piece.positive
        return cells

    cells = each(cells_of, pieces, 1)
    sums = _sum_cells(pieces, cells, spec.groups, edges)
    starts = np.concatenate([[0], np.cumsum(sums.rows)])
    bits = np.empty(starts[-1], pieces[0].bits.dtype)
    others = [None if column is None else np.empty(starts[-1], column.dtype) for column in _other_columns(pieces[0])]
    # `find_places` overwrites each row's cell with its destination.
    cursors, places = starts[:-1].astype(np.uint32), [piece_cells.view(np.uint32) for piece_cells in cells]
    for piece, destinations in zip(pieces, places, strict=True):
        kernels.find_places(cursors, destinations)
        for column, out in zip((piece.bits, *_other_columns(piece)), (bits, *others), strict=True):
            if column is not None:
                kernels.put(column, destinations, out)

    def part(bucket: int) -> _Part:
        rows = slice(starts[2 * bucket], starts[2 * bucket + 2])
        return _Part(int(sums.rows[bucket, 0]), bits[rows], tuple(None if out is None else out[rows] for out in others))

    if spec.unit_starts is not None:
        for bucket in set(np.flatnonzero(sums.rows.any(axis=1)).tolist()) - set(stored):
            first, stop = spec.unit_starts[edges.group[bucket] :][:2].tolist()
            tied = part(bucket).scored()
            assert tied.unit is not None
            by_unit = add_up(2 * (tied.unit - first) + tied.positive, 2 * (stop - first), tied.weight)
            sums.tied_units[bucket] = by_unit.reshape(-1, 2)
    return sums, [*map(part, stored), joined(places) if spec.traced else None]


def _other_columns(piece: Scored) -> tuple[np.ndarray | None, ...]:
    return piece.group, piece.weight, piece.square, piece.unit


def _sum_cells(pieces: list[Scored], cells: list[np.ndarray], groups: int, edges: Edges) -> _BucketSums:
    """The sums of rows whose cells are twice their bucket plus their label."""
    size, weighted, grouped = 2 * len(edges.key), pieces[0].weight is not None, pieces[0].group is not None
    rows = np.zeros(size, np.int64)
    weight, square = np.zeros((2, size)) if weighted else (rows, rows)
    tail: np.ndarray = np.zeros(size)
    totals = np.zeros(2 * groups, weight.dtype)
    next_group = np.append(edges.group[1:], -1).repeat(2)
    for piece, cell in zip(pieces, cells, strict=True):
        add_to(rows, cell)
        if weighted:
            add_to(weight, cell, piece.weight)
            if piece.square is None:
                add_to(square, cell, piece.weight, piece.weight)
            else:
                add_to(square, cell, piece.square)
        if piece.group is not None:
            add_to(tail, cell, (piece.group == next_group.take(cell)).astype(float), piece.weight)
            add_to(totals, 2 * piece.group + piece.positive, piece.weight)
    if not grouped:
        tail, totals = weight, weight.reshape(-1, 2).sum(axis=0)
    return _BucketSums(
        rows=rows.reshape(-1, 2),
        weight=weight.reshape(-1, 2),
        square=square.reshape(-1, 2),
        tail=tail.reshape(-1, 2),
        totals=totals.astype(float).reshape(-1, 2),
    )


def _rank_bucket(
    spec: RankingSpec, totals: np.ndarray, few: bool, parts: list[_Part], group: int, above: np.ndarray
) -> Ranking:
    return rank([part.scored() for part in parts], spec, 1, BucketContext(totals, group, above, few))


def _query_bucket(ranking_of: Callable[..., Ranking], query: Callable[[Ranking], Result], *bucket: object) -> Result:
    return query(ranking_of(*bucket))


def _trace_bucket(
    ranking_of: Callable[..., Ranking], view: StepValues, width: int, sizes: np.ndarray, *bucket: object
) -> tuple[None, list[np.ndarray]]:
    """The values of a bucket's rows, as (rows, width) for each partition. `sizes` has each partition's rows in it."""
    values, places = ranking_of(*bucket).per_row(view, width)
    return None, [values.take(part, axis=0) for part in np.split(places, np.cumsum(sizes)[:-1])]


def partition_values(places: np.ndarray, parts: list[np.ndarray | _TiedValues]) -> RowValues:
    """A partition's row values, from its part of each bucket's values and each row's index in those, end to end."""
    by_bucket = [part.values.repeat(part.rows, axis=0) if isinstance(part, _TiedValues) else part for part in parts]
    return RowValues(np.concatenate(by_bucket), places)
