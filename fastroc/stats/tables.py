"""Confusion tables, one for each group, with the value and the derivative of any metric of theirs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastroc.stats.catalog import Metric

STEP = 1e-40  # of the complex-step derivative (Squire and Trapp, 1998), which subtracts nothing and so can be tiny
ROW_VALUES = ("loss", "squared_error", "score")  # sums of what differs between the rows of one cell


class Counts(NamedTuple):
    """Each class against the rest, as (groups, classes)."""

    tp: np.ndarray
    fp: np.ndarray
    fn: np.ndarray
    tn: np.ndarray


class Gradient(NamedTuple):
    """A metric's derivative by the weight of a row: `constant[entry] + sum(slopes[name][entry] * the row's value)`."""

    constant: np.ndarray
    slopes: dict[Any, np.ndarray]


def arguments(formula: Callable[..., Any]) -> tuple[str, ...]:
    """The names of the sums that a formula takes."""
    return formula.__code__.co_varnames[: formula.__code__.co_argcount]


def derivatives(formula: Callable[..., Any], sums: Sequence[np.ndarray]) -> np.ndarray:
    """The derivative of `formula` by each of its arguments, along a new first axis."""
    nudged = np.empty((len(sums), len(sums), *sums[0].shape), complex)
    for place, values in enumerate(sums):
        nudged[place] = values
        nudged.imag[place, place] = STEP
    return formula(*nudged).imag / STEP


def defined(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def class_weights(values: np.ndarray, rows: np.ndarray, metric: Metric) -> np.ndarray:
    """Each class's share in an average of (groups, classes) `values`, from which NaN is left out."""
    counted = ~np.isnan(values)
    weights = counted * (rows if metric.average == "weighted" else 1.0)
    enough = counted.sum(axis=1, keepdims=True) >= metric.least_classes
    return np.where(enough, weights / weights.sum(axis=1, keepdims=True), np.nan)


def mean_over_classes(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The average, exactly 1 where all of the values are."""
    return (np.where(weights == 0, 0, values) * weights).sum(axis=1) / weights.sum(axis=1)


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
    row_values: Mapping[str, np.ndarray] = field(default_factory=dict)  # each entry's weighted sums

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

    def by_class(self, metric: Metric) -> np.ndarray:
        """A metric of one class against the rest, as (groups, classes)."""
        return defined(metric.formula(*self.counts))

    def value(self, metric: Metric) -> np.ndarray:
        """The metric in each group: of the whole table, of the positive class, or its average over the classes."""
        if metric.family != "counts":
            values = metric.formula(*(self._sum(name, metric)[0] for name in arguments(metric.formula)))
        elif metric.average in (None, "micro"):
            values = metric.formula(*self._pooled(metric)[0])
        else:
            values = mean_over_classes(*self.averaging(metric))
        return defined(values).clip(*metric.bounds)

    def averaging(self, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
        """The classes' values as an average takes them, and their shares in it."""
        values = self.by_class(metric)
        values = np.where(self.present, np.where(np.isnan(values), metric.fill, values), np.nan)
        return values, class_weights(values, self._margins[0], metric)

    @cached_property
    def present(self) -> np.ndarray:
        """Whether a class occurs in a group, as a label or a prediction."""
        return self._margins[0] + self._margins[1] > 0

    def gradient(self, metric: Metric) -> Gradient:
        """The derivative of `value`."""
        if metric.family != "counts":
            names = arguments(metric.formula)
            sums, pulls = zip(*(self._sum(name, metric) for name in names), strict=True)
            slopes = dict(zip(names, derivatives(metric.formula, sums)[:, self.group], strict=True))
            constant: Any = sum(slopes[name] * pull() for name, pull in zip(names, pulls, strict=True))
            return Gradient(constant, {name: slopes[name] for name in names if name in ROW_VALUES})
        extra: Any = 0
        if metric.average in (None, "micro"):
            counts, members = self._pooled(metric)
            tp, fp, fn, tn = derivatives(metric.formula, counts)[..., None] * members
        else:
            values, weights = self.averaging(metric)
            slope = derivatives(metric.formula, self.counts)
            tp, fp, fn, tn = np.where(np.isnan(self.by_class(metric)), 0, slope) * weights
            if metric.average == "weighted":
                extra = share_slopes(values, weights, self._margins[0])
        outside = tn.sum(axis=1, keepdims=True) - tn + extra
        wrong = (outside + fn).ravel()[self._by_actual] + (fp - tn).ravel()[self._by_predicted]
        return Gradient(np.where(self._right, (outside + tp).ravel()[self._by_actual], wrong), {})

    def members(self, metric: Metric) -> Any:
        """Whether each entry's rows are among a proportion's trials."""
        if metric.family != "counts" or metric.trials is None:
            return 1
        actual, predicted = self.actual == self.positive, self.predicted == self.positive
        return metric.trials(actual & predicted, ~actual & predicted, actual & ~predicted, ~actual & ~predicted)

    def _pooled(self, metric: Metric) -> tuple[list[np.ndarray], np.ndarray]:
        """The counts of the positive class, or of all that occur added up, and which classes those are."""
        if metric.average is None:
            return [count[:, self.positive] for count in self.counts], np.arange(self.shape[1]) == self.positive
        return [(count * self.present).sum(axis=1) for count in self.counts], self.present

    @cached_property
    def _margins(self) -> tuple[np.ndarray, np.ndarray]:
        return self.counts.tp + self.counts.fn, self.counts.tp + self.counts.fp

    def _sum(self, name: str, metric: Metric) -> tuple[np.ndarray, Callable[[], Any]]:
        """A sum that formulas may name, in each group, and how to get its derivative by each entry's weight."""
        actual, predicted = self._margins
        by_actual, by_predicted = self._by_actual, self._by_predicted
        match name:
            case "rows":
                return actual.sum(axis=1), lambda: 1
            case "correct":
                return self.counts.tp.sum(axis=1), lambda: self._right
            case "positives":
                return actual[:, self.positive], lambda: self.actual == self.positive
            case "distance" if not metric.power:
                return self.counts.fn.sum(axis=1), lambda: ~self._right
            case "distance":
                apart = np.abs(self._places[self.actual] - self._places[self.predicted]) ** metric.power
                return np.bincount(self.group, self.weight * apart, self.shape[0]), lambda: apart
            case "chance_distance":
                far, back = self._distances(predicted, metric.power), self._distances(actual, metric.power)
                return (actual * far).sum(axis=1), lambda: far.ravel()[by_actual] + back.ravel()[by_predicted]
            case "actual_variety" | "predicted_variety":
                margin, cell = (actual, by_actual) if name == "actual_variety" else (predicted, by_predicted)
                others = self._distances(margin, 0)
                return (margin * others).sum(axis=1), lambda: 2 * others.ravel()[cell]
            case "entropy":
                surprise = np.where(actual > 0, np.log(actual.sum(axis=1, keepdims=True) / actual), 0)
                return (actual * surprise).sum(axis=1), lambda: surprise.ravel()[by_actual]
        return np.bincount(self.group, self.row_values[name], self.shape[0]), lambda: 0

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


def share_slopes(values: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How a weighted average moves with a row of each class, through the classes' shares alone."""
    return np.where(weights > 0, (values - mean_over_classes(values, weights)[:, None]) * weights / rows, 0)
