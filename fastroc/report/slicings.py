"""One slicing at a time, for the tables and plots that people read. Tests and gates take all slicings together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastroc.errors import unknown
from fastroc.report import extremes
from fastroc.report.extremes import GroupSizes
from fastroc.report.group_keys import spans_of
from fastroc.results import Inferred, Results, Scope, SlicingSpan

ALL_IN_ORDER = 100  # up to this many periods or bins are all listed: a quarter by day, or four days by hour
LATEST = 24  # past that, this many of the latest periods


class SlicingView(NamedTuple):
    """The groups of one slicing, as a scope of their own."""

    span: SlicingSpan
    scope: Scope
    sizes: GroupSizes

    def listed(self) -> tuple[list[int], str]:
        """The groups that a table lists first, and a word for them where they are not all."""
        count = len(self.span.groups)
        if (self.span.timed or self.span.binned) and count <= ALL_IN_ORDER:
            return list(range(count)), ""
        if self.span.timed:
            latest = np.argsort(self.time_ranks(), kind="stable")[-LATEST:]
            return sorted(latest.tolist()), "latest"
        largest = extremes.largest(self.sizes)
        if self.span.binned:
            largest.sort()
        return largest, "" if len(largest) == count else "largest"

    def time_ranks(self) -> np.ndarray:
        """The rank of each group's time among the distinct ones, from 1. It is 0 where the time is missing."""
        import pyarrow.compute as pc

        from fastroc.inputs import arrow

        times = arrow.from_values(self.scope.keys[self.span.timed[0]])
        return np.where(arrow.holds(times.is_valid()), arrow.to_numpy(pc.rank(times, tiebreaker="dense")), 0)


def slicings_of(results: Results, scope: Scope) -> Iterator[SlicingView]:
    """Each slicing of the slices, or the folds as one. Their arrays are views."""
    sizes = GroupSizes.of(results, scope)
    for span in spans_of(scope):
        part = span.part
        narrowed = Scope(
            {column: scope.keys[column][part] for column in span.columns},
            scope.class_rows[part],
            {key: _part(result, part) for key, result in scope.estimates.items()},
            {key: _part(result, part) for key, result in scope.per_class.items()},
            {key: _part(result, part) for key, result in scope.diffs.items()},
            sample_rows={name: rows[part] for name, rows in scope.sample_rows.items()},
            rows_per_group=scope.rows[part],
        )
        yield SlicingView(span, narrowed, GroupSizes(*(field[part] for field in sizes)))


def find_slicing(results: Results, scope: Scope, name: str | None) -> SlicingView:
    """The slicing of that name, or the first."""
    for slicing in slicings_of(results, scope):
        if name in (None, slicing.span.name):
            return slicing
    raise unknown("slicing", name, [span.name for span in spans_of(scope)])


def _part(result: Inferred, part: slice) -> Inferred:
    return type(result)(*(field[part] for field in result))
