"""The metrics of a confusion table, as plain arithmetic on arrays of sums.

Each serves one table, every slice and every resample. Given complex numbers it also yields its own derivative, and so
its variance: use nothing that complex numbers lack, such as `abs`, a comparison or `np.where`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastroc.caching import cached_property

Sums = np.ndarray
OfCounts = Callable[[Sums, Sums, Sums, Sums], Sums]  # of one class against the rest: tp, fp, fn, tn

TP, FP, FN, TN = range(4)


@dataclass(frozen=True)
class Total:
    """The sum of some of the four counts."""

    cells: tuple[int, ...]

    def __call__(self, *counts: Sums) -> Sums:
        total = counts[self.cells[0]]
        for cell in self.cells[1:]:
            total = total + counts[cell]
        return total


@dataclass(frozen=True)
class Proportion:
    """The share of the counts in `hits`, among those and the ones in `misses`."""

    hits: tuple[int, ...]
    misses: tuple[int, ...]

    def __call__(self, *counts: Sums) -> Sums:
        return self._hits(*counts) / self.trials(*counts)

    @cached_property
    def _hits(self) -> Total:
        return Total(self.hits)

    @cached_property
    def trials(self) -> Total:
        return Total(self.hits + self.misses)

    def derivatives(self, counts: np.ndarray) -> np.ndarray:
        """By each of the four `counts`, which lie along the first axis. This is several times quicker than a step."""
        trials = self.trials(*counts)
        share, slopes = self._hits(*counts) / trials, np.zeros(counts.shape)
        for cells, slope in ((self.hits, (1 - share) / trials), (self.misses, -share / trials)):
            for cell in cells:
                slopes[cell] = slope
        return slopes

    @property
    def complement(self) -> "Proportion":
        return Proportion(self.misses, self.hits)


sensitivity = Proportion((TP,), (FN,))
specificity = Proportion((TN,), (FP,))
precision = Proportion((TP,), (FP,))
npv = Proportion((TN,), (FN,))
prevalence = Proportion((TP, FN), (FP, TN))
right_share = Proportion((TP, TN), (FP, FN))
selection_rate = Proportion((TP, FP), (FN, TN))


@dataclass(frozen=True)
class FBeta:
    """Van Rijsbergen's F, in which recall weighs `beta` times as much as precision."""

    beta: float

    def __call__(self, tp: Sums, fp: Sums, fn: Sums, tn: Sums) -> Sums:
        squared = self.beta * self.beta
        return (1 + squared) * tp / ((1 + squared) * tp + squared * fn + fp)


@dataclass(frozen=True)
class MeanOfTwo:
    """The macro average of two classes, each of which has the other's counts in reverse."""

    formula: OfCounts

    def __call__(self, tp: Sums, fp: Sums, fn: Sums, tn: Sums) -> Sums:
        return (self.formula(tp, fp, fn, tn) + self.formula(tn, fn, fp, tp)) / 2


@dataclass(frozen=True)
class Cost:
    """The cost of the errors, per row."""

    of_fn: float
    of_fp: float

    def __call__(self, tp: Sums, fp: Sums, fn: Sums, tn: Sums) -> Sums:
        return (self.of_fn * fn + self.of_fp * fp) / (tp + fp + fn + tn)


@dataclass(frozen=True)
class NetBenefit:
    """Vickers and Elkin (2006): the true positives per row, less the false ones at the odds of the threshold."""

    threshold: float | np.ndarray

    def __call__(self, tp: Sums, fp: Sums, fn: Sums, tn: Sums) -> Sums:
        return (tp - fp * (self.threshold / (1 - self.threshold))) / (tp + fp + fn + tn)


def youden(tp: Sums, fp: Sums, fn: Sums, tn: Sums) -> Sums:
    """Youden's J (1950): sensitivity + specificity - 1, in one division, so that equal values are equal."""
    return (tp * tn - fp * fn) / ((tp + fn) * (fp + tn))


def lr_plus(tp: Sums, fp: Sums, fn: Sums, tn: Sums) -> Sums:
    return tp * (fp + tn) / (fp * (tp + fn))


def lr_minus(tp: Sums, fp: Sums, fn: Sums, tn: Sums) -> Sums:
    return fn * (fp + tn) / (tn * (tp + fn))


# The formulas below are of the whole table. Their parameters name sums: see `Tables.named_sum`.


def accuracy(rows: Sums, correct: Sums) -> Sums:
    return correct / rows


def error_rate(rows: Sums, distance: Sums) -> Sums:
    return distance / rows


def kappa(rows: Sums, distance: Sums, chance_distance: Sums) -> Sums:
    """Cohen (1960, 1968), from disagreement: in one division, so that exactly 0.4 comes out as 0.4."""
    return (chance_distance - rows * distance) / chance_distance


def chance_agreement(rows: Sums, chance_distance: Sums) -> Sums:
    return (rows * rows - chance_distance) / (rows * rows)


def mcc(rows: Sums, distance: Sums, chance_distance: Sums, actual_variety: Sums, predicted_variety: Sums) -> Sums:
    """Matthews (1975), for any number of classes as in Gorodkin (2004)."""
    return (chance_distance - rows * distance) / np.sqrt(actual_variety * predicted_variety)
