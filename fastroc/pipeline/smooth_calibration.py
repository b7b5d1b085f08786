"""The smooth calibration curve: a logistic regression of the label on a restricted cubic spline of the score's logit.

See Harrell, Regression Modeling Strategies (2015), section 2.4. The fit is on the fine blocks of a ranking, each taken
at its mean score, so it needs no pass over the rows.
"""

from typing import NamedTuple

import numpy as np

from fastroc.results import CalibrationCurve
from fastroc.stats.blocks import Blocks
from fastroc.stats.coarsening import skeleton
from fastroc.stats.decisions import THRESHOLDS

# From so many effective rows of the rarer class on, the spline has so many knots. With fewer rows there is no curve.
KNOTS = ((10, 3), (100, 4), (1_000, 5), (10_000, 7))
POINTS = 120  # at which the curve is given, equally far apart in the logit
_OUTER_KNOT = 0.05  # the share of the scores beyond each outer knot, where the spline is a straight line
_UNDRAWN = 0.005  # the share of the scores beyond each end of the curve
_NEAR_CERTAIN = 1e-9  # scores this near 0 or 1 have no logit to speak of, and are left out of the fit
_MOST_STEPS = 50
_SETTLED = 1e-9  # a step of Newton's method that moves no logit further than this is the last
_LONGEST_STEP = 10.0  # in a logit, on average. A longer one can overshoot to where the likelihood is flat
_WORST_CONDITION = 1e13  # of the information matrix. Past it the rows do not determine the coefficients


class _Cells(NamedTuple):
    """Runs of rows by rising score. `weight` and `square` are (label, run), with the negatives first."""

    logit: np.ndarray
    weight: np.ndarray
    square: np.ndarray

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """Logits at these shares of the rows, with both classes counted alike, so that rare positives get knots."""
        mixed = (self.weight / self.weight.sum(axis=1, keepdims=True)).mean(axis=0)
        return np.interp(shares, mixed.cumsum() - mixed / 2, self.logit)


@np.errstate(all="ignore")
def calibration_curve(blocks: Blocks, shares: np.ndarray, critical_value: float) -> CalibrationCurve:
    """The observed rate as a smooth function of the score, with a pointwise band unless `critical_value` is NaN.

    `shares` are those at which the ranking was cut. The curve has no points if the rows of a class or the distinct
    scores are too few, or if the scores separate the classes.
    """
    cells = _cells(blocks, shares)
    rarer = np.nan_to_num(cells.weight.sum(axis=1) ** 2 / cells.square.sum(axis=1)).min()
    for least_rows, count in reversed(KNOTS):
        if rarer < least_rows - 1e-6 or len(cells.logit) < 2 * count:
            continue
        knots = cells.quantiles(np.linspace(_OUTER_KNOT, 1 - _OUTER_KNOT, count))
        basis = _spline_basis(cells.logit, knots)
        if (coefficients := _fit(basis, cells.weight)) is None:
            continue
        first, last = cells.quantiles(np.array([_UNDRAWN, 1 - _UNDRAWN]))
        logits = np.linspace(first, last, POINTS)
        drawn = _spline_basis(logits, knots)
        fitted = drawn @ coefficients
        margin = critical_value * _standard_errors(cells, basis, coefficients, drawn)
        return CalibrationCurve(*map(_expit, (logits, fitted, fitted - margin, fitted + margin)))
    return CalibrationCurve(*np.empty((4, 0)))


def _cells(blocks: Blocks, shares: np.ndarray) -> _Cells:
    """The blocks, joined so that only the cuts remain which any number of threads and any memory limit would make."""
    cuts = skeleton(blocks, shares)
    flagged = blocks.key.searchsorted(blocks.order.last_keys(THRESHOLDS), "right")
    cuts[flagged[flagged > 0] - 1] = True
    firsts = np.append(0, np.flatnonzero(cuts[:-1]) + 1)
    weight, square, scores = (
        np.add.reduceat(sums, firsts, axis=-1)[..., ::-1]
        for sums in (blocks.weight, blocks.square, blocks.sum_of("scores"))
    )
    mean = scores / weight.sum(axis=0)
    inside = (mean > _NEAR_CERTAIN) & (mean < 1 - _NEAR_CERTAIN)
    return _Cells(np.log(mean / (1 - mean))[inside], weight[:, inside], square[:, inside])


def _spline_basis(logits: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(logit, term): a constant, a line, and cubic terms that are straight beyond the outer knots."""
    place, knots = ((values - knots[0]) / (knots[-1] - knots[0]) for values in (logits, knots))
    cubes = np.maximum(place[:, None] - knots, 0) ** 3
    differences = (cubes[:, :-1] - cubes[:, -1:]) / (1 - knots[:-1])
    return np.column_stack([np.ones(len(place)), place, differences[:, :-1] - differences[:, -1:]])


def _fit(basis: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
    """The maximum-likelihood coefficients by Newton's method, or None if it does not converge."""
    (negatives, positives), rows = weight, weight.sum(axis=0)
    coefficients = np.zeros(basis.shape[1])
    coefficients[0] = np.log(positives.sum() / negatives.sum())

    def deviance(candidate: np.ndarray) -> float:
        fitted = basis @ candidate
        return float(positives @ np.logaddexp(0, -fitted) + negatives @ np.logaddexp(0, fitted))

    for _ in range(_MOST_STEPS):
        rate = _expit(basis @ coefficients)
        information = _cross_products(basis, rows * rate * (1 - rate))
        if not (np.isfinite(information).all() and np.linalg.cond(information) < _WORST_CONDITION):
            return None
        step = np.linalg.solve(information, (positives - rows * rate) @ basis)
        moves = np.abs(basis @ step)
        if moves.max() < _SETTLED:
            return coefficients + step
        step *= min(1, _LONGEST_STEP / moves.mean())
        ceiling = deviance(coefficients) * (1 + 1e-12)  # rounding must not halve the last steps
        while deviance(coefficients + step) > ceiling:
            step /= 2
        coefficients = coefficients + step
    return None


def _standard_errors(cells: _Cells, basis: np.ndarray, coefficients: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Of the fitted logit at each row of `drawn`, by the sandwich formula (White, 1982).

    In a tail that happens to lack one class the residuals are all small. So the variance is at least what the fitted
    rates themselves imply, for rows as heavy as their class's.
    """
    rate, rows = _expit(basis @ coefficients), cells.weight.sum(axis=0)
    sensitivity = np.linalg.solve(_cross_products(basis, rows * rate * (1 - rate)), drawn.T)
    squared_residuals = np.array([rate, 1 - rate]) ** 2
    heaviness = cells.square.sum(axis=1, keepdims=True) / cells.weight.sum(axis=1, keepdims=True)
    expected_squares = heaviness * rows * np.array([1 - rate, rate])
    leverage = (basis @ sensitivity) ** 2
    observed, expected = (
        (squares * squared_residuals).sum(axis=0) @ leverage for squares in (cells.square, expected_squares)
    )
    return np.sqrt(np.maximum(observed, expected))


def _cross_products(basis: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.einsum("ri,rj->ij", basis * weight[:, None], basis)


def _expit(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))
