"""Metrics that sum a value over the rows, and divide by a sum that depends on the labels alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastroc.caching import cached_property
from fastroc.engine.grouping import Entries
from fastroc.engine.tally import WEIGHT, Term
from fastroc.estimators.base import Classifier, Estimand, Estimator, Needs, Observed, RowColumn, Sums
from fastroc.inference.intervals import Measure
from fastroc.inference.shapes import Skewed
from fastroc.inference.variance import Influence, Slopes
from fastroc.stats import losses
from fastroc.stats.averages import defined
from fastroc.stats.losses import RowValue

# What a row of each entry adds to the denominator, which must also be the denominator's derivative by its weight.
Denominator = Callable[[Classifier, Entries], np.ndarray | float]


def rows(classifier: Classifier, entries: Entries) -> float:
    return 1


def positives(classifier: Classifier, entries: Entries) -> np.ndarray:
    return (entries.label == classifier.positive).astype(float)


def entropy(classifier: Classifier, entries: Entries) -> np.ndarray:
    """The log loss of always predicting the classes' shares. A score knows two: the positive class and the rest."""
    if classifier.model.score is None:
        cell = entries.group * classifier.classes + entries.label
    else:
        cell = entries.group * 2 + (entries.label == classifier.positive)
    weight = entries.sums[WEIGHT]
    return np.log(np.bincount(entries.group, weight)[entries.group] / np.bincount(cell, weight)[cell])


@dataclass(frozen=True)
class MeanOverRows(Estimator):
    """The sum of the rows' values over a denominator, which by default makes it their mean."""

    row_value: RowValue
    denominator: Denominator = rows
    is_ratio: bool = False
    inverted: bool = False  # whether it is the denominator over the sum

    @cached_property
    def needs(self) -> Needs:  # type: ignore[override]
        return Needs(row_values=(self.row_value,))

    def obstacle(self, classifier: Classifier) -> str | None:
        return classifier.lacks_probabilities() or (
            classifier.lacks_positive() if self.denominator is positives else None
        )

    def is_resampled(self, asked: bool, named: bool) -> bool:
        # A plain mean's closed form is as good as the bootstrap. The others take a pass, so only if they were named.
        return asked and named and self.denominator is not rows

    def value(self, estimand: Estimand, sums: Sums) -> np.ndarray:
        return self._ratio(estimand, sums)[0]

    def measure(self, estimand: Estimand, observed: Observed) -> Measure:
        value, amounts, denominator = self._ratio(estimand, observed)
        if not observed.grouping.intervals:
            return Measure(value)
        group = observed.entries().group
        slope = 1 / denominator[group]
        of_divisor = -value[group] * slope
        of_amounts, of_values = (slope, of_divisor) if self.inverted else (of_divisor, slope)
        slopes: Slopes = {None: of_amounts * amounts, RowColumn(estimand.model, self.row_value): of_values}
        influence, units = Influence(slopes, members=amounts), observed.units
        shape = Skewed(estimand.scale.bounds[1], not self.is_ratio, units.heaviest_row / denominator)
        if self.inverted:
            negative, positive = np.nan_to_num(units.typical_weights(estimand.classifier.sides)) / denominator
            unseen = np.where(value == 0, 2 * negative, positive)  # a count of zero may have a Poisson mean of 3.7
            shape = replace(
                shape, unseen=unseen, unseen_divisor=negative, row_step=value * np.fmax(negative - positive, 0) / 2
            )
        variance = units.variance(influence)
        if not self.is_ratio:
            return Measure(value, variance, (influence,), shape, units.widening(influence))
        # The variance of a count of labels is known, so few positives cost no degrees of freedom.
        return Measure(
            value, variance, (influence,), shape, units.score_widening(influence, variance, uses_variance=True)
        )

    def remark(self, estimand: Estimand, observed: Observed) -> str | None:
        clipped = observed.entries().sums.get(Term(0, RowColumn(estimand.model, losses.is_clipped)))
        if self.row_value is not losses.log_loss or clipped is None or not clipped.any():
            return None
        return f"{int(clipped.sum()):,} rows gave their class a probability under 2.2e-16: clipped"

    def _ratio(self, estimand: Estimand, sums: Sums) -> tuple[np.ndarray, np.ndarray | float, np.ndarray]:
        """The value, what each entry's rows add to the labels' sum, and the sum that is divided by."""
        entries = sums.entries()
        weight, amounts = entries.sums[WEIGHT], self.denominator(estimand.classifier, entries)
        numerator = np.bincount(
            entries.group, entries.sums[Term(1, RowColumn(estimand.model, self.row_value))], sums.groups
        )
        denominator = np.bincount(entries.group, np.where(weight > 0, weight * amounts, 0), sums.groups)
        if self.inverted:
            numerator, denominator = denominator, numerator
        return defined(numerator / denominator).clip(*estimand.scale.bounds), amounts, denominator
