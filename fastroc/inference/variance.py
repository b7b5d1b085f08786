"""Large-sample variances: the sum, over independent units, of each unit's squared influence on a metric.

A unit is a row or a cluster. Rows are seen only through tallies, which hold their sums and sums of products.
"""

import functools
import itertools
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastroc.engine.grouping import GroupedTallies, Shares, Table
from fastroc.engine.tally import SQUARED_WEIGHT, WEIGHT, Term
from fastroc.inputs.categorical import cross
from fastroc.kernels.tally import add_by_unit, add_up
from fastroc.stats.influences import ROUNDING, BlockInfluence
from fastroc.stats.tables import Tables

Slopes = Mapping[Hashable, np.ndarray | float]


class Influence(NamedTuple):
    """A metric's derivative by a row's weight: the sum, over named columns, of the row's value times a slope.

    The column None is 1. A slope is one number, or one for each entry of `table`.
    """

    slopes: Slopes
    table: Table = None
    # For a metric that compares samples, each class's sample. Each one's variance is corrected for its size.
    samples: np.ndarray | None = None
    of_blocks: BlockInfluence | None = None  # the same influence, as far as its ranking's sweep summed it
    by_unit: np.ndarray | None = None  # in place of slopes: its weighted sums as (unit, sample), or as (unit, 1)


class IndependentRows:
    """Variances where each row is a unit."""

    degrees: np.ndarray | None = None  # of freedom, in each group. None stands for the normal distribution

    def __init__(self, tallies: GroupedTallies) -> None:
        self._tallies, self._groups = tallies, tallies.grouping.size
        self.size = len(tallies.entries().group)  # of the arrays that a variance goes over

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

    def class_variance(self, tables: Tables, table: Table, slopes: np.ndarray) -> np.ndarray:
        """Each class's variance, as (groups, classes), from the derivatives by its tp, fp, fn and tn."""
        return (slopes * slopes * tables.counts_of(self._tallies.entries(table).sums[SQUARED_WEIGHT])).sum(axis=0)

    def effective_size(self, members: np.ndarray | float, table: Table = None) -> np.ndarray:
        """Kish's effective number of units in each group, among the entries where `members` is 1."""
        entries = self._tallies.entries(table)
        weight = np.bincount(entries.group, members * entries.sums[WEIGHT], self._groups)
        return weight * weight / self.variance(Influence({None: members}, table))

    def skew(self, influence: Influence) -> float:
        """The sum of the cubed influences in a single group, each row taken at the mean of its entry or block."""
        if influence.of_blocks is not None:
            return self._of_blocks(influence).skew()
        sums = self._tallies.entries(influence.table).sums
        mean = sum(slope * sums[Term(1, column)] for column, slope in influence.slopes.items()) / sums[WEIGHT]
        return float(np.sum(mean**3 * sums[SQUARED_WEIGHT] ** 2 / sums[WEIGHT]))

    def _sum_of_squares(self, slopes: Slopes, table: Table) -> np.ndarray:
        group, _, _, sums = self._tallies.entries(table)

        def product(first: Hashable, second: Hashable) -> np.ndarray:
            return sums[Term(2, first, second) if Term(2, first, second) in sums else Term(2, second, first)]

        size = np.bincount(group, sum(slope * slope * product(c, c) for c, slope in slopes.items()), self._groups)
        if len(slopes) == 1:
            return size
        crossed = sum(slopes[a] * slopes[b] * product(a, b) for a, b in itertools.combinations(slopes, 2))
        variance = size + 2 * np.bincount(group, crossed, self._groups)
        return np.where(variance <= ROUNDING * size, 0, variance)

    def _correction(self, influence: Influence) -> np.ndarray | None:
        """(negative or positive, group): the root of n / (n - 1), with which DeLong's variance is unbiased."""
        if influence.samples is None or influence.of_blocks is None:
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


def sum_shares(shares: Shares, slopes: Slopes, entries: int, into: np.ndarray, size: int) -> np.ndarray:
    """The shares' weighted influences, each added to the place that `into` gives it."""
    sums = np.zeros(size)
    for column, slope in slopes.items():
        if np.any(slope):
            add_by_unit(into, shares.entry, slope * np.ones(entries), shares.sums[Term(1, column)], sums)
    return sums


class _Samples(NamedTuple):
    """The pairs of a unit and a sample, and how much more each weighs in a jackknife."""

    pair: np.ndarray  # of each share
    unit: np.ndarray
    cell: np.ndarray  # its group and sample
    leverage: np.ndarray  # one over one minus the unit's share of the sample; NaN if it holds it all


