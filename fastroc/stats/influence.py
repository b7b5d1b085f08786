"""Large-sample variances: the sum, over independent units, of each unit's squared influence on a metric.

A unit is a row or a cluster. Rows are seen only through a tally's entries, which hold their sums and sums of products.
"""

import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastroc.inputs.coded import cross
from fastroc.stats.blocks import ROUNDING
from fastroc.stats.tables import Gradient, Tables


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

    def influence(self, gradient: Gradient) -> Any:
        """A metric's influence, in the form that `variance` and `minus` take."""
        return {None: gradient.constant, **gradient.slopes}

    def minus(self, left: Any, right: Any) -> Any:
        return {column: left.get(column, 0) - right.get(column, 0) for column in {**left, **right}}

    def variance(self, influence: Any) -> np.ndarray:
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

    def skew(self, influence: Any) -> float:
        """The sum of the cubed influences, each row taken at the mean of its entry."""
        weight, square = self.sums[None], self.products[frozenset([None])]
        mean = sum(slope * self.sums[column] for column, slope in influence.items()) / weight
        return float(np.sum(mean**3 * square**2 / weight))


@dataclass
class Clusters(Rows):
    """Rows in independent clusters. Within a group, a cluster's influences are added before they are squared."""

    unit: np.ndarray  # of each entry: its pair of group and cluster
    unit_group: np.ndarray
    unit_cluster: np.ndarray

    @cached_property
    def count(self) -> np.ndarray:
        """The clusters in each group."""
        return np.bincount(self.unit_group, minlength=self.groups)

    @property
    def degrees(self) -> np.ndarray:
        return self.count - 1

    @cached_property
    def _correction(self) -> np.ndarray:
        return np.where(self.count > 1, self.count / (self.count - 1), np.nan)

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.unit, values, len(self.unit_group))

    def influence(self, gradient: Gradient) -> np.ndarray:
        terms = [slope * self.sums[column] for column, slope in gradient.slopes.items()]
        return self.by_unit(sum(terms, gradient.constant * self.sums[None]))

    def minus(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left - right

    def variance(self, influence: np.ndarray) -> np.ndarray:
        return np.bincount(self.unit_group, influence * influence, self.groups) * self._correction

    def class_variance(self, tables: Tables, slopes: np.ndarray) -> np.ndarray:
        # To a class that it does not hold, a cluster is all true negatives. So only the pairs that occur are listed.
        shape = (len(self.unit_group), tables.shape[1])
        pair, (unit, cls) = cross([np.tile(self.unit, 2), np.concatenate([tables.actual, tables.predicted])], shape)
        right, none = tables.weight * (tables.actual == tables.predicted), np.zeros(len(self.unit))
        sides = ([right, none], [none, tables.weight - right], [tables.weight - right, none])
        cell, rows = self.unit_group[unit] * shape[1] + cls, self.by_unit(tables.weight)
        *held, absent = slopes.reshape(4, -1)[:, cell]
        own = sum(
            (slope - absent) * np.bincount(pair, np.concatenate(side)) for slope, side in zip(held, sides, strict=True)
        )
        size = slopes[3] ** 2 * np.bincount(self.unit_group, rows * rows, self.groups)[:, None]
        found = size + np.bincount(cell, own * (own + 2 * absent * rows[unit]), size.size).reshape(size.shape)
        return np.where(found <= ROUNDING * size, 0, found) * self._correction[:, None]

    def skew(self, influence: np.ndarray) -> float:
        return float(np.sum(influence**3))

    def leverage(self, side: np.ndarray, sides: int) -> np.ndarray:
        """For each entry, one over one minus its cluster's share of its `side` (its class), scaled to the group.

        With it the variance is the jackknife's, which holds up with few and unequal clusters. It is NaN where one
        cluster holds a whole class.
        """
        pair, (unit, cls) = cross([self.unit, side], (len(self.unit_group), sides))
        own, cell = np.bincount(pair, self.sums[None]), self.unit_group[unit] * sides + cls
        whole = np.bincount(cell, own)[cell]
        return np.where(own < whole, whole / (whole - own) / self._correction[self.unit_group[unit]], np.nan)[pair]


def units_of(groups: int, group: np.ndarray, cluster: np.ndarray | None, sums: Any, products: Any) -> Rows:
    """The units behind a tally's entries, in this grouping."""
    if cluster is None:
        return Rows(groups, group, sums, products)
    unit, (unit_group, unit_cluster) = cross([group, cluster], (groups, int(cluster.max()) + 1))
    return Clusters(groups, group, sums, products, unit.astype(np.intp), unit_group, unit_cluster)
