"""Estimates and differences for one grouping, in closed form, and means over folds."""

from functools import cached_property
from typing import Any

import numpy as np

from fastroc.analysis.measures import Measures
from fastroc.analysis.rankings import Rankings
from fastroc.analysis.study import Grouping, Study, Want
from fastroc.engine.tally import Tally
from fastroc.stats import folds, intervals
from fastroc.stats.catalog import Metric
from fastroc.stats.influence import Clusters, minus
from fastroc.stats.intervals import Confidence, Measure, add_note
from fastroc.stats.results import Differences, Estimates, Scope
from fastroc.threads import each

THREADED_ENTRIES = 50_000  # with fewer, NumPy's calls are too short to be worth a thread


class Findings:
    """All results of one grouping."""

    def __init__(self, study: Study, grouping: Grouping, tally: Tally, rankings: Rankings | None) -> None:
        self.study, self.grouping, self.source = study, grouping, Measures(study, grouping, tally, rankings)
        self.tally = self.source.tally
        self.confidence = Confidence(study.options.level, self.source.units.degrees, study.options.ci == "delong")
        threads = study.threads if len(tally.rows) > THREADED_ENTRIES else 1
        self.measures: dict[Want, Measure] = {}
        self.estimates: dict[Want, Estimates] = {}
        # What ranks within clusters does so on all threads itself.
        ranking = [want for want, metric in study.wants.items() if metric.ranks == "cluster"]
        others = [want for want in study.wants if want not in ranking]
        found = dict(
            zip(ranking + others, [*map(self._estimate, ranking), *each(self._estimate, others, threads)], strict=True)
        )
        for want in study.wants:
            self.measures[want], self.estimates[want] = found[want]
        pairs = [
            (want, twin)
            for model, other in study.job.pairs
            for want, metric in study.wants.items()
            if want.model == model and not want.per_class and metric.family != "cutoff"
            if (twin := want._replace(model=other)) in study.wants
        ]
        self.diffs = dict(zip(pairs, each(self._difference, pairs, threads), strict=True))

    @cached_property
    def class_rows(self) -> np.ndarray:
        """The rows by (group, class)."""
        cell = self.source.group * self.study.count + self.tally.entries.label.codes
        rows = np.bincount(cell, self.tally.rows, self.grouping.size * self.study.count)
        return rows.astype(np.int64).reshape(self.grouping.size, -1)

    def _estimate(self, want: Want) -> tuple[Measure, Estimates]:
        metric = self.study.wants[want]
        measure = self.source.of(want, metric)
        if self.study.cutoffs[want.model] is None and metric.needs == "prediction":
            measure = Measure(measure.value * np.nan)
        return measure, intervals.closed_form(metric, measure, self.confidence)

    def _difference(self, pair: tuple[Want, Want]) -> Differences:
        (left, right), variance = map(self.measures.__getitem__, pair), None
        if left.influence is not None and right.influence is not None:
            variance = self.source.units.variance(minus(left.influence, right.influence))
        method = "DeLong's paired test" if self.study.wants[pair[0]].interval == "delong" else "paired delta method"
        return intervals.difference(left.value - right.value, variance, self.confidence, method + self.confidence.unit)

    def annotate(self) -> None:
        """Add what a reader must know of each result, once its interval is final."""
        study, units, design = self.study, self.source.units, self.study.options.fold_design
        results: list[tuple[Want, Any]] = [*self.estimates.items(), *((w, d) for (w, _), d in self.diffs.items())]
        for want, found in results:
            metric, rule = study.wants[want], study.job.cutoff_rules.get(want.model)
            known = ~np.isnan(found.value)
            if metric.interval and study.options.ci:
                if not self.grouping.intervals and design and design.repeated:
                    add_note(found.note, known, "no interval: the repeats test a row more than once")
                elif metric.interval in ("percentile", "basic", "maximum") and not self.grouping.whole:
                    add_note(found.note, known, "no interval: it needs the bootstrap, which is run on all rows only")
                elif isinstance(units, Clusters):
                    intervals.note_clusters(found, units.count, self._lone(want, metric))
            if rule and metric.needs == "prediction":
                found.note[~known & (study.cutoffs[want.model] is None)] = f"undefined: no score meets {rule.text}"
                if metric.family != "cutoff":
                    add_note(found.note, known, f"optimistic: the cut-off was chosen on these rows, by {rule.text}")
        if self.grouping.whole:
            for want, found in self.estimates.items():
                if want.name in ("log_loss", "normalized_entropy") and (clipped := self.tally.clipped[want.model]):
                    add_note(
                        found.note, True, f"{clipped:,} rows gave their class a probability under 2.2e-16: clipped"
                    )
                if study.wants[want].family == "ranking" and want.model.score is not None:
                    auc = found.value if study.wants[want].ranks == "cluster" else self.source.auc(want)
                    add_note(found.note, auc < 0.5, "worse than chance: check positive and direction")

    def _lone(self, want: Want, metric: Metric) -> Any:
        """Where a metric that compares the classes cannot have an interval."""
        if metric.family == "losses" or metric.ranks == "cluster" or (metric.trials and not metric.average):
            return False
        lone = self.source.lone
        if self.study.count == 2:
            return lone.any(axis=1, keepdims=want.per_class)
        return lone if want.per_class else lone[:, self.study.positive] if metric.per_class else False

    def scope(self, keys: dict[str, Any]) -> Scope:
        scope = _scope(self.study, keys, self.class_rows, self.estimates, self.diffs)
        if self.confidence.degrees is not None:
            scope.degrees = dict.fromkeys(scope.estimates, self.confidence.degrees)
        return scope

    def fold_means(self, keys: dict[str, Any], pooled: "Findings") -> Scope:
        """The means of these findings, which are by fold or by slice and fold, over the folds."""
        options, count = self.study.options, self.grouping.folds
        ratio = options.fold_design.test_ratio if options.fold_design else 1 / max(count - 1, 1)
        held = self.class_rows.any(axis=1).reshape(-1, count)
        shared = (held, ratio, options.level if options.ci else None)

        def by_fold(found: Any) -> np.ndarray:
            return found.value.reshape(-1, count, *found.value.shape[1:])

        wants = self.study.wants
        estimates = {want: folds.mean(wants[want], by_fold(found), *shared) for want, found in self.estimates.items()}
        diffs = {pair: folds.difference(wants[pair[0]], by_fold(found), *shared) for pair, found in self.diffs.items()}
        scope = _scope(self.study, keys, pooled.class_rows, estimates, diffs)
        scope.degrees = {
            (want.model.name, want.name): (held & ~np.isnan(by_fold(by_group))).sum(axis=1) - 1
            for want, by_group in self.estimates.items()
            if not want.per_class
        }
        return scope


def _scope(study: Study, keys: dict[str, Any], class_rows: np.ndarray, estimates: Any, diffs: Any) -> Scope:
    scope = Scope(keys, class_rows)
    for want, found in estimates.items():
        held = scope.per_class if want.per_class else scope.estimates
        held[want.model.name, want.name] = _rescaled(found, study.wants[want].rescales)
    for (want, twin), found in diffs.items():
        rescales = study.wants[want].rescales
        scope.diffs[want.model.name, twin.model.name, want.name] = _rescaled(found, rescales and (rescales[0], 0))
    return scope


def _rescaled(found: Any, rescales: tuple[float, float] | None) -> Any:
    if rescales is None:
        return found
    factor, shift = rescales
    value, low, high = (factor * column + shift for column in found[:3])
    return found._replace(value=value, low=low, high=high, se=factor * found.se)
