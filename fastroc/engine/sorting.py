"""The second half of ranking by sorting: sort each of the `ranges`, and pass its steps to a view.

A thread takes a *section* of consecutive ranges. It sorts them a stretch at a time, and calls the view while the
stretch is still in the CPU's cache. The words stay sorted, so only the first sweep sorts.
"""

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastroc.engine.ranges import RANGE_ROWS, Scattered
from fastroc.engine.steps import BucketContext, RankingSpec, Result, RowValues, StepValues, UnitSums
from fastroc.kernels import ranges as kernels
from fastroc.kernels import sweep
from fastroc.kernels.keys import ONE
from fastroc.kernels.sort import sort_ranges, workspace
from fastroc.kernels.sweep import Points, Ranges, Steps
from fastroc.threads import each, even_share, imap

STRETCH_ROWS = 2**18  # enough rows to be worth a call from Python, yet so few that their steps stay in the cache


class _Stretch(NamedTuple):
    """The steps of the sorted words from `start` to `stop`."""

    steps: Steps
    ranges: Ranges  # from the one that holds the first row on
    start: int
    stop: int


class _Buffers(NamedTuple):
    """Room for the `Steps` of one stretch. It is reused, so that it stays in the cache."""

    sums: np.ndarray  # tp and fp, followed by their squared weights if those are summed
    keys: np.ndarray
    leads: np.ndarray
    groups: np.ndarray


