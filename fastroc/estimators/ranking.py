"""Metrics of a ranking: formulas over its blocks, for one class against the rest or averaged over the classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastroc.caching import cached_property
from fastroc.engine.grouping import Grouping
from fastroc.engine.tally import WEIGHT, Term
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
)
from fastroc.inference.confidence import Floats
from fastroc.inference.intervals import Measure, Method, side_by_side
from fastroc.inference.shapes import NEGLIGIBLE, Shape
from fastroc.inference.variance import Influence
from fastroc.stats import areas
from fastroc.stats.averages import class_shares, defined, mean_over_classes, share_slopes
from fastroc.stats.blocks import Blocks, Resolution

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
    """A formula over blocks of this resolution. Its interval takes the bootstrap.

    A subclass has an interval in closed form, and so in every slice, if it gives an `influence` and a `shape`.
    """

    formula: Callable[[Blocks], np.ndarray]
    resolution: Resolution = Resolution()  # noqa: RUF009 (it is immutable)
    average: Average | None = None
    averages: bool = True
    balanced: bool = False  # whether all classes weigh alike, which makes the average one over pairs of classes
    rescale: tuple[float, float] | None = None
    interval: Method | None = "bootstrap"

    def shape(self, rankings: "Rankings", flat: np.ndarray) -> Shape:
        """That of its interval. `flat` says where it has no variance to go by."""
        raise NotImplementedError

    def unsupported(self, rankings: "Rankings") -> tuple[np.ndarray, str] | None:
        """Where the rows cannot carry an interval, and why."""
        return None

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
        if self.influence is None or not grouping.intervals or estimand.spares_interval:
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
        rankings = Rankings([observed.blocks(ranked) for ranked in self.rankings(estimand)], observed.weighted)
        if self.average == "micro":
            influence = observed.influence(traces[0])
            rows = observed.units.effective_rows(influence)
            return self._measured(Measure(value), influence, observed, rankings._replace(rows=rows))
        influences = [_of_class(trace, estimand.classifier, observed) for trace in traces]
        if not estimand.per_class:
            return self._measured(Measure(value), influences[0], observed, rankings)
        measures = [
            self._measured(Measure(of_class), influence, observed, rankings._replace(blocks=[blocks]))
            for of_class, influence, blocks in zip(value.T, influences, rankings.blocks, strict=True)
        ]
        return side_by_side(measures)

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
        samples = np.arange(estimand.classifier.classes) if trace.influence.unbiased else None
        influence = Influence({None: constant, trace: 1}, samples=samples)
        return self._measured(measure, influence, observed, Rankings(blocks, observed.weighted, np.nan_to_num(shares)))

    def _measured(self, measure: Measure, influence: Influence, observed: Observed, rankings: "Rankings") -> Measure:
        variance = observed.units.variance(influence)
        if influence.of_blocks is not None:
            rankings = rankings._replace(design_effect=observed.units.design_effect(influence, variance))
        shape = self.shape(rankings, flat=~(variance > NEGLIGIBLE**2))
        widening = observed.units.score_widening(influence, variance, shape.uses_variance)
        return measure._replace(
            variance=variance,
            influences=(influence,),
            shape=shape,
            widening=widening,
            unsupported=self.unsupported(rankings),
        )


class Rankings(NamedTuple):
    """The blocks that a result comes from: those of one ranking, or of each class's in an average."""

    blocks: Sequence[Blocks]
    weighted: bool
    shares: np.ndarray | None = None  # (group, class), for an average
    rows: np.ndarray | None = None  # for a ranking of all pairs of a row and a class: each group's effective rows
    design_effect: Floats = 1.0  # how many times clusters multiply the variance, where that is known

    @property
    def sizes(self) -> np.ndarray:
        """(label, group): the effective negatives and positives of one ranking that would vary as much."""
        if self.rows is not None:
            return np.array([self.rows, self.rows])
        if self.shares is None:
            return self.blocks[0].sizes
        return 1 / self.mean(lambda blocks: 1 / blocks.sizes, power=2)

    def mean(self, function: Callable[[Blocks], np.ndarray], power: int = 1) -> np.ndarray:
        """The function of the one ranking, or its sum over the classes times their shares to this power."""
        if self.shares is None:
            return function(self.blocks[0])
        pairs = zip(self.blocks, self.shares.T, strict=True)
        return np.sum([np.where(share > 0, share**power * function(blocks), 0) for blocks, share in pairs], axis=0)


def _of_class(trace: Trace, classifier: Classifier, observed: Observed) -> Influence:
    blocks = observed.blocks(Ranked(trace.model, "class", trace.cls))
    side = (np.arange(classifier.classes) == trace.cls).view(np.uint8)
    return observed.influence(trace)._replace(
        samples=side,
        unbiased=trace.influence.unbiased,
        of_blocks=trace.influence.of_blocks(blocks),
    )
