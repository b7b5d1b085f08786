"""Confusion tables, one for each group, with the sums that formulas take and those sums' derivatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastroc.caching import cached_property
from fastroc.kernels import tally as kernels
from fastroc.kernels.compiler import frozen

# The derivatives of each class's tp, fp and fn themselves.
_RIGHT, _MISTAKEN_FOR, _WRONG = np.eye(3)[:, :, None, None]
STEP = 1e-40  # of the complex-step derivative (Squire and Trapp, 1998), which subtracts nothing and so can be tiny


class Counts(NamedTuple):
    """Each class against the rest, as (groups, classes)."""

    tp: np.ndarray
    fp: np.ndarray
    fn: np.ndarray
    tn: np.ndarray


class NamedSum(NamedTuple):
    """A sum in each group, and its derivatives."""

    value: np.ndarray
    slopes: Callable[[], np.ndarray | float]  # by each class's tp, fp and fn, as `Tables.entry_slopes` takes them
    of_entries: np.ndarray | None = None  # by each entry's weight, as far as those counts do not tell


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
    def _entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each entry's group, label and prediction, as kernels take them."""
        actual, predicted = (frozen(side.astype(np.int32, copy=False)) for side in (self.actual, self.predicted))
        return frozen(self.group.astype(np.intp, copy=False)), actual, predicted

    @cached_property
    def counts(self) -> Counts:
        return self.counts_of(self.weight)

    def counts_of(self, weight: np.ndarray) -> Counts:
        """The counts that these weights of the entries give."""
        tp, fp, fn = sums = np.zeros((3, *self.shape))
        kernels.add_to_classes(*self._entries, frozen(weight.astype(float, copy=False)), sums)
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
        return self.entry_slopes(self.without_tn(slopes, by_actual))

    @staticmethod
    def without_tn(slopes: np.ndarray, by_actual: np.ndarray | float = 0) -> np.ndarray:
        """From the derivatives that `by_entry` takes, those by tp, fp and fn alone."""
        tp, fp, fn, tn = slopes
        elsewhere = tn.sum(axis=1, keepdims=True) - tn + by_actual  # to all other classes, a row is a true negative
        return np.array([elsewhere + tp, fp - tn, elsewhere + fn])

    def entry_slopes(self, slopes: np.ndarray) -> np.ndarray:
        """As `by_entry`, from the derivatives by each class's tp, fp and fn, where tn is taken to follow from those."""
        kernels.take_from_classes(*self._entries, slopes, out := np.empty(len(self.weight)))
        return out

    def gradient(self, sums: Sequence[NamedSum], slopes: np.ndarray) -> np.ndarray:
        """A metric's derivative by each entry's weight, from its derivatives by these sums, as (sum, group)."""
        of_classes = np.zeros((3, *self.shape))
        for named, slope in zip(sums, slopes, strict=True):
            of_classes += slope[:, None] * named.slopes()
        gradient = self.entry_slopes(of_classes)
        for named, slope in zip(sums, slopes, strict=True):
            if named.of_entries is not None:
                gradient += slope[self.group] * named.of_entries
        return gradient

    def named_sum(self, name: str, power: int) -> NamedSum:
        """A sum that formulas of the whole table may name. Classes are as far apart as their distance to this power."""
        if (name, power) not in self._named_sums:
            self._named_sums[name, power] = self._sum(name, power)
        return self._named_sums[name, power]

    def _sum(self, name: str, power: int) -> NamedSum:
        actual, predicted = self.margins
        match name:
            case "rows":
                return NamedSum(actual.sum(axis=1), lambda: _RIGHT + _WRONG)
            case "correct":
                return NamedSum(self.counts.tp.sum(axis=1), lambda: _RIGHT)
            case "distance" if not power:
                return NamedSum(self.counts.fn.sum(axis=1), lambda: _WRONG)
            case "distance":
                apart = np.abs(self._places[self.actual] - self._places[self.predicted]) ** power
                return NamedSum(np.bincount(self.group, self.weight * apart, self.shape[0]), lambda: 0, apart)
            case "chance_distance":  # the distance of all pairs of a label and a prediction
                far, back = self._distances(predicted, power), self._distances(actual, power)
                return NamedSum((actual * far).sum(axis=1), lambda: np.array([far + back, back, far]))
            case "actual_variety":  # the pairs of labels that differ
                others = self._distances(actual, 0)
                return NamedSum((actual * others).sum(axis=1), lambda: 2 * others * (_RIGHT + _WRONG))
            case "predicted_variety":  # and those of predictions
                others = self._distances(predicted, 0)
                return NamedSum((predicted * others).sum(axis=1), lambda: 2 * others * (_RIGHT + _MISTAKEN_FOR))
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
