"""Large-sample variances: the sum, over independent units, of each unit's squared influence on a metric.

A unit is a row here, and a cluster in `clusters`. Rows are seen only through tallies, which hold their sums and sums
of products. How far a variance can be trusted depends on the effective number of units that it rests on.
"""

import functools
import itertools
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from fastroc.engine.grouping import GroupedTallies, Table
from fastroc.engine.tally import ROWS, SQUARED_WEIGHT, WEIGHT, Term
from fastroc.inference.confidence import Degrees, Floats, degrees_of
from fastroc.stats.influences import ROUNDING, BlockInfluence
from fastroc.stats.tables import Tables

Slopes = Mapping[Hashable, Floats]


class Influence(NamedTuple):
    """A metric's derivative by a row's weight: the sum, over named columns, of the row's value times a slope.

    The column None is 1. A slope is one number, or one for each entry of `table`.
    """

    slopes: Slopes
    table: Table = None
    members: Floats = 1.0  # what a row of each entry adds to the metric's denominator
    samples: np.ndarray | None = None  # in place of `members`, for a metric that compares samples: each class's sample
    unbiased: bool = False  # whether each sample's variance is corrected for its size, as DeLong's is
    of_blocks: BlockInfluence | None = None  # the same influence, as far as its ranking's sweep summed it
    by_unit: np.ndarray | None = None  # in place of slopes: its weighted sums as (unit, sample), or as (unit, 1)
    unit_members: np.ndarray | None = None  # in place of `members`: what each unit adds to the denominator


class Widening(NamedTuple):
    """How much further than the normal distribution an interval must reach."""

    factor: Floats = 1.0
    degrees: Degrees = None


class ClassSpread(NamedTuple):
    """Each class's variance, as (groups, classes), and the widening of its score interval."""

    variance: np.ndarray
    widening: Widening


