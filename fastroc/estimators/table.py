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
)
from fastroc.inference.cells import Cells, OfCells, Share, changes_by_empty_cells, leaving_one_out
from fastroc.inference.intervals import Measure
from fastroc.inference.shapes import InRange, Shape, Skewed
from fastroc.inference.variance import Influence
from fastroc.inputs.batch import Model
from fastroc.stats import formulas
from fastroc.stats.averages import class_shares, defined, mean_over_classes, share_slopes
from fastroc.stats.formulas import FN, FP, TN, TP, OfCounts, Proportion
from fastroc.stats.tables import NamedSum, Tables, derivatives, two_class_sum

UNSEEN_ROWS = 0.5  # in each empty cell of a class, for the variance of a macro average


class OfTables(Estimator):
    needs = Needs(predictions=True)

    def of_tables(self, tables: Tables) -> np.ndarray:
        """The metric in each group, perhaps infinite or beyond its bounds by rounding."""
        raise NotImplementedError

    def gradient(self, tables: Tables) -> np.ndarray:
        """Its derivative by each entry's weight."""
        raise NotImplementedError

    def of_four_counts(self, classes: int) -> OfCounts | None:
        """The metric as a formula of the positive class's counts, if with so many classes it is one."""
        raise NotImplementedError

    def obstacle(self, classifier: Classifier) -> str | None:
        return classifier.lacks_predictions() if self.needs.predictions else None

    def value(self, estimand: Estimand, sums: Sums) -> np.ndarray:
        value = self.of_tables(self._tables(estimand, sums))
        return (value if self.is_ratio and not self.average else defined(value)).clip(*estimand.scale.bounds)

    def measure(self, estimand: Estimand, observed: Observed) -> Measure:
        value = self.value(estimand, observed)
        if not observed.grouping.intervals:
            return Measure(value)
        tables = self._tables(estimand, observed)
        table, formula = self._table(estimand), self.of_four_counts(tables.shape[1])
        if formula is None:
            return self._measure_many_classes(
                estimand, observed, value, Influence({None: self.gradient(tables)}, table)
            )
        cells = observed.cells(estimand.classifier, self.needs.predictions).of_class(tables.leading)
        gradient = (
            cells.derivatives(formula).take(tables.place_of_entries)
            if self.per_class or self.is_proportion
            else self.gradient(tables)
        )
        if isinstance(formula, Proportion):
            influence = Influence({None: gradient}, table, members=_members(formula)[tables.cell_of_entries])
        else:
            influence = Influence({None: gradient}, table, samples=estimand.classifier.sides)
        return _measured(value, influence, self._shape(estimand, cells, formula), observed)

    def _measure_many_classes(
        self, estimand: Estimand, observed: Observed, value: np.ndarray, influence: Influence
    ) -> Measure:
        units, bounds = observed.units, estimand.scale.bounds
        if self.is_ratio:
            shape = Skewed(bounds[1], is_mean=False)
            return Measure(value, units.variance(influence), (influence,), shape, units.widening(influence))
        trials, name = units.effective_rows(influence), Share.name if self.is_proportion else InRange.name
        if bounds[0] < 0:  # agreement beyond chance rests on the rows outside the commonest class
            rows = self._tables(estimand, observed).margins[0]
            trials = trials * np.minimum(2 * (1 - rows.max(axis=1) / rows.sum(axis=1)), 1)
        return _measured(value, influence, InRange(bounds, trials, name=name), observed)

    def _shape(self, estimand: Estimand, cells: Cells, formula: OfCounts) -> Shape:
        if isinstance(formula, Proportion):
            return Share(cells, formula)
        return OfCells(cells, formula, estimand.scale.bounds, self.is_ratio)

    def _tables(self, estimand: Estimand, sums: Sums) -> Tables:
        return sums.tables(estimand.classifier, self.needs.predictions)

    def _table(self, estimand: Estimand) -> Model | None:
        return estimand.model if self.needs.predictions else None


def _measured(value: np.ndarray, influence: Influence, shape: Shape, observed: Observed) -> Measure:
    variance = observed.units.variance(influence)
    widening = observed.units.score_widening(influence, variance, shape.uses_variance)
    return Measure(value, variance, (influence,), shape, widening)


