"""The metrics of a confusion table and of the rows' losses, as plain arithmetic on arrays of sums.

Each serves one table, every slice and every resample. Given complex numbers it also yields its own derivative, and so
its variance: use nothing that complex numbers lack, such as `abs`, a comparison or `np.where`.
"""

from collections.abc import Callable

import numpy as np

Sums = np.ndarray
OfCounts = Callable[[Sums, Sums, Sums, Sums], Sums]  # of one class against the rest: tp, fp, fn, tn


def f_beta(beta: float) -> OfCounts:
    """Van Rijsbergen's F, in which recall weighs `beta` times as much as precision."""
    return lambda tp, fp, fn, tn: (1 + beta * beta) * tp / ((1 + beta * beta) * tp + beta * beta * fn + fp)


def cost(of_fn: float, of_fp: float) -> OfCounts:
    """The cost of the errors, per row."""
    return lambda tp, fp, fn, tn: (of_fn * fn + of_fp * fp) / (tp + fp + fn + tn)


def youden(tp: Sums, fp: Sums, fn: Sums, tn: Sums) -> Sums:
    """Youden's J (1950): sensitivity + specificity - 1, in one division, so that equal values are equal."""
    return (tp * tn - fp * fn) / ((tp + fn) * (fp + tn))


def lr_plus(tp: Sums, fp: Sums, fn: Sums, tn: Sums) -> Sums:
    return tp * (fp + tn) / (fp * (tp + fn))


def lr_minus(tp: Sums, fp: Sums, fn: Sums, tn: Sums) -> Sums:
    return fn * (fp + tn) / (tn * (tp + fn))


# The formulas below name the sums of `Tables` that they need.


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


def log_loss(rows: Sums, loss: Sums) -> Sums:
    return loss / rows


def brier(rows: Sums, squared_error: Sums) -> Sums:
    """Brier (1950); with two classes, the usual half of it."""
    return squared_error / rows


def normalized_entropy(loss: Sums, entropy: Sums) -> Sums:
    """Log loss over that of always predicting the classes' shares (He and others, 2014)."""
    return loss / entropy


def calibration_ratio(score: Sums, positives: Sums) -> Sums:
    return score / positives
