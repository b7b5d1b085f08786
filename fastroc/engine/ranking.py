"""Ranking rows that are in memory: sort their ranges, and show the steps to a view."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from fastroc.engine.ranges import RANGE_ROWS, Dealt, deal, keep_order, sample_keys
from fastroc.kernels import ranges as kernels
from fastroc.kernels import sweep
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import ONE, Order
from fastroc.kernels.ranges import Scored
from fastroc.kernels.sort import sort_ranges
from fastroc.kernels.sweep import FEW_SCORES, Points, Ranges, Steps
from fastroc.threads import batch_rows, each, even_share, runs_of, stretches

Result = TypeVar("Result")

MOST_ROWS = 2**31 - 1  # places are 32-bit, and twice the pairs must fit int64
STRETCH_ROWS = 2**18  # rows between two calls from Python: worth the call, yet their steps stay in the cache
REPEATS = 0.9  # a sample with a smaller share of distinct scores suggests that the log has few
HASH_SLOTS = 2**15  # four for each of the distinct scores that are counted rather than sorted
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Context(NamedTuple):
    """Where these rows stand, if they are only a part of the log."""

    totals: np.ndarray  # negatives and positives by group
    group: int  # the one group that may have begun earlier
    above: np.ndarray  # its negatives and positives until then
    few: bool


def steps_of_counts(keys: np.ndarray, sums: np.ndarray, squares: np.ndarray, context: Context) -> Steps:
    """The steps of one group from distinct, sorted keys, and each one's sums for negatives and positives."""
    fp, tp = np.cumsum(np.vstack([context.above.astype(sums.dtype), sums]), axis=0).T.copy()
    fp2, tp2 = np.cumsum(np.vstack([np.zeros(2, sums.dtype), squares]), axis=0).T.copy()
    points = Points(np.concatenate([keys[:1], keys]), tp, fp, tp2, fp2)
    groups = np.array([context.group], np.int32)
    return Steps(points, np.array([0, len(tp)]), groups, context.totals[groups], context.few)


