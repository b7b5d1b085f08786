"""Ranking rows that are not in memory: deal them into buckets of keys that are, and rank each bucket."""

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
from fastroc.engine.steps import Context, Ranking, RankingSpec, RowValues, StepValues, UnitSums, steps_of_counts
from fastroc.inputs.batch import Batch
from fastroc.kernels import ranges as kernels
from fastroc.kernels.compiler import frozen
from fastroc.kernels.ranges import Scored
from fastroc.kernels.sweep import FEW_SCORES, Steps
from fastroc.kernels.tally import add_to, add_up
from fastroc.threads import each, joined

EDGE_SLOT_BITS = 12
HEAVY = 0.25  # a score with this share of a bucket's rows gets a bucket of its own, which holds only its counts

StoredValues = list[list]  # for each partition, the arguments of `gathered`, some of them as references


class Ranker(Protocol):
    """Picks from a batch the rows of one ranking."""

    @property
    def copies(self) -> bool:
        """Whether that takes a pass over the rows, and so is worth threads."""

    def __call__(self, batch: Batch) -> Scored: ...


class Edges:
    """Where each bucket begins, by group and key. The first begins at (0, 0). `sample` has some rows' keys."""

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
    """For each of `count` slots and one more, the last edge in an earlier slot."""
    return slots[1:].searchsorted(np.arange(count + 1, dtype=slots.dtype)).astype(np.int32)


class _Part(NamedTuple):
    """One partition's rows in one bucket, the negatives first."""

    negatives: int
    bits: np.ndarray
    others: tuple[np.ndarray | None, ...]  # the columns of `Scored` after `positive`

    def scored(self) -> Scored:
        positive = np.ones(len(self.bits), np.uint8)
        positive[: self.negatives] = 0
        others = (None if column is None else frozen(column) for column in self.others)
        return Scored(frozen(self.bits), frozen(positive), *others)


