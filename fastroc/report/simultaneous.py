"""Bounds that hold for all slices at once.

Among 50 slices, one or two ordinary 95% intervals miss the truth by chance. So each of m slices gets 1/m of the error
rate (Bonferroni), which holds even where slices share clusters. That reaches far into the tails, where the normal
approximation fails for a slice with few rows: hence Student's t, and exact binomial and gamma bounds.
"""

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtri, stdtrit

from fastroc.estimators.catalog import Metric, lookup
from fastroc.report import sizes
from fastroc.report.rules import GateRule
from fastroc.results import Results, Scope

_OF_ALL_ROWS = ("accuracy", "error_rate", "log_loss", "brier")  # means to which every row adds alike
_OF_NEGATIVES = ("specificity", "fpr")


@np.errstate(all="ignore")
def widened(
    results: Results,
    scope: Scope,
    rule: GateRule,
    model: str,
    name: str,
    value: np.ndarray,
    end: np.ndarray,
    slices: np.ndarray,
) -> np.ndarray:
    """The simultaneous bounds of the slices at the positions `slices`, never narrower than their ordinary ones.

    `value` has every slice's value of the metric `name` for this model, or its difference if the rule is about that.
    `end` has the end of each ordinary interval that the rule names.
    """
    metric, tail = lookup(name), (1 - results.level) / 2
    shared_tail = tail / np.count_nonzero(~np.isnan(end))
    value, end = value[slices], end[slices]
    degrees = _interval_degrees(results, scope, rule, model, name)[slices]
    usual = _critical_values(degrees, tail)
    over_folds = results.pooled is not None
    if not over_folds and (rule.diff or not metric.estimator.is_proportion):
        deciding_rows = _deciding_rows(results, scope.of_model(model), metric, rule.diff)[slices]
        degrees = np.minimum(degrees, np.maximum(deciding_rows - 1, 1))
    stretch = _critical_values(degrees, shared_tail) / usual  # how many times wider the interval must be

    if rule.diff or over_folds or np.isinf(metric.bounds[0]):  # no nearby limit of a range skews these
        bound = value + stretch * (end - value)
    elif metric.estimator.needs.row_values or np.isinf(metric.bounds[1]):
        bound = _skewed_bound(metric, value, end, stretch, shared_tail, rule.field == "high")
    else:
        bound = _binomial_bound(metric, value, end, stretch, shared_tail, rule.field == "high")
    return np.fmax(bound, end) if rule.field == "high" else np.fmin(bound, end)


def _skewed_bound(
    metric: Metric, value: np.ndarray, end: np.ndarray, stretch: np.ndarray, tail: float, upper: bool
) -> np.ndarray:
    """For a loss or a ratio. Its standard error shrinks with its value, so the upper bound is a gamma mean's."""
    on_log_scale = metric.estimator.is_ratio or bool(metric.estimator.needs.row_values)
    distance = stretch * (np.log(end / value) if on_log_scale else end / value - 1)
    if upper:
        shape = (ndtri(tail) / distance) ** 2
        return value * shape / gammaincinv(shape, tail)
    return value * (np.exp(distance) if on_log_scale else 1 + distance)


def _binomial_bound(
    metric: Metric, value: np.ndarray, end: np.ndarray, stretch: np.ndarray, tail: float, upper: bool
) -> np.ndarray:
    """For a bounded metric: Clopper and Pearson's bound, on the number of trials that its interval implies."""
    factor, shift = metric.estimator.rescale or (1, 0)
    least, most = (factor * limit + shift for limit in metric.bounds)
    share, share_end = (value - least) / (most - least), (end - least) / (most - least)
    variance = share_end * (1 - share_end)  # Wilson's interval takes it at its end, and the others at the value
    if not metric.estimator.is_proportion:
        variance = np.where((share > 0) & (share < 1), np.minimum(variance, share * (1 - share)), variance)
    trials = variance * (ndtri(tail) / (stretch * (share_end - share))) ** 2
    hits, misses = share * trials, (1 - share) * trials
    bound = 1 - betaincinv(misses, hits + 1, tail) if upper else betaincinv(hits, misses + 1, tail)
    return least + (most - least) * bound


def _interval_degrees(results: Results, scope: Scope, rule: GateRule, model: str, name: str) -> np.ndarray:
    """The degrees of freedom of each slice's ordinary interval: infinite where it is a normal one."""
    key = (model, results.baseline, name) if rule.diff else (model, name)
    return scope.degrees.get(key, np.full(len(scope.rows), np.inf))


def _deciding_rows(results: Results, scope: Scope, metric: Metric, diff: bool) -> np.ndarray:
    """How many rows of each slice a metric's standard error mostly rests on."""
    positives = sizes.positives(results, scope)
    if metric.name in _OF_ALL_ROWS:
        return scope.rows
    if metric.name in _OF_NEGATIVES and positives is not None:
        return scope.rows - positives
    minority = sizes.minority_rows(results, scope)
    needs = metric.estimator.needs
    if needs.ranking is not None or needs.within_clusters or (diff and not needs.row_values):
        return minority
    # These rest on both classes, so a large slice that lost nearly all of its positives is not excused.
    return np.where(sizes.is_small(results, scope), minority, np.maximum(minority, sizes.SMALL))


def _critical_values(degrees: np.ndarray, tail: float) -> np.ndarray:
    """The standard errors beyond which Student's t has this probability, on one side."""
    distinct, places = np.unique(degrees.astype(float), return_inverse=True)
    return -np.where(np.isinf(distinct), ndtri(tail), stdtrit(distinct, tail))[places]
