"""Variances where a cluster's rows in one group are a unit: their influences are added before they are squared.

A large cluster pulls the estimate towards itself, and so hides how far it lies from the truth. Its influence is
therefore divided by one less its share of the metric's denominator. The variance is then the jackknife's, which holds
up with few and unequal clusters (Bell and McCaffrey, 2002).
"""

import functools
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from fastroc.caching import cached_property
from fastroc.engine.grouping import GroupedTallies, Shares, Table
from fastroc.engine.tally import SQUARED_WEIGHT, WEIGHT, Term
from fastroc.inference.shapes import NEGLIGIBLE
from fastroc.inference.variance import (
    ClassSpread,
    IndependentRows,
    Influence,
    Slopes,
    Widening,
    basis_of,
    excess_degrees,
    sample_count,
    size_of_samples,
)
from fastroc.inputs.categorical import cross
from fastroc.kernels.tally import add_by_unit, add_up
from fastroc.stats.influences import ROUNDING
from fastroc.stats.tables import Tables

KEPT_LEVERAGES = 2**22  # numbers: past so many, leverages are worked out again rather than kept
ALL_ROWS = Influence({})


def sum_shares(shares: Shares, slopes: Slopes, entries: int, into: np.ndarray, size: int) -> np.ndarray:
    """The shares' weighted influences, each added to the place that `into` gives it."""
    sums = np.zeros(size)
    for column, slope in slopes.items():
        if np.any(slope):
            add_by_unit(into, shares.entry, slope * np.ones(entries), shares.sums[Term(1, column)], sums)
    return sums


class _Leverage(NamedTuple):
    """How much more each part of the log weighs in a jackknife. A part is a unit, or a unit's rows in one sample."""

    factor: np.ndarray  # NaN for a part that holds a whole denominator
    sizes: np.ndarray  # the effective number of parts, by group or by group and sample
    part: np.ndarray | None = None  # for samples: that of each share,
    unit: np.ndarray | None = None  # and each part's unit

    @staticmethod
    def of(weight: np.ndarray, cell: np.ndarray, cells: int) -> "_Leverage":
        """From each part's weight in the denominator of its cell."""
        totals = add_up(cell, cells, weight)
        return _Leverage(_enlargement(weight, totals[cell]), totals * totals / add_up(cell, cells, weight, weight))


def _enlargement(weight: np.ndarray, whole: np.ndarray) -> np.ndarray:
    factor = whole / (whole - weight)
    factor[~((factor > 0) & (factor < 1e12))] = np.nan
    factor[weight == 0] = 1
    return factor


