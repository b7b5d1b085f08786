"""Metrics that are fitted to the rows: the calibration slope and intercept."""

from dataclasses import dataclass

import numpy as np

from fastroc.caching import cached_property
from fastroc.engine.tally import Term
from fastroc.estimators.base import Classifier, Estimand, Estimator, FitColumn, Needs, Observed, RowColumn, Sums
from fastroc.inference.intervals import Measure
from fastroc.inference.shapes import Sandwich
from fastroc.inference.variance import Influence
from fastroc.stats import losses
from fastroc.stats.logistic import Fit, is_certain

UNEVEN = 2  # one class weighs so much more than the other where it was downsampled


@dataclass(frozen=True)
class CalibrationLine(Estimator):
    """A coefficient of a logistic regression on the scores' logits, with its sandwich variance."""

    fit: Fit

    @cached_property
    def needs(self) -> Needs:  # type: ignore[override]
        return Needs(row_values=(losses.probability,), fit=self.fit)

    @property
    def compares_classes(self) -> bool:
        return True

    def obstacle(self, classifier: Classifier) -> str | None:
        return classifier.lacks_probabilities() or classifier.lacks_positive()

    def is_resampled(self, asked: bool, named: bool) -> bool:
        return False

    def value(self, estimand: Estimand, sums: Sums) -> np.ndarray:
        raise NotImplementedError("A fit is made on the log itself, and never on a resample.")

    def measure(self, estimand: Estimand, observed: Observed) -> Measure:
        column = FitColumn(estimand.model, observed.grouping, self.fit)
        (value, _, _, expected), units = observed.fits[column], observed.units
        if not observed.grouping.intervals:
            return Measure(value)
        influence = Influence({column: 1}, samples=estimand.classifier.sides)
        # The sandwich misses the heavy rows that the log happens to lack, but the fitted line expects them.
        variance, weights = units.variance(influence), units.typical_weights(estimand.classifier.sides)
        unseen = np.fmax((weights * expected).sum(axis=0) - variance, 0)
        shape = Sandwich(unseen, weights.max(axis=0) > UNEVEN * weights.min(axis=0))
        return Measure(value, variance, (influence,), shape, units.widening(influence))

    def remark(self, estimand: Estimand, observed: Observed) -> str | None:
        clipped = np.sum(observed.entries().sums.get(Term(0, RowColumn(estimand.model, is_certain)), 0))
        return f"{int(clipped):,} rows have a probability of 0 or 1: clipped to within 2.2e-16" if clipped else None
