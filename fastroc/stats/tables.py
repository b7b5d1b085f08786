"""Confusion tables, one for each group, with the sums that formulas take and those sums' derivatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

STEP = 1e-40  # of the complex-step derivative (Squire and Trapp, 1998), which subtracts nothing and so can be tiny


class Counts(NamedTuple):
    """Each class against the rest, as (groups, classes)."""

    tp: np.ndarray
    fp: np.ndarray
    fn: np.ndarray
    tn: np.ndarray


class NamedSum(NamedTuple):
    """A sum in each group, and a way to get its derivative by each entry's weight."""

    value: np.ndarray
    gradient: Callable[[], np.ndarray | float]


def derivatives(formula: Callable[..., np.ndarray], sums: Sequence[np.ndarray]) -> np.ndarray:
    """The derivative of `formula` by each of its arguments, along a new first axis."""
    nudged = np.empty((len(sums), len(sums), *sums[0].shape), complex)
    for place, values in enumerate(sums):
        nudged[place] = values
        nudged.imag[place, place] = STEP
    return formula(*nudged).imag / STEP


def two_class_sum(name: str, tp: np.ndarray, fp: np.ndarray, fn: np.ndarray, tn: np.ndarray) -> np.ndarray:
    """The sum of `Tables.named_sum` for a table of two classes, from its four counts."""
    match name:
        case "rows":
            return tp + fp + fn + tn
        case "correct":
            return tp + tn
        case "distance":
            return fp + fn
        case "chance_distance":
            return (tp + fn) * (fn + tn) + (fp + tn) * (tp + fp)
        case "actual_variety":
            return 2 * (tp + fn) * (fp + tn)
        case "predicted_variety":
            return 2 * (tp + fp) * (fn + tn)
    raise KeyError(f"A confusion table has no sum named {name!r}.")


