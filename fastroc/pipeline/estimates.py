"""Estimates and differences for one grouping, in closed form, and their means over folds."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from fastroc.caching import cached_property
from fastroc.engine.tally import WEIGHT
from fastroc.estimators.areas import Auc
from fastroc.estimators.base import Estimand
from fastroc.inference import folds, intervals
from fastroc.inference.clusters import Clusters
from fastroc.inference.confidence import Floats
from fastroc.inference.intervals import Measure, add_note
from fastroc.inference.shapes import Optimised, PlainAuc
from fastroc.inference.variance import Widening
from fastroc.inputs.categorical import Values
from fastroc.pipeline.observed import ObservedSums
from fastroc.results import Differences, Estimates, Inferred, Scope
from fastroc.stats.cutoffs import YOUDEN
from fastroc.study import Study
from fastroc.threads import each, stretches

THREADED_UNITS = 50_000  # with fewer groups and units, NumPy's calls are too short to be worth a thread
VALUES_AT_ONCE = 2**14  # of several results, whose intervals are worked out together

Pair = tuple[Estimand, Estimand]


class GroupEstimates:
    """All results of one grouping. The bootstrap may replace their intervals, and then they are annotated."""

    def __init__(self, study: Study, observed: ObservedSums, threads: int) -> None:
        self._study, self.observed, self._grouping = study, observed, observed.grouping
        self.class_rows = observed.by_class(len(study.classes.names)).astype(np.int64)
        self.degrees: dict[tuple[str, ...], np.ndarray] = {}  # as in `Scope`
        threads = threads if observed.units.size > THREADED_UNITS else 1
        estimands = study.estimands_in(self._grouping)
        self.measures = dict(zip(estimands, each(self._measure, estimands, threads), strict=True))
        at_once = max(VALUES_AT_ONCE // self._grouping.size, 1)
        single = [estimand for estimand in estimands if not estimand.per_class]
        alike = [single[part] for part in stretches(len(single), at_once)]
        alike += [[estimand] for estimand in estimands if estimand.per_class]
        estimates = dict(zip(chain(*alike), chain(*each(self._estimates, alike, threads)), strict=True))
        self.estimates = {estimand: estimates[estimand] for estimand in estimands}
        runs = [study.pairs[part] for part in stretches(len(study.pairs), at_once)]
        self.diffs = dict(zip(study.pairs, chain.from_iterable(each(self._differences, runs, threads)), strict=True))

    @property
    def class_weights(self) -> np.ndarray:
        """(group, class)."""
        return self.observed.by_class(len(self._study.classes.names), WEIGHT)

    def annotate(self) -> None:
        """Add what a reader must know of each result, once its interval is final."""
        for estimand, estimates in self.estimates.items():
            self._annotate(estimand, estimates)
            if self._grouping.whole and (remark := estimand.estimator.remark(estimand, self.observed)):
                add_note(estimates.note, True, remark)
        for (estimand, _), differences in self.diffs.items():
            self._annotate(estimand, differences)

    def scope(self, keys: dict[str, Values]) -> Scope:
        scope = _scope(keys, self.class_rows, self.estimates, self.diffs)
        scope.degrees = dict(sorted(self.degrees.items()))
        return scope

    def fold_means(self, keys: dict[str, Values], pooled: "GroupEstimates") -> Scope:
        """The means over the folds of these results, which are by fold or by slice and fold."""
        options, count = self._study.options, self._grouping.folds
        ratio = options.fold_design.test_ratio if options.fold_design else 1 / max(count - 1, 1)
        held, level = self.class_rows.any(axis=1).reshape(-1, count), options.level if options.ci else None

        def by_fold(result: Estimates | Differences) -> np.ndarray:
            return result.value.reshape(-1, count, *result.value.shape[1:])

        def mean(estimand: Estimand) -> Estimates:
            values = by_fold(self.estimates[estimand])
            if estimand.estimator.is_count:
                return folds.total(estimand.scale, values)
            return folds.mean(estimand.scale, values, held, ratio, level)

        def mean_difference(pair: Pair) -> Differences:
            gaps = by_fold(self.diffs[pair])
            return (
                folds.total_difference(gaps)
                if pair[0].estimator.is_count
                else folds.mean_difference(gaps, held, ratio, level)
            )

        estimates = {estimand: mean(estimand) for estimand in self.estimates}
        scope = _scope(keys, pooled.class_rows, estimates, {pair: mean_difference(pair) for pair in self.diffs})
        results: list[tuple[tuple[str, ...], Estimates | Differences]] = [
            *(
                ((estimand.model.name, estimand.name), self.estimates[estimand])
                for estimand in estimates
                if not estimand.per_class
            ),
            *((_key(pair), differences) for pair, differences in self.diffs.items()),
        ]
        scope.degrees = {key: (held & ~np.isnan(by_fold(result))).sum(axis=1) - 1 for key, result in results}
        return scope

    def _unmet(self, estimand: Estimand) -> bool:
        """Whether the result depends on a rule that no score meets."""
        depends = estimand.classifier.chosen_by is not None and estimand.estimator.needs.predictions
        return depends and self.observed.cutoffs[estimand.model] is None

    def _measure(self, estimand: Estimand) -> Measure:
        measure = estimand.estimator.measure(estimand, self.observed)
        if self._unmet(estimand):
            return Measure(measure.value * np.nan)
        if measure.shape and self._as_proc_does(estimand):
            widening = measure.widening if self._study.design.clustered else Widening()
            return measure._replace(shape=PlainAuc(measure.shape), widening=widening)
        if measure.shape and estimand.rule and self._grouping.whole and _is_optimised(estimand):
            return measure._replace(shape=Optimised(measure.shape, estimand.scale.bounds, estimand.rule.sign > 0))
        return measure

    def _as_proc_does(self, estimand: Estimand) -> bool:
        return self._study.options.ci == "delong" and isinstance(estimand.estimator, Auc)

    def _estimates(self, estimands: Sequence[Estimand]) -> list[Estimates]:
        measures = [self.measures[estimand] for estimand in estimands]
        for estimand, measure in zip(estimands, measures, strict=True):
            if measure.widening.degrees is not None and not estimand.per_class:
                self.degrees[estimand.model.name, estimand.name] = measure.widening.degrees
        scales = [estimand.scale for estimand in estimands]
        return intervals.closed_forms(scales, measures, self._study.options.level, self.observed.units.suffix)

    def _differences(self, pairs: Sequence[Pair]) -> list[Differences]:
        """Those with intervals are worked out end to end, since for few groups each call to NumPy counts."""
        gaps = {pair: self.measures[pair[0]].value - self.measures[pair[1]].value for pair in pairs}
        spreads = {pair: spread for pair in pairs if (spread := self._spread(pair))}
        tested: dict[Pair, Differences] = {}
        if spreads:
            groups, suffix = self._grouping.size, self.observed.units.suffix
            columns = np.empty((5, len(spreads), groups))
            for place, (pair, spread) in enumerate(spreads.items()):
                for column, values in zip(columns, (gaps[pair], *spread), strict=True):
                    column[place] = values
            value, variance, factor, degrees, step = columns
            methods = np.array([[pair[0].estimator.test + suffix] for pair in spreads], object)
            together = intervals.difference(
                value, variance, self._study.options.level, methods, Widening(factor, degrees), step
            )
            tested = {
                pair: Differences._make(column[place] for column in together) for place, pair in enumerate(spreads)
            }
        return [tested.get(pair) or intervals.difference(gaps[pair]) for pair in pairs]

    def _spread(self, pair: Pair) -> tuple[np.ndarray, Floats, Floats, Floats] | None:
        """A difference's variance, the factor and the degrees of freedom of its widening, and its step."""
        (left, right), units = (self.measures[estimand] for estimand in pair), self.observed.units
        if not (left.influences and right.influences and left.shape and right.shape):
            return None
        variance = units.variance_of_difference(left.influences[0], right.influences[0])
        factor, degrees = units.widening(left.influences[0], right.influences[0])
        if degrees is None or (self._as_proc_does(pair[0]) and not self._study.design.clustered):
            factor, degrees = 1.0, np.full(len(variance), np.inf)
        self.degrees[_key(pair)] = degrees
        return variance, factor, degrees, np.fmax(left.shape.step(), right.shape.step())

    def _annotate(self, estimand: Estimand, result: Inferred) -> None:
        options, units, method = self._study.options, self.observed.units, estimand.scale.method
        if method and options.ci:
            if not self._grouping.intervals and options.repeats_rows:
                add_note(result.note, ~np.isnan(result.value), "no interval: the repeats test a row more than once")
            elif estimand.spares_interval:
                add_note(result.note, ~np.isnan(result.value), "no interval: with clusters, name the metric to get one")
            elif method == "bootstrap" and not self._grouping.whole:
                why = "no interval: it needs the bootstrap, which is run on all rows only"
                add_note(result.note, ~np.isnan(result.value), why)
            elif isinstance(units, Clusters) and not self._study.design.row_groups:
                intervals.note_clusters(result, units.count, units.effective_count, self._lone(estimand))
            if unsupported := self.measures[estimand].unsupported:
                intervals.withhold(result, *unsupported)
        if (rule := estimand.classifier.chosen_by) and self._unmet(estimand):
            result.note[...] = f"undefined: no score meets {rule.text}"
        elif (rule := estimand.rule) and estimand.name != "cutoff":
            why = f"optimistic: the cut-off was chosen on these rows, by {rule.text}"
            add_note(result.note, ~np.isnan(result.value), why)

    @cached_property
    def _held_by_one_cluster(self) -> np.ndarray:
        assert isinstance(self.observed.units, Clusters)
        return self.observed.units.holds_whole_class(len(self._study.classes.names))

    def _lone(self, estimand: Estimand) -> np.ndarray | bool:
        """Where one cluster holds all rows of a class that the result compares with others."""
        if not estimand.estimator.compares_classes:
            return False
        lone, classifier = self._held_by_one_cluster, estimand.classifier
        if classifier.classes == 2:
            return lone[:, :1] | lone[:, 1:] if estimand.per_class else lone[:, 0] | lone[:, 1]
        if estimand.per_class:
            return lone
        return lone[:, classifier.positive] if estimand.estimator.per_class else False


