"""Means over the folds of several fits."""

import numpy as np

from fastroc.stats import intervals
from fastroc.stats.catalog import Metric
from fastroc.stats.intervals import Confidence, Measure
from fastroc.stats.results import Differences, Estimates

METHOD = "t over folds, Nadeau-Bengio"


def _spread(values: np.ndarray, held: np.ndarray, test_ratio: float) -> tuple[Measure, np.ndarray]:
    """The mean along axis 1, with Nadeau and Bengio's variance (2003) for training sets that overlap."""
    known = ~np.isnan(values)
    folds = known.sum(axis=1)
    mean = np.nansum(values, axis=1) / folds
    variance = np.nansum((values - mean[:, None]) ** 2, axis=1) / (folds - 1) * (1 / folds + test_ratio)
    lost = held.sum(axis=1).reshape(-1, *[1] * (mean.ndim - 1)) - folds
    notes = ["", *(f"undefined in {count} of the folds, which are left out" for count in range(1, lost.max() + 1))]
    return Measure(mean, variance, note=np.array(notes, object)[lost]), folds - 1


def mean(metric: Metric, values: np.ndarray, held: np.ndarray, test_ratio: float, level: float | None) -> Estimates:
    """Estimates from `values` by (group, fold) or (group, fold, class), of which `held` says which have rows."""
    if metric.is_count:
        return intervals.bare(metric, Measure(np.nansum(values, axis=1)))
    if metric.interval is None:
        return intervals.bare(metric, Measure(values[:, 0]))
    measure, degrees = _spread(
        np.where(held.reshape(*held.shape, *[1] * (values.ndim - 2)), values, np.nan), held, test_ratio
    )
    if level is None:
        return intervals.bare(metric, measure)
    plain = Metric(metric.name, metric.title, metric.family, undefined=metric.undefined, bounds=metric.bounds)
    found = intervals.closed_form(plain, measure, Confidence(level, degrees))
    found.method[found.method != ""] = METHOD
    return found


def difference(
    metric: Metric, gaps: np.ndarray, held: np.ndarray, test_ratio: float, level: float | None
) -> Differences:
    """The mean of two models' differences by (group, fold)."""
    if metric.is_count:
        return intervals.difference(np.nansum(gaps, axis=1), None, Confidence(0), "")
    measure, degrees = _spread(np.where(held, gaps, np.nan), held, test_ratio)
    variance = measure.variance if level and metric.interval else None
    found = intervals.difference(measure.value, variance, Confidence(level or 0, degrees), f"paired {METHOD}")
    intervals.add_note(found.note, measure.note != "", measure.note)
    return found
