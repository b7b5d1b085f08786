"""Large-sample variances: the sum, over independent units, of each unit's squared influence on a metric.

A unit is a row or a cluster. Rows are seen only through a tally's entries, which hold their sums and sums of products.
"""

import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastroc.inputs.coded import combine, cross
from fastroc.kernels.tally import add_by_unit, add_up
from fastroc.stats.blocks import ROUNDING
from fastroc.stats.tables import Tables

Influence = dict[Any, Any]  # by column, each entry's slope. Under `UNITS`, each unit's influence as it is
UNITS = "units"


def minus(left: Influence, right: Influence) -> Influence:
    return {column: left.get(column, 0) - right.get(column, 0) for column in {**left, **right}}


@dataclass
class Rows:
    """Independent rows, in groups."""

    groups: int
    group: np.ndarray  # of each entry
    sums: Mapping[Hashable, np.ndarray]  # of weight times a column; the column None is 1
    products: Mapping[frozenset, np.ndarray]  # of squared weight times two columns, or one twice

    @property
    def degrees(self) -> np.ndarray | None:
        """Each group's degrees of freedom; None for the normal distribution."""
        return None

    def variance(self, influence: Influence) -> np.ndarray:
        own = sum(slope * slope * self.products[frozenset([column])] for column, slope in influence.items())
        size = np.bincount(self.group, own, self.groups)
        if len(influence) == 1:
            return size
        pairs = itertools.combinations(influence, 2)
        crossed = sum(influence[a] * influence[b] * self.products[frozenset([a, b])] for a, b in pairs)
        found = size + 2 * np.bincount(self.group, crossed, self.groups)
        return np.where(found <= ROUNDING * size, 0, found)

    def class_variance(self, tables: Tables, slopes: np.ndarray) -> np.ndarray:
        """Each class's variance, as (groups, classes), from the derivatives by its tp, fp, fn and tn."""
        return (slopes * slopes * tables.counts_of(self.products[frozenset([None])])).sum(axis=0)

    def skew(self, influence: Influence) -> float:
        """The sum of the cubed influences, each row taken at the mean of its entry."""
        weight, square = self.sums[None], self.products[frozenset([None])]
        mean = sum(slope * self.sums[column] for column, slope in influence.items()) / weight
        return float(np.sum(mean**3 * square**2 / weight))


class Shares(NamedTuple):
    """The part of each entry that each unit holds. A unit is a cluster's rows in one group."""

    unit: np.ndarray  # int32
    entry: np.ndarray  # int32
    sums: Mapping[Hashable, np.ndarray]


class _Sides(NamedTuple):
    """The pairs of a unit and a class, and how much more each weighs in a jackknife."""

    pair: np.ndarray  # of each share
    unit: np.ndarray
    cell: np.ndarray  # its group and class
    leverage: np.ndarray  # one over one minus the unit's share of the class; NaN if it holds it all


