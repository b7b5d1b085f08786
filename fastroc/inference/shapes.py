"""How an interval lies around its value. Each shape suits a kind of metric, and all agree in large logs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastroc.inference.confidence import Floats

Ends = tuple[np.ndarray, np.ndarray]

NEGLIGIBLE = 1e-14  # a standard error this small, beside its value or 1, is rounding
# Up to so many rows of the rarer class, an area's interval holds the score interval that their number alone gives.
FEW_FOR_AUC, FEW_FOR_MEAN_OF_POSITIVES = 30, 100


class Shape(ABC):
    """A way from a value and its standard error to an interval."""

    name: str
    uses_variance = True  # or else it takes its width from counts of rows, as if they were independent

    @abstractmethod
    def ends(self, value: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
        """The interval that reaches `critical` standard errors. `se` is 0 where the rows show no variation."""

    def step(self) -> Floats:
        """How far one row could move a difference between two models, if its variance might not show that."""
        return 0.0


def wilson(share: np.ndarray, trials: np.ndarray, critical: Floats) -> Ends:
    """Wilson's score interval (1927)."""
    shrinkage = critical * critical / trials
    rest = 1 - share
    reach = shrinkage / 2 + np.sqrt(shrinkage * (share * rest + shrinkage / 4))
    # Each end as the quotient of the two roots' product, which is exact at 0 and 1.
    return share * share / (share + reach), 1 - rest * rest / (rest + reach)


def newcombe_auc(auc: np.ndarray, negatives: np.ndarray, positives: np.ndarray, critical: Floats) -> Ends:
    """Newcombe's score interval for the AUC (2006, method 5): Wilson's, on trials that depend slightly on the end."""
    pairs, others, ends = negatives * positives, (negatives + positives) / 2 - 1, np.array([auc, auc])
    for _ in range(2):  # which is exact to about a fiftieth of its width
        low, high = wilson(auc, pairs / (1 + others * ((1 - ends) / (2 - ends) + ends / (1 + ends))), critical)
        ends = np.array([low[0], high[1]])
    return ends[0], ends[1]