class Clusters(IndependentRows):
    def __init__(self, tallies: GroupedTallies, suffix: str) -> None:
        super().__init__(tallies, unequal=True)
        self.suffix = suffix
        self._unit_group = tallies.units.group
        self.count = add_up(self._unit_group, self._groups)  # the clusters in each group
        self.size = len(self._unit_group)
        self._jackknife_factor = np.where(self.count > 1, 1 - 1 / self.count, np.nan)
        self._class_pairs: dict[Table, tuple[np.ndarray, list[np.ndarray]]] = {}
        self._leverages: dict[Hashable, _Leverage] = {}

    @cached_property
    def effective_count(self) -> np.ndarray:
        """How many clusters of equal size each group's are worth."""
        return self.effective_units(ALL_ROWS)

    def by_unit(self, influence: Influence) -> np.ndarray:
        """Each unit's influence."""
        if influence.by_unit is not None:
            return functools.reduce(np.add, influence.by_unit.T)
        return self._summed(influence, self._tallies.shares(influence.table).unit, self.size)

    def enlarged(self, influence: Influence) -> np.ndarray:
        """Each unit's influence, times its leverage."""
        factor, _, part, unit = self._leverage(influence)
        if part is None or unit is None:
            return self.by_unit(influence) * factor
        if influence.by_unit is not None:
            return add_up(unit, self.size, influence.by_unit.ravel(), factor)
        return add_up(unit, self.size, self._summed(influence, part, len(unit)), factor)

    def variance(self, influence: Influence) -> np.ndarray:
        return self._variance(self.enlarged(influence))

    def variance_of_difference(self, left: Influence, right: Influence) -> np.ndarray:
        return self._variance(self.enlarged(left) - self.enlarged(right))

    def effective_units(self, influence: Influence) -> np.ndarray:
        if influence.unit_members is not None:
            return self._leverage(influence).sizes
        if (key := basis_of(influence)) not in self._sizes:
            sizes = self._leverage(influence).sizes
            if influence.samples is not None:
                sizes = np.fmin(size_of_samples(sizes.reshape(self._groups, -1)), self.count)
            self._sizes[key] = sizes
        return self._sizes[key]

    def design_effect(self, influence: Influence, variance: np.ndarray) -> np.ndarray:
        return np.fmax(_design_effect(variance, super().variance(influence), self.effective_rows(influence, False)), 1)

    def widening(self, *influences: Influence) -> Widening:
        return super().widening(*influences)._replace(factor=1.0)  # the leverages have corrected the variance

    def score_widening(self, influence: Influence, variance: np.ndarray, uses_variance: bool) -> Widening:
        units, rows = self.effective_units(influence), self.effective_rows(influence, False)
        effect = variance / variance if uses_variance else _design_effect(variance, super().variance(influence), rows)
        return _score_widening(effect, units, self.effective_rows(influence), rows)

    def skew(self, influence: Influence) -> float:
        return float(np.sum((self.enlarged(influence) * self._jackknife_factor) ** 3))

    def class_spread(self, tables: Tables, table: Table, slopes: np.ndarray, members: np.ndarray) -> ClassSpread:
        # To a class that it does not hold, a cluster is all true negatives. So only the pairs that occur are listed,
        # and the other clusters' leverage is taken from their share of all rows.
        _, (unit, cls) = self._classes_held(tables, table)
        cell, cells = self._unit_group[unit] * np.int64(tables.shape[1]) + cls, slopes[0].size
        weight = self.by_unit(Influence({None: 1}, table))

        def sum_of_squares(by_count: np.ndarray, listed: np.ndarray, unlisted: np.ndarray) -> np.ndarray:
            size = by_count[3] ** 2 * add_up(self._unit_group, self._groups, unlisted, unlisted)[:, None]
            added = np.bincount(cell, listed**2 - (by_count[3].ravel()[cell] * unlisted[unit]) ** 2, cells)
            return np.where(size + added.reshape(size.shape) <= ROUNDING * size, 0, size + added.reshape(size.shape))

        memberships = np.broadcast_to(members[:, None, None], slopes.shape)
        held, whole = self._by_pair(tables, table, memberships, weight), np.tensordot(members, tables.counts, 1)
        enlarged = self._by_pair(tables, table, slopes, weight) * _enlargement(held, whole.ravel()[cell])
        variance = sum_of_squares(slopes, enlarged, weight * self._leverage(ALL_ROWS).factor)
        variance *= self._jackknife_factor[:, None]
        of_rows = (slopes * slopes * self._class_counts(tables, table, SQUARED_WEIGHT)).sum(axis=0)
        units = whole * whole / sum_of_squares(memberships, held, weight)
        effective_rows, rows = self._class_sizes(tables, table, members)
        effect = _design_effect(variance, of_rows, rows)
        return ClassSpread(variance, _score_widening(effect, units, effective_rows, rows))

    def holds_whole_class(self, classes: int) -> np.ndarray:
        """(group, class): whether one cluster holds all of its rows."""
        sizes = self._leverage(Influence({}, samples=np.arange(classes))).sizes
        return (sizes < 1 + 1e-12).reshape(self._groups, -1)[:, :classes]

    def _summed(self, influence: Influence, into: np.ndarray, size: int) -> np.ndarray:
        entries = len(self._tallies.entries(influence.table).group)
        return sum_shares(self._tallies.shares(influence.table), influence.slopes, entries, into, size)

    def _variance(self, by_unit: np.ndarray) -> np.ndarray:
        variance = add_up(self._unit_group, self._groups, by_unit, by_unit) * self._jackknife_factor
        return np.where(variance <= NEGLIGIBLE**2, 0, variance)

    def _leverage(self, influence: Influence) -> _Leverage:
        if influence.unit_members is not None:
            return _Leverage.of(influence.unit_members, self._unit_group, self._groups)
        key = basis_of(influence) if influence.samples is None else (influence.table, basis_of(influence))
        if (leverage := self._leverages.get(key)) is None:
            if influence.samples is None:
                weight = self.by_unit(Influence({None: influence.members}, influence.table))
                leverage = _Leverage.of(weight, self._unit_group, self._groups)
            else:
                leverage = self._leverage_in_samples(influence.samples, influence.table)
            if len(self._leverages) * self.size > KEPT_LEVERAGES:
                self._leverages = {}
            self._leverages[key] = leverage
        return leverage

    def _leverage_in_samples(self, of_class: np.ndarray, table: Table) -> _Leverage:
        """The parts are each unit's two samples, all listed; or with more samples the shares, which are by class."""
        shares, count = self._tallies.shares(table), sample_count(of_class)
        sample = of_class[self._tallies.entries(table).label].astype(np.int32)[shares.entry]
        if count == 2:
            part, unit = 2 * shares.unit + sample, np.arange(self.size, dtype=np.int32).repeat(2)
            cell = (2 * self._unit_group[:, None] + np.arange(2, dtype=np.int32)).ravel()
        else:
            assert table is None
            part, unit = np.arange(len(sample), dtype=np.int32), shares.unit
            cell = self._unit_group[unit] * count + sample
        leverage = _Leverage.of(add_up(part, len(unit), shares.sums[WEIGHT]), cell, self._groups * count)
        return leverage._replace(part=part, unit=unit)

    def _by_pair(self, tables: Tables, table: Table, slopes: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """For each pair of a unit and a class that it holds: the sum of the unit's four counts times their slopes."""
        width, right = tables.shape[1], tables.actual == tables.predicted
        (as_label, as_prediction), (unit, cls) = self._classes_held(tables, table)
        actual, predicted = (tables.group * width + classes for classes in (tables.actual, tables.predicted))
        tp, fp, fn, tn = slopes.reshape(4, -1)
        by_label = Influence({None: np.where(right, tp[actual], fn[actual]) - tn[actual]}, table)
        by_prediction = Influence({None: np.where(right, 0, (fp - tn)[predicted])}, table)
        excess = self._summed(by_label, as_label, len(unit)) + self._summed(by_prediction, as_prediction, len(unit))
        return excess + tn[self._unit_group[unit] * np.int64(width) + cls] * weight[unit]

    def _classes_held(self, tables: Tables, table: Table) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each share's pair of unit and actual class, and of unit and predicted class; and those pairs."""
        if table not in self._class_pairs:
            shares = self._tallies.shares(table)
            classes = np.concatenate([tables.actual[shares.entry], tables.predicted[shares.entry]])
            pair, pairs = cross([np.tile(shares.unit, 2), classes], (self.size, tables.shape[1]))
            self._class_pairs[table] = pair.astype(np.int32).reshape(2, -1), pairs
        return self._class_pairs[table]


def _design_effect(variance: np.ndarray, of_rows: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How many times the variance is that of so many independent rows, if those had their own leverage too."""
    return variance / of_rows * (1 - 1 / rows) ** 2


def _score_widening(effect: np.ndarray, units: np.ndarray, effective_rows: np.ndarray, rows: np.ndarray) -> Widening:
    """What takes a score interval of independent rows to one of clusters (Korn and Graubard, 1998).

    Where the clusters show no variation to tell the design `effect` from, each counts as one row.
    """
    known = (effect > ROUNDING) & (effect < np.inf)
    factor = np.sqrt(np.where(known, effect, effective_rows / units))
    return Widening(factor, np.where(known, excess_degrees(units, rows), np.inf))
