"""Logistic regressions of the label on the logit of the score (Cox, 1958), by Newton's method in all groups at once."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastroc.kernels.compiler import frozen
from fastroc.kernels.logistic import SUMS, fill_odds
from fastroc.stats.losses import EPSILON, Forecast, probability

TOLERANCE = 1e-5  # of a step, in logits. The error that it leaves is about its square
LONGEST_STEP = 3  # in logits, at the scores that matter most
MOST_LOGIT = 700  # whose exponential still fits a float


class Fit(NamedTuple):
    """Which regression: with a slope of its own, which is then the result; or with a slope of 1, for the intercept."""

    has_slope: bool


class Regressor(NamedTuple):
    """Some rows' scores, as odds and as logits."""

    odds: np.ndarray
    logits: np.ndarray

    @staticmethod
    def of(probabilities: np.ndarray) -> "Regressor":
        """Those of 0 and 1 are clipped, as for the log loss."""
        fill_odds(frozen(probabilities), EPSILON, odds := np.empty(len(probabilities)))
        return Regressor(odds, np.log(odds))  # NumPy's logarithm is vectorised, and Numba's is not


class Line(NamedTuple):
    """A regression's intercept and slope, in each group."""

    fit: Fit
    coefficients: np.ndarray  # (2, group)

    def odds_against(self, scores: Regressor, group: np.ndarray | None) -> np.ndarray:
        """Each row's fitted odds of being negative."""
        intercept, slope = self.coefficients[:, 0] if group is None else self.coefficients.take(group, axis=1)
        if not self.fit.has_slope:
            return np.exp(-intercept) / scores.odds
        exponent = scores.logits * -slope
        exponent -= intercept
        if np.abs(self.coefficients).max() > MOST_LOGIT / (1 - math.log(EPSILON)):
            exponent.clip(-MOST_LOGIT, MOST_LOGIT, out=exponent)
        return np.exp(exponent, out=exponent)


def is_certain(forecast: Forecast) -> np.ndarray:
    """Whether `Regressor` clips a row's probability of being positive."""
    return np.minimum(probability(forecast), 1 - probability(forecast)) < EPSILON


class Fitted(NamedTuple):
    """A regression in each group."""

    value: np.ndarray  # NaN where there is no fit
    line: Line
    sensitivity: np.ndarray  # (2, group): the value's row of the inverse information matrix
    expected: np.ndarray  # (label, group): each class's part of the value's variance if the line is true, at weight 1

    def influence(self, scores: Regressor, label: np.ndarray, group: np.ndarray | None) -> np.ndarray:
        """The derivative of the value by each row's weight."""
        constant, slope = self.sensitivity[:, 0] if group is None else self.sensitivity.take(group, axis=1)
        residual = label - 1 / (1 + self.line.odds_against(scores, group))
        residual *= constant + slope * scores.logits if self.line.fit.has_slope else constant
        return residual


@dataclass
class Newton:
    """The search for one regression in each group. It is handed the sums at `coefficients` until it is done."""

    fit: Fit
    coefficients: np.ndarray  # (2, group)
    searching: np.ndarray

    def __post_init__(self) -> None:
        self._converged, self._sensitivity = np.zeros(len(self.searching), bool), np.zeros(self.coefficients.shape)
        self._sums = np.zeros((SUMS, len(self.searching)))
        self._step, self._promise = np.zeros(self.coefficients.shape), np.zeros(len(self.searching))

    @staticmethod
    def start(fit: Fit, rate: np.ndarray, mean_score: np.ndarray) -> "Newton":
        """From a slope of 1, with an intercept that about matches each group's rate of positives."""
        intercept = np.nan_to_num(Regressor.of(rate).logits - Regressor.of(mean_score).logits)
        return Newton(fit, np.array([intercept, np.ones(len(rate))]), (rate > 0) & (rate < 1))

    @property
    def line(self) -> Line:
        return Line(self.fit, self.coefficients)

    def advance(self, sums: np.ndarray) -> None:
        """Take a step from the sums of `kernels.logistic.add_newton_sums`."""
        gradient, (spread, moment, square) = sums.T[:2], sums.T[2:5]
        self._sums = np.where(self.searching, sums.T, self._sums)
        center = moment / spread
        by_slope = 1 / (square - center * moment) if self.fit.has_slope else np.zeros(len(spread))
        of_slope = by_slope * (gradient[1] - center * gradient[0])
        step = np.array([gradient[0] / spread - center * of_slope, of_slope])
        converged = self.searching & (by_slope >= 0) & ((step * gradient).sum(axis=0) <= TOLERANCE**2 * spread)
        self._sensitivity[:, converged] = np.array(
            [-center * by_slope, by_slope] if self.fit.has_slope else [1 / spread, by_slope]
        )[:, converged]

        # Far from the optimum a full step can overshoot: so limit it, and take back half of one that went too far.
        most_slope = np.maximum(np.abs(self.coefficients[1]), 0.5)
        step /= np.maximum(np.maximum(np.abs(gradient[0] / spread) / LONGEST_STEP, np.abs(of_slope) / most_slope), 1)
        overshot = ~((self._step * gradient).sum(axis=0) >= -self._promise / 2) | ~np.isfinite(step).all(axis=0)
        overshot &= ~converged
        self._step = np.where(overshot, self._step / 2, step)
        self._promise = np.where(overshot, self._promise / 2, (step * gradient).sum(axis=0))
        self.coefficients += np.where(self.searching, np.where(overshot, -self._step, self._step), 0)
        self._converged |= converged
        self.searching &= ~converged

    def result(self) -> Fitted:
        value = np.where(self._converged, self.coefficients[int(self.fit.has_slope)], np.nan)
        constant, slope = self._sensitivity
        squared = np.array([constant * constant, 2 * constant * slope, slope * slope])
        both, negatives = ((squared * sums).sum(axis=0) for sums in (self._sums[2:5], self._sums[5:]))
        return Fitted(value, self.line, self._sensitivity, np.array([negatives, both - negatives]))
