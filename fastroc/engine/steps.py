"""The interface that every way of ranking implements, and the terms that they share.

- A *key* is a score as an unsigned integer. Keys ascend from the likeliest positive to the least likely.
- A *piece* is a `Scored`: the columns of some rows to be ranked, usually those of one batch.
- A *group*, such as a slice or a fold, is ranked on its own. Groups follow each other in the ranking.
- A *step* is one step of a group's ROC curve: the rows that share a score. Its *entry* is its index in `Points`.
- A *stretch* is some consecutive steps, as a `Steps`. A long ranking is never held as a whole curve.
- A *view* is a function that the caller passes in. It is called with each stretch, while that is in the CPU's cache.
- A *unit* is the rows of one cluster in one group, over which a clustered variance sums.
- A *label* is 0 for a negative row and 1 for a positive one.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from fastroc.kernels import ranges as kernels
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import Order
from fastroc.kernels.sweep import Points, Steps

Result = TypeVar("Result")

MOST_ROWS = 2**31 - 1  # in one ranking in memory: row indexes are 32-bit, and twice the pairs must fit int64


class StepMerging(NamedTuple):
    """Allows a ranking to merge consecutive steps that hold only rows of the `common` label, as `lookup` does.

    Such steps lie on one straight segment of the ROC curve, so merging them changes no area. The last four fields
    say what else the view needs.
    """

    common: int  # the label that most rows have
    rare_rows: int  # the rows with the other label, in the whole log
    # Only for a ranking of one group. Given a stretch, it returns the entries of the merged steps that have to be
    # taken apart again, because the view needs a point inside them.
    needed_apart: Callable[[Steps], np.ndarray] | None = None
    scores: bool = False  # whether the view needs each step's mean score
    cuts: np.ndarray = np.empty(0, np.uint64)  # sorted keys at which a step must end, such as those of cut-offs
    rows_apart: bool = False  # whether the rows of a step that was taken apart may get different values from the view


class RankingSpec(NamedTuple):
    """How rows are ranked, and what will be asked of the ranking."""

    order: Order
    groups: int = 1
    squares: bool = True  # whether squared weights are summed
    traced: bool = False  # whether `per_row` will be called
    unit_starts: np.ndarray | None = None  # for `per_unit`: each group's first unit, then the number of units
    merging: StepMerging | None = None


class BucketContext(NamedTuple):
    """What the ranking of one bucket must know about the rest of the log, so that its counts are the whole log's."""

    totals: np.ndarray  # (group, label): the weight in the whole log
    group: int  # the bucket's first group, the only one that may have begun in an earlier bucket
    above: np.ndarray  # (label,): that group's weight in earlier buckets
    few: bool  # whether the whole log may have so few distinct scores that its curve is kept whole


# A view that gives each row `width` values, such as its influences on some metrics. They depend only on the row's step
# and label, so it returns an array of shape (width, 2 * entries), in which a row's column is 2 * entry + label.
StepValues = Callable[[Steps], np.ndarray]


class RowValues(NamedTuple):
    """The values that a view gave each row: those of row i are `values[places[i]]`.

    They are put in the rows' order only by `take`, a chunk at a time, which saves a copy of them all.
    """

    values: np.ndarray  # (places, width)
    places: np.ndarray  # uint32, one for each row

    def take(self, start: int, rows: int) -> np.ndarray:
        """The values of `rows` rows from row `start` on, with the shape (width, rows)."""
        taken = np.empty((self.values.shape[1], rows))
        kernels.take(frozen(self.values), frozen(self.places[start : start + rows]), taken)
        return taken


class UnitSums(NamedTuple):
    """For the consecutive units from `first` on, the sums over their rows of weight times the view's values."""

    first: int
    sums: np.ndarray  # (label, unit, width)

    @staticmethod
    def zeros(unit_starts: np.ndarray, first_group: int, last_group: int, width: int) -> "UnitSums":
        """Empty sums for the units of these groups, the last included. `unit_starts` is as in `RankingSpec`."""
        first, stop = int(unit_starts[first_group]), int(unit_starts[last_group + 1])
        return UnitSums(first, np.zeros((2, stop - first, width)))

    def add(self, part: "UnitSums") -> None:
        """Add in place the sums of some of these units."""
        start = part.first - self.first
        self.sums[:, start : start + part.sums.shape[1]] += part.sums


class Ranking(Protocol):
    """Rows in the order of their group and score.

    Every sweep of the same rows and spec sees the same stretches of steps, on any number of threads.
    """

    def sweep(self, view: Callable[[Steps], Result]) -> list[Result]:
        """Call `view` with each stretch of steps, and list its results in the ranking's order."""

    def per_row(self, view: StepValues, width: int) -> RowValues:
        """The `width` values that `view` gives each row. The spec must have `traced` set."""

    def per_unit(self, view: StepValues, width: int) -> UnitSums:
        """Each unit's sums of weight times the `width` values that `view` gives its rows. The rows must have units."""


def steps_of_counts(keys: np.ndarray, sums: np.ndarray, squares: np.ndarray, context: BucketContext) -> Steps:
    """The steps of one group, from its distinct keys in sorted order.

    `sums` and `squares` have the shape (key, label), and hold the rows' weights and their squared weights.
    """
    fp, tp = np.cumsum(np.vstack([context.above.astype(sums.dtype), sums]), axis=0).T.copy()
    fp2, tp2 = np.cumsum(np.vstack([np.zeros(2, sums.dtype), squares]), axis=0).T.copy()
    points = Points(np.concatenate([keys[:1], keys]), tp, fp, tp2, fp2)
    groups = np.array([context.group], np.int32)
    return Steps(points, np.array([0, len(tp)]), groups, context.totals[groups], context.few)