def _counted(pieces: Sequence[Scored], order: Order, threads: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The distinct keys and their counts by label, from a hash table. None if the scores are many after all."""
    crowded: list[bool] = []

    def count(run: Sequence[Scored]) -> tuple[np.ndarray, np.ndarray]:
        seen, counts = np.zeros(HASH_SLOTS, np.uint64), np.zeros(2 * HASH_SLOTS, np.uint32)
        for piece in run:
            if crowded or not kernels.count_distinct(piece.bits, piece.positive, HASH_MULTIPLIER, seen, counts):
                crowded.append(True)
                return seen, counts
        used = np.flatnonzero(counts.view(np.uint64))
        return seen[used].astype(run[0].bits.dtype), counts.reshape(-1, 2)[used]

    found = each(count, runs_of(pieces, [len(piece.bits) for piece in pieces], 8 * HASH_SLOTS), threads)
    if crowded:
        return None
    keys, slots = np.unique(order.keys(np.concatenate([bits for bits, _ in found])), return_inverse=True)
    sums = np.zeros((len(keys), 2), np.int64)
    np.add.at(sums, slots, np.concatenate([counts for _, counts in found]).astype(np.int64))
    return keys, sums


class Ranking:
    """The rows of `pieces`, none of them empty, in the order of their group and score.

    With `traced`, values can be handed back from the steps to the rows. With `shortcuts`, a log of few scores is
    counted and a sorted one is left as it is, so its stretches differ from a traced one's. Without `squares`, squared
    weights are not summed. No result depends on `threads`.
    """

    def __init__(
        self,
        pieces: Sequence[Scored],
        order: Order,
        *,
        groups: int = 1,
        traced: bool = False,
        shortcuts: bool = True,
        squares: bool = True,
        threads: int = 1,
        context: Context | None = None,
    ) -> None:
        self._threads, self._rows = threads, sum(len(piece.bits) for piece in pieces)
        self._weighted = pieces[0].weight is not None
        self._lines = 4 if self._weighted and squares else 2
        self._whole: Steps | None = None
        self._spare: list[tuple[np.ndarray, ...]] = []
        as_read = sample_keys(pieces, order, self._rows)
        sample, dealt = np.sort(as_read), None
        distinct = 1 + np.count_nonzero(sample[1:] != sample[:-1])
        self._few = bool(distinct <= FEW_SCORES) and (context is None or context.few)
        traced |= self._weighted
        if shortcuts and not traced and pieces[0].group is None and self._rows > RANGE_ROWS:
            if distinct < REPEATS * len(sample) and (counted := _counted(pieces, order, threads)):
                whole = Context(counted[1].sum(axis=0, keepdims=True).astype(float), 0, np.zeros(2), self._few)
                self._whole = steps_of_counts(*counted, counted[1], context or whole)
                return
            if (backwards := np.array_equal(as_read, sample[::-1])) or np.array_equal(as_read, sample):
                dealt = keep_order(pieces, order, backwards, threads)
        dealt = dealt or deal(pieces, order, sample, groups, traced, threads)
        self._words, self._ranges, _, self._carried, self._places, self._sorted = dealt
        self._order = np.empty(self._rows, np.uint32) if traced else None
        self._spans: list[slice] = self._share_out(dealt, groups, context)

    def sweep(self, view: Callable[[Steps], Result]) -> list[Result]:
        """What `view` makes of each stretch of steps, in order."""
        if self._whole is not None:
            return [view(self._whole)]
        found = each(
            lambda span: (span.start, [view(own) for own, _ in self._stretches(span)]), self._spans, self._threads
        )
        self._sorted = True
        return [result for _, results in sorted(found, key=operator.itemgetter(0)) for result in results]

    def per_row(self, view: Callable[[Steps], Sequence[np.ndarray]], columns: int) -> np.ndarray:
        """Values as (column, row), in the order of the pieces. `view` gives each column as (label, entry)."""
        dealt, found = np.empty((columns, self._rows)), np.empty((columns, self._rows))
        starts = np.cumsum([0, *map(len, self._places)])

        def hand_back(span: slice) -> None:
            for steps, where in self._stretches(span):
                for values, out in zip(view(steps), dealt, strict=True):
                    sweep.spread(self._words, self._order, *where, values, out)

        def collect(piece: int) -> None:
            for values, out in zip(dealt, found, strict=True):
                kernels.take(values, self._places[piece], out[starts[piece] :])

        each(hand_back, self._spans, self._threads)
        self._sorted = True
        each(collect, range(len(self._places)), self._threads)
        return found

    def _share_out(self, dealt: Dealt, groups: int, context: Context | None) -> list[slice]:
        """The spans of ranges that threads take. Also notes each group's totals, and what lies above each span."""
        (starts, group, _), sums = dealt.ranges, dealt.counts
        span_rows = max(even_share(self._rows, STRETCH_ROWS - RANGE_ROWS), 4 * RANGE_ROWS)
        edges = sorted({*starts.searchsorted(range(0, self._rows, span_rows)).tolist(), len(group)})
        spans = [slice(*pair) for pair in itertools.pairwise(edges)]
        if self._weighted:
            each(
                lambda span: kernels.weigh_ranges(dealt.words, dealt.carried[0], starts[span.start :], sums[span]),
                spans,
                self._threads,
            )
        if context is None:
            self._totals = np.stack([np.bincount(group, column, groups) for column in sums.T], axis=1)
        else:
            self._totals = context.totals
        self._above, above = {}, np.zeros(2) if context is None or context.group != group[0] else context.above
        begins = group.searchsorted(group[np.minimum(edges[1:], len(group) - 1)])  # the group of each next span
        for span, begin in zip(spans, begins, strict=True):
            self._above[span.start] = above
            above = (above if begin <= span.start else 0) + sums[max(begin, span.start) : span.stop].sum(axis=0)
        # One that a saturated score swells goes first, or the other threads would wait for it at the end.
        return sorted(spans, key=lambda span: starts[span.stop] - starts[span.start] <= 2 * span_rows)

    def _stretches(self, span: slice) -> Iterator[tuple[Steps, tuple[Ranges, int, int]]]:
        """Sort a span's ranges, and yield their steps while they are still in the cache."""
        starts, group, top = self._ranges
        start, end = int(starts[span.start]), int(starts[span.stop])
        try:
            buffers = self._spare.pop()
        except IndexError:
            buffers = self._buffers()
        sums, keys, leads, groups = buffers
        out = Points(keys, sums[0], sums[1], sums[-2], sums[-1])
        sums[:, 0] = 0
        out.fp[0], out.tp[0] = self._above[span.start]
        first = ready = span.start
        while start < end:
            stop = min(start + STRETCH_ROWS, end)
            last = int(starts.searchsorted(stop))  # the range after the one that holds the last row
            if not self._sorted and ready < last:
                sort_ranges(self._words, self._order, starts[ready : last + 1])
                ready = last
            stop += int(self._words[stop : starts[last]].searchsorted(self._words[stop - 1] | ONE, "right"))
            where = (Ranges(starts[first:], group[first:], top[first:]), start, stop)
            order = self._order if self._weighted else None
            parts = sweep.collapse(self._words, order, *self._carried, *where, out, self._lines == 4, leads, groups)
            entries = leads[parts]
            points = Points._make([column[:entries] for column in out])
            here = groups[:parts].copy()
            yield Steps(points, leads[: parts + 1], here, self._totals[here], self._few), where
            start, first = stop, last if stop == starts[last] else last - 1
            sums[:, 0] = sums[:, entries - 1] if start < end and group[first] == here[-1] else 0
        self._spare.append(buffers)

    def _buffers(self) -> tuple[np.ndarray, ...]:
        """Room for one stretch's sums, keys, leads and groups. Each thread reuses its own, which stays in its cache."""
        rows = min(self._rows, STRETCH_ROWS)
        parts = min(rows, len(self._totals))
        sums = np.empty((self._lines, rows + parts + 8), float if self._weighted else np.int64)
        return sums, np.empty(sums.shape[1], np.uint64), np.empty(parts + 1, np.int64), np.empty(parts, np.int32)


def pieces_of(scored: Scored) -> list[Scored]:
    """Whole columns cut into pieces for the threads."""
    cuts = stretches(len(scored.bits), batch_rows(len(scored.bits)))
    return [Scored._make(None if column is None else frozen(column[cut]) for column in scored) for cut in cuts]