@functools.lru_cache(maxsize=64)
def _members(formula: OfCounts) -> np.ndarray:
    """1 for each of the four counts that a class's own metric rests on: a proportion's trials, or else all but tn."""
    return np.isin((TP, FP, FN, TN), formula.trials.cells if isinstance(formula, Proportion) else (TP, FP, FN)) * 1.0


@dataclass(frozen=True)
class OfTable(OfTables):
    """A formula of the whole table, whose parameters name the sums that it takes: see `Tables.named_sum`."""

    formula: Callable[..., np.ndarray]
    power: int = 0  # of the distance between two classes; with 0, all errors weigh alike
    share: Proportion | None = None  # for a share of all rows: the same metric, where there are two classes

    @property
    def is_proportion(self) -> bool:  # type: ignore[override]
        return self.share is not None

    def obstacle(self, classifier: Classifier) -> str | None:
        unordered = self.power and classifier.table_classes > 2 and classifier.positions is None
        return super().obstacle(classifier) or (
            "the classes are text, so give their order in classes" if unordered else None
        )

    def of_tables(self, tables: Tables) -> np.ndarray:
        return self.formula(*(named.value for named in self._sums(tables)))

    def gradient(self, tables: Tables) -> np.ndarray:
        sums = self._sums(tables)
        return tables.gradient(sums, derivatives(self.formula, [named.value for named in sums]))

    def of_four_counts(self, classes: int) -> OfCounts | None:
        return (self.share or self._of_two_classes) if classes == 2 else None

    def _of_two_classes(self, *counts: np.ndarray) -> np.ndarray:
        return self.formula(*(two_class_sum(name, *counts) for name in self._names))

    def _sums(self, tables: Tables) -> list[NamedSum]:
        return [tables.named_sum(name, self.power) for name in self._names]

    @property
    def _names(self) -> tuple[str, ...]:
        code = self.formula.__code__
        return code.co_varnames[: code.co_argcount]