class SortedRanking:
    """A `Ranking` of rows that were scattered into ranges. `few` is passed on to the view in each `Steps`."""

    def __init__(
        self, scattered: Scattered, spec: RankingSpec, few: bool, threads: int, context: BucketContext | None
    ) -> None:
        self._spec, self._few, self._threads = spec, few, threads
        self._words, self._ranges, self._places = scattered.words, scattered.ranges, scattered.places
        self._weight, self._square, self._unit = scattered.weight, scattered.square, scattered.unit
        self._rows, self._weighted, self._sorted = len(self._words), self._weight is not None, scattered.is_sorted
        self._sum_count = 4 if self._weighted and spec.squares else 2
        self._spare_buffers: list[_Buffers] = []
        # Sorting moves only the words. `_order` says where each came from, if something else must be found there.
        needs_order = spec.traced or self._weighted or self._unit is not None
        self._order = np.empty(self._rows, np.uint32) if needs_order else None
        self._sections: list[slice] = self._plan_sections(scattered.counts, context)

    def sweep(self, view: Callable[[Steps], Result]) -> list[Result]:
        by_section = sorted(self._each_section(lambda stretch: view(stretch.steps)), key=operator.itemgetter(0))
        return [result for _, results in by_section for result in results]

    def per_row(self, view: StepValues, width: int) -> RowValues:
        assert self._order is not None and self._places is not None
        values, order = np.empty((self._rows, width)), self._order

        def write_values(stretch: _Stretch) -> None:
            sweep.spread(self._entries(stretch), order[stretch.start :], view(stretch.steps), values)

        list(self._each_section(write_values))
        return RowValues(values, self._places)

    def per_unit(self, view: StepValues, width: int) -> UnitSums:
        assert self._order is not None and self._spec.unit_starts is not None
        order, unit_starts = self._order, self._spec.unit_starts

        def add_up(stretch: _Stretch) -> UnitSums:
            part = UnitSums.zeros(unit_starts, stretch.steps.groups[0], stretch.steps.groups[-1], width)
            rows = (self._entries(stretch), order[stretch.start :], self._unit, self._weight)
            sweep.add_to_units(*rows, view(stretch.steps), part.first, part.sums)
            return part

        total = UnitSums.zeros(unit_starts, self._ranges.group[0], self._ranges.group[-1], width)
        for _, parts in self._each_section(add_up):
            for part in parts:
                total.add(part)
        return total

    def _each_section(self, function: Callable[[_Stretch], Result]) -> Iterator[tuple[int, list[Result]]]:
        """For each section, the index of its first range and `function` of each of its stretches."""
        yield from imap(
            lambda section: (section.start, [*map(function, self._stretches(section))]), self._sections, self._threads
        )
        self._sorted = True

    def _entries(self, stretch: _Stretch) -> np.ndarray:
        """For each row of the stretch, its column in the values of a view: `2 * entry + label`."""
        entries = np.empty(stretch.stop - stretch.start, np.uint32)
        sweep.find_entries(self._words, stretch.ranges, stretch.start, stretch.stop, entries)
        return entries

    def _plan_sections(self, sums: np.ndarray, context: BucketContext | None) -> list[slice]:
        """Cut the ranges into sections, and list those in the order in which threads should start them.

        `sums` comes with the rows of each (range, label). From it this also sets `_totals`, each group's weight by
        label, and `_above`, the weight of a section's first group that lies before the section.
        """
        starts, group = self._ranges.starts, self._ranges.group
        section_rows = max(even_share(self._rows, STRETCH_ROWS - RANGE_ROWS), 4 * RANGE_ROWS)
        edges = sorted({*starts.searchsorted(range(0, self._rows, section_rows)).tolist(), len(group)})
        sections = [slice(*pair) for pair in itertools.pairwise(edges)]

        def weigh(section: slice) -> None:
            kernels.weigh_ranges(self._words, self._weight, starts[section.start :], sums[section])

        if self._weighted:
            each(weigh, sections, self._threads)
        if context is None:
            self._totals = np.stack([np.bincount(group, column, self._spec.groups) for column in sums.T], axis=1)
        else:
            self._totals = context.totals
        self._above: dict[int, np.ndarray] = {}
        above = context.above if context is not None and context.group == group[0] else np.zeros(2)
        # For each section, the first range of the group that the next section begins in.
        next_group_starts = group.searchsorted(group[np.minimum(edges[1:], len(group) - 1)])
        for section, group_start in zip(sections, next_group_starts, strict=True):
            self._above[section.start] = above
            if group_start <= section.start:
                above = above + sums[section].sum(axis=0)
            else:
                above = sums[group_start : section.stop].sum(axis=0)
        # Start oversized sections first. Tied scores cannot be split, so one would finish last while threads idle.
        return sorted(sections, key=lambda section: starts[section.stop] - starts[section.start] <= 2 * section_rows)

    def _stretches(self, section: slice) -> Iterator[_Stretch]:
        """Sort a section's ranges, and yield their steps. Each stretch overwrites the arrays of the one before."""
        starts, group, top = self._ranges
        start, end = int(starts[section.start]), int(starts[section.stop])
        try:
            buffers = self._spare_buffers.pop()
        except IndexError:
            buffers = self._new_buffers()
        sums, keys, leads, groups = buffers
        out = Points(keys, sums[0], sums[1], sums[-2], sums[-1])
        sums[:, 0] = 0
        out.fp[0], out.tp[0] = self._above[section.start]
        order, squares = self._order if self._weighted else None, self._sum_count == 4
        first_range = first_unsorted = section.start
        while start < end:
            stop = min(start + STRETCH_ROWS, end)
            stop_range = int(starts.searchsorted(stop))  # the range after the one that holds the last row
            if not self._sorted and first_unsorted < stop_range:
                unsorted = starts[first_unsorted : stop_range + 1]
                sort_ranges(self._words, self._order, unsorted, workspace(int(unsorted[-1] - unsorted[0])))
                first_unsorted = stop_range
            # A step must not be cut in two, so take in the rows that tie with the last one.
            stop += int(self._words[stop : starts[stop_range]].searchsorted(self._words[stop - 1] | ONE, "right"))
            ranges = Ranges(starts[first_range:], group[first_range:], top[first_range:])
            group_count = sweep.collapse(
                self._words, order, self._weight, self._square, ranges, start, stop, out, squares, leads, groups
            )
            entries = leads[group_count]
            points = Points._make([column[:entries] for column in out])
            present = groups[:group_count].copy()
            steps = Steps(points, leads[: group_count + 1], present, self._totals[present], self._few)
            yield _Stretch(steps, ranges, start, stop)

            start = stop
            first_range = stop_range if stop == starts[stop_range] else stop_range - 1
            group_goes_on = start < end and group[first_range] == present[-1]
            sums[:, 0] = sums[:, entries - 1] if group_goes_on else 0
        self._spare_buffers.append(buffers)

    def _new_buffers(self) -> _Buffers:
        rows = min(self._rows, STRETCH_ROWS)
        groups = min(rows, len(self._totals))
        entries = rows + groups + 8  # a step for each row, a leading entry for each group, and some to spare
        return _Buffers(
            sums=np.empty((self._sum_count, entries), float if self._weighted else np.int64),
            keys=np.empty(entries, np.uint64),
            leads=np.empty(groups + 1, np.int64),
            groups=np.empty(groups, np.int32),
        )