@dataclass
class _Sums:
    """What dealing learns of some rows. Arrays have the label as their last axis."""

    rows: np.ndarray  # by bucket
    weight: np.ndarray
    square: np.ndarray
    tail: np.ndarray  # each bucket's weight in the group that the next bucket begins in
    totals: np.ndarray  # each group's weight
    # For each bucket of one score, the weight of its group's units.
    tied_units: dict[int, np.ndarray] = field(default_factory=dict)

    def add(self, other: "_Sums") -> None:
        for name in ("rows", "weight", "square", "tail", "totals"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for bucket, weights in other.tied_units.items():
            self.tied_units[bucket] = self.tied_units.get(bucket, 0) + weights


class _Tied(NamedTuple):
    """The row values of one partition in a bucket with one score."""

    values: np.ndarray  # (label, line)
    rows: np.ndarray  # by label


class BucketedRanking:
    """As `Ranking`, whose code computes every sum. Row values stay in the backend, until `gathered`."""

    def __init__(self, backend: Backend, spec: RankingSpec) -> None:
        self._backend, self._spec = backend, spec

    def plan(self, sample: Sequence[Scored], strides: np.ndarray, bucket_rows: int) -> None:
        """Choose the buckets from a sample of the whole log, so that its order and its skew do not matter.

        Each row of a piece of the sample stands for as many rows as the piece's stride says.
        """
        keys = self._spec.order.keys(joined([piece.bits for piece in sample]))
        groups = [piece.group for piece in sample if piece.group is not None]
        group = joined(groups) if groups else np.zeros(len(keys), np.int32)
        ranked = np.lexsort([keys, group])
        keys, group, rows = keys[ranked], group[ranked], strides.repeat([len(piece.bits) for piece in sample])[ranked]
        firsts = np.flatnonzero(np.concatenate([[True], (keys[1:] != keys[:-1]) | (group[1:] != group[:-1])]))
        rows = np.add.reduceat(rows, firsts)
        heavy = (rows >= HEAVY * bucket_rows) & (np.diff(firsts, append=len(keys)) > 1)
        light = np.cumsum(np.where(heavy, 0, rows))
        begins = np.diff(light // (light[-1] / np.ceil(light[-1] / bucket_rows + 1e-9) + 1), prepend=0) > 0
        edges, ties = ({(int(group[i]), int(keys[i])) for i in firsts[which]} for which in (begins, heavy))
        edges |= {(0, 0)} | ties | {divmod((g << 64) + key + 1, 2**64) for g, key in ties}
        in_order = sorted(edges)
        edge_groups, edge_keys = zip(*in_order, strict=True)
        self._edges = Edges(np.array(edge_groups, np.int32), np.array(edge_keys, np.uint64), keys, self._spec.groups)
        self._loaded = [bucket for bucket, edge in enumerate(in_order) if edge not in ties]
        self._few, self._weighted = len(firsts) <= FEW_SCORES, sample[0].weight is not None

    def fill(self, scored: Callable[..., list[Scored]], partitions: Sequence[tuple], rows: Sequence[int]) -> None:
        """Deal every partition's rows to the buckets. A partition is the arguments of `scored`."""
        progress.stage("Dealing rows by score", sum(rows))
        task = partial(_deal, scored, self._spec, self._edges, self._loaded)
        parts: dict[int, list[Reference]] = {bucket: [] for bucket in self._loaded}
        counts: list[np.ndarray] = []
        self._places: list[Reference] = []
        for sums, (*references, places) in self._backend.deal(task, partitions, rows, len(self._loaded) + 1):
            if counts:
                self._sums.add(sums)
            else:
                self._sums: _Sums = sums
            counts.append(sums.rows)
            self._places.append(places)
            for bucket, reference in zip(self._loaded, references, strict=True):
                if sums.rows[bucket].any():
                    parts[bucket].append(reference)
        self._counts = np.array(counts)  # (partition, bucket, label)
        self._parts = {bucket: references for bucket, references in parts.items() if references}
        self._above = np.zeros((len(self._edges.key), 2))
        for bucket, goes_on in enumerate(np.diff(self._edges.group) == 0):
            self._above[bucket + 1] = self._sums.tail[bucket] + self._above[bucket] * goes_on

    def sweep(self, view: Callable[[Steps], Result]) -> list[Result]:
        ranking_of, calls, rows = self._tasks("Ranking")
        swept = self._backend.gather(partial(_ask, ranking_of, methodcaller("sweep", view)), calls, rows)
        by_bucket = dict(zip(self._parts, swept, strict=True))
        by_bucket |= {bucket: [view(steps)] for bucket, steps in self._ties()}
        return [result for bucket in sorted(by_bucket) for result in by_bucket[bucket]]

    def per_row(self, view: StepValues, lines: int) -> StoredValues:
        ranking_of, calls, rows = self._tasks("Placing rows")
        sizes = self._counts.sum(axis=2)
        calls = [(sizes[:, bucket], *call) for call, bucket in zip(calls, self._parts, strict=True)]
        dealt = self._backend.deal(partial(_trace, ranking_of, view, lines), calls, rows, len(sizes))
        by_bucket: dict[int, Sequence] = {bucket: parts for bucket, (_, parts) in zip(self._parts, dealt, strict=True)}
        for bucket, steps in self._ties():
            values = view(steps)[:, 2:].T
            by_bucket[bucket] = [_Tied(values, counts[bucket]) for counts in self._counts]
        in_order = [by_bucket[bucket] for bucket in sorted(by_bucket)]
        return [[places, [parts[partition] for parts in in_order]] for partition, places in enumerate(self._places)]

    def per_unit(self, view: StepValues, lines: int) -> UnitSums:
        unit_starts = self._spec.unit_starts
        assert unit_starts is not None
        ranking_of, calls, rows = self._tasks("Summing by cluster")
        total = UnitSums.zeros(unit_starts, 0, self._spec.groups - 1, lines)
        for part in self._backend.gather(partial(_ask, ranking_of, methodcaller("per_unit", view, lines)), calls, rows):
            total.add(part)
        for bucket, steps in self._ties():
            sums = self._sums.tied_units[bucket].T[:, :, None] * view(steps)[:, 2:].T[:, None]
            total.add(UnitSums(int(unit_starts[steps.groups[0]]), sums))
        return total

    def _tasks(self, text: str) -> tuple[Callable[..., Ranking], list[tuple], list[int]]:
        """What ranks a bucket, its arguments for each bucket that holds rows, and their rows."""
        rows = [int(self._sums.rows[bucket].sum()) for bucket in self._parts]
        progress.stage(text, sum(rows))
        calls = [(parts, int(self._edges.group[bucket]), self._above[bucket]) for bucket, parts in self._parts.items()]
        return partial(_rank, self._spec, self._sums.totals, self._few), calls, rows

    def _ties(self) -> Iterator[tuple[int, Steps]]:
        """Each bucket with one score, and its one step."""
        for bucket in sorted(set(np.flatnonzero(self._sums.rows.sum(axis=1)).tolist()) - set(self._loaded)):
            at = slice(bucket, bucket + 1)
            sums = (self._sums.weight[at], self._sums.square[at]) if self._weighted else (self._sums.rows[at],) * 2
            context = Context(self._sums.totals, int(self._edges.group[bucket]), self._above[bucket], self._few)
            yield bucket, steps_of_counts(self._edges.key[at], *sums, context)


def _deal(
    scored: Callable[..., list[Scored]], spec: RankingSpec, edges: Edges, loaded: list[int], *partition: object
) -> tuple[_Sums, list[_Part | np.ndarray | None]]:
    """A partition's sums, and its part of each loaded bucket followed by the place that each row went to."""
    pieces = scored(*partition)

    def cells_of(piece: Scored) -> np.ndarray:
        cells = edges.find(spec.order.keys(piece.bits), piece.group)
        cells += cells
        cells += piece.positive
        return cells

    cells = each(cells_of, pieces, 1)
    sums = _sum_cells(pieces, cells, spec.groups, edges)
    starts = np.concatenate([[0], np.cumsum(sums.rows)])
    bits = np.empty(starts[-1], pieces[0].bits.dtype)
    others = [None if column is None else np.empty(starts[-1], column.dtype) for column in pieces[0][2:]]
    cursors, places = starts[:-1].astype(np.uint32), [piece_cells.view(np.uint32) for piece_cells in cells]
    for piece, went in zip(pieces, places, strict=True):
        kernels.find_places(cursors, went)
        for column, out in zip((piece.bits, *piece[2:]), (bits, *others), strict=True):
            if column is not None:
                kernels.put(column, went, out)

    def part(bucket: int) -> _Part:
        rows = slice(starts[2 * bucket], starts[2 * bucket + 2])
        return _Part(int(sums.rows[bucket, 0]), bits[rows], tuple(None if out is None else out[rows] for out in others))

    if spec.unit_starts is not None:
        for bucket in set(np.flatnonzero(sums.rows.any(axis=1)).tolist()) - set(loaded):
            first, stop = spec.unit_starts[edges.group[bucket] :][:2].tolist()
            tied = part(bucket).scored()
            assert tied.unit is not None
            by_unit = add_up(2 * (tied.unit - first) + tied.positive, 2 * (stop - first), tied.weight)
            sums.tied_units[bucket] = by_unit.reshape(-1, 2)
    return sums, [*map(part, loaded), joined(places) if spec.traced else None]


def _sum_cells(pieces: list[Scored], cells: list[np.ndarray], groups: int, edges: Edges) -> _Sums:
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
            add_to(square, cell, *((piece.weight, piece.weight) if piece.square is None else (piece.square,)))
        if piece.group is not None:
            add_to(tail, cell, (piece.group == next_group.take(cell)).astype(float), piece.weight)
            add_to(totals, 2 * piece.group + piece.positive, piece.weight)
    if not grouped:
        tail, totals = weight, weight.reshape(-1, 2).sum(axis=0)
    return _Sums(*(sums.reshape(-1, 2) for sums in (rows, weight, square, tail, totals.astype(float))))  # type: ignore[arg-type]


def _rank(
    spec: RankingSpec, totals: np.ndarray, few: bool, parts: list[_Part], group: int, above: np.ndarray
) -> Ranking:
    return rank([part.scored() for part in parts], spec, 1, Context(totals, group, above, few))


def _ask(ranking_of: Callable[..., Ranking], question: Callable[[Ranking], Result], *bucket: object) -> Result:
    return question(ranking_of(*bucket))


def _trace(
    ranking_of: Callable[..., Ranking], view: StepValues, lines: int, sizes: np.ndarray, *bucket: object
) -> tuple[None, list[np.ndarray]]:
    """A bucket's row values, as (row, line) for each partition. `sizes` are the partitions' rows in it."""
    values, places = ranking_of(*bucket).per_row(view, lines)
    return None, [values.take(part, axis=0) for part in np.split(places, np.cumsum(sizes)[:-1])]


def gathered(places: np.ndarray, parts: list[np.ndarray | _Tied]) -> RowValues:
    """A partition's row values, from its part of each bucket's."""
    dealt = [part.values.repeat(part.rows, axis=0) if isinstance(part, _Tied) else part for part in parts]
    return RowValues(np.concatenate(dealt), places)