def _key(pair: Pair) -> tuple[str, str, str]:
    return pair[0].model.name, pair[1].model.name, pair[0].name


def _is_optimised(estimand: Estimand) -> bool:
    """Whether the result is what its rule makes as good as it can, without a bound on anything else."""
    rule = estimand.rule
    if rule is None or rule.held is not None or rule.top is not None:
        return False
    # Balanced accuracy is Youden's J on another scale.
    return estimand.estimator.formula_of_counts == rule.objective or (
        rule == YOUDEN and estimand.name == "balanced_accuracy"
    )


def _scope(
    keys: dict[str, Values],
    class_rows: np.ndarray,
    estimates: Mapping[Estimand, Estimates],
    diffs: Mapping[Pair, Differences],
) -> Scope:
    scope = Scope(keys, class_rows)
    for estimand, result in estimates.items():
        rescale = estimand.estimator.rescale
        held = scope.per_class if estimand.per_class else scope.estimates
        held[estimand.model.name, estimand.name] = _rescaled(result, *rescale) if rescale else result
    for pair, differences in diffs.items():
        rescale = pair[0].estimator.rescale
        scope.diffs[_key(pair)] = _rescaled(differences, rescale[0], 0) if rescale else differences
    return scope


def _rescaled(result: Inferred, factor: float, shift: float) -> Inferred:
    value, low, high = (factor * column + shift for column in (result.value, result.low, result.high))
    return result._replace(value=value, low=low, high=high, se=factor * result.se)
