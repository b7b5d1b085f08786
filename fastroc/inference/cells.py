"""Score intervals for formulas of one class's four counts. They exist where a count is zero, and under any weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fastroc.caching import cached_property
from fastroc.inference.confidence import Floats
from fastroc.inference.shapes import Ends, Shape, wilson
from fastroc.stats.formulas import OfCounts, Proportion
from fastroc.stats.tables import derivatives
from fastroc.threads import stretches

PSEUDO_ROWS = 2  # of a class's typical weight, which stand for the rows that a cell might have had
CHUNK_CELLS = 2**14  # worked on at once, so that their many copies stay in the cache


@dataclass(frozen=True)
class Cells:
    """The sums of tp, fp, fn and tn, along the first axis."""

    weight: np.ndarray
    square: np.ndarray | None = None  # of the weights; None if every row weighs 1
    _of_classes: dict[int, "Cells"] = field(default_factory=dict, init=False)

    @cached_property
    def unit(self) -> Floats:
        """What a typical row of each cell weighs: the mean, with each row counted by its weight."""
        return 1.0 if self.square is None else np.where(self.weight > 0, self.square / self.weight, 0)

    @cached_property
    def further_unit(self) -> Floats:
        """What one more row in each cell would weigh: as much as is typical of its class, or of the cell if more."""
        if self.square is None:
            return 1.0
        weight, square = self.weight[:2] + self.weight[2:], self.square[:2] + self.square[2:]  # positives, negatives
        of_class = np.where(weight > 0, square / weight, square.sum(axis=0) / weight.sum(axis=0))
        return np.maximum(self.unit, of_class[[0, 1, 0, 1]])

    def limits(self, critical: Floats) -> Ends:
        """The score interval of each sum, as a Poisson count of rows with weights."""
        square = self.weight if self.square is None else self.square
        down, up = critical * self.unit / 2, critical * self.further_unit / 2
        root = np.sqrt(square + down * down)
        root_above = root if self.square is None else np.sqrt(square + up * up)
        return np.maximum(self.weight + critical * (down - root), 0), self.weight + critical * (up + root_above)

    def with_each_replaced(self, formula: OfCounts, *replacements: np.ndarray) -> np.ndarray:
        """(cell, replacement, ...): the formula's value where that cell alone is taken from that replacement."""
        counts = np.empty((4, 4, len(replacements), *self.weight.shape[1:]))
        counts[...] = self.weight[:, None, None]
        diagonal = counts.reshape(16, *counts.shape[2:])[::5]
        for place, replacement in enumerate(replacements):
            diagonal[:, place] = replacement
        return formula(*counts)

    def in_chunks(self, function: Callable[["Cells", slice], np.ndarray]) -> np.ndarray:
        """`function` of the cells of some groups at a time, and of their places. Its results have the groups second."""
        groups = max(CHUNK_CELLS // self.weight[:, 0].size, 1)
        if groups >= self.weight.shape[1]:
            return function(self, slice(None))
        parts = stretches(self.weight.shape[1], groups)
        chunks = (Cells(self.weight[:, part], None if self.square is None else self.square[:, part]) for part in parts)
        return np.concatenate(list(map(function, chunks, parts)), axis=1)

    def derivatives(self, formula: OfCounts) -> np.ndarray:
        """The formula's by each cell, along the first axis."""
        if isinstance(formula, Proportion):
            return formula.derivatives(self.weight)
        return self.in_chunks(lambda cells, _: derivatives(formula, list(cells.weight)))

    def step(self, formula: OfCounts) -> np.ndarray:
        """How far the formula moves, at most, if one row's prediction changes."""
        moved = self.with_each_replaced(formula, self.weight + self.further_unit)[:, 0]
        changes = np.abs(moved[:2] - moved[2:])  # between tp and fn, and between fp and tn
        return np.fmax(changes[0], changes[1])

    def of_class(self, cls: int) -> "Cells":
        """From cells by group and class."""
        if cls not in self._of_classes:
            square = None if self.square is None else self.square[:, :, cls].copy()
            self._of_classes[cls] = Cells(self.weight[:, :, cls].copy(), square)
        return self._of_classes[cls]


@dataclass(frozen=True)
class Share(Shape):
    """Wilson's interval of a proportion. Under weights it is that of the rows themselves, with its odds reweighted."""

    cells: Cells
    formula: Proportion
    name = "Wilson"
    uses_variance = False

    def ends(self, value: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
        if self.cells.square is None:
            return wilson(value, self.formula.trials(*self.cells.weight), critical)
        (hits, hit_unit), (misses, miss_unit) = self._side(self.formula.hits), self._side(self.formula.misses)
        low, high = (
            end * hit_unit / (end * hit_unit + (1 - end) * miss_unit)
            for end in wilson(hits / (hits + misses), hits + misses, critical)
        )
        return low, high

    def step(self) -> Floats:
        return self.cells.in_chunks(lambda cells, _: cells.step(self.formula)[None])[0]

    def _side(self, cells: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The effective rows in some cells, and the weight of each."""
        assert self.cells.square is not None
        weight, square = (sums[list(cells)].sum(axis=0) for sums in (self.cells.weight, self.cells.square))
        further = np.take(self.cells.further_unit, cells, axis=0).max(axis=0)
        unit = (square + PSEUDO_ROWS * further * further) / (weight + PSEUDO_ROWS * further)
        return weight / unit, unit


@dataclass(frozen=True)
class OfCells(Shape):
    """Any formula's interval from those of its four cells, by the method of variance estimates recovery.

    Each cell in turn is moved to each end of its own interval, and the changes of the formula are added in squares
    (Zou and Donner, 2008). For a difference of two rates this is much like Newcombe's interval.
    """

    cells: Cells
    formula: OfCounts
    bounds: tuple[float, float]
    is_ratio: bool = False  # if so the changes are taken on the log scale, and the value may be zero or infinite
    by_group: bool = False  # whether the formula differs from group to group, and so must be given all at once
    name = "score intervals of the cells"
    uses_variance = False

    def ends(self, value: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
        def of_groups(cells: Cells, groups: slice) -> np.ndarray:
            return self._ends(cells, value[groups], critical[groups] if isinstance(critical, np.ndarray) else critical)

        low, high = of_groups(self.cells, slice(None)) if self.by_group else self.cells.in_chunks(of_groups)
        return low, high

    def step(self) -> Floats:
        if self.by_group:
            return self.cells.step(self.formula)
        return self.cells.in_chunks(lambda cells, _: cells.step(self.formula)[None])[0]

    def _ends(self, cells: Cells, value: np.ndarray, critical: Floats) -> np.ndarray:
        moved = cells.with_each_replaced(self.formula, *cells.limits(critical)).reshape(8, *value.shape)
        if not self.is_ratio:
            down, up = _root_sums_of_squares(moved - value)
            return np.array([np.maximum(value - down, self.bounds[0]), np.minimum(value + up, self.bounds[1])])
        down, up = _root_sums_of_squares(np.log(moved / value))
        at_bound = (value == 0) | np.isinf(value)
        return np.where(at_bound, [np.fmin.reduce(moved), np.fmax.reduce(moved)], value * np.exp([-down, up]))


def _root_sums_of_squares(changes: np.ndarray) -> Ends:
    """Those of the falls, and of the rises, along the first axis."""
    falls, rises = np.fmin(changes, 0), np.fmax(changes, 0)
    return np.sqrt(np.einsum("i...,i...", falls, falls)), np.sqrt(np.einsum("i...,i...", rises, rises))


def leaving_one_out(cells: Cells, by_class: Callable[..., np.ndarray], mean: np.ndarray) -> np.ndarray:
    """(cell, group, class): how much a class's value rises for each unit of weight of the last row in each cell.

    A class that is undefined without that row leaves the average, as if it took the `mean` of the classes.
    """

    def of_groups(cells: Cells, groups: slice) -> np.ndarray:
        without = cells.with_each_replaced(
            by_class, np.where(cells.weight > cells.unit * (1 + 1e-12), cells.weight - cells.unit, 0)
        )[:, 0]
        rise = by_class(*cells.weight) - np.where(np.isnan(without), mean[groups, None], without)
        return np.where((cells.weight > 0) & ~np.isnan(rise), rise / cells.unit, 0)

    return cells.in_chunks(of_groups)


def changes_by_empty_cells(cells: Cells, by_class: Callable[..., np.ndarray]) -> np.ndarray:
    """(group, class): the sum of the squared changes of a class's value if an empty cell had a row."""

    def of_groups(cells: Cells, _: slice) -> np.ndarray:
        changes = cells.with_each_replaced(by_class, cells.weight + cells.further_unit)[:, 0] - by_class(*cells.weight)
        return np.where((cells.weight == 0) & ~np.isnan(changes), changes * changes, 0)

    return cells.in_chunks(of_groups).sum(axis=0)
