"""Curves with a point for every distinct score."""

import bisect
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastroc.errors import InputError
from fastroc.kernels.keys import order_of
from fastroc.kernels.sweep import Points
from fastroc.metrics.arrays import Result, in_working_type, vector_of, weights_of
from fastroc.metrics.checks import ClassLabel, check_flag, check_pos_label, warn, warn_undefined
from fastroc.metrics.labels import classes_of, is_conventional, is_matrix, rows_of, target_of, unknown_positive_error
from fastroc.metrics.ranked import ScoredRows, plain_positives, points_of, rank, rank_few

# A rule for dropping points. It takes the rise of tp and of fp at n steps, and says which of the n - 1 points
# between those steps are kept.
Thinning = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _corners(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
    """Keep a point unless the steps before and after it are the same."""
    return (tp[1:] != tp[:-1]) | (fp[1:] != fp[:-1])


def _beside_positives(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
    """Keep a point if the step before or after it has a positive."""
    return np.logical_or(tp[1:], tp[:-1])


class _Stretch(NamedTuple):
    """What the first sweep learns about some consecutive points of a curve."""

    first_key: int  # identifies the stretch in the second sweep
    positives: float
    negatives: float
    size: int  # its points, before any is dropped
    kept: np.ndarray | None = None  # a bool for each point, if some may be dropped
    first_step: tuple[float, ...] = ()  # then also the rise of tp and fp at its first step,
    last_step: tuple[float, ...] = ()  # and at its last


class _Placement(NamedTuple):
    """Where the second sweep writes a stretch."""

    places: slice  # in the whole curve
    kept: np.ndarray | None
    positives_above: float
    negatives_above: float


def _measure(points: Points, thinning: Thinning | None) -> _Stretch:
    """Describe a stretch. Its last point is kept for now, since that depends on the next stretch's first step."""
    key, tp, fp = points.key, points.tp, points.fp
    positives, negatives, size = tp.item(-1) - tp.item(0), fp.item(-1) - fp.item(0), len(key) - 1
    if thinning is None:
        return _Stretch(key.item(1), positives, negatives, size)
    tp_steps, fp_steps = tp[1:] - tp[:-1], fp[1:] - fp[:-1]
    kept = np.empty(size, bool)
    kept[:-1], kept[-1] = thinning(tp_steps, fp_steps), True
    first_step, last_step = (tp_steps.item(0), fp_steps.item(0)), (tp_steps.item(-1), fp_steps.item(-1))
    return _Stretch(key.item(1), positives, negatives, size, kept, first_step, last_step)


class _Curve:
    """The points of a curve, from the highest score down.

    The ranking is swept twice, so that a long curve is never copied. Creating the curve counts the points that
    `thinning` keeps. The caller then allocates arrays of `size` points, which `trace` fills.
    """

    def __init__(self, rows: ScoredRows, thinning: Thinning | None = None, *, keep_first: bool = True) -> None:
        self._points: Points | None = None  # the whole curve, if the rows are few
        if rows.are_few:
            scores = in_working_type(rows.scores)
            curve, last, _ = rank_few(rows.positive, scores)
            self._points, self._order, self.exponent = points_of(curve, last), order_of(scores.dtype), 0
        else:
            self._ranking, self._order, self.exponent = rank(rows)
        stretches = self._sweep(lambda points: _measure(points, thinning))

        self._placements: dict[int, _Placement] = {}
        self.size = 0
        self.positives: float = 0
        self.negatives: float = 0
        for index, stretch in enumerate(stretches):
            kept, size = stretch.kept, stretch.size
            if kept is not None and thinning:
                if index + 1 < len(stretches):
                    tp_steps, fp_steps = np.array([stretch.last_step, stretches[index + 1].first_step]).T
                    kept[-1:] = thinning(tp_steps, fp_steps)
                if index == 0 and keep_first:
                    kept[0] = True
                size = int(np.count_nonzero(kept))
            places = slice(self.size, self.size + size)
            self._placements[stretch.first_key] = _Placement(places, kept, self.positives, self.negatives)
            self.size += size
            self.positives += stretch.positives
            self.negatives += stretch.negatives

    def trace(self, thresholds: np.ndarray, write: Callable[[slice, np.ndarray, np.ndarray], None]) -> None:
        """Fill `thresholds`, and call `write(places, tp, fp)` with the kept points of each stretch."""

        @np.errstate(all="ignore")
        def write_stretch(points: Points) -> None:
            places, kept, positives_above, negatives_above = self._placements[points.key.item(1)]
            key, tp, fp = points.key[1:], points.tp[1:], points.fp[1:]
            if kept is not None:
                chosen = kept.nonzero()[0]
                key, tp, fp = key.take(chosen), tp.take(chosen), fp.take(chosen)
            if tp.dtype == float:  # each stretch rounds its sums of weights on its own, yet they must not step back
                tp, fp = (tp - points.tp[0]) + positives_above, (fp - points.fp[0]) + negatives_above
            thresholds[places] = self._order.scores(key)
            write(places, tp, fp)

        self._sweep(write_stretch)

    def _sweep(self, function: Callable[[Points], Result]) -> list[Result]:
        if self._points is not None:
            return [function(self._points)]
        return self._ranking.sweep(lambda steps: function(steps.points))


def _rows(
    y_true: ArrayLike,
    y_score: ArrayLike,
    pos_label: ClassLabel | None,
    sample_weight: ArrayLike | None,
    *,
    two_classes: bool = False,
) -> ScoredRows:
    """Check a curve's arguments, and set `pos_label` against all other classes."""
    check_pos_label(pos_label)
    if sample_weight is None and pos_label in (None, 1) and (positive := plain_positives(y_true, y_score)) is not None:
        return ScoredRows(positive, np.asarray(y_score))
    target = target_of(y_true, "y_true")
    if is_matrix(target):
        raise InputError("A curve is for one label, but y_true is a matrix. Pass one of its columns.")
    classes = classes_of(target, "y_true")
    if len(classes.values) > 2 and pos_label is None:
        raise InputError("multiclass format is not supported without pos_label, the class to set against the rest.")
    if pos_label is None and not is_conventional(classes.values.tolist()):
        raise unknown_positive_error(classes.values.tolist())
    if two_classes and len(classes.values) != 2:
        raise InputError(f"This curve needs exactly two classes in y_true, not {len(classes.values)}.")
    positive = rows_of(classes, 1 if pos_label is None else pos_label)
    scores, weight = vector_of(y_score, len(target), "y_score"), weights_of(sample_weight, len(target), column=True)
    return ScoredRows(positive, scores, weight)


def confusion_matrix_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: ClassLabel | None = None,
    sample_weight: ArrayLike | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The four cells of the confusion table, with the threshold at each distinct score.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        Each row's actual class: whole numbers, bools or text.
    y_score : array-like of shape (rows,)
        Each row's score. A row is predicted positive if its score is at or above the threshold.
    pos_label : int, float, bool or str, optional
        The positive class. It may be left out if the classes are 0 and 1, or -1 and 1.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.

    Returns
    -------
    tns, fps, fns, tps : ndarray
        The true negatives, false positives, false negatives and true positives at each threshold, as floats.
    thresholds : ndarray
        The distinct scores, from the highest down.

    Examples
    --------
    >>> tns, fps, fns, tps, thresholds = confusion_matrix_at_thresholds([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
    >>> tps.tolist(), thresholds.tolist()
    ([1.0, 1.0, 2.0, 2.0], [0.9, 0.6, 0.3, 0.2])
    """
    rows = _rows(y_true, y_score, pos_label, sample_weight)
    curve = _Curve(rows)
    tns, fps, fns, tps = counts = [np.empty(curve.size) for _ in range(4)]
    thresholds = np.empty(curve.size, rows.scores.dtype)

    def write(places: slice, tp: np.ndarray, fp: np.ndarray) -> None:
        tps[places], fps[places] = tp, fp
        np.subtract(curve.positives, tps[places], out=fns[places])
        np.subtract(curve.negatives, fps[places], out=tns[places])

    curve.trace(thresholds, write)
    if curve.exponent:
        for column in counts:
            np.ldexp(column, curve.exponent, out=column)
    return tns, fps, fns, tps, thresholds


def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: ClassLabel | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ROC curve: the false-positive and true-positive rates, with the threshold at each distinct score.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        Each row's actual class: whole numbers, bools or text.
    y_score : array-like of shape (rows,)
        Each row's score. A row is predicted positive if its score is at or above the threshold.
    pos_label : int, float, bool or str, optional
        The positive class. It may be left out if the classes are 0 and 1, or -1 and 1.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    drop_intermediate : bool, default True
        Leave out each point that lies between two equal steps. The curve keeps its shape.

    Returns
    -------
    fpr, tpr : ndarray
        The false-positive and true-positive rates, from 0 up to 1. The rate of a class that has no rows is NaN,
        with a warning.
    thresholds : ndarray
        Each point's threshold, from the highest down. The first is infinity, for the point (0, 0).

    Examples
    --------
    >>> fpr, tpr, thresholds = roc_curve([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
    >>> fpr.tolist(), tpr.tolist()
    ([0.0, 0.0, 0.5, 0.5, 1.0], [0.0, 0.5, 0.5, 1.0, 1.0])
    """
    check_flag("drop_intermediate", drop_intermediate)
    curve = _Curve(_rows(y_true, y_score, pos_label, sample_weight), _corners if drop_intermediate else None)
    fpr, tpr, thresholds = np.empty(curve.size + 1), np.empty(curve.size + 1), np.empty(curve.size + 1)

    def write(places: slice, tp: np.ndarray, fp: np.ndarray) -> None:
        np.divide(fp, curve.negatives, out=fpr[1:][places])
        np.divide(tp, curve.positives, out=tpr[1:][places])

    curve.trace(thresholds[1:], write)
    fpr[0], tpr[0], thresholds[0] = 0, 0, np.inf
    if not curve.negatives:
        fpr[0] = np.nan
        warn_undefined("No negative samples in y_true, so the false-positive rate is NaN.")
    if not curve.positives:
        tpr[0] = np.nan
        warn_undefined("No positive samples in y_true, so the true-positive rate is NaN.")
    return fpr, tpr, thresholds


def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: ClassLabel | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Precision and recall, with the threshold at each distinct score.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        Each row's actual class: whole numbers, bools or text.
    y_score : array-like of shape (rows,)
        Each row's score. A row is predicted positive if its score is at or above the threshold.
    pos_label : int, float, bool or str, optional
        The positive class. It may be left out if the classes are 0 and 1, or -1 and 1.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    drop_intermediate : bool, default False
        Leave out each point that has the same recall as both of its neighbours.

    Returns
    -------
    precision, recall : ndarray
        Their values at each threshold, and then at one more point, with precision 1 and recall 0.
    thresholds : ndarray
        The thresholds, from the lowest up. That last point has none, so this array is shorter by one.

    Examples
    --------
    >>> precision, recall, thresholds = precision_recall_curve([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
    >>> recall.tolist(), thresholds.tolist()
    ([1.0, 1.0, 0.5, 0.5, 0.0], [0.2, 0.3, 0.6, 0.9])
    """
    check_flag("drop_intermediate", drop_intermediate)
    rows = _rows(y_true, y_score, pos_label, sample_weight)
    curve = _Curve(rows, _beside_positives if drop_intermediate else None)
    precision, recall = np.empty(curve.size + 1), np.empty(curve.size + 1)
    thresholds = np.empty(curve.size, rows.scores.dtype)

    def write(places: slice, tp: np.ndarray, fp: np.ndarray) -> None:
        np.divide(tp, tp + fp, out=precision[-2::-1][places])
        np.divide(tp, curve.positives, out=recall[-2::-1][places])

    curve.trace(thresholds[::-1], write)
    if not curve.positives:
        warn("No positive class found in y_true. Recall is taken as 1 at every threshold.")
        recall[:] = 1
    precision[-1], recall[-1] = 1, 0
    return precision, recall, thresholds


def det_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    pos_label: ClassLabel | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The detection error trade-off of exactly two classes: the false-positive against the false-negative rate.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        Each row's actual class: whole numbers, bools or text.
    y_score : array-like of shape (rows,)
        Each row's score. A row is predicted positive if its score is at or above the threshold.
    pos_label : int, float, bool or str, optional
        The positive class. It may be left out if the classes are 0 and 1, or -1 and 1.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    drop_intermediate : bool, default False
        Leave out each point that has the same false-negative rate as both of its neighbours.

    Returns
    -------
    fpr, fnr : ndarray
        The false-positive and false-negative rates at each threshold.
    thresholds : ndarray
        Rising, from the highest that misses no positive to the lowest that flags no negative, which may be infinity.

    Examples
    --------
    >>> fpr, fnr, thresholds = det_curve([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
    >>> fpr.tolist(), fnr.tolist(), thresholds.tolist()
    ([0.5, 0.5, 0.0], [0.0, 0.5, 0.5], [0.3, 0.6, 0.9])
    """
    check_flag("drop_intermediate", drop_intermediate)
    rows = _rows(y_true, y_score, pos_label, sample_weight, two_classes=True)
    curve = _Curve(rows, _beside_positives if drop_intermediate else None, keep_first=False)
    fps, fns, thresholds = np.empty(curve.size + 1), np.empty(curve.size + 1), np.empty(curve.size + 1)
    fps[0], fns[0], thresholds[0] = 0, curve.positives, np.inf

    def write(places: slice, tp: np.ndarray, fp: np.ndarray) -> None:
        fps[1:][places] = fp
        np.subtract(curve.positives, tp, out=fns[1:][places])

    curve.trace(thresholds[1:], write)
    # Keep the points from the last without a false positive to the first without a false negative.
    first = bisect.bisect_right(fps, 0) - 1
    last = bisect.bisect_left(fns, 0, key=lambda missed: -missed)
    shown = slice(first, last + 1)
    return fps[shown][::-1] / curve.negatives, fns[shown][::-1] / curve.positives, thresholds[shown][::-1]