class Clusters(IndependentRows):
    """Variances where a cluster's rows in one group are a unit: their influences are added before they are squared."""

    def __init__(self, tallies: GroupedTallies) -> None:
        super().__init__(tallies)
        self._unit_group = tallies.units.group
        self.count = add_up(self._unit_group, self._groups)  # the clusters in each group
        self.degrees, self.size = self.count - 1, len(self._unit_group)
        self._bessel = np.where(self.count > 1, self.count / (self.count - 1), np.nan)
        self._class_pairs: dict[Table, tuple[np.ndarray, list[np.ndarray]]] = {}
        self._latest_samples: tuple[bytes, _Samples] | None = None

    def by_unit(self, influence: Influence) -> np.ndarray:
        """Each unit's influence."""
        if influence.by_unit is not None:
            return functools.reduce(np.add, influence.by_unit.T)
        return self._summed(influence, self._tallies.shares(influence.table).unit, len(self._unit_group))

    def variance(self, influence: Influence) -> np.ndarray:
        return self._variance(self._corrected(influence))

    def variance_of_difference(self, left: Influence, right: Influence) -> np.ndarray:
        return self._variance(self._corrected(left) - self._corrected(right))

    def skew(self, influence: Influence) -> float:
        return float(np.sum(self._corrected(influence) ** 3))

    def class_variance(self, tables: Tables, table: Table, slopes: np.ndarray) -> np.ndarray:
        # To a class that it does not hold, a cluster is all true negatives. So only the pairs that occur are listed.
        width, right = tables.shape[1], tables.actual == tables.predicted
        (as_label, as_prediction), (unit, cls) = self._classes_held(tables, table)
        cell, weight = self._unit_group[unit] * np.int64(width) + cls, self.by_unit(Influence({None: 1}, table))
        actual, predicted = (tables.group * width + classes for classes in (tables.actual, tables.predicted))
        tp, fp, fn, tn = slopes.reshape(4, -1)
        by_label = Influence({None: np.where(right, tp[actual], fn[actual]) - tn[actual]}, table)
        by_prediction = Influence({None: np.where(right, 0, (fp - tn)[predicted])}, table)
        excess = self._summed(by_label, as_label, len(unit)) + self._summed(by_prediction, as_prediction, len(unit))
        size = slopes[3] ** 2 * add_up(self._unit_group, self._groups, weight, weight)[:, None]
        added = np.bincount(cell, excess * (excess + 2 * tn[cell] * weight[unit]), size.size).reshape(size.shape)
        return np.where(size + added <= ROUNDING * size, 0, size + added) * self._bessel[:, None]

    def holds_whole_class(self, classes: int) -> np.ndarray:
        """(group, class): whether one cluster holds all of its rows."""
        _, _, cell, leverage = self._samples(np.arange(classes))
        return np.bincount(cell[np.isnan(leverage)], minlength=self._groups * classes).reshape(-1, classes) > 0

    def _summed(self, influence: Influence, into: np.ndarray, size: int) -> np.ndarray:
        entries = len(self._tallies.entries(influence.table).group)
        return sum_shares(self._tallies.shares(influence.table), influence.slopes, entries, into, size)

    def _variance(self, by_unit: np.ndarray) -> np.ndarray:
        return add_up(self._unit_group, self._groups, by_unit, by_unit) * self._bessel

    def _corrected(self, influence: Influence) -> np.ndarray:
        """Each unit's influence. Where samples are compared, its sum in each is enlarged by its leverage.

        The variance is then the jackknife's, which holds up with few and unequal clusters.
        """
        if influence.samples is None:
            return self.by_unit(influence)
        pair, unit, _, leverage = self._samples(influence.samples)
        sums = self._summed(influence, pair, len(unit)) if influence.by_unit is None else influence.by_unit.ravel()
        return add_up(unit, len(self._unit_group), sums, leverage) / self._unit_bessel

    @cached_property
    def _unit_bessel(self) -> np.ndarray:
        return self._bessel[self._unit_group]

    def _classes_held(self, tables: Tables, table: Table) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each share's pair of unit and actual class, and of unit and predicted class; and those pairs."""
        if table not in self._class_pairs:
            shares = self._tallies.shares(table)
            classes = np.concatenate([tables.actual[shares.entry], tables.predicted[shares.entry]])
            pair, pairs = cross([np.tile(shares.unit, 2), classes], (len(self._unit_group), tables.shape[1]))
            self._class_pairs[table] = pair.astype(np.int32).reshape(2, -1), pairs
        return self._class_pairs[table]

    def _samples(self, of_class: np.ndarray) -> _Samples:
        """The units' parts in two samples, all listed, or in one sample for each class."""
        name, latest = of_class.astype(np.intp).tobytes(), self._latest_samples
        if latest is not None and latest[0] == name:
            return latest[1]
        shares, samples = self._tallies.shares(), max(int(of_class.max()) + 1, 2)
        sample = of_class[self._tallies.entries().label].astype(np.int32)[shares.entry]
        if samples == 2:
            pair, unit = 2 * shares.unit + sample, np.arange(len(self._unit_group), dtype=np.int32).repeat(2)
            cell = (2 * self._unit_group[:, None] + np.arange(2, dtype=np.int32)).ravel()
        else:
            pair, unit = np.arange(len(sample), dtype=np.int32), shares.unit
            cell = self._unit_group[unit] * samples + sample
        weight = add_up(pair, len(unit), shares.sums[WEIGHT])
        whole = add_up(cell, self._groups * samples, weight)[cell]
        leverage = np.where(weight > 0, np.where(weight < whole, whole / (whole - weight), np.nan), 1)
        self._latest_samples = latest = name, _Samples(pair, unit, cell, leverage)
        return latest[1]
