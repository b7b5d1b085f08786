"""Differences between two samples' results. Samples are independent, but for the clusters that they share."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastroc.estimators.areas import Auc
from fastroc.estimators.base import Estimand
from fastroc.estimators.catalog import lookup
from fastroc.inference import combinations, intervals
from fastroc.inference.clusters import Clusters
from fastroc.inference.combinations import Sample
from fastroc.inference.confidence import degrees_of
from fastroc.inference.shapes import Optimised, optimism
from fastroc.inference.variance import Influence, Widening
from fastroc.pipeline.estimates import GroupEstimates
from fastroc.results import Differences, Estimates, Scope
from fastroc.study import Study


class Tested(NamedTuple):
    differences: Differences
    degrees: np.ndarray | None = None  # of freedom, of their tests


@dataclass
class Comparable:
    """What differences need of one sample's results in some groups. It is empty if the sample has no rows there."""

    metrics: dict[str, Sample] = field(default_factory=dict)
    units: np.ndarray | None = None  # with clusters: a rising key for each pair of group and cluster,
    influences: dict[str, np.ndarray] = field(default_factory=dict)  # and by metric each one's influence

    @staticmethod
    def of(study: Study, estimates: GroupEstimates, scope: Scope) -> "Comparable":
        """`scope` holds those estimates as the report shows them."""
        comparable, units = Comparable(), estimates.observed.units
        for estimand, measure in estimates.measures.items():
            if not estimand.is_compared:
                continue
            sample = Sample(scope.estimates[estimand.model.name, estimand.name], np.full(len(scope.rows), np.inf))
            if _is_procs(study, estimand):
                sample = sample._replace(degrees=degrees_of(scope.rows))
            elif measure.influences:
                # The far tails of any metric, a loss too, rest on the rarer class.
                by_class = Influence({}, samples=estimand.classifier.sides)
                fewest = np.fmin(units.effective_units(measure.influences[0]), units.effective_units(by_class))
                sample = sample._replace(degrees=degrees_of(fewest))
            if estimand.rule and estimates.observed.grouping.whole and not isinstance(measure.shape, Optimised):
                sample = sample._replace(estimates=_with_optimism(sample.estimates, estimand))
            if measure.influences and measure.shape and isinstance(units, Clusters):
                sample = sample._replace(step=measure.shape.step())
                comparable.influences[estimand.name] = np.nan_to_num(units.enlarged(measure.influences[0]))
            comparable.metrics[estimand.name] = sample
        if isinstance(units, Clusters):
            group, cluster = estimates.observed.tallies.units
            comparable.units = group * np.int64(study.design.clusters) + cluster
        return comparable


def differences(study: Study, left: Comparable, right: Comparable) -> dict[str, Tested]:
    """By metric, the left sample's results minus the right one's. `study` is the left one's."""
    level, shared, tested = study.options.level, _SharedUnits.of(study, left, right), {}
    for estimand in study.estimands:
        if not (estimand.is_compared and estimand.name in left.metrics and estimand.name in right.metrics):
            continue
        name, ours, theirs = estimand.name, left.metrics[estimand.name], right.metrics[estimand.name]
        value, method = ours.estimates.value - theirs.estimates.value, "the samples' intervals combined"
        if study.options.ci is None or estimand.scale.method is None:
            tested[name] = Tested(intervals.difference(value))
        elif _is_procs(study, estimand):
            variance, degrees = ours.estimates.se**2 + theirs.estimates.se**2, combinations.welch_degrees(ours, theirs)
            method = "DeLong's unpaired test"
            tested[name] = Tested(intervals.difference(value, variance, level, method, Widening(1.0, degrees)), degrees)
        elif shared and name in left.influences and name in right.influences:
            dependence = shared.dependence(left.influences[name], right.influences[name], len(value))
            tested[name] = Tested(
                *combinations.difference(ours, theirs, dependence, level, f"{method}, paired by cluster")
            )
        else:
            tested[name] = Tested(*combinations.difference(ours, theirs, 1.0, level, method))
    return tested


def _with_optimism(estimates: Estimates, estimand: Estimand) -> Estimates:
    """A cut-off flatters the rows that it was chosen on, so that any other sample would seem worse."""
    better, bias = lookup(estimand.name).better, optimism(estimates.value, estimates.se)
    return estimates._replace(
        low=estimates.low - bias * (better == "higher"), high=estimates.high + bias * (better == "lower")
    )


def _is_procs(study: Study, estimand: Estimand) -> bool:
    return study.options.ci == "delong" and not study.design.clustered and isinstance(estimand.estimator, Auc)


class _SharedUnits(NamedTuple):
    left_group: np.ndarray  # of each of the left sample's units
    right_group: np.ndarray
    left: np.ndarray  # the places of the shared ones among them
    right: np.ndarray

    @staticmethod
    def of(study: Study, left: Comparable, right: Comparable) -> "_SharedUnits | None":
        if left.units is None or right.units is None:
            return None
        shared, ours, theirs = np.intersect1d(left.units, right.units, assume_unique=True, return_indices=True)
        clusters = study.design.clusters
        return _SharedUnits(left.units // clusters, right.units // clusters, ours, theirs) if len(shared) else None

    def dependence(self, ours: np.ndarray, theirs: np.ndarray, groups: int) -> np.ndarray:
        """From the units' influences: the variance of a difference, over the sum of the two samples' variances."""
        apart = np.bincount(self.left_group, ours**2, groups) + np.bincount(self.right_group, theirs**2, groups)
        crossed = np.bincount(self.left_group[self.left], ours[self.left] * theirs[self.right], groups)
        return np.where(apart > 0, np.maximum(1 - 2 * crossed / apart, 0), 1)