@dataclass(frozen=True)
class Plain(Shape):
    """So many standard errors to each side, within the metric's range."""

    bounds: tuple[float, float]
    name: str = "delta method"

    def ends(self, value: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
        reach = np.where(se > 0, critical * se, np.nan)
        return np.maximum(value - reach, self.bounds[0]), np.minimum(value + reach, self.bounds[1])


@dataclass(frozen=True)
class Sandwich(Shape):
    """For a regression's coefficient: the plain interval, on a variance that has an `unseen` part added."""

    unseen: np.ndarray
    shifts_differences: np.ndarray  # where what is unseen may differ between two models
    name = "sandwich"

    def ends(self, value: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
        reach = critical * np.sqrt(se * se + self.unseen)
        return value - reach, value + reach

    def step(self) -> Floats:
        return np.where(self.shifts_differences, np.sqrt(self.unseen / 2), 0)


@dataclass(frozen=True)
class Skewed(Shape):
    """The log scale, for a ratio or for a mean of losses.

    A sample that lacks the rare large losses understates both their mean and its error. So the upper end of a mean
    reaches further, the fewer rows it is worth, and leaves room for one such row.
    """

    most: float
    is_mean: bool
    unseen: Floats = 0.0  # what that row would add
    unseen_divisor: Floats = 0.0  # and the share that it would add to what the value is divided by
    row_step: Floats = 0.0
    name = "delta method, log scale"

    def ends(self, value: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
        relative = np.where(se == 0, 0, se / value)
        above = value * np.expm1(critical * (relative * (1 + relative / 2) if self.is_mean else relative))
        high = value + np.sqrt(above * above + (critical * self.unseen) ** 2)
        below = np.expm1(critical * relative)
        if np.any(self.unseen_divisor):
            below = np.hypot(below, critical * self.unseen_divisor)
        return value / (1 + below), np.minimum(high, self.most)

    def step(self) -> Floats:
        return self.row_step


@dataclass(frozen=True)
class InRange(Shape):
    """Wilson's interval for a value's place in its range, on as many trials as its variance is worth."""

    bounds: tuple[float, float]
    trials: np.ndarray  # for where there is no variance to go by
    bias: Floats = 0.0
    variance: np.ndarray | None = None  # one that is better than the square of the standard error
    name: str = "delta method, score interval"

    def ends(self, value: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
        least, width = self.bounds[0], self.bounds[1] - self.bounds[0]
        share, variance = (value - least) / width, se * se if self.variance is None else self.variance
        unbiased = (share - self.bias / width).clip(0, 1)
        trials = np.maximum(share * (1 - share), unbiased * (1 - unbiased)) * width**2 / variance
        low, high = wilson(unbiased, np.where((trials > 0) & (variance > NEGLIGIBLE**2), trials, self.trials), critical)
        return np.minimum(least + width * low, value), np.maximum(least + width * high, value)

    def step(self) -> Floats:
        return (self.bounds[1] - self.bounds[0]) / self.trials


@dataclass(frozen=True)
class Area(Shape):
    """The logit scale, for an area under a curve.

    Few rows of a class often lack the badly ranked ones, and then understate the variance. So the interval is widened
    to a score interval that rests on the classes' sizes alone: wholly where they are small, and less as they grow.
    """

    sizes: np.ndarray  # the effective negatives and positives, along the first axis
    flat: np.ndarray  # where there is no variance to go by
    is_auc: bool  # or else a mean over the positives
    least: float = 0  # of its range, which ends at 1
    unseen_loss: Floats = 0.0  # how far a heavy row that the sample may lack would lower the value
    row_step: Floats = 0.0  # how far one row that the variance may not show could move it
    bias: Floats = 0.0

    @property
    def name(self) -> str:  # type: ignore[override]
        return (
            "DeLong, logit scale, widened to Newcombe" if self.is_auc else "influence, logit scale, widened to Wilson"
        )

    def ends(self, value: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
        width = 1 - self.least
        share = ((value - self.least) / width).clip(0, 1) if self.least else value
        low, high = _on_logit_scale(share, se / width, critical)
        if np.any(self.unseen_loss):
            lowered = _on_logit_scale(share - self.unseen_loss, np.hypot(se / width, self.unseen_loss), critical)
            low = np.fmin(low, lowered[0])
        if self.is_auc:
            scored, few = newcombe_auc(share, self.sizes[0], self.sizes[1], critical), FEW_FOR_AUC / self._minority
        else:
            scored, few = wilson(share, self.sizes[1], critical), (FEW_FOR_MEAN_OF_POSITIVES / self.sizes[1]) ** 2
        pull = np.where(self.flat, 1, np.minimum(few, 1))
        low, high = low + pull * np.minimum(scored[0] - low, 0), high + pull * np.maximum(scored[1] - high, 0)
        if np.any(self.bias):
            low = np.maximum(low - self.bias, 0)
        return (self.least + width * low, self.least + width * high) if self.least else (low, high)

    def step(self) -> Floats:
        return np.where(self.flat, (1 - self.least) / (2 * self._minority), self.row_step)

    @property
    def _minority(self) -> np.ndarray:
        return np.fmin(self.sizes[0], self.sizes[1])


def _on_logit_scale(share: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
    """An interval of no width where there is no standard error."""
    rest = 1 - share
    odds = np.exp(np.fmax(np.minimum(critical * se / (share * rest), 700), 0))
    return share / (share + rest * odds), share / (share + rest / odds)


@dataclass(frozen=True)
class PlainAuc(Shape):
    """DeLong's interval on the AUC's own scale, as pROC gives it; the usual one where that would have no width."""

    usual: Shape
    name = "DeLong"

    def ends(self, value: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
        (low, high), usual = Plain((0, 1)).ends(value, se, critical), self.usual.ends(value, se, critical)
        return np.where(se > 0, low, usual[0]), np.where(se > 0, high, usual[1])


@dataclass(frozen=True)
class SideBySide(Shape):
    """One shape for each class, for values by group and class."""

    shapes: Sequence[Shape]

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.shapes[0].name

    def ends(self, value: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
        columns = zip(self.shapes, value.T, se.T, np.broadcast_to(critical, value.shape).T, strict=True)
        lows, highs = zip(*(shape.ends(*of_class) for shape, *of_class in columns), strict=True)
        return np.stack(lows, axis=1), np.stack(highs, axis=1)


@dataclass(frozen=True)
class Spanning(Shape):
    """Another shape, widened to reach values that are known to lie within `reach` standard errors."""

    shape: Shape
    value: np.ndarray
    plausible: np.ndarray  # (2, group)
    reach: float
    bounds: tuple[float, float]
    uses_variance = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.shape.name

    def ends(self, value: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
        low, high = self.shape.ends(value, se, critical)
        reached = (value + (self.plausible - value) * critical / self.reach).clip(*self.bounds)
        return np.fmin(low, np.fmin.reduce(reached)), np.fmax(high, np.fmax.reduce(reached))

    def step(self) -> Floats:
        (low, high), (least, most) = (
            shape.ends(self.value, self.value * 0, self.reach) for shape in (self.shape, self)
        )
        return np.fmax(self.shape.step(), np.fmax(low - least, most - high) / 2)


def optimism(value: np.ndarray, se: np.ndarray) -> np.ndarray:
    """About how much the best of all cut-offs flatters a value.

    Near its peak the sample's curve is a parabola plus a Brownian motion, whose expected maximum Groeneboom (1989) and
    Janson, Louchard and Martin-Löf (2010) give. The parabola is taken to fall from the value to zero at the two ends.
    """
    return np.nan_to_num(se * np.fmin(1.26 * np.cbrt(se / np.abs(value)), 1.1))


@dataclass(frozen=True)
class Optimised(Shape):
    """The interval of a given cut-off, widened on the worse side because the cut-off was chosen as the best."""

    shape: Shape
    bounds: tuple[float, float]
    higher_is_better: bool = True
    bias: np.ndarray | None = None  # if not the `optimism` of the value itself

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.shape.name}, widened for the choice of the cut-off"

    @property
    def uses_variance(self) -> bool:  # type: ignore[override]
        return self.shape.uses_variance

    def ends(self, value: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
        (low, high), bias = (
            self.shape.ends(value, se, critical),
            optimism(value, se) if self.bias is None else self.bias,
        )
        if self.higher_is_better:
            return np.maximum(low - bias, self.bounds[0]), high
        return low, np.minimum(high + bias, self.bounds[1])

    def step(self) -> Floats:
        return self.shape.step()


@dataclass(frozen=True)
class SumOfGaps(Shape):
    """For the calibration error: a sum of the absolute gaps between some bins' rates and their mean scores.

    Noise only adds to that sum. So the low end is the least multiple of the gaps at which noise could still yield it.
    """

    rate: np.ndarray  # (group, bin), as are the next three; 0 in an empty bin
    score: np.ndarray
    share: np.ndarray  # of the group's weight
    trials: np.ndarray  # the effective rows
    independent_se: np.ndarray  # the standard error that the sum would have without clusters
    name = "inverted sum of the bins' gaps"

    def ends(self, value: np.ndarray, se: np.ndarray, critical: Floats) -> Ends:
        # The signs of the gaps are noise in part, so the variance of their sum can show dependence but not its lack.
        trials = self.trials / np.fmax(se / self.independent_se, 1)[:, None] ** 2
        # Where the gaps differ, the sum also varies with the share of the rows that each bin happens to get.
        of_shares = np.fmax(se * se - (self.share**2 * self.rate * (1 - self.rate) / trials).sum(axis=1), 0)
        possible, impossible = np.ones(len(value)), np.zeros(len(value))
        for _ in range(16):
            middle = (possible + impossible) / 2
            mean, variance = self._moments(middle, trials)
            enough = mean + critical * np.sqrt(variance + middle * middle * of_shares) >= value
            possible, impossible = np.where(enough, middle, possible), np.where(enough, impossible, middle)
        least, most = wilson(self.rate, trials, np.reshape(critical, (-1, 1)))
        reach = self.share * np.where(self.rate > self.score, most - self.rate, self.rate - least)
        above = np.sqrt(np.nansum(reach * reach, axis=1) + critical * critical * of_shares)
        return value * impossible, np.minimum(value + above, 1)

    def step(self) -> Floats:
        return (self.share / self.trials).sum(axis=1) / (2 * self.share.shape[1])  # half of a typical row

    def _moments(self, multiple: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum's mean and variance if the true gaps are this multiple of the observed ones."""
        from scipy.special import erf

        gap = multiple[:, None] * (self.rate - self.score)
        rate = self.score + gap
        noise = np.sqrt(np.fmax(rate * (1 - rate) / trials, 1e-300))
        ratio = gap / (noise * np.sqrt(2))
        mean = noise * np.sqrt(2 / np.pi) * np.exp(-ratio * ratio) + gap * erf(ratio)  # of a folded normal variable
        variance = (gap * gap - mean * mean + noise * noise).clip(0)
        return (self.share * mean).sum(axis=1), (self.share**2 * variance).sum(axis=1)
