"""Metrics of a ranking: formulas over its blocks, for one class against the rest or averaged over the classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastroc.engine.grouping import Grouping
from fastroc.engine.tally import SQUARED_WEIGHT, WEIGHT, Term
from fastroc.estimators.base import (
    Average,
    Classifier,
    Estimand,
    Estimator,
    Needs,
    Observed,
    Ranked,
    Scheme,
    Sums,
    Trace,
    class_forms,
    left_out_notes,
    with_sizes,
)
from fastroc.inference.intervals import Measure, Method
from fastroc.inference.variance import Influence
from fastroc.stats import areas
from fastroc.stats.averages import class_shares, defined, mean_over_classes, share_slopes
from fastroc.stats.blocks import Blocks, Resolution
from fastroc.stats.influences import RankInfluence

REVERSED = "worse than chance: check positive and direction"


def averaging(
    formula: Callable[[Blocks], np.ndarray], blocks: Sequence[Blocks], average: Average | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From each class's blocks: its value, its share in the average, and its rows. All are (group, class)."""
    values = np.stack([defined(formula(of_class)) for of_class in blocks], axis=1)
    rows = np.stack([of_class.totals[1] for of_class in blocks], axis=1)
    return values, class_shares(values, rows, average), rows


@dataclass(frozen=True)
class OfRanking(Estimator):
    """A formula over blocks of this resolution. Without an `influence`, its interval takes the bootstrap."""

    formula: Callable[[Blocks], np.ndarray]
    resolution: Resolution = Resolution()  # noqa: RUF009 (it is immutable)
    interval: Method | None = "percentile"
    influence: RankInfluence | None = None
    average: Average | None = None
    averages: bool = True
    balanced: bool = False  # whether all classes weigh alike, which makes the average one over pairs of classes
    rescale: tuple[float, float] | None = None

    @cached_property
    def needs(self) -> Needs:  # type: ignore[override]
        return Needs(ranking=self.resolution)

    @property
    def per_class(self) -> bool:  # type: ignore[override]
        return self.average is None

    def obstacle(self, classifier: Classifier) -> str | None:
        if why := classifier.lacks_probabilities() if "scores" in self.resolution.sums else classifier.lacks_scores():
            return why
        if self.average and classifier.model.proba is None:
            return "an average over the classes needs each one's probability: give proba"
        return None if self.averages else classifier.lacks_positive()

    def forms(self, classifier: Classifier) -> list[tuple[Estimator, bool]]:
        several = self.averages and classifier.model.proba is not None
        return class_forms(self, classifier, classifier.classes if several else 2)

    def rankings(self, estimand: Estimand) -> Sequence[Ranked]:
        classifier = estimand.classifier
        if self.average == "micro":
            return [Ranked(estimand.model, "micro", None)]
        classes = range(classifier.classes) if estimand.per_class or self.average else [classifier.positive]
        return [Ranked(estimand.model, self._scheme, cls) for cls in classes]

    def traces(self, estimand: Estimand, grouping: Grouping) -> Sequence[Trace]:
        if self.influence is None or not grouping.intervals:
            return ()
        if self.average:
            return [Trace(estimand.model, grouping, self.influence, self._scheme, None, self.average)]
        return [
            Trace(estimand.model, grouping, self.influence, "class", ranked.cls) for ranked in self.rankings(estimand)
        ]

    def value(self, estimand: Estimand, sums: Sums) -> np.ndarray:
        blocks = [sums.blocks(ranked) for ranked in self.rankings(estimand)]
        if self.average in ("macro", "weighted"):
            return mean_over_classes(*averaging(self.formula, blocks, self.average)[:2])
        values = [defined(self.formula(of_class)) for of_class in blocks]
        return np.stack(values, axis=1) if estimand.per_class else values[0]

    def measure(self, estimand: Estimand, observed: Observed) -> Measure:
        traces = self.traces(estimand, observed.grouping)
        if self.average in ("macro", "weighted"):
            return self._measure_average(estimand, observed, traces)
        value = self.value(estimand, observed)
        if not traces:
            return Measure(value)
        if self.average == "micro":
            return _measured_over_classes(Measure(value), observed.influence(traces[0]), observed)
        if not estimand.per_class:
            return _measure_class(value, traces[0], estimand.classifier, observed)
        measures = [_measure_class(*pair, estimand.classifier, observed) for pair in zip(value.T, traces, strict=True)]
        _, variances, influences, sizes, _ = zip(*measures, strict=True)
        by_side = tuple(np.stack(side, axis=1) for side in zip(*sizes, strict=True))
        return Measure(value, np.stack(variances, axis=1), tuple(influence for (influence,) in influences), by_side)

    def remark(self, estimand: Estimand, observed: Observed) -> str | None:
        if estimand.model.score is None:
            return None
        return REVERSED if areas.auc(observed.blocks(self.rankings(estimand)[0]))[0] < 0.5 else None

    @property
    def _scheme(self) -> Scheme:
        return "micro" if self.average == "micro" else "balanced" if self.balanced else "class"

    def _measure_average(self, estimand: Estimand, observed: Observed, traces: Sequence[Trace]) -> Measure:
        blocks = [observed.blocks(ranked) for ranked in self.rankings(estimand)]
        values, shares, rows = averaging(self.formula, blocks, self.average)
        measure = Measure(mean_over_classes(values, shares), note=left_out_notes(np.isnan(values)))
        if not traces:
            return measure
        (trace,), entries = traces, observed.entries()
        constant: np.ndarray | float = 0.0
        if self.balanced:  # the classes' weights follow their sizes, so only a row's place in its class counts
            constant = -entries.sums[Term(1, trace)] / entries.sums[WEIGHT]
        elif self.average == "weighted":
            constant = share_slopes(values, shares, rows)[entries.group, entries.label]
        samples = np.arange(estimand.classifier.classes) if trace.influence.two_sample else None
        return _measured_over_classes(measure, Influence({None: constant, trace: 1}, samples=samples), observed)


def _measure_class(value: np.ndarray, trace: Trace, classifier: Classifier, observed: Observed) -> Measure:
    blocks, units = observed.blocks(Ranked(trace.model, "class", trace.cls)), observed.units
    side = (np.arange(classifier.classes) == trace.cls).view(np.uint8)
    influence = observed.influence(trace)._replace(
        samples=side if trace.influence.two_sample else None, of_blocks=trace.influence.of_blocks(blocks)
    )

    def sizes() -> list[np.ndarray]:
        positive = side[observed.entries().label]
        return [units.effective_size(1 - positive), units.effective_size(positive)]

    return with_sizes(Measure(value, units.variance(influence), (influence,)), sizes, list(blocks.sizes))


def _measured_over_classes(measure: Measure, influence: Influence, observed: Observed) -> Measure:
    """The measure of an average with its variance, and with sample sizes for the bound that serves where that is zero.

    Half of the effective rows count as positive.
    """
    entries, units = observed.entries(), observed.units
    rows, squares = (
        np.bincount(entries.group, entries.sums[term], observed.groups) for term in (WEIGHT, SQUARED_WEIGHT)
    )
    measure = measure._replace(variance=units.variance(influence), influences=(influence,))
    (size,) = with_sizes(measure, lambda: [units.effective_size(1)], [rows * rows / squares]).sizes
    return measure._replace(sizes=(size / 2, size / 2))