@dataclass
class Clusters(Rows):
    """Rows in independent clusters. Within a group, a cluster's influences are added before they are squared."""

    shares: Shares
    unit_group: np.ndarray  # int32
    unit_cluster: np.ndarray
    _held: dict[int, Any] = field(default_factory=dict)
    _known: dict[bytes, _Sides] = field(default_factory=dict)

    @cached_property
    def count(self) -> np.ndarray:
        """The clusters in each group."""
        return add_up(self.unit_group, self.groups)

    @property
    def degrees(self) -> np.ndarray:
        return self.count - 1

    @cached_property
    def _correction(self) -> np.ndarray:
        return np.where(self.count > 1, self.count / (self.count - 1), np.nan)

    def _summed(self, influence: Influence, into: np.ndarray, size: int) -> np.ndarray:
        found = np.zeros(size)
        for column, slope in influence.items():
            if column == UNITS:
                found += slope
            elif np.any(slope):
                add_by_unit(into, self.shares.entry, slope * np.ones(len(self.group)), self.shares.sums[column], found)
        return found

    def by_unit(self, influence: Influence) -> np.ndarray:
        return self._summed(influence, self.shares.unit, len(self.unit_group))

    def variance(self, influence: Influence) -> np.ndarray:
        each = self.by_unit(influence)
        return add_up(self.unit_group, self.groups, each, each) * self._correction

    def class_variance(self, tables: Tables, slopes: np.ndarray) -> np.ndarray:
        # To a class that it does not hold, a cluster is all true negatives. So only the pairs that occur are listed.
        width, right = tables.shape[1], tables.actual == tables.predicted
        pair, (unit, cls) = self._classes_held(tables)
        cell, rows = self.unit_group[unit] * np.int64(width) + cls, self.by_unit({None: 1})
        as_actual, as_predicted = (self.group * width + own for own in (tables.actual, tables.predicted))
        tp, fp, fn, tn = slopes.reshape(4, -1)
        own = self._summed({None: np.where(right, tp[as_actual], fn[as_actual]) - tn[as_actual]}, pair[0], len(unit))
        own += self._summed({None: np.where(right, 0, (fp - tn)[as_predicted])}, pair[1], len(unit))
        size = slopes[3] ** 2 * add_up(self.unit_group, self.groups, rows, rows)[:, None]
        found = size + np.bincount(cell, own * (own + 2 * tn[cell] * rows[unit]), size.size).reshape(size.shape)
        return np.where(found <= ROUNDING * size, 0, found) * self._correction[:, None]

    def _classes_held(self, tables: Tables) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each share's pair of unit and actual class, and of unit and predicted class; and those pairs."""
        if id(tables) not in self._held:
            classes = np.concatenate([tables.actual[self.shares.entry], tables.predicted[self.shares.entry]])
            pair, pairs = cross([np.tile(self.shares.unit, 2), classes], (len(self.unit_group), tables.shape[1]))
            self._held[id(tables)] = pair.astype(np.int32).reshape(2, -1), pairs
        return self._held[id(tables)]

    def skew(self, influence: Influence) -> float:
        return float(np.sum(self.by_unit(influence) ** 3))

    def jackknifed(self, influence: Influence, side: np.ndarray, sides: int) -> Influence:
        """The influence with each cluster's sum over a class (each entry's `side`) enlarged by its leverage.

        The variance is then the jackknife's, which holds up with few and unequal clusters.
        """
        pair, unit, _, leverage = self._sides(side, sides)
        each = add_up(unit, len(self.unit_group), self._summed(influence, pair, len(unit)), leverage)
        return {UNITS: each / self._correction[self.unit_group]}

    def lone(self, side: np.ndarray, sides: int) -> np.ndarray:
        """(group, class): whether one cluster holds all of its rows."""
        _, _, cell, leverage = self._sides(side, sides)
        return np.bincount(cell[np.isnan(leverage)], minlength=self.groups * sides).reshape(-1, sides) > 0

    def _sides(self, side: np.ndarray, sides: int) -> _Sides:
        if (found := self._known.get(side.tobytes())) is None:
            keys, shape = [self.shares.unit, side[self.shares.entry]], (len(self.unit_group), sides)
            if sides == 2:
                pair, unit = combine(keys, shape), np.arange(shape[0], dtype=np.int32).repeat(2)
                cell = (2 * self.unit_group[:, None] + np.arange(2, dtype=np.int32)).ravel()
            else:
                pair, (unit, cls) = cross(keys, shape)
                unit, cell = unit.astype(np.int32), (self.unit_group[unit] * sides + cls).astype(np.int32)
            own = add_up(pair := pair.astype(np.int32, copy=False), len(unit), self.shares.sums[None])
            whole = add_up(cell, self.groups * sides, own)[cell]
            leverage = np.where(own > 0, np.where(own < whole, whole / (whole - own), np.nan), 1)
            self._known = {side.tobytes(): (found := _Sides(pair, unit, cell, leverage))}  # one at a time is in use
        return found


def units_of(groups: int, group: np.ndarray, cluster: np.ndarray, clusters: int) -> list[np.ndarray]:
    """Each share's unit, and each unit's group and cluster, as int32. Every cluster has a share."""
    if groups == 1:
        found = [cluster, np.zeros(clusters, np.int32), np.arange(clusters)]
    else:
        unit, (unit_cluster, unit_group) = cross([cluster, group], (clusters, groups))
        found = [unit, unit_group, unit_cluster]
    return [np.require(column, np.int32, "W") for column in found]
