"""Ranking by sorting: deal the rows into ranges, sort each in the cache, and show its steps to a view."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastroc.engine.ranges import RANGE_ROWS, Dealt, deal, keep_order
from fastroc.engine.steps import Context, RankingSpec, Result, RowValues, StepValues, UnitSums
from fastroc.kernels import ranges as kernels
from fastroc.kernels import sweep
from fastroc.kernels.keys import ONE
from fastroc.kernels.ranges import Scored
from fastroc.kernels.sort import sort_ranges
from fastroc.kernels.sweep import Points, Ranges, Steps
from fastroc.threads import each, even_share, imap

STRETCH_ROWS = 2**18  # rows between two calls from Python: worth the call, yet their steps stay in the cache


class _Stretch(NamedTuple):
    """Some sorted rows, and their steps."""

    steps: Steps
    ranges: Ranges  # from the one that holds the first row on
    start: int
    stop: int


class SortedRanking:
    """Implements `Ranking`.

    `sample` has some rows' keys, sorted, and `few` is as in `Steps`. Unless `backwards` is None, the rows seem to be
    in order already, or in the reverse order, and are left so if they are.
    """

    def __init__(
        self,
        pieces: Sequence[Scored],
        spec: RankingSpec,
        sample: np.ndarray,
        few: bool,
        backwards: bool | None,
        threads: int,
        context: Context | None,
    ) -> None:
        self._spec, self._threads, self._rows = spec, threads, sum(len(piece.bits) for piece in pieces)
        self._few, self._weighted = few, pieces[0].weight is not None
        self._lines = 4 if self._weighted and spec.squares else 2
        self._spare: list[tuple[np.ndarray, ...]] = []
        dealt = None if backwards is None else keep_order(pieces, spec.order, backwards, threads)
        dealt = dealt or deal(pieces, spec.order, sample, spec.groups, spec.traced, threads)
        self._words, self._ranges, _, (self._weight, self._square, self._unit), self._places, self._sorted = dealt
        follows_rows = spec.traced or self._weighted or self._unit is not None
        self._order = np.empty(self._rows, np.uint32) if follows_rows else None
        self._spans: list[slice] = self._share_out(dealt, spec.groups, context)

    def sweep(self, view: Callable[[Steps], Result]) -> list[Result]:
        by_span = sorted(self._each_span(lambda stretch: view(stretch.steps)), key=operator.itemgetter(0))
        return [result for _, results in by_span for result in results]

    def per_row(self, view: StepValues, lines: int) -> RowValues:
        assert self._order is not None and self._places is not None
        dealt, order = np.empty((self._rows, lines)), self._order

        def hand_back(stretch: _Stretch) -> None:
            sweep.spread(self._entries(stretch), order[stretch.start :], view(stretch.steps), dealt)

        list(self._each_span(hand_back))
        return RowValues(dealt, self._places)

    def per_unit(self, view: StepValues, lines: int) -> UnitSums:
        assert self._order is not None and self._spec.unit_starts is not None
        order, unit_starts = self._order, self._spec.unit_starts

        def add_up(stretch: _Stretch) -> UnitSums:
            part = UnitSums.zeros(unit_starts, stretch.steps.groups[0], stretch.steps.groups[-1], lines)
            rows = (self._entries(stretch), order[stretch.start :], self._unit, self._weight)
            sweep.add_to_units(*rows, view(stretch.steps), part.first, part.sums)
            return part

        total = UnitSums.zeros(unit_starts, self._ranges.group[0], self._ranges.group[-1], lines)
        for _, parts in self._each_span(add_up):
            for part in parts:
                total.add(part)
        return total

    def _each_span(self, function: Callable[[_Stretch], Result]) -> Iterator[tuple[int, list[Result]]]:
        """Each span's first range, and what `function` makes of its stretches."""
        yield from imap(lambda span: (span.start, [*map(function, self._stretches(span))]), self._spans, self._threads)
        self._sorted = True

    def _entries(self, stretch: _Stretch) -> np.ndarray:
        entries = np.empty(stretch.stop - stretch.start, np.uint32)
        sweep.find_entries(self._words, stretch.ranges, stretch.start, stretch.stop, entries)
        return entries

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
        # Start oversized spans first. Tied scores cannot be split, so one would finish last while other threads idle.
        return sorted(spans, key=lambda span: starts[span.stop] - starts[span.start] <= 2 * span_rows)

    def _stretches(self, span: slice) -> Iterator[_Stretch]:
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
            weights = (self._weight, self._square)
            parts = sweep.collapse(self._words, order, *weights, *where, out, self._lines == 4, leads, groups)
            entries = leads[parts]
            points = Points._make([column[:entries] for column in out])
            here = groups[:parts].copy()
            yield _Stretch(Steps(points, leads[: parts + 1], here, self._totals[here], self._few), *where)
            start, first = stop, last if stop == starts[last] else last - 1
            sums[:, 0] = sums[:, entries - 1] if start < end and group[first] == here[-1] else 0
        self._spare.append(buffers)

    def _buffers(self) -> tuple[np.ndarray, ...]:
        """Room for one stretch's sums, keys, leads and groups. Threads reuse it, so that it stays in the cache."""
        rows = min(self._rows, STRETCH_ROWS)
        parts = min(rows, len(self._totals))
        sums = np.empty((self._lines, rows + parts + 8), float if self._weighted else np.int64)
        return sums, np.empty(sums.shape[1], np.uint64), np.empty(parts + 1, np.int64), np.empty(parts, np.int32)
