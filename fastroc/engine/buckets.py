"""Ranking rows that are not in memory: deal them into buckets of keys that are, and rank each bucket."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastroc.engine import progress
from fastroc.engine.ranges import slots_between, slots_of
from fastroc.engine.ranking import Context, Ranking, steps_of_counts
from fastroc.kernels import ranges as kernels
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import Order
from fastroc.kernels.ranges import Scored
from fastroc.kernels.sweep import FEW_SCORES, Steps
from fastroc.kernels.tally import add_up
from fastroc.threads import each, joined, totals

EDGE_SLOT_BITS = 12
HEAVY = 0.25  # a score with this share of a bucket's rows gets a bucket of its own, which holds only its counts


class Backend(Protocol):
    """Runs tasks. Their arguments may be, or be lists that hold, the references that `deal` returns."""

    def gather(self, function: Callable[..., Any], calls: Sequence[tuple], rows: Sequence[int]) -> Iterator[Any]:
        """Each call's result, in order. `rows` is each one's share of the progress."""

    def deal(
        self, function: Callable[..., tuple[Any, list[Any]]], calls: Sequence[tuple], rows: Sequence[int], hands: int
    ) -> tuple[list[Any], list[list[Any]]]:
        """For calls that return a small result and `hands` large parts: the results, and references to the parts."""


class Ranker(Protocol):
    """Picks from a batch the rows of one ranking."""

    @property
    def works(self) -> bool:
        """Whether that takes a pass over the rows."""

    @property
    def repeats(self) -> int:
        """How many rows to rank each row gives."""

    def __call__(self, batch: Any) -> Scored: ...


class Edges:
    """Where each bucket begins, by group and key. The first begins at (0, 0). `sample` has some rows' keys."""

    def __init__(self, group: np.ndarray, key: np.ndarray, sample: np.ndarray) -> None:
        self.group, self.key = group, key
        self._slots = slots_between(np.sort(sample), EDGE_SLOT_BITS)
        self._passed = _passed(slots_of(key, self._slots), 2**EDGE_SLOT_BITS + 4)

    def find(self, keys: np.ndarray, group: np.ndarray | None) -> np.ndarray:
        """Each row's bucket, as int32."""
        if group is None:
            found, passed = slots_of(keys, self._slots).view(np.int32), self._passed
        else:
            found, passed = group.copy(), _passed(self.group, int(group.max()) + 1)
        kernels.find_buckets(keys, self.key, passed, found)
        return found


def _passed(slots: np.ndarray, count: int) -> np.ndarray:
    return slots[1:].searchsorted(np.arange(count + 1, dtype=slots.dtype)).astype(np.int32)


class _Part(NamedTuple):
    """One load's rows in one bucket, the negatives first."""

    negatives: int
    columns: tuple[np.ndarray | None, ...]  # those of `Scored` but `positive`

    def scored(self) -> Scored:
        bits, *others = (None if column is None else frozen(column) for column in self.columns)
        positive = np.ones(len(bits), np.uint8)  # type: ignore[arg-type]
        positive[: self.negatives] = 0
        return Scored(bits, frozen(positive), *others)  # type: ignore[arg-type]


class _Sums(NamedTuple):
    """By bucket or group, and label."""

    rows: np.ndarray
    mass: np.ndarray
    square: np.ndarray
    tail: np.ndarray  # the mass in the group that the next bucket begins in
    totals: np.ndarray  # the mass of each group


class Tied(NamedTuple):
    """The row values of a bucket with one score."""

    values: np.ndarray  # (column, label)
    rows: np.ndarray  # by label


