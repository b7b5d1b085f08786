"""Curves with a point for every distinct score."""

import bisect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastroc.errors import InputError
from fastroc.kernels.keys import order_of
from fastroc.kernels.sweep import Points
from fastroc.metrics.arrays import vector_of, weights_of, working
from fastroc.metrics.checks import check_flag, check_pos_label, warn, warn_undefined
from fastroc.metrics.labels import classes_of, is_conventional, is_matrix, no_positive, rows_of, target_of
from fastroc.metrics.ranked import Rows, plain_positives, points_of, rank, rank_few

# Given the rise of tp and fp at each of some steps, which of the points between two steps are kept.
Thinning = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _corners(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
    return (tp[1:] != tp[:-1]) | (fp[1:] != fp[:-1])


def _beside_positives(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
    return np.logical_or(tp[1:], tp[:-1])


class _Stretch(NamedTuple):
    key: int  # of its first point
    rise: tuple[Any, Any]  # of tp and fp, over all of it
    kept: np.ndarray | None  # of each point; that of the last is settled once the next stretch is known
    size: int
    ends: list[tuple[Any, Any]]  # the rise of tp and of fp, at its first step and its last


class _Curve:
    """A ranking that is swept twice: to count the points that are kept, then to write each in its final place."""

    def __init__(self, rows: Rows, thinning: Thinning | None = None, *, keep_first: bool = True) -> None:
        self._sweep: Callable[[Callable[[Points], Any]], list[Any]]
        if rows.are_few:
            scores = working(rows.scores)
            points = points_of(*rank_few(rows.positive, scores)[:2])
            self._sweep, self._order, self.exponent = lambda view: [view(points)], order_of(scores.dtype), 0
        else:
            ranking, self._order, self.exponent = rank(rows)
            self._sweep = lambda view: ranking.sweep(lambda steps: view(steps.points))
        stretches: list[_Stretch] = self._sweep(lambda points: self._measure(points, thinning))

        self._plans: dict[int, tuple[slice, np.ndarray | None, Any, Any]] = {}
        self.size = self.positives = self.negatives = 0
        for index, (key, rise, kept, size, ends) in enumerate(stretches):
            if kept is not None and thinning:
                if index + 1 < len(stretches):
                    following = stretches[index + 1].ends
                    kept[-1:] = thinning(*(np.array([a[1], b[0]]) for a, b in zip(ends, following, strict=True)))
                if index == 0 and keep_first:
                    kept[0] = True
                size = int(np.count_nonzero(kept))
            self._plans[key] = slice(self.size, self.size + size), kept, self.positives, self.negatives
            self.size += size
            self.positives, self.negatives = self.positives + rise[0], self.negatives + rise[1]

    @staticmethod
    def _measure(points: Points, thinning: Thinning | None) -> _Stretch:
        key, tp, fp = points[:3]
        kept, ends = None, []
        if thinning:
            steps = tp[1:] - tp[:-1], fp[1:] - fp[:-1]
            kept = np.empty(len(key) - 1, bool)
            kept[:-1], kept[-1] = thinning(*steps), True
            ends = [(side.item(0), side.item(-1)) for side in steps]
        return _Stretch(key.item(1), (tp.item(-1) - tp.item(0), fp.item(-1) - fp.item(0)), kept, len(key) - 1, ends)

    def trace(self, thresholds: np.ndarray, write: Callable[[slice, np.ndarray, np.ndarray], None]) -> None:
        """From the highest score down, fill `thresholds`, and hand `write` each stretch's places, `tp` and `fp`."""

        @np.errstate(all="ignore")
        def view(points: Points) -> None:
            places, kept, positives, negatives = self._plans[points.key.item(1)]
            chosen = None if kept is None else kept.nonzero()[0]
            key, tp, fp = (side[1:] if chosen is None else side[1:].take(chosen) for side in points[:3])
            if tp.dtype == float:  # each stretch rounds its sums of weights on its own, yet they must not step back
                tp, fp = (tp - points.tp[0]) + positives, (fp - points.fp[0]) + negatives
            thresholds[places] = self._order.scores(key)
            write(places, tp, fp)

        self._sweep(view)


def _rows(y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any, *, two_classes: bool = False) -> Rows:
    check_pos_label(pos_label)
    if sample_weight is None and pos_label in (None, 1) and (positive := plain_positives(y_true, y_score)) is not None:
        return Rows(positive, y_score)
    target = target_of(y_true, "y_true")
    if is_matrix(target):
        raise InputError("A curve is for one label, but y_true is a matrix. Pass one of its columns.")
    classes = classes_of(target, "y_true")
    if len(classes.values) > 2 and pos_label is None:
        raise InputError("multiclass format is not supported without pos_label, the class to set against the rest.")
    if pos_label is None and not is_conventional(classes.values.tolist()):
        raise no_positive(classes.values.tolist())
    if two_classes and len(classes.values) != 2:
        raise InputError(f"This curve needs exactly two classes in y_true, not {len(classes.values)}.")
    positive = rows_of(classes, 1 if pos_label is None else pos_label)
    scores, weight = vector_of(y_score, len(target), "y_score"), weights_of(sample_weight, len(target), column=True)
    return Rows(positive, scores, weight)


def confusion_matrix_at_thresholds(
    y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Any = None, sample_weight: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`tn`, `fp`, `fn`, `tp` and the threshold, for each distinct score from the highest down."""
    rows = _rows(y_true, y_score, pos_label, sample_weight)
    curve = _Curve(rows)
    tns, fps, fns, tps = counts = [np.empty(curve.size) for _ in range(4)]
    thresholds = np.empty(curve.size, rows.scores.dtype)

    def write(places: slice, tp: np.ndarray, fp: np.ndarray) -> None:
        tps[places], fps[places] = tp, fp
        np.subtract(curve.positives, tps[places], out=fns[places])
        np.subtract(curve.negatives, fps[places], out=tns[places])

    curve.trace(thresholds, write)
    for side in counts if curve.exponent else ():
        np.ldexp(side, curve.exponent, out=side)
    return tns, fps, fns, tps, thresholds


def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The false-positive rate, the true-positive rate and the threshold, from (0, 0) at an infinite threshold on.

    `pos_label` is needed unless the labels are 0 and 1, or -1 and 1. `drop_intermediate` leaves out each point that
    lies between two equal steps, which does not change the curve.
    """
    check_flag("drop_intermediate", drop_intermediate)
    curve = _Curve(_rows(y_true, y_score, pos_label, sample_weight), _corners if drop_intermediate else None)
    fpr, tpr, thresholds = np.empty(curve.size + 1), np.empty(curve.size + 1), np.empty(curve.size + 1)

    def write(places: slice, tp: np.ndarray, fp: np.ndarray) -> None:
        np.divide(fp, curve.negatives, out=fpr[1:][places])
        np.divide(tp, curve.positives, out=tpr[1:][places])

    curve.trace(thresholds[1:], write)
    fpr[0], tpr[0], thresholds[0] = 0 if curve.negatives else np.nan, 0 if curve.positives else np.nan, np.inf
    if not curve.negatives:
        warn_undefined("No negative samples in y_true, so the false-positive rate is NaN.")
    if not curve.positives:
        warn_undefined("No positive samples in y_true, so the true-positive rate is NaN.")
    return fpr, tpr, thresholds


def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Precision, recall and the threshold, from the lowest score up. A last point, (1, 0), has no threshold.

    `drop_intermediate` leaves out each point that has the same recall as both of its neighbours.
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
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The false-positive rate, the false-negative rate and the threshold, from where the second is 0 to the first.

    `drop_intermediate` leaves out each point that has the same false-negative rate as both of its neighbours.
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
    first = bisect.bisect_right(fps, 0) - 1
    last = bisect.bisect_left(fns, 0, key=lambda missed: -missed)
    shown = slice(first, last + 1)
    return fps[shown][::-1] / curve.negatives, fns[shown][::-1] / curve.positives, thresholds[shown][::-1]
