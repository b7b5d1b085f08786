"""The areas under the ROC curve and the precision-recall curve, for two classes, several, or several labels."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from fastroc.errors import InputError, listing
from fastroc.inputs.categorical import Categorical, recode
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import order_of
from fastroc.kernels.moments import sum_precisions
from fastroc.metrics.arrays import in_working_type, numbers_of, scores_of, span_of, vector_of, weights_of
from fastroc.metrics.checks import ClassLabel, check_choice, check_pos_label, option_error, warn, warn_undefined
from fastroc.metrics.labels import (
    check_positive,
    classes_of,
    columns_of,
    indicator_values,
    is_conventional,
    is_matrix,
    labels_of,
    rows_of,
    target_of,
)
from fastroc.metrics.ranked import ScoredRows, plain_positives, points_of, rank, rank_few
from fastroc.stats import areas
from fastroc.stats.blocks import Blocks, Resolution
from fastroc.stats.sweeps import Summary, common_label

Average = Literal["macro", "micro", "weighted", "samples"]
MultiClass = Literal["raise", "ovr", "ovo"]

AVERAGES = (*get_args(Average), None)
STRATEGIES = get_args(MultiClass)
SUM_TOLERANCE = 1e-5 + 1e-8  # by which a row of probabilities may miss 1

Areas = Callable[[ScoredRows], np.ndarray]  # computes an area for each group of the rows

_NO_MOMENTS = np.empty((2, 3, 0))  # tells `sum_precisions` to skip the sums that only a variance needs


def auc(x: ArrayLike, y: ArrayLike) -> float:
    """The area under any curve, by the trapezoidal rule. For the ROC AUC of scores, use `roc_auc_score`.

    Parameters
    ----------
    x : array-like of shape (points,)
        The x of at least two points, in ascending or in descending order.
    y : array-like of shape (points,)
        The y of those points.

    Returns
    -------
    float
        The area. It is the same in either order.

    Examples
    --------
    >>> auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    xs = vector_of(x, len(numbers_of(x, "x")), "x").astype(np.float64, copy=False)
    ys = vector_of(y, len(xs), "y").astype(np.float64, copy=False)
    if len(xs) < 2:
        raise InputError("At least 2 points are needed for an area under a curve.")
    widths = xs[1:] - xs[:-1]
    falls = bool((widths < 0).any())
    if falls and not (widths <= 0).all():
        raise InputError("x is neither increasing nor decreasing. Sort the points by it.")
    widths *= ys[1:] + ys[:-1]
    return float(widths.sum()) / (-2 if falls else 2)


def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average | None = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: MultiClass = "raise",
    labels: ArrayLike | None = None,
) -> float | np.ndarray:
    """The area under the ROC curve: the chance that a positive scores above a negative. A tie counts half.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, labels)
        Each row's actual class, or a matrix of 0 and 1 with a column for each label.
    y_score : array-like of shape (rows,) or (rows, columns)
        For two classes, a vector that is higher where the greater class is likelier. For more, a column of
        probabilities for each class in sorted order; each row must sum to 1. For several labels, a column for each.
    average : {"macro", "micro", "weighted", "samples", None}, default "macro"
        How the columns of a matrix are combined: by their mean ("macro"), by ranking all cells together ("micro"),
        by their mean weighted by their positives ("weighted"), by ranking the labels within each row and taking
        the rows' mean ("samples"), or not at all (None).
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    max_fpr : float, optional
        Take the area only up to this false-positive rate, above 0 and at most 1. It is standardised as in McClish
        (1989), so that chance scores 0.5. It is not available for three or more classes.
    multi_class : {"raise", "ovr", "ovo"}, default "raise"
        Needed for three or more classes. "ovr" sets each class against the rest, with any average but "samples".
        "ovo" sets it against each other class, with "macro" or "weighted" and without `sample_weight`.
    labels : array-like, optional
        For three or more classes, those of the columns of `y_score`, sorted. Needed if `y_true` lacks one.

    Returns
    -------
    float or ndarray
        The area, from 0 to 1. With a matrix and `average=None`, an array with one for each column. If only one
        class occurs, the area is NaN, with a warning.

    Examples
    --------
    >>> roc_auc_score([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
    0.75
    """
    if type(average) is not str or average not in AVERAGES:
        check_choice("average", average, AVERAGES)
    if type(multi_class) is not str or multi_class not in STRATEGIES:
        check_choice("multi_class", multi_class, STRATEGIES)
    if sample_weight is None and max_fpr is None and (positive := plain_positives(y_true, y_score)) is not None:
        return _auc_of_few(positive, y_score)  # type: ignore[arg-type]

    if max_fpr is not None and not (isinstance(max_fpr, Real) and 0 < max_fpr <= 1):
        raise option_error("max_fpr", max_fpr, "None, or above 0 and at most 1")
    limit = None if max_fpr is None or max_fpr == 1 else float(max_fpr)
    target = target_of(y_true, "y_true")
    scores, weight = scores_of(y_score, len(target), "y_score"), weights_of(sample_weight, len(target), column=True)
    if is_matrix(target):
        if not is_conventional(values := indicator_values(target, "y_true")):
            raise InputError(f"As a matrix, y_true may hold only 0 and 1, not {listing(values)}.")
        return _average(lambda rows: _aucs(rows, limit), target == 1, scores, weight, average)
    classes = classes_of(target, "y_true")
    if len(classes.values) <= 2 and (scores.ndim == 1 or scores.shape[1] == 2):
        return _aucs(ScoredRows(classes.codes, vector_of(scores, len(scores), "y_score"), weight), limit).item()

    if limit is not None:
        raise InputError("A partial AUC is not available for three or more classes. Leave max_fpr as None.")
    if multi_class == "raise":
        raise InputError("multi_class must be in ('ovo', 'ovr') for three or more classes.")
    columns = _probability_columns(classes, scores, labels)
    if average == "samples" or (multi_class == "ovo" and average == "micro"):
        raise InputError(f"average={average!r} is not available with multi_class={multi_class!r}. Use 'macro'.")
    if multi_class == "ovr":
        return _average(_aucs, _one_hot(classes, columns, scores.shape[1]), scores, weight, average)
    if average is None:
        raise NotImplementedError("average=None is not implemented for multi_class='ovo'.")
    if weight is not None:
        raise InputError("sample_weight is not supported with multi_class='ovo'.")
    return _one_against_one(classes.codes, scores, columns, weighted=average == "weighted")