@dataclass(frozen=True)
class OfClass(OfTables):
    """A formula of one class's tp, fp, fn and tn: of the positive class, of each class, or averaged over them."""

    formula: OfCounts
    needs: Needs = OfTables.needs
    average: Average | None = None
    averages: bool = True
    fill: float = math.nan
    least_classes: int = 1  # with fewer, the average is undefined
    is_ratio: bool = False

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
        if self.least_classes == classifier.table_classes == 2:  # no class is left out, so it is a plain formula
            return [(OfClass(formulas.MeanOfTwo(self.formula)), False)]
        return class_forms(self, classifier, classifier.table_classes)

    def by_class(self, tables: Tables) -> np.ndarray:
        """The metric as (groups, classes)."""
        return defined(self.formula(*tables.counts))

    def value(self, estimand: Estimand, sums: Sums) -> np.ndarray:
        if not estimand.per_class:
            return super().value(estimand, sums)
        tables = self._tables(estimand, sums)
        return self.formula(*tables.counts) if self.is_ratio else self.by_class(tables)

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
        if self.average is None:
            return self.formula(*tables.leading_counts)
        if self.average == "micro":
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

    def of_four_counts(self, classes: int) -> OfCounts | None:
        if self.average is None:
            return self.formula if classes > 1 else None
        if classes != 2 or self.average != "macro":
            return None
        return formulas.MeanOfTwo(self.formula) if self.least_classes == 2 else self._mean_of_two

    def _mean_of_two(self, tp: np.ndarray, fp: np.ndarray, fn: np.ndarray, tn: np.ndarray) -> np.ndarray:
        """As `formulas.MeanOfTwo`, where a class may be left out."""
        one, other = self._as_averaged(tp, fp, fn, tn), self._as_averaged(tn, fn, fp, tp)
        return (np.fmin(one, other) + np.fmax(one, other)) / 2  # which leave out one that is undefined

    def _as_averaged(self, tp: np.ndarray, fp: np.ndarray, fn: np.ndarray, tn: np.ndarray) -> np.ndarray:
        """A class's value as an average takes it: NaN if it is left out."""
        values = self.formula(tp, fp, fn, tn)
        return np.where(tp + fp + fn > 0, np.where(np.isfinite(values), values, self.fill), np.nan)

    def _measure_many_classes(
        self, estimand: Estimand, observed: Observed, value: np.ndarray, influence: Influence
    ) -> Measure:
        """Over rare classes a macro average is biased, and varies more than its derivative shows: so jackknife it."""
        if self.average != "macro" or self.is_ratio:
            return super()._measure_many_classes(estimand, observed, value, influence)
        tables, cells, units = self._tables(estimand, observed), observed.cells(estimand.classifier), observed.units
        shares = self._averaging(tables)[1]
        of_classes = tables.without_tn(leaving_one_out(cells, self._as_averaged, value) * shares)
        slopes = tables.entry_slopes(of_classes)
        unseen = UNSEEN_ROWS * (shares * shares * changes_by_empty_cells(cells, self._as_averaged)).sum(axis=1)
        bias = -(of_classes * np.array(tables.counts[:3])).sum(axis=(0, 2))
        variance = units.variance(influence._replace(slopes={None: slopes})) + unseen
        shape = InRange(estimand.scale.bounds, units.effective_rows(influence), bias, variance, "jackknife")
        return _measured(value, influence, shape, observed)

    def _measure_classes(self, estimand: Estimand, observed: Observed, tables: Tables) -> Measure:
        value = self.value(estimand, observed)
        if not observed.grouping.intervals:
            return Measure(value)
        cells = observed.cells(estimand.classifier, self.needs.predictions)
        slopes = cells.derivatives(self.formula)
        variance, widening = observed.units.class_spread(tables, self._table(estimand), slopes, _members(self.formula))
        return Measure(value, variance, (), self._shape(estimand, cells, self.formula), widening)

    def _pooled(self, tables: Tables) -> tuple[list[np.ndarray], np.ndarray]:
        """The counts of the positive class, or of all that occur added up, and which classes those are."""
        if self.average is None:
            return [count[:, tables.leading] for count in tables.counts], np.arange(tables.shape[1]) == tables.leading
        return [(count * tables.present).sum(axis=1) for count in tables.counts], tables.present

    def _averaging(self, tables: Tables) -> tuple[np.ndarray, np.ndarray]:
        """The classes' values as an average takes them, and their shares in it."""
        values = self._as_averaged(*tables.counts)
        return values, class_shares(values, tables.margins[0], self.average, self.least_classes)


@dataclass(frozen=True)
class Count(OfClass):
    """One of the four counts, or the sum of their weights."""

    averages: bool = False
    interval = None
    is_count = True

    def measure(self, estimand: Estimand, observed: Observed) -> Measure:
        return Measure(np.ldexp(self.value(estimand, observed), observed.exponent))


@dataclass(frozen=True)
class CostPerRow(OfClass):
    """The cost of the errors, at the prices of the classifier's cut-off rule."""

    formula: OfCounts = formulas.Cost(math.nan, math.nan)  # noqa: RUF009 (it is immutable)
    averages: bool = False

    def obstacle(self, classifier: Classifier) -> str | None:
        return super().obstacle(classifier) or classifier.lacks_costs()

    def forms(self, classifier: Classifier) -> list[tuple[Estimator, bool]]:
        assert classifier.chosen_by is not None
        return [(replace(self, formula=classifier.chosen_by.objective), False)]


@dataclass(frozen=True)
class NetBenefitAtCutoff(OfClass):
    """The net benefit at the classifier's own cut-off."""

    formula: OfCounts = formulas.NetBenefit(math.nan)  # noqa: RUF009 (it is immutable)
    averages: bool = False

    def obstacle(self, classifier: Classifier) -> str | None:
        given = classifier.by_cutoff and isinstance(classifier.threshold, int | float) and 0 <= classifier.threshold < 1
        no_threshold = None if given else "it needs a cutoff that is a probability, as in net_benefit@cutoff=0.1"
        return classifier.lacks_probabilities() or no_threshold

    def forms(self, classifier: Classifier) -> list[tuple[Estimator, bool]]:
        assert classifier.threshold is not None
        return [(replace(self, formula=formulas.NetBenefit(float(classifier.threshold))), False)]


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
