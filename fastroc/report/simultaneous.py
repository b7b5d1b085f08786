"""Bounds that hold for all slices at once.

Among 50 slices, one or two ordinary 95% intervals miss the truth by chance. So each of m slices gets 1/m of the error
rate (Bonferroni), which holds even where slices share clusters. That reaches far into the tails, where the normal
approximation fails for a slice with few rows: hence Student's t, and exact binomial and gamma bounds.
"""

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtri, stdtrit

from fastroc.estimators.catalog import Metric, lookup
from fastroc.report import sizes
from fastroc.report.rules import Rule
from fastroc.results import Results, Scope

_OF_ALL_ROWS = ("accuracy", "error_rate", "log_loss", "brier")  # means to which every row adds alike
_OF_NEGATIVES = ("specificity", "fpr")


@np.errstate(all="ignore")
def widened(
    results: Results,
    scope: Scope,
    rule: Rule,
    key: tuple[str, str],
    value: np.ndarray,
    end: np.ndarray,
    at: np.ndarray,
) -> np.ndarray:
    """The simultaneous bounds of the slices `at`, never narrower than their ordinary ones.

    `value` and `end` are the figure that the rule is about, for `key`'s model and metric, and the end of its interval
    that the rule names, in every slice.
    """
    metric, tail = lookup(key[1]), (1 - results.level) / 2
    shared_tail = tail / np.count_nonzero(~np.isnan(end))
    value, end = value[at], end[at]
    degrees = _interval_degrees(results, scope, rule, key)[at]
    usual = _critical_values(degrees, tail)
    over_folds = results.pooled is not None
    if not over_folds and (rule.diff or not metric.estimator.is_proportion):
        degrees = np.minimum(
            degrees, np.maximum(_deciding_rows(results, scope.of_model(key[0]), metric, rule.diff)[at] - 1, 1)
        )
    stretch = _critical_values(degrees, shared_tail) / usual

    if rule.diff or over_folds or np.isinf(metric.bounds[0]):  # these have no end of a range to be skewed by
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
    reach = stretch * (np.log(end / value) if on_log_scale else end / value - 1)
    if upper:
        shape = (ndtri(tail) / reach) ** 2
        return value * shape / gammaincinv(shape, tail)
    return value * (np.exp(reach) if on_log_scale else 1 + reach)


def _binomial_bound(
    metric: Metric, value: np.ndarray, end: np.ndarray, stretch: np.ndarray, tail: float, upper: bool
) -> np.ndarray:
    """For a metric with a range: Clopper and Pearson's bound, on as many trials as its interval is worth."""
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


def _interval_degrees(results: Results, scope: Scope, rule: Rule, key: tuple[str, str]) -> np.ndarray:
    """The degrees of freedom of each slice's ordinary interval: infinite where it is a normal one."""
    model, metric = key
    return scope.degrees.get((model, results.baseline, metric) if rule.diff else key, np.full(len(scope.rows), np.inf))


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