def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average | None = "macro",
    pos_label: ClassLabel = 1,
    sample_weight: ArrayLike | None = None,
) -> float | np.ndarray:
    """Average precision: the mean, over the positives, of the precision with the threshold at each one's score.

    This is the area under the precision-recall curve, taken in steps and not interpolated.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, labels)
        Each row's actual class, or a matrix of 0 and 1 with a column for each label.
    y_score : array-like of shape (rows,) or (rows, columns)
        For two classes, a vector that is higher where `pos_label` is likelier. Otherwise a column for each class in
        sorted order, or for each label.
    average : {"macro", "micro", "weighted", "samples", None}, default "macro"
        How the columns of a matrix are combined: by their mean ("macro"), by ranking all cells together ("micro"),
        by their mean weighted by their positives ("weighted"), by ranking the labels within each row and taking
        the rows' mean ("samples"), or not at all (None).
    pos_label : int, float, bool or str, default 1
        The positive one of two classes. With more classes or several labels, leave it as 1.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.

    Returns
    -------
    float or ndarray
        A value from 0 to 1. With a matrix and `average=None`, an array with one for each column. Without positives
        it is 0, with a warning.

    Examples
    --------
    >>> round(average_precision_score([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]), 3)
    0.833
    """
    check_choice("average", average, AVERAGES)
    check_pos_label(pos_label)
    if pos_label is None:
        raise option_error("pos_label", pos_label, "one of the labels")
    if sample_weight is None and pos_label == 1 and (positive := plain_positives(y_true, y_score)) is not None:
        return _precision_of_few(positive, y_score)  # type: ignore[arg-type]

    target = target_of(y_true, "y_true")
    scores, weight = scores_of(y_score, len(target), "y_score"), weights_of(sample_weight, len(target), column=True)
    if is_matrix(target):
        indicator_values(target, "y_true")
        truth = target == 1
    else:
        classes = classes_of(target, "y_true")
        if len(classes.values) <= 2:
            check_positive(pos_label, classes.values)
            rows = ScoredRows(rows_of(classes, pos_label), vector_of(scores, len(scores), "y_score"), weight)
            return _precisions(rows).item()
        truth = _one_hot(classes, np.arange(len(classes.values)), len(classes.values))
    if pos_label != 1:
        raise InputError("pos_label applies only to two classes. For several classes or labels, leave it as 1.")
    return _average(_precisions, truth, scores, weight, average)


def _one_hot(classes: Categorical, columns: np.ndarray, width: int) -> np.ndarray:
    truth = np.zeros((len(classes.codes), width), bool)
    truth[np.arange(len(truth)), recode(classes.codes, columns, width)] = True
    return truth


def _auc_of_few(positive: np.ndarray, scores: np.ndarray) -> float:
    curve, last, wins = rank_few(positive, scores)
    pairs = curve.item(1, last) * curve.item(2, last)  # positives times negatives
    return wins / (2 * pairs) if pairs else math.nan


def _precision_of_few(positive: np.ndarray, scores: np.ndarray) -> float:
    curve, last, _ = rank_few(positive, scores)
    total, positives = np.empty(1), curve.item(1, last)
    sum_precisions(points_of(curve, last), np.zeros(1, np.int64), np.array([last]), total, _NO_MOMENTS)
    return total.item() / positives if positives else math.nan


def _blocks(rows: ScoredRows, resolution: Resolution) -> Blocks:
    """Rank the rows, and sum their ROC curve into blocks that are cut where `resolution` asks."""
    rows = rows._replace(scores=in_working_type(rows.scores))
    positives = int(np.count_nonzero(rows.positive))
    class_rows = (len(rows.positive) - positives, positives)
    order = order_of(rows.scores.dtype)
    summary = Summary(rows.groups, order, resolution, common=common_label(resolution, class_rows, rows.groups))
    return Blocks.join(rank(rows, summary.merging(class_rows)).ranking.sweep(summary))