class BucketedRanking:
    """As `Ranking`, whose code computes every sum. Row values stay in the backend, until `gathered`."""

    def __init__(self, backend: Backend, order: Order, groups: int, traced: bool, squares: bool) -> None:
        self._squares = squares
        self._backend, self._order, self._groups, self._traced = backend, order, groups, traced

    def plan(self, sample: Sequence[Scored], represented: np.ndarray, bucket_rows: int) -> None:
        """Choose the buckets from a sample of the whole log, so that its order and its skew do not matter."""
        sizes = np.array([len(piece.bits) for piece in sample])
        keys = self._order.keys(joined([piece.bits for piece in sample]))
        group = np.zeros(len(keys), np.int32) if sample[0].group is None else joined([piece.group for piece in sample])
        ranked = np.lexsort([keys, group])
        keys, group, rows = keys[ranked], group[ranked], (represented / sizes).repeat(sizes)[ranked]
        firsts = np.flatnonzero(np.concatenate([[True], (keys[1:] != keys[:-1]) | (group[1:] != group[:-1])]))
        rows = np.add.reduceat(rows, firsts)
        heavy = (rows >= HEAVY * bucket_rows) & (np.diff(firsts, append=len(keys)) > 1)
        light = np.cumsum(np.where(heavy, 0, rows))
        begins = np.diff(light // (light[-1] / np.ceil(light[-1] / bucket_rows + 1e-9) + 1), prepend=0) > 0
        edges, ties = ({(int(group[i]), int(keys[i])) for i in firsts[which]} for which in (begins, heavy))
        edges |= {(0, 0)} | ties | {divmod((g << 64) + key + 1, 2**64) for g, key in ties}
        in_order = sorted(edges)
        self._edges = Edges(
            np.array([g for g, _ in in_order], np.int32), np.array([k for _, k in in_order], np.uint64), keys
        )
        self._loaded = [bucket for bucket, edge in enumerate(in_order) if edge not in ties]
        self._few, self._weighted = len(firsts) <= FEW_SCORES, sample[0].weight is not None

    def fill(self, scored: Callable[[Any], list[Scored]], loads: Sequence[Any], rows: Sequence[int]) -> None:
        """Deal every load's rows to the buckets."""
        progress.stage("Dealing rows by score", sum(rows))
        task = partial(_deal, scored, self._order, self._edges, self._loaded, self._groups, self._traced)
        sums, parts = self._backend.deal(task, [(load,) for load in loads], rows, len(self._loaded) + 1)
        self._places, self._counts = [own[-1] for own in parts], np.array([own.rows for own in sums])
        self._sums = _Sums(*totals(sums))
        self._parts = {
            bucket: [own[hand] for own, counts in zip(parts, self._counts, strict=True) if counts[bucket].any()]
            for hand, bucket in enumerate(self._loaded)
            if self._sums.rows[bucket].any()
        }
        self._above = np.zeros((len(self._edges.key), 2))
        for bucket, goes_on in enumerate(np.diff(self._edges.group) == 0):
            self._above[bucket + 1] = self._sums.tail[bucket] + self._above[bucket] * goes_on

    def sweep(self, view: Callable[[Steps], Any]) -> list[Any]:
        task, calls, rows = self._tasks("Ranking")
        found = dict(zip(self._parts, self._backend.gather(partial(_sweep, task, view), calls, rows), strict=True))
        found |= {bucket: [view(steps)] for bucket, steps in self._ties()}
        return [result for bucket in sorted(found) for result in found[bucket]]

    def per_row(self, view: Callable[[Steps], Sequence[np.ndarray]], columns: int) -> list[list[Any]]:
        """For each load, the arguments of `gathered`."""
        task, calls, rows = self._tasks("Placing rows")
        sizes = self._counts.sum(axis=2)
        calls = [(*call, sizes[:, bucket]) for call, bucket in zip(calls, self._parts, strict=True)]
        _, parts = self._backend.deal(partial(_trace, task, view, columns), calls, rows, len(sizes))
        found = dict(zip(self._parts, parts, strict=True))
        for bucket, steps in self._ties():
            values = np.array(view(steps))[..., 1]
            found[bucket] = [Tied(values, counts[bucket]) for counts in self._counts]
        return [[places, [found[bucket][load] for bucket in sorted(found)]] for load, places in enumerate(self._places)]

    def _tasks(self, text: str) -> tuple[Callable[..., Ranking], list[tuple], list[int]]:
        rows = [int(self._sums.rows[bucket].sum()) for bucket in self._parts]
        progress.stage(text, sum(rows))
        calls = [(parts, int(self._edges.group[bucket]), self._above[bucket]) for bucket, parts in self._parts.items()]
        return (
            partial(
                _rank, self._order, self._sums.totals, self._few, shortcuts=not self._traced, squares=self._squares
            ),
            calls,
            rows,
        )

    def _ties(self) -> Iterator[tuple[int, Steps]]:
        for bucket in sorted(set(np.flatnonzero(self._sums.rows.sum(axis=1)).tolist()) - set(self._loaded)):
            own = slice(bucket, bucket + 1)
            sums = (self._sums.mass[own], self._sums.square[own]) if self._weighted else (self._sums.rows[own],) * 2
            context = Context(self._sums.totals, int(self._edges.group[bucket]), self._above[bucket], self._few)
            yield bucket, steps_of_counts(self._edges.key[own], *sums, context)


def _deal(
    scored: Callable[[Any], list[Scored]],
    order: Order,
    edges: Edges,
    loaded: list[int],
    groups: int,
    traced: bool,
    load: Any,
) -> tuple[_Sums, list[Any]]:
    """A load's sums, and its part of each loaded bucket followed by the place that each row went to."""
    pieces, size = scored(load), 2 * len(edges.key)
    next_group = np.append(edges.group[1:], -1).repeat(2)

    def find(piece: Scored) -> tuple[np.ndarray, _Sums]:
        cells = edges.find(order.keys(piece.bits), piece.group)
        cells += cells
        cells += piece.positive
        rows = mass = square = add_up(cells, size)
        if piece.weight is not None:
            mass = add_up(cells, size, piece.weight)
            square = add_up(cells, size, *([piece.weight] * 2 if piece.square is None else [piece.square]))
        tail, by_group = mass, mass.reshape(-1, 2).sum(axis=0)
        if piece.group is not None:
            tail = add_up(cells, size, (piece.group == next_group[cells]).astype(float), piece.weight)
            by_group = add_up(2 * piece.group + piece.positive, 2 * groups, piece.weight)
        return cells, _Sums(*(sums.reshape(-1, 2) for sums in (rows, mass, square, tail, by_group.astype(float))))

    found = each(find, pieces, 1)
    sums = _Sums(*totals(own for _, own in found))
    starts = np.concatenate([[0], np.cumsum(sums.rows)])
    dealt = [None if column is None else np.empty(starts[-1], column.dtype) for column in _columns(pieces[0])]
    cursors, places = starts[:-1].astype(np.uint32), []
    for piece, (cells, _) in zip(pieces, found, strict=True):
        places.append(cells.view(np.uint32))
        kernels.find_places(cursors, places[-1])
        for column, out in zip(_columns(piece), dealt, strict=True):
            if column is not None:
                kernels.put(column, places[-1], out)
    spans = [(int(sums.rows[bucket, 0]), slice(starts[2 * bucket], starts[2 * bucket + 2])) for bucket in loaded]
    parts = [_Part(negatives, tuple(None if out is None else out[span] for out in dealt)) for negatives, span in spans]
    return sums, [*parts, joined(places) if traced else None]


def _columns(piece: Scored) -> tuple[np.ndarray | None, ...]:
    return (piece.bits, *piece[2:])


def _rank(
    order: Order, by_group: np.ndarray, few: bool, parts: list[_Part], group: int, above: np.ndarray, **options: bool
) -> Ranking:
    pieces, context = [part.scored() for part in parts], Context(by_group, group, above, few)
    return Ranking(pieces, order, groups=len(by_group), threads=1, context=context, **options)


def _sweep(rank: Callable[..., Ranking], view: Callable[[Steps], Any], *bucket: Any) -> list[Any]:
    return rank(*bucket).sweep(view)


def _trace(rank: Callable[..., Ranking], view: Any, columns: int, *bucket: Any) -> tuple[None, list[np.ndarray]]:
    values = rank(*bucket[:-1], traced=True).per_row(view, columns)
    return None, [np.ascontiguousarray(part) for part in np.split(values, np.cumsum(bucket[-1])[:-1], axis=1)]


def gathered(places: np.ndarray, parts: list[np.ndarray | Tied]) -> np.ndarray:
    """A load's row values as (column, row), from its part of each bucket's."""
    dealt = joined([part.values.repeat(part.rows, axis=1) if isinstance(part, Tied) else part for part in parts])
    return dealt.take(places, axis=1)
