"""Metrics of the confusion table. Their influences come from their formulas, by a complex-step derivative."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastroc.estimators.base import (
    Average,
    Classifier,
    Estimand,
    Estimator,
    Needs,
    Observed,
    Sums,
    class_forms,
    left_out_notes,
    with_sizes,
)
from fastroc.inference.intervals import Measure, Method
from fastroc.inference.variance import Influence
from fastroc.inputs.batch import Model
from fastroc.stats import formulas
from fastroc.stats.averages import class_shares, defined, mean_over_classes, share_slopes
from fastroc.stats.formulas import OfCounts, Proportion
from fastroc.stats.tables import NamedSum, Tables, derivatives


class _OfTables(Estimator):
    needs = Needs(predictions=True)

    def of_tables(self, tables: Tables) -> np.ndarray:
        """The metric in each group, perhaps infinite or beyond its bounds by rounding."""
        raise NotImplementedError

    def gradient(self, tables: Tables) -> np.ndarray:
        """Its derivative by each entry's weight."""
        raise NotImplementedError

    def trials(self, tables: Tables) -> np.ndarray | float | None:
        """For a proportion, whether each entry's rows are among its trials."""
        return None

    def obstacle(self, classifier: Classifier) -> str | None:
        return classifier.lacks_predictions() if self.needs.predictions else None

    def value(self, estimand: Estimand, sums: Sums) -> np.ndarray:
        return defined(self.of_tables(self._tables(estimand, sums))).clip(*estimand.scale.bounds)

    def measure(self, estimand: Estimand, observed: Observed) -> Measure:
        value = self.value(estimand, observed)
        if not observed.grouping.intervals:
            return Measure(value)
        tables, table = self._tables(estimand, observed), self._table(estimand)
        influence = Influence({None: self.gradient(tables)}, table)
        measure = Measure(value, observed.units.variance(influence), (influence,))
        if (trials := self.trials(tables)) is None:
            return measure
        return with_sizes(measure, lambda: [observed.units.effective_size(trials, table)])

    def _tables(self, estimand: Estimand, sums: Sums) -> Tables:
        return sums.tables(estimand.classifier, self.needs.predictions)

    def _table(self, estimand: Estimand) -> Model | None:
        return estimand.model if self.needs.predictions else None


@dataclass(frozen=True)
class OfTable(_OfTables):
    """A formula of the whole table, whose parameters name the sums that it takes: see `Tables.named_sum`."""

    formula: Callable[..., np.ndarray]
    interval: Method | None = "delta"  # "wilson" for a share of all rows
    power: int = 0  # of the distance between two classes; with 0, all errors weigh alike

    @property
    def is_proportion(self) -> bool:  # type: ignore[override]
        return self.interval == "wilson"

    def obstacle(self, classifier: Classifier) -> str | None:
        unordered = self.power and classifier.table_classes > 2 and classifier.positions is None
        return super().obstacle(classifier) or (
            "the classes are text, so give their order in classes" if unordered else None
        )

    def of_tables(self, tables: Tables) -> np.ndarray:
        return self.formula(*(named.value for named in self._sums(tables)))

    def gradient(self, tables: Tables) -> np.ndarray:
        sums = self._sums(tables)
        slopes = derivatives(self.formula, [named.value for named in sums])[:, tables.group]
        return functools.reduce(np.add, [slope * named.gradient() for slope, named in zip(slopes, sums, strict=True)])

    def trials(self, tables: Tables) -> float | None:
        return 1 if self.is_proportion else None

    def _sums(self, tables: Tables) -> list[NamedSum]:
        code = self.formula.__code__
        return [tables.named_sum(name, self.power) for name in code.co_varnames[: code.co_argcount]]


