"""Means over the folds of several fits, and when values are pooled instead."""

from dataclasses import replace

import numpy as np

from fastroc.inference import intervals
from fastroc.inference.intervals import Measure, Scale
from fastroc.inference.shapes import Plain
from fastroc.inference.variance import Widening
from fastroc.results import Differences, Estimates, Inferred, Scope

METHOD = "t over folds, Nadeau-Bengio"
POOLED_NOTE = "Values are pooled over all rows, not means over the folds, which are too small to hold every class."
_POOLED_SLICE_NOTE = "pooled: in this slice the folds are too small to hold every class"
_SURE_ROWS = 5  # a fold that should hold this many rows of a class lacks it by chance under 1% of the time


def leave_one_out(rows: int, folds: int) -> bool:
    """Whether the folds average under two rows. They need pooling, and each one's own values say nothing."""
    return rows < 2 * folds


def need_pooling(class_rows: np.ndarray) -> np.ndarray:
    """Whether a mean over the folds would mislead, from the rows by (fold, class) or by (slice, fold, class).

    In a fold that lacks a class, kappa is 0 or average precision is 1, whatever the model. So values are pooled if
    several folds lack a class, or one that is too small to be sure of it. Folds without rows are not counted.
    """
    fold_rows = class_rows.sum(axis=-1, keepdims=True)
    shares = class_rows.sum(axis=-2, keepdims=True) / class_rows.sum(axis=(-2, -1), keepdims=True)
    expected = fold_rows * shares
    lacking = (class_rows == 0) & (expected > 0)
    too_small = (lacking & (expected < _SURE_ROWS)) | (fold_rows == 1)
    return too_small.any(axis=(-2, -1)) | (lacking.any(axis=-1).sum(axis=-1) > 1)


def pool_small_slices(means: Scope, pooled: Scope, class_rows: np.ndarray) -> Scope:
    """The slices' means over folds, or their pooled values where they need them. `class_rows` is by slice and fold."""
    small = need_pooling(class_rows.reshape(len(means.rows), -1, class_rows.shape[-1]))

    def choose(mean: Inferred, over_all_rows: Inferred) -> Inferred:
        where = small.reshape(-1, *[1] * (mean.value.ndim - 1))
        chosen = type(mean)(*(np.where(where, *columns) for columns in zip(over_all_rows, mean, strict=True)))
        intervals.add_note(chosen.note, where, _POOLED_SLICE_NOTE)
        return chosen

    return replace(
        means,
        estimates={key: choose(mean, pooled.estimates[key]) for key, mean in means.estimates.items()},
        per_class={key: choose(mean, pooled.per_class[key]) for key, mean in means.per_class.items()},
        diffs={key: choose(mean, pooled.diffs[key]) for key, mean in means.diffs.items()},
        degrees={key: np.where(small, pooled.degrees.get(key, np.inf), free) for key, free in means.degrees.items()},
    )


def _spread(values: np.ndarray, held: np.ndarray, test_ratio: float) -> tuple[Measure, np.ndarray]:
    """The mean along axis 1, with Nadeau and Bengio's variance (2003) for training sets that overlap."""
    known = ~np.isnan(values)
    folds = known.sum(axis=1)
    mean = np.nansum(values, axis=1) / folds
    variance = np.nansum((values - mean[:, None]) ** 2, axis=1) / (folds - 1) * (1 / folds + test_ratio)
    lost = held.sum(axis=1).reshape(-1, *[1] * (mean.ndim - 1)) - folds
    notes = ["", *(f"undefined in {count} of the folds, which are left out" for count in range(1, lost.max() + 1))]
    return Measure(mean, variance, note=np.array(notes, object)[lost]), folds - 1


def total(scale: Scale, counts: np.ndarray) -> Estimates:
    """The sums of counts by (group, fold) or (group, fold, class)."""
    return intervals.bare(scale, Measure(np.nansum(counts, axis=1)))


def mean(scale: Scale, values: np.ndarray, held: np.ndarray, test_ratio: float, level: float | None) -> Estimates:
    """Estimates from `values` by (group, fold) or (group, fold, class), of which `held` says which have rows."""
    if scale.method is None:  # a setting, such as the cut-off, which is the same in every fold
        return intervals.bare(scale, Measure(values[:, 0]))
    measure, degrees = _spread(
        np.where(held.reshape(*held.shape, *[1] * (values.ndim - 2)), values, np.nan), held, test_ratio
    )
    if level is None:
        return intervals.bare(scale, measure)
    measure = measure._replace(shape=Plain(scale.bounds, METHOD), widening=Widening(1.0, degrees))
    return intervals.closed_form(scale, measure, level)


def total_difference(gaps: np.ndarray) -> Differences:
    """The sum of the differences of two models' counts by (group, fold)."""
    return intervals.difference(np.nansum(gaps, axis=1))


def mean_difference(gaps: np.ndarray, held: np.ndarray, test_ratio: float, level: float | None) -> Differences:
    """The mean of two models' differences by (group, fold)."""
    measure, degrees = _spread(np.where(held, gaps, np.nan), held, test_ratio)
    variance = measure.variance if level else None
    differences = intervals.difference(measure.value, variance, level or 0, f"paired {METHOD}", Widening(1.0, degrees))
    intervals.add_note(differences.note, measure.note != "", measure.note)
    return differences
