"""The results of several labels side by side, and their averages."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastroc.estimators.base import Average, left_out_notes
from fastroc.estimators.catalog import Metric, lookup
from fastroc.inference import combinations, intervals
from fastroc.inference.clusters import Clusters
from fastroc.inference.confidence import Floats
from fastroc.inference.intervals import Measure, add_note
from fastroc.inference.variance import Influence
from fastroc.pipeline.estimates import GroupEstimates
from fastroc.results import Differences, Estimates, Inferred, Scope
from fastroc.stats.averages import class_shares, mean_over_classes
from fastroc.study import Study


class _Key(NamedTuple):
    """Names one model's average of a metric, or its difference from another's."""

    model: str
    other: str | None
    metric: str
    weighted: bool


class HeadAverages:
    """Takes the heads' results for some groups one head at a time, and holds only sums of their units' influences."""

    def __init__(self, asked: Sequence[tuple[Metric, Metric, Average | None]], study: Study) -> None:
        """`asked` has each metric, the plain one that it is made of, and its average if it names one."""
        self._asked, self._study = asked, study
        self._weighted = {plain.name for _, plain, average in asked if average == "weighted"}
        self._scopes: list[Scope] = []
        self._positives: list[np.ndarray] = []  # each head's rows, by group
        self._weights: list[np.ndarray] = []  # and their weight
        self._unit_group = np.zeros(0, np.int32)
        # Sums over the heads, each by its weight in the average: of the units' influences, and of their variances.
        self._together: dict[_Key, Floats] = defaultdict(float)
        self._apart: dict[_Key, Floats] = defaultdict(float)
        # For a weighted average: each unit's positives in the heads where the metric is defined, alone and times it.
        self._held: dict[_Key, Floats] = defaultdict(float)

    def add(self, estimates: GroupEstimates, by_unit: GroupEstimates | None) -> None:
        """Take in a head's results. Those `by_unit` are the same, from a design whose units are clusters."""
        positive = next(iter(estimates.measures)).classifier.positive
        self._scopes.append(estimates.scope({}))
        self._positives.append(estimates.class_rows[:, positive])
        self._weights.append(estimates.class_weights[:, positive])
        if by_unit is not None:
            self._add_influences(by_unit, positive)

    def scope(self) -> Scope:
        first = self._scopes[0]
        scope = Scope({}, np.stack(self._positives, axis=1), rows_per_group=first.rows)
        wanted = {metric.name for metric, _, _ in self._asked} | {"cutoff", "cost"}
        for model, name in dict.fromkeys(key for of_head in self._scopes for key in of_head.estimates):
            if name in wanted and all((model, name) in of_head.estimates for of_head in self._scopes):
                scope.per_class[model, name] = _side_by_side(
                    [of_head.estimates[model, name] for of_head in self._scopes]
                )
        for model in (model.name for model in self._study.classifiers):
            for metric, plain, average in self._asked:
                if (model, plain.name) in first.estimates and plain.estimator.interval is not None:
                    key = _Key(model, None, plain.name, average == "weighted")
                    scope.estimates[model, metric.name] = self._average(key, metric)
        for model, other in ((model.name, other.name) for model, other in self._study.query.pairs):
            for metric, plain, average in self._asked:
                if (model, metric.name) in scope.estimates and (model, other, plain.name) in first.diffs:
                    value = scope.estimates[model, metric.name].value - scope.estimates[other, metric.name].value
                    key = _Key(model, other, plain.name, average == "weighted")
                    scope.diffs[model, other, metric.name] = self._difference(key, value)
        return scope

    def _add_influences(self, estimates: GroupEstimates, positive: int | None) -> None:
        units = estimates.observed.units
        assert isinstance(units, Clusters)
        group = self._unit_group = estimates.observed.tallies.units.group
        influences, values = {}, {}
        for estimand, measure in estimates.measures.items():
            if measure.influences:
                factor = estimand.estimator.rescale[0] if estimand.estimator.rescale else 1
                influences[estimand.model.name, estimand.name] = factor * np.nan_to_num(
                    units.enlarged(measure.influences[0])
                )
                values[estimand.model.name, estimand.name] = (
                    self._scopes[-1].estimates[estimand.model.name, estimand.name].value
                )
        is_positive = Influence({None: estimates.observed.entries().label == positive})
        held = units.by_unit(is_positive) if self._weighted else None
        pairs = [(model.name, other.name) for model, other in self._study.query.pairs]
        for (model, metric), influence in influences.items():
            for other in (None, *(other for one, other in pairs if one == model and (other, metric) in influences)):
                change = influence if other is None else influence - influences[other, metric]
                value = values[model, metric] if other is None else values[model, metric] - values[other, metric]
                for weighted in (False, True) if metric in self._weighted else (False,):
                    key = _Key(model, other, metric, weighted)
                    part = change * (np.isfinite(value) * (self._weights[-1] if weighted else 1))[group]
                    self._together[key] += part
                    self._apart[key] += np.bincount(group, part * part, len(value))
                    if weighted and held is not None:
                        self._held[key] += held * np.array([np.isfinite(value), np.nan_to_num(value)])[:, group]

    def _dependence(self, key: _Key, mean: np.ndarray) -> Floats:
        if key not in self._together:
            return 1.0
        together, group, apart = self._together[key], self._unit_group, self._apart[key]
        if key.weighted:  # a unit's positives also change the heads' shares
            held, times_value = np.asarray(self._held[key])
            together = together + times_value - np.nan_to_num(mean)[group] * held
        return np.where(np.greater(apart, 0), np.bincount(group, np.square(together), len(mean)) / apart, 1)

    def _values(self, model: str, name: str, weighted: bool) -> tuple[Estimates, np.ndarray]:
        """The heads' estimates as an average takes them, and their shares in it."""
        parts = _side_by_side([of_head.estimates[model, name] for of_head in self._scopes])
        weights, fill = np.stack(self._weights, axis=1), lookup(name).estimator.fill
        if not np.isnan(fill):  # as for precision, a label that was never predicted counts as so much
            filled = np.isnan(parts.value) & (weights > 0)
            parts.value[filled] = fill
            parts.low[filled], parts.high[filled] = lookup(name).bounds
        parts.value[np.isinf(parts.value)] = np.nan
        return parts, class_shares(parts.value, weights, "weighted" if weighted else "macro")

    def _average(self, key: _Key, metric: Metric) -> Estimates:
        parts, shares = self._values(key.model, key.metric, key.weighted)
        value, options = mean_over_classes(parts.value, shares), self._study.options
        left_out = "a label for which it is undefined, such as one with no positive rows, is left out of the average"
        bare = intervals.bare(metric.scale, Measure(value, note=left_out_notes(np.isnan(parts.value), left_out)))
        if options.ci is None:
            return bare
        factor, shift = metric.estimator.rescale or (1, 0)
        bounds = factor * metric.bounds[0] + shift, factor * metric.bounds[1] + shift
        estimates = combinations.average(value, parts, shares, self._dependence(key, value), options.level, bounds)
        add_note(estimates.note, bare.note != "", bare.note)
        if (
            any(classifier.rule for classifier in self._study.classifiers.values())
            and metric.estimator.needs.predictions
        ):
            add_note(estimates.note, ~np.isnan(value), "optimistic: the cut-offs were chosen on these rows")
        return estimates

    def _difference(self, key: _Key, value: np.ndarray) -> Differences:
        assert key.other is not None
        if self._study.options.ci is None:
            return intervals.difference(value)
        parts = _side_by_side([of_head.diffs[key.model, key.other, key.metric] for of_head in self._scopes])
        shares = np.fmax(*(self._values(model, key.metric, key.weighted)[1] for model in (key.model, key.other)))
        return combinations.average_difference(
            value, parts, shares, self._dependence(key, value), self._study.options.level
        )


def _side_by_side(results: Sequence[Inferred]) -> Inferred:
    return type(results[0])(*(np.stack(columns, axis=1) for columns in zip(*results, strict=True)))
