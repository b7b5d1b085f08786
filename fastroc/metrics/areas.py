"""The areas under the ROC curve and the precision-recall curve, for two classes, several, or several labels."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastroc.errors import InputError, listing
from fastroc.inputs.categorical import Categorical, recode
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import order_of
from fastroc.kernels.moments import sum_precisions
from fastroc.metrics.arrays import numbers_of, scores_of, span_of, vector_of, weights_of, working
from fastroc.metrics.checks import check_choice, check_pos_label, refusal, warn, warn_undefined
from fastroc.metrics.labels import (
    check_positive,
    classes_of,
    columns_of,
    indicator_values,
    is_conventional,
    is_matrix,
    listed,
    rows_of,
    target_of,
)
from fastroc.metrics.ranked import Rows, plain_positives, points_of, rank, rank_few
from fastroc.stats import areas
from fastroc.stats.blocks import Blocks, Resolution
from fastroc.stats.sweeps import Summary, common_label

AVERAGES = ("macro", "micro", "weighted", "samples", None)
STRATEGIES = ("raise", "ovr", "ovo")
SUM_TOLERANCE = 1e-5 + 1e-8  # by which a row of probabilities may miss 1

Areas = Callable[[Rows], np.ndarray]  # one for each group

_NO_MOMENTS = np.empty((2, 3, 0))


def auc(x: ArrayLike, y: ArrayLike) -> float:
    """The area under any curve, by the trapezoidal rule. `x` must rise throughout, or fall throughout."""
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
    average: str | None = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: ArrayLike | None = None,
) -> Any:
    """The area under the ROC curve. Of two classes, the greater is the positive one.

    With `max_fpr` it is the area up to that false-positive rate, standardised as in McClish (1989). Three or more
    classes need a column of probabilities for each of `labels`, and `multi_class`: `"ovr"` sets each class against
    the rest, and `"ovo"` each pair against each other. `average` combines the classes, or the columns of a
    multilabel target. With only one class, the area is NaN, with a warning.
    """
    if type(average) is not str or average not in AVERAGES:
        check_choice("average", average, AVERAGES)
    if type(multi_class) is not str or multi_class not in STRATEGIES:
        check_choice("multi_class", multi_class, STRATEGIES)
    if sample_weight is None and max_fpr is None and (positive := plain_positives(y_true, y_score)) is not None:
        return _auc_of_few(positive, y_score)  # type: ignore[arg-type]

    if max_fpr is not None and not (isinstance(max_fpr, Real) and 0 < max_fpr <= 1):
        raise refusal("max_fpr", max_fpr, "None, or above 0 and at most 1")
    limit = None if max_fpr is None or max_fpr == 1 else float(max_fpr)
    target = target_of(y_true, "y_true")
    scores, weight = scores_of(y_score, len(target), "y_score"), weights_of(sample_weight, len(target), column=True)
    if is_matrix(target):
        if not is_conventional(values := indicator_values(target, "y_true")):
            raise InputError(f"As a matrix, y_true may hold only 0 and 1, not {listing(values)}.")
        return _average(lambda rows: _aucs(rows, limit), target == 1, scores, weight, average)
    classes = classes_of(target, "y_true")
    if len(classes.values) <= 2 and (scores.ndim == 1 or scores.shape[1] == 2):
        return _aucs(Rows(classes.codes, vector_of(scores, len(scores), "y_score"), weight), limit).item()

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
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> Any:
    """The positives' mean precision: the step sum under the precision-recall curve.

    Three or more classes, or a multilabel target, need a column of scores for each, which `average` combines.
    Without positives it is 0, with a warning.
    """
    check_choice("average", average, AVERAGES)
    check_pos_label(pos_label)
    if pos_label is None:
        raise refusal("pos_label", pos_label, "one of the labels")
    if sample_weight is None and pos_label == 1 and (positive := plain_positives(y_true, y_score)) is not None:
        return _precision_of_few(positive, y_score)  # type: ignore[arg-type]

    target = target_of(y_true, "y_true")
    scores, weight = scores_of(y_score, len(target), "y_score"), weights_of(sample_weight, len(target), column=True)
    if is_matrix(target):
        indicator_values(target, "y_true")
        truth = target == 1
    elif len((classes := classes_of(target, "y_true")).values) > 2:
        truth = _one_hot(classes, np.arange(len(classes.values)), len(classes.values))
    else:
        check_positive(pos_label, classes.values)
        return _precisions(Rows(rows_of(classes, pos_label), vector_of(scores, len(scores), "y_score"), weight)).item()
    if pos_label != 1:
        raise InputError("pos_label applies only to two classes. For several classes or labels, leave it as 1.")
    return _average(_precisions, truth, scores, weight, average)


def _one_hot(classes: Categorical, columns: np.ndarray, width: int) -> np.ndarray:
    truth = np.zeros((len(classes.codes), width), bool)
    truth[np.arange(len(truth)), recode(classes.codes, columns, width)] = True
    return truth


def _auc_of_few(positive: np.ndarray, scores: np.ndarray) -> float:
    out, last, wins = rank_few(positive, scores)
    pairs = out.item(1, last) * out.item(2, last)
    return wins / (2 * pairs) if pairs else math.nan


def _precision_of_few(positive: np.ndarray, scores: np.ndarray) -> float:
    out, last, _ = rank_few(positive, scores)
    total, positives = np.empty(1), out.item(1, last)
    sum_precisions(points_of(out, last), np.zeros(1, np.int64), np.array([last]), total, _NO_MOMENTS)
    return total.item() / positives if positives else math.nan


def _blocks(rows: Rows, resolution: Resolution) -> Blocks:
    rows, positives = rows._replace(scores=working(rows.scores)), int(np.count_nonzero(rows.positive))
    sides, order = (len(rows.positive) - positives, positives), order_of(rows.scores.dtype)
    summary = Summary(rows.groups, order, resolution, common=common_label(resolution, sides, rows.groups))
    return Blocks.join(rank(rows, summary.merging(sides))[0].sweep(summary))


def _aucs(rows: Rows, limit: float | None = None) -> np.ndarray:
    with np.errstate(all="ignore"):
        if limit is not None:
            values = areas.PartialAuc(limit)(_blocks(rows, Resolution(limits=frozenset([limit]))))
        elif rows.are_few:
            values = np.array([_auc_of_few(rows.positive, working(rows.scores))])
        else:
            values = areas.auc(_blocks(rows, Resolution()))
    if np.count_nonzero(np.isnan(values)):
        warn_undefined("Only one class is present in y_true, or weighs anything. The ROC AUC is then NaN.")
    return values


def _precisions(rows: Rows) -> np.ndarray:
    if rows.are_few:
        values = np.array([_precision_of_few(rows.positive, working(rows.scores))])
    else:
        with np.errstate(all="ignore"):
            values = areas.average_precision(_blocks(rows, Resolution(sums=frozenset(["precisions"]))))
    if np.count_nonzero(undefined := np.isnan(values)):
        warn("No positive class found in y_true. Average precision is then 0.")
        values[undefined] = 0
    return values


def _average(
    areas: Areas, truth: np.ndarray, scores: np.ndarray, weight: np.ndarray | None, average: str | None
) -> Any:
    """An area for each column of `truth`, for each row, or for all cells as one ranking, and then their mean."""
    if truth.shape != scores.shape:
        raise InputError(
            f"y_score needs a column for each class or label: the shape {truth.shape}, not {scores.shape}."
        )
    span_of(scores := working(scores), "y_score")  # while a NaN's row can still be named
    rows, columns = truth.shape
    cells = Rows(frozen(truth).ravel().view(np.uint8), scores.ravel())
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
    return float(values.mean() if shares is None else (np.where(shares > 0, values, 0) * shares).sum() / shares.sum())


def _probability_columns(classes: Categorical, scores: np.ndarray, labels: Any) -> np.ndarray:
    """Check a matrix of probabilities, and return the column of each class that occurs."""
    if scores.ndim == 1:
        raise InputError("For three or more classes, y_score needs a column of probabilities for each.")
    low, high = span_of(np.einsum("ij->i", scores, dtype=np.float64, casting="same_kind"), "y_score")
    if max(1 - low, high - 1) > SUM_TOLERANCE:
        raise InputError("For three or more classes, y_score must hold probabilities: each row must sum to 1.")
    known = classes.values if labels is None else listed(labels)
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
        own, rest = (codes == code).nonzero()[0], (codes != code).nonzero()[0]
        rivals = codes[rest].astype(np.int32)
        group = np.concatenate([rivals - (rivals > code), np.arange(size - 1, dtype=np.int32).repeat(len(own))])
        positive = frozen(np.arange(len(group)) >= len(rest)).view(np.uint8)
        ranked = np.concatenate([scores[rest, column], np.tile(scores[own, column], size - 1)])
        areas[code, np.arange(size) != code] = _aucs(Rows(positive, ranked, None, group, size - 1))
    rows = np.bincount(codes) if weighted else np.ones(size)
    shares = (rows[:, None] + rows) * (1 - np.eye(size))
    return (areas * shares).sum() / shares.sum()