class IndependentRows:
    """Variances where each row is a unit."""

    suffix = ""  # what the name of a method says of the units

    def __init__(self, tallies: GroupedTallies, unequal: bool) -> None:
        """Rows are `unequal` if those of one class may differ in weight."""
        self._tallies, self._groups, self._unequal = tallies, tallies.grouping.size, unequal
        self.size = len(tallies.entries().group)  # of the arrays that a variance goes over
        self._sizes: dict[Hashable, np.ndarray] = {}

    def variance(self, influence: Influence) -> np.ndarray:
        if influence.of_blocks is not None:
            return self._of_blocks(influence).variance()
        return self._sum_of_squares(influence.slopes, influence.table)

    def variance_of_difference(self, left: Influence, right: Influence) -> np.ndarray:
        if left.table != right.table:
            joint = self._tallies.joint(left.table, right.table)
            gaps = np.take(left.slopes[None], joint.left) - np.take(right.slopes[None], joint.right)
            group = self._tallies.entries(left.table).group[joint.left]
            return np.bincount(group, gaps * gaps * joint.squared_weight, self._groups)
        ours, theirs = self._slopes(left), self._slopes(right)
        return self._sum_of_squares({c: ours.get(c, 0) - theirs.get(c, 0) for c in {**ours, **theirs}}, left.table)

    def effective_units(self, influence: Influence) -> np.ndarray:
        """How many units of equal size the metric rests on in each group (Kish, 1965)."""
        return self.effective_rows(influence)

    @functools.cached_property
    def heaviest_row(self) -> np.ndarray:
        """In each group, what a typical row of the heaviest class weighs."""
        (group, _, _, sums), heaviest = self._tallies.entries(), np.zeros(self._groups)
        np.fmax.at(heaviest, group, sums[SQUARED_WEIGHT] / sums[WEIGHT])
        return heaviest

    def typical_weights(self, sides: np.ndarray) -> np.ndarray:
        """(side, group): what a typical row weighs among the classes of side 0, and of side 1."""
        group, label, _, sums = self._tallies.entries()
        cell = sides[label].astype(np.intp) * self._groups + group
        square, weight = (np.bincount(cell, sums[term], 2 * self._groups) for term in (SQUARED_WEIGHT, WEIGHT))
        return (square / weight).reshape(2, -1)

    def design_effect(self, influence: Influence, variance: np.ndarray) -> Floats:
        """How many times this variance is that of independent rows, if it is more."""
        return 1.0

    def widening(self, *influences: Influence) -> Widening:
        """For an interval that takes the variance at its word: Student's t, and the correction of a mean's variance."""
        degrees = degrees_of(functools.reduce(np.fmin, map(self.effective_units, influences)))
        return Widening(1.0 if influences[0].unbiased else np.sqrt(1 + 1 / degrees), degrees)

    def score_widening(self, influence: Influence, variance: np.ndarray, uses_variance: bool) -> Widening:
        """For a score interval, which holds by itself where rows are independent and alike.

        Unless it `uses_variance`, it is widened by as much as the design makes that exceed theirs.
        """
        if not self._unequal:
            return Widening()
        return Widening(1.0, excess_degrees(self.effective_rows(influence), self.effective_rows(influence, False)))

    def class_spread(self, tables: Tables, table: Table, slopes: np.ndarray, members: np.ndarray) -> ClassSpread:
        """For each class against the rest, from the derivatives by tp, fp, fn and tn, and which are its `members`."""
        variance = (slopes * slopes * self._class_counts(tables, table, SQUARED_WEIGHT)).sum(axis=0)
        if not self._unequal:
            return ClassSpread(variance, Widening())
        return ClassSpread(variance, Widening(1.0, excess_degrees(*self._class_sizes(tables, table, members))))

    def skew(self, influence: Influence) -> float:
        """The sum of the cubed influences in a single group, each row taken at the mean of its entry or block."""
        if influence.of_blocks is not None:
            return self._of_blocks(influence).skew()
        sums = self._tallies.entries(influence.table).sums
        mean = sum(slope * sums[Term(1, column)] for column, slope in influence.slopes.items()) / sums[WEIGHT]
        return float(np.sum(mean**3 * sums[SQUARED_WEIGHT] ** 2 / sums[WEIGHT]))

    def effective_rows(self, influence: Influence, weighted: bool = True) -> np.ndarray:
        """Kish's number for the metric's rows, or what it would be if they were not `weighted`."""
        if (key := (weighted, basis_of(influence))) not in self._sizes:
            terms = (WEIGHT, SQUARED_WEIGHT) if weighted else (ROWS, ROWS)
            if influence.samples is None:
                all_alike = not isinstance(influence.members, np.ndarray)  # the fewer entries by class then do
                group, _, _, sums = self._tallies.entries(None if all_alike else influence.table)
                weight = self._by_group(group, influence.members * sums[terms[0]])
                self._sizes[key] = weight**2 / self._by_group(group, influence.members**2 * sums[terms[1]])
            else:
                (group, label, _, sums), count = self._tallies.entries(), sample_count(influence.samples)
                cell = group * count + influence.samples[label]
                weight, square = (np.bincount(cell, sums[term], self._groups * count) for term in terms)
                self._sizes[key] = size_of_samples((weight**2 / square).reshape(-1, count))
        return self._sizes[key]

    def _class_counts(self, tables: Tables, table: Table, term: Term) -> np.ndarray:
        return np.array(tables.counts_of(self._tallies.entries(table).sums[term]))

    def _class_sizes(self, tables: Tables, table: Table, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The effective and the actual rows among each class's members."""
        weight, square, rows = (
            np.tensordot(members, self._class_counts(tables, table, term), 1) for term in (WEIGHT, SQUARED_WEIGHT, ROWS)
        )
        return weight * weight / square, rows

    def _sum_of_squares(self, slopes: Slopes, table: Table) -> np.ndarray:
        group, _, _, sums = self._tallies.entries(table)

        def product(first: Hashable, second: Hashable) -> np.ndarray:
            return sums[Term(2, first, second) if Term(2, first, second) in sums else Term(2, second, first)]

        squares = [slope * product(column, column) for column, slope in slopes.items()]
        for square, slope in zip(squares, slopes.values(), strict=True):
            square *= slope  # in place, since with many classes or slices new memory costs more than the product
        size = self._by_group(group, functools.reduce(np.add, squares))
        if len(slopes) == 1:
            return size
        crossed = [slopes[a] * slopes[b] * product(a, b) for a, b in itertools.combinations(slopes, 2)]
        variance = size + 2 * self._by_group(group, functools.reduce(np.add, crossed))
        return np.where(variance <= ROUNDING * size, 0, variance)

    def _by_group(self, group: np.ndarray, values: np.ndarray) -> np.ndarray:
        if self._groups == 1:  # a plain sum is ten times as fast
            return np.add.reduce(values, keepdims=True)
        return np.bincount(group, values, self._groups)

    def _correction(self, influence: Influence) -> np.ndarray | None:
        """(negative or positive, group): the root of n / (n - 1), with which DeLong's variance is unbiased."""
        if not influence.unbiased or influence.of_blocks is None:
            return None
        sizes = influence.of_blocks.blocks.sizes
        return np.where(sizes > 1 + 1e-9, np.sqrt(sizes / (sizes - 1)), np.nan)

    def _of_blocks(self, influence: Influence) -> BlockInfluence:
        assert influence.of_blocks is not None
        if (correction := self._correction(influence)) is None:
            return influence.of_blocks
        return influence.of_blocks._replace(scale=influence.of_blocks.scale * correction)

    def _slopes(self, influence: Influence) -> Slopes:
        if (correction := self._correction(influence)) is None:
            return influence.slopes
        assert influence.samples is not None
        entries = self._tallies.entries()
        factor = correction[influence.samples[entries.label], entries.group]
        return {column: slope * factor for column, slope in influence.slopes.items()}


class StratifiedRows(IndependentRows):
    """Variances of a whole log whose classes' sizes were fixed, so that only a row's place within its class counts."""

    suffix = ", stratified"

    def variance(self, influence: Influence) -> np.ndarray:
        if influence.of_blocks is not None:
            assert influence.samples is not None
            rows = np.bincount(influence.samples[: len(self._class_rows())], self._class_rows(), 2)
            return self._within(super().variance(influence), influence.of_blocks.totals()[:, 0], rows)
        return self._within(super().variance(influence), self._by_class(influence), self._class_rows())

    def variance_of_difference(self, left: Influence, right: Influence) -> np.ndarray:
        totals = self._by_class(left) - self._by_class(right)
        return self._within(super().variance_of_difference(left, right), totals, self._class_rows())

    def score_widening(self, influence: Influence, variance: np.ndarray, uses_variance: bool) -> Widening:
        factor = 1.0 if uses_variance else np.nan_to_num(np.sqrt(variance / super().variance(influence)), nan=1)
        return super().score_widening(influence, variance, uses_variance)._replace(factor=factor)

    def class_spread(self, tables: Tables, table: Table, slopes: np.ndarray, members: np.ndarray) -> ClassSpread:
        free, widening = super().class_spread(tables, table, slopes, members)
        totals, rows = slopes * np.array(tables.counts), self._class_counts(tables, table, ROWS)
        variance = self._within(free, totals[:2] + totals[2:], rows[:2] + rows[2:])
        return ClassSpread(variance, widening._replace(factor=np.nan_to_num(np.sqrt(variance / free), nan=1)))

    def _class_rows(self) -> np.ndarray:
        entries = self._tallies.entries()
        return np.bincount(entries.label, entries.sums[ROWS])

    def _by_class(self, influence: Influence) -> np.ndarray:
        _, label, _, sums = self._tallies.entries(influence.table)
        return np.bincount(label, sum(slope * sums[Term(1, column)] for column, slope in influence.slopes.items()))

    @staticmethod
    def _within(variance: np.ndarray, totals: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The variance less its part between the classes, from their sums of influences along the first axis."""
        within = variance - np.nansum(totals * totals / rows, axis=0)
        return np.where(within <= ROUNDING * variance, 0, within)


def basis_of(influence: Influence) -> Hashable:
    """A key that is equal for influences that rest on the same rows."""
    if influence.samples is not None:
        return influence.samples.astype(np.intp).tobytes()
    return (influence.table, influence.members.tobytes()) if isinstance(influence.members, np.ndarray) else None


def sample_count(samples: np.ndarray) -> int:
    return max(int(samples.max()) + 1, 2)


def size_of_samples(sizes: np.ndarray) -> np.ndarray:
    """One effective size from those by (group, sample): the smaller of two, or for more Satterthwaite's (1946)."""
    if sizes.shape[1] == 2:
        return np.fmin(sizes[:, 0], sizes[:, 1])
    return np.nansum(1 / sizes, axis=1) ** 2 / np.nansum(sizes**-3.0, axis=1)


def excess_degrees(units: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The degrees of freedom that it costs to have so few effective units for so many rows. None if they are equal."""
    return degrees_of(1 / np.fmax(1 / units - 1 / rows, 0))