@dataclass(frozen=True)
class OfClass(_OfTables):
    """A formula of one class's tp, fp, fn and tn: of the positive class, of each class, or averaged over them."""

    formula: OfCounts
    interval: Method | None = "delta"
    needs: Needs = _OfTables.needs
    average: Average | None = None
    averages: bool = True
    fill: float = math.nan  # what an undefined class counts as in an average; NaN leaves it out
    least_classes: int = 1  # with fewer, the average is undefined

    @property
    def per_class(self) -> bool:  # type: ignore[override]
        return self.average is None

    @property
    def is_proportion(self) -> bool:  # type: ignore[override]
        return self.average is None and isinstance(self.formula, Proportion)

    @property
    def formula_of_counts(self) -> OfCounts | None:  # type: ignore[override]
        return None if self.average else self.formula

    def forms(self, classifier: Classifier) -> list[tuple[Estimator, bool]]:
        return class_forms(self, classifier, classifier.table_classes)

    def by_class(self, tables: Tables) -> np.ndarray:
        """The metric as (groups, classes)."""
        return defined(self.formula(*tables.counts))

    def value(self, estimand: Estimand, sums: Sums) -> np.ndarray:
        return self.by_class(self._tables(estimand, sums)) if estimand.per_class else super().value(estimand, sums)

    def measure(self, estimand: Estimand, observed: Observed) -> Measure:
        tables = self._tables(estimand, observed)
        if estimand.per_class:
            return self._measure_classes(estimand, observed, tables)
        measure = super().measure(estimand, observed)
        if self.average not in ("macro", "weighted"):
            return measure
        text = None if math.isnan(self.fill) else "a class that was never predicted counts as 0"
        return measure._replace(note=left_out_notes(np.isnan(self.by_class(tables)) & tables.present, text))

    def of_tables(self, tables: Tables) -> np.ndarray:
        if self.average in (None, "micro"):
            return self.formula(*self._pooled(tables)[0])
        return mean_over_classes(*self._averaging(tables))

    def gradient(self, tables: Tables) -> np.ndarray:
        if self.average in (None, "micro"):
            counts, members = self._pooled(tables)
            return tables.by_entry(derivatives(self.formula, counts)[..., None] * members)
        values, shares = self._averaging(tables)
        slopes = np.where(np.isnan(self.by_class(tables)), 0, derivatives(self.formula, tables.counts)) * shares
        return tables.by_entry(
            slopes, share_slopes(values, shares, tables.margins[0]) if self.average == "weighted" else 0
        )

    def trials(self, tables: Tables) -> np.ndarray | None:
        if self.average or not isinstance(self.formula, Proportion):
            return None
        actual, predicted = tables.actual == tables.positive, tables.predicted == tables.positive
        return self.formula.trials(actual & predicted, ~actual & predicted, actual & ~predicted, ~actual & ~predicted)

    def _measure_classes(self, estimand: Estimand, observed: Observed, tables: Tables) -> Measure:
        value = self.by_class(tables)
        if not observed.grouping.intervals:
            return Measure(value)

        def variance(formula: OfCounts) -> np.ndarray:
            return observed.units.class_variance(tables, self._table(estimand), derivatives(formula, tables.counts))

        if not isinstance(self.formula, Proportion):
            return Measure(value, variance(self.formula))
        trials = self.formula.trials
        return Measure(value, variance(self.formula), sizes=(trials(*tables.counts) ** 2 / variance(trials),))

    def _pooled(self, tables: Tables) -> tuple[list[np.ndarray], np.ndarray]:
        """The counts of the positive class, or of all that occur added up, and which classes those are."""
        if self.average is None:
            return [count[:, tables.positive] for count in tables.counts], np.arange(tables.shape[1]) == tables.positive
        return [(count * tables.present).sum(axis=1) for count in tables.counts], tables.present

    def _averaging(self, tables: Tables) -> tuple[np.ndarray, np.ndarray]:
        """The classes' values as an average takes them, and their shares in it."""
        values = self.by_class(tables)
        values = np.where(tables.present, np.where(np.isnan(values), self.fill, values), np.nan)
        return values, class_shares(values, tables.margins[0], self.average, self.least_classes)


@dataclass(frozen=True)
class Count(OfClass):
    """One of the four counts, or the sum of their weights."""

    interval: Method | None = None
    averages: bool = False
    is_count = True

    def measure(self, estimand: Estimand, observed: Observed) -> Measure:
        return Measure(np.ldexp(self.value(estimand, observed), observed.exponent))


@dataclass(frozen=True)
class CostPerRow(OfClass):
    """The cost of the errors, at the prices of the classifier's cut-off rule."""

    formula: OfCounts = formulas.Cost(math.nan, math.nan)  # noqa: RUF009 (it is immutable)
    averages: bool = False

    def obstacle(self, classifier: Classifier) -> str | None:
        priced = classifier.rule and classifier.rule.costs
        return super().obstacle(classifier) or (
            None if priced else 'it needs the costs, as in cutoff="cost(fn=5,fp=1)"'
        )

    def forms(self, classifier: Classifier) -> list[tuple[Estimator, bool]]:
        assert classifier.rule is not None
        return [(replace(self, formula=classifier.rule.objective), False)]


@dataclass(frozen=True)
class Cutoff(Estimator):
    """The cut-off that was given or chosen."""

    needs = Needs(predictions=True)
    interval = None

    def obstacle(self, classifier: Classifier) -> str | None:
        other_way = None if classifier.by_cutoff else "the predictions do not come from a cut-off"
        return classifier.lacks_predictions() or other_way

    def value(self, estimand: Estimand, sums: Sums) -> np.ndarray:
        return sums.cutoff(estimand.classifier)
