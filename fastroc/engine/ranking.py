"""Ranking rows that are in memory: deal them into ranges, sort each, and show the steps to a view."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from fastroc.kernels import ranges as kernels
from fastroc.kernels import sweep
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import ONE, TOP, Order
from fastroc.kernels.ranges import SHARE_BITS, Plan, Scored, Slots
from fastroc.kernels.sort import sort_ranges
from fastroc.kernels.sweep import FEW_SCORES, Points, Ranges, Steps
from fastroc.kernels.tally import add_up
from fastroc.threads import batch_rows, each, joined, runs_of, stretches

Result = TypeVar("Result")

MOST_ROWS = 2**31 - 1  # places are 32-bit, and twice the pairs must fit int64
RANGE_ROWS = 10_000  # fewer ranges scatter faster, and smaller ones sort faster
MOST_RANGES = 4096  # the scatter writes to one cache line of each, and these must stay in the L2 cache
CROWDED_SLOT = 4  # a slot may hold this many ranges' worth of the sample, and still be sorted in the L2 cache
PAGE_WORDS = 512
SAMPLED = 8  # rows for each range, from which the ranges are planned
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


def sample_keys(pieces: Sequence[Scored], order: Order, size: int) -> np.ndarray:
    """The sorted keys of about `size` rows, scattered so that no period in the log can hide from them."""
    rate = size / sum(len(piece.bits) for piece in pieces)
    picked = [piece.bits[scattered(len(piece.bits), int(rate * len(piece.bits)) + 1)] for piece in pieces]
    return np.sort(order.keys(np.concatenate(picked)))


@functools.lru_cache(maxsize=16)
def scattered(rows: int, count: int) -> np.ndarray:
    """`count` rising positions below `rows`: one in each of as many equal parts, at an uneven place in it."""
    parts = np.arange(count)
    return ((parts + parts * parts * 0.6180339887498949 % 1) * (rows / count)).astype(np.int64)


def _slot_of(key: np.uint64, slots: Slots) -> int:
    out = np.empty(1, np.uint32)
    kernels.fill_slots(np.array([key]), slots, out)
    return int(out[0])


def _slots_for(sample: np.ndarray, ranges: int) -> tuple[Slots, np.ndarray]:
    """As few slots as can make even ranges, since their table should stay in the L1 cache, and the sample in each."""
    trim = len(sample) // 400  # outliers must not stretch the slots, nor may the few keys around zero fill the gap
    inner, found = sample[trim : len(sample) - trim], np.empty(len(sample), np.uint32)
    gap = int(np.argmax(inner[trim + 1 :] - inner[: -trim - 1])) if len(inner) > 1 else -1
    ends = inner[0], inner[gap], inner[gap + trim + 1], inner[-1]
    span = int(ends[1] - ends[0]) + int(ends[3] - ends[2])
    distinct = np.concatenate([[True], sample[1:] != sample[:-1]])
    for bits in range(min(ranges.bit_length() + 1, 16), 17):
        slots = Slots(*ends, np.uint64(min(max(span.bit_length() - bits, 0), 62)))
        kernels.fill_slots(sample, slots, found)
        if np.bincount(found, distinct).max() <= CROWDED_SLOT * len(sample) / ranges:
            break
    return slots, np.bincount(found, minlength=(span >> int(slots.shift)) + 4)


class Ranking:
    """The rows of `pieces`, none of them empty, in the order of their group and score.

    With `traced`, values can be handed back from the steps to the rows. Unless it `may_count`
    repeated scores instead of sorting them, its stretches are those of a traced ranking.
    No result depends on `threads`.
    """

    def __init__(
        self,
        pieces: Sequence[Scored],
        order: Order,
        *,
        groups: int = 1,
        traced: bool = False,
        may_count: bool = True,
        threads: int = 1,
        context: Context | None = None,
    ) -> None:
        self._threads, self._rows = threads, sum(len(piece.bits) for piece in pieces)
        self._weighted = pieces[0].weight is not None
        self._counted: Steps | None = None
        self._spans: list[slice] = []
        self._spare: list[tuple[np.ndarray, ...]] = []
        wanted = min(self._rows // RANGE_ROWS, MOST_RANGES) + 1
        sample = sample_keys(pieces, order, SAMPLED * wanted if wanted == 1 else max(2048, SAMPLED * wanted))
        distinct = 1 + np.count_nonzero(sample[1:] != sample[:-1])
        self._few = bool(distinct <= FEW_SCORES) and (context is None or context.few)
        plain = pieces[0].group is None and not (traced or self._weighted)
        if may_count and plain and wanted > 1 and distinct < REPEATS * len(sample):
            self._counted = self._count(pieces, order, context)
        if self._counted is None:
            self._deal(pieces, self._plan(pieces, order, sample, groups, wanted), traced or self._weighted, context)

    def sweep(self, view: Callable[[Steps], Result]) -> list[Result]:
        """What `view` makes of each stretch of steps, in order."""
        if self._counted is not None:
            return [view(self._counted)]
        found = each(lambda span: [view(steps) for steps, _ in self._stretches(span)], self._spans, self._threads)
        self._sorted = True
        return [result for results in found for result in results]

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

    def _count(self, pieces: Sequence[Scored], order: Order, context: Context | None) -> Steps | None:
        """The steps of a log with few distinct scores, from a hash table. None if it has many after all."""
        crowded: list[bool] = []

        def count(run: Sequence[Scored]) -> tuple[np.ndarray, np.ndarray]:
            seen, counts = np.zeros(HASH_SLOTS, np.uint64), np.zeros(2 * HASH_SLOTS, np.uint32)
            for piece in run:
                if crowded or not kernels.count_distinct(piece.bits, piece.positive, HASH_MULTIPLIER, seen, counts):
                    crowded.append(True)
                    return seen, counts
            used = np.flatnonzero(counts.view(np.uint64))
            return seen[used].astype(run[0].bits.dtype), counts.reshape(-1, 2)[used]

        found = each(count, runs_of(pieces, [len(piece.bits) for piece in pieces], 8 * HASH_SLOTS), self._threads)
        if crowded:
            return None
        keys, slots = np.unique(order.keys(np.concatenate([bits for bits, _ in found])), return_inverse=True)
        sums = np.zeros((len(keys), 2), np.int64)
        np.add.at(sums, slots, np.concatenate([counts for _, counts in found]).astype(np.int64))
        whole = Context(sums.sum(axis=0, keepdims=True).astype(float), 0, np.zeros(2), self._few)
        return steps_of_counts(keys, sums, sums, context or whole)

    def _plan(self, pieces: Sequence[Scored], order: Order, sample: np.ndarray, groups: int, wanted: int) -> Plan:
        slots, sampled = _slots_for(sample, wanted)
        share = (((np.cumsum(sampled) - sampled) << int(SHARE_BITS)) // (len(sample) + 1)).astype(np.uint16)
        sizes = np.array([self._rows])
        if pieces[0].group is not None:
            runs = runs_of([piece.group for piece in pieces], [len(piece.bits) for piece in pieces], 4 * groups)
            sizes = np.sum(each(lambda run: add_up(joined(run), groups), runs, self._threads), axis=0)
        width = (-(-sizes * wanted // self._rows)).astype(np.uint32)
        first = np.concatenate([[0], np.cumsum(width + (sizes > 0))]).astype(np.uint32)
        ranges = (share.astype(np.uint32) * wanted) >> SHARE_BITS
        ranges[_slot_of(ONE << TOP, slots) :] += 1
        return Plan(order.floating, order.flip, slots, share, ranges.astype(np.uint16), first, width)

    def _deal(self, pieces: Sequence[Scored], plan: Plan, traced: bool, context: Context | None) -> None:
        """Scatter the rows to their ranges. Each run of pieces has its own part of each range."""
        runs = runs_of(
            range(len(pieces)), [len(piece.bits) for piece in pieces], min(8 * int(plan.first[-1]), self._rows // 2)
        )
        counts = np.zeros((len(runs), plan.first[-1], 2), np.uint32)

        self._words = np.empty(self._rows, np.uint64)
        self._carried = [None if column is None else np.empty(self._rows) for column in pieces[0][3:]]

        def count(run: int) -> None:
            # Each thread has the system hand out its own pages. In the scatter they would wait for the same ones.
            for out in (own for own in (self._words, *self._carried) if own is not None):
                out[self._rows * run // len(runs) : self._rows * (run + 1) // len(runs) : PAGE_WORDS] = 0
            for piece in (pieces[index] for index in runs[run]):
                kernels.count_ranges(*piece[:3], plan, counts[run].reshape(-1))

        each(count, range(len(runs)), self._threads)
        sizes = counts[..., 0] + counts[..., 1]
        ends = np.cumsum(sizes.sum(axis=0, dtype=np.int64))
        cursors = (ends - np.cumsum(sizes[::-1], axis=0, dtype=np.int64)[::-1]).astype(np.uint32)
        self._order = np.empty(self._rows, np.uint32) if traced else None
        self._places = [np.empty(len(piece.bits), np.uint32) for piece in pieces if traced]

        def scatter(run: int) -> None:
            for index in runs[run]:
                places = self._places[index] if traced else None
                kernels.scatter(*pieces[index][:3], plan, cursors[run], self._words, places)
                for column, out in zip(pieces[index][3:], self._carried, strict=True):
                    if column is not None:
                        kernels.put(column, places, out)

        each(scatter, range(len(runs)), self._threads)
        self._describe(plan, ends, counts.sum(axis=0, dtype=np.int64), context)

    def _describe(self, plan: Plan, ends: np.ndarray, sums: np.ndarray, context: Context | None) -> None:
        """Note the ranges that have rows, share them out into spans, and find what lies above each span."""
        used = np.flatnonzero(sums[:, 0] + sums[:, 1])
        group = np.repeat(np.arange(len(plan.width), dtype=np.int32), np.diff(plan.first))[used]
        middle = plan.share[_slot_of(ONE << TOP, plan.slots)]
        top = used > (plan.first[:-1] + ((np.uint64(middle) * plan.width) >> SHARE_BITS)).astype(np.int64)[group]
        starts = np.concatenate([[0], ends[used]])
        self._ranges, self._sorted = Ranges(starts, group, top.astype(np.uint64) << TOP), False
        span_rows = min(batch_rows(self._rows), STRETCH_ROWS - 2 * RANGE_ROWS)
        edges = [0, *(np.flatnonzero(np.diff(starts[:-1] // span_rows)) + 1).tolist(), len(used)]
        self._spans = [slice(*pair) for pair in itertools.pairwise(edges)]

        sums = sums[used].astype(float)
        if self._weighted:
            weigh = functools.partial(kernels.weigh_ranges, self._words, self._carried[0])
            each(lambda span: weigh(starts[span.start :], sums[span]), self._spans, self._threads)
        if context is None:
            self._totals = np.stack([np.bincount(group, column, len(plan.width)) for column in sums.T], axis=1)
        else:
            self._totals = context.totals
        self._above, above = {}, np.zeros(2) if context is None or context.group != group[0] else context.above
        for span, begin in zip(
            self._spans, group.searchsorted(group[np.minimum(edges[1:], len(used) - 1)]), strict=True
        ):
            self._above[span.start] = above
            goes_on = begin <= span.start  # the next span begins in the group that this one does
            above = (above if goes_on else 0) + sums[max(begin, span.start) : span.stop].sum(axis=0)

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
            parts = sweep.collapse(self._words, order, *self._carried, *where, out, leads, groups)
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
        sums = np.empty((4, rows + parts + 8)) if self._weighted else np.empty((2, rows + parts + 8), np.int64)
        return sums, np.empty(sums.shape[1], np.uint64), np.empty(parts + 1, np.int64), np.empty(parts, np.int32)


def pieces_of(scored: Scored) -> list[Scored]:
    """Whole columns cut into pieces for the threads."""
    cuts = stretches(len(scored.bits), batch_rows(len(scored.bits)))
    return [Scored._make((None if column is None else frozen(column[cut]) for column in scored)) for cut in cuts]