def _aucs(rows: ScoredRows, limit: float | None = None) -> np.ndarray:
    """Each group's AUC or, with a `limit` on the false-positive rate, its standardised partial AUC."""
    with np.errstate(all="ignore"):
        if limit is not None:
            values = areas.PartialAuc(limit)(_blocks(rows, Resolution(limits=frozenset([limit]))))
        elif rows.are_few:
            values = np.array([_auc_of_few(rows.positive, in_working_type(rows.scores))])
        else:
            values = areas.auc(_blocks(rows, Resolution()))
    if np.count_nonzero(np.isnan(values)):
        warn_undefined("Only one class is present in y_true, or weighs anything. The ROC AUC is then NaN.")
    return values


def _precisions(rows: ScoredRows) -> np.ndarray:
    """Each group's average precision."""
    if rows.are_few:
        values = np.array([_precision_of_few(rows.positive, in_working_type(rows.scores))])
    else:
        with np.errstate(all="ignore"):
            values = areas.average_precision(_blocks(rows, Resolution(sums=frozenset(["precisions"]))))
    if np.count_nonzero(undefined := np.isnan(values)):
        warn("No positive class found in y_true. Average precision is then 0.")
        values[undefined] = 0
    return values


def _average(
    areas: Areas, truth: np.ndarray, scores: np.ndarray, weight: np.ndarray | None, average: Average | None
) -> float | np.ndarray:
    """The average of the areas of a bool matrix `truth` and a matrix of scores.

    "samples" ranks within each row, "micro" ranks all cells together, and the others rank within each column.
    """
    if truth.shape != scores.shape:
        raise InputError(
            f"y_score needs a column for each class or label: the shape {truth.shape}, not {scores.shape}."
        )
    scores = in_working_type(scores)
    span_of(scores, "y_score")  # refuse NaN before the matrix is flattened, so that the error names the right row
    rows, columns = truth.shape
    cells = ScoredRows(frozen(truth).ravel().view(np.uint8), scores.ravel())
    shares = None
    if average == "samples":
        values = areas(cells._replace(group=np.arange(rows, dtype=np.int32).repeat(columns), groups=rows))
        shares = weight
    else:
        cells = cells._replace(weight=None if weight is None else weight.repeat(columns))
        if average == "micro":
            return areas(cells).item()
        if average == "weighted":
            shares = np.einsum("i,ij->j", np.ones(rows) if weight is None else weight, truth)
            if not shares.any():
                return 0.0
        values = areas(cells._replace(group=np.tile(np.arange(columns, dtype=np.int32), rows), groups=columns))
    if average is None:
        return values
    if shares is None:
        return float(values.mean())
    return float((np.where(shares > 0, values, 0) * shares).sum() / shares.sum())


def _probability_columns(classes: Categorical, scores: np.ndarray, labels: ArrayLike | None) -> np.ndarray:
    """Check a matrix of probabilities, and return the column of each class that occurs."""
    if scores.ndim == 1:
        raise InputError("For three or more classes, y_score needs a column of probabilities for each.")
    low, high = span_of(np.einsum("ij->i", scores, dtype=np.float64, casting="same_kind"), "y_score")
    if max(1 - low, high - 1) > SUM_TOLERANCE:
        raise InputError("For three or more classes, y_score must hold probabilities: each row must sum to 1.")
    known = classes.values if labels is None else labels_of(labels)
    if not np.array_equal(np.unique(known), known):
        raise InputError("labels must be unique and in sorted order, as the columns of y_score are.")
    return columns_of(classes.values, known, scores.shape[1], "y_score")


def _one_against_one(codes: np.ndarray, scores: np.ndarray, columns: np.ndarray, *, weighted: bool) -> np.float64:
    """Hand and Till (2001): the mean AUC of each class against each other one, by its own column."""
    size = len(columns)
    if size == 1:
        warn("Only one class is present in y_true, so there is no pair of classes. The ROC AUC is NaN.", RuntimeWarning)
        return np.float64(np.nan)
    areas = np.zeros((size, size))
    for code, column in enumerate(columns):
        # One group for each rival class. It holds the rival's rows, and a copy of this class's rows as positives.
        members, rest = (codes == code).nonzero()[0], (codes != code).nonzero()[0]
        rivals = codes[rest].astype(np.int32)
        group = np.concatenate([rivals - (rivals > code), np.arange(size - 1, dtype=np.int32).repeat(len(members))])
        positive = frozen(np.arange(len(group)) >= len(rest)).view(np.uint8)
        ranked = np.concatenate([scores[rest, column], np.tile(scores[members, column], size - 1)])
        areas[code, np.arange(size) != code] = _aucs(ScoredRows(positive, ranked, None, group, size - 1))
    rows = np.bincount(codes) if weighted else np.ones(size)
    shares = (rows[:, None] + rows) * (1 - np.eye(size))
    return (areas * shares).sum() / shares.sum()