@dataclass
class Tables:
    """Sparse tables: each entry adds its `weight` to one cell of one group's table. Entries may share a cell."""

    shape: tuple[int, int]  # groups, classes
    group: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray
    positive: int | None = None
    positions: np.ndarray | None = None  # of the classes, rising, for weighted kappa; else 0, 1, 2, ...
    _named_sums: dict[tuple[str, int], NamedSum] = field(default_factory=dict, init=False)

    @cached_property
    def _by_actual(self) -> np.ndarray:
        return self.group * np.int64(self.shape[1]) + self.actual

    @cached_property
    def _by_predicted(self) -> np.ndarray:
        return self.group * np.int64(self.shape[1]) + self.predicted

    @cached_property
    def _right(self) -> np.ndarray:
        return self.actual == self.predicted

    @cached_property
    def counts(self) -> Counts:
        return self.counts_of(self.weight)

    def counts_of(self, weight: np.ndarray) -> Counts:
        """The counts that these weights of the entries give."""
        right, size = weight * self._right, self.shape[0] * self.shape[1]
        sides = ((self._by_actual, right), (self._by_predicted, weight - right), (self._by_actual, weight - right))
        tp, fp, fn = (np.bincount(cell, values, size).reshape(self.shape) for cell, values in sides)
        if self.shape[1] == 2:
            return Counts(tp, fp, fn, tp[:, ::-1])
        rows = (tp + fn).sum(axis=1, keepdims=True)
        tn = rows - tp - fp - fn
        return Counts(tp, fp, fn, np.where(tn < 1e-14 * rows, 0, tn))  # what is less is the rounding of weights

    @cached_property
    def margins(self) -> tuple[np.ndarray, np.ndarray]:
        """Each class's actual and predicted rows, as (groups, classes)."""
        return self.counts.tp + self.counts.fn, self.counts.tp + self.counts.fp

    @cached_property
    def present(self) -> np.ndarray:
        """Whether a class occurs in a group, as a label or a prediction."""
        return self.margins[0] + self.margins[1] > 0

    @property
    def leading(self) -> int:
        """The class whose four counts stand for a table: the positive one, or without any such the second."""
        return 1 if self.positive is None else self.positive

    @cached_property
    def leading_counts(self) -> list[np.ndarray]:
        return [count[:, self.leading].copy() for count in self.counts]

    @cached_property
    def cell_of_entries(self) -> np.ndarray:
        """Which of the leading class's tp, fp, fn and tn each entry adds to, as 0 to 3."""
        return (self.actual != self.leading) + 2 * (self.predicted != self.leading).astype(np.intp)

    @cached_property
    def place_of_entries(self) -> np.ndarray:
        """Each entry's place in a flat array by cell and group."""
        return self.cell_of_entries * self.shape[0] + self.group

    def by_entry(self, slopes: np.ndarray, by_actual: np.ndarray | float = 0) -> np.ndarray:
        """A metric's derivative by each entry's weight, from those by each class's four counts and true rows."""
        tp, fp, fn, tn = slopes
        elsewhere = tn.sum(axis=1, keepdims=True) - tn + by_actual  # to all other classes, a row is a true negative
        wrong = (elsewhere + fn).ravel()[self._by_actual] + (fp - tn).ravel()[self._by_predicted]
        return np.where(self._right, (elsewhere + tp).ravel()[self._by_actual], wrong)

    def named_sum(self, name: str, power: int) -> NamedSum:
        """A sum that formulas of the whole table may name. Classes are as far apart as their distance to this power."""
        if (name, power) not in self._named_sums:
            self._named_sums[name, power] = self._sum(name, power)
        return self._named_sums[name, power]

    def _sum(self, name: str, power: int) -> NamedSum:
        actual, predicted = self.margins
        by_actual, by_predicted, right = self._by_actual, self._by_predicted, self._right
        match name:
            case "rows":
                return NamedSum(actual.sum(axis=1), lambda: 1)
            case "correct":
                return NamedSum(self.counts.tp.sum(axis=1), lambda: right)
            case "distance" if not power:
                return NamedSum(self.counts.fn.sum(axis=1), lambda: ~right)
            case "distance":
                apart = np.abs(self._places[self.actual] - self._places[self.predicted]) ** power
                return NamedSum(np.bincount(self.group, self.weight * apart, self.shape[0]), lambda: apart)
            case "chance_distance":  # the distance of all pairs of a label and a prediction
                far, back = self._distances(predicted, power), self._distances(actual, power)
                return NamedSum((actual * far).sum(axis=1), lambda: far.ravel()[by_actual] + back.ravel()[by_predicted])
            case "actual_variety" | "predicted_variety":  # the pairs of labels, or of predictions, that differ
                margin, cell = (actual, by_actual) if name == "actual_variety" else (predicted, by_predicted)
                others = self._distances(margin, 0)
                return NamedSum((margin * others).sum(axis=1), lambda: 2 * others.ravel()[cell])
        raise KeyError(f"A confusion table has no sum named {name!r}.")

    @cached_property
    def _places(self) -> np.ndarray:
        return np.arange(self.shape[1], dtype=float) if self.positions is None else self.positions - self.positions[0]

    def _distances(self, margin: np.ndarray, power: int) -> np.ndarray:
        """For each class, the rows of `margin` times their distance from it, without a classes-by-classes matrix."""
        rows = margin.sum(axis=1, keepdims=True)
        if power == 0:
            return margin[:, ::-1] if self.shape[1] == 2 else rows - margin
        places = self._places - self._places[margin.argmax(axis=1), None]  # from the mode, which keeps the sums small
        moment = (margin * places).sum(axis=1, keepdims=True)
        if power == 2:
            return rows * places**2 - 2 * places * moment + (margin * places**2).sum(axis=1, keepdims=True)
        return places * (2 * margin.cumsum(axis=1) - rows) + moment - 2 * (margin * places).cumsum(axis=1)
