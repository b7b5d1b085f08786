"""What every way of ranking takes and gives. All of them show a view the same kind of `Steps`."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from fastroc.kernels import ranges as kernels
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import Order
from fastroc.kernels.sweep import Points, Steps

Result = TypeVar("Result")

MOST_ROWS = 2**31 - 1  # of a ranking in memory: places are 32-bit, and twice the pairs must fit int64


class Merging(NamedTuple):
    """Leave to make one step of a run of steps that hold only rows of the `common` label."""

    common: int
    rare_rows: int  # in the whole log
    # For a single group: gives the entries of merged steps that a view needs apart after all.
    needed_apart: Callable[[Steps], np.ndarray] | None = None
    scores: bool = False  # whether the view needs each step's mean score
    cuts: np.ndarray = np.empty(0, np.uint64)  # keys after which the view cuts, so that no step may span one
    rows_apart: bool = False  # whether the rows of a step that is needed apart may then get different values


class RankingSpec(NamedTuple):
    """How rows are ranked, and what will be asked of the ranking."""

    order: Order
    groups: int = 1
    squares: bool = True  # whether squared weights are summed
    traced: bool = False  # whether `per_row` will be called
    unit_starts: np.ndarray | None = None  # for `per_unit`: each group's first unit, then the number of units
    merging: Merging | None = None


class Context(NamedTuple):
    """Where some rows stand, if they are only a part of the log."""

    totals: np.ndarray  # negatives and positives by group
    group: int  # the one group that may have begun earlier
    above: np.ndarray  # its negatives and positives until then
    few: bool  # as in `Steps`


# Gives some steps' rows their values, as an array of lines by (2 * entry + label).
StepValues = Callable[[Steps], np.ndarray]


class RowValues(NamedTuple):
    """Values that a ranking gave its rows. They stay in the ranking's order until they are taken."""

    values: np.ndarray  # (place, line)
    places: np.ndarray  # uint32: of the rows, in their order

    def take(self, start: int, rows: int) -> np.ndarray:
        """(line, row): the values of so many rows from `start` on."""
        taken = np.empty((self.values.shape[1], rows))
        kernels.take(frozen(self.values), frozen(self.places[start : start + rows]), taken)
        return taken


class UnitSums(NamedTuple):
    """Sums of weight times values, for some consecutive units."""

    first: int
    sums: np.ndarray  # (label, unit, line)

    @staticmethod
    def zeros(unit_starts: np.ndarray, first_group: int, last_group: int, lines: int) -> "UnitSums":
        first, stop = int(unit_starts[first_group]), int(unit_starts[last_group + 1])
        return UnitSums(first, np.zeros((2, stop - first, lines)))

    def add(self, part: "UnitSums") -> None:
        start = part.first - self.first
        self.sums[:, start : start + part.sums.shape[1]] += part.sums


class Ranking(Protocol):
    """Rows in the order of their group and score.

    Every sweep of the same rows and spec sees the same stretches of steps, on any number of threads.
    """

    def sweep(self, view: Callable[[Steps], Result]) -> list[Result]:
        """What `view` makes of each stretch of steps, in order."""

    def per_row(self, view: StepValues, lines: int) -> RowValues:
        """The values that `view` gives each row."""

    def per_unit(self, view: StepValues, lines: int) -> UnitSums:
        """Each unit's sums of its rows' weights times the values that `view` gives them."""


def steps_of_counts(keys: np.ndarray, sums: np.ndarray, squares: np.ndarray, context: Context) -> Steps:
    """The steps of one group from distinct, sorted keys, and each one's sums for negatives and positives."""
    fp, tp = np.cumsum(np.vstack([context.above.astype(sums.dtype), sums]), axis=0).T.copy()
    fp2, tp2 = np.cumsum(np.vstack([np.zeros(2, sums.dtype), squares]), axis=0).T.copy()
    points = Points(np.concatenate([keys[:1], keys]), tp, fp, tp2, fp2)
    groups = np.array([context.group], np.int32)
    return Steps(points, np.array([0, len(tp)]), groups, context.totals[groups], context.few)
