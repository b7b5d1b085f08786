"""Metrics of each class against the rest, and their averages."""

import math
from collections.abc import Callable, Collection
from numbers import Real
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from fastroc.errors import InputError, quoted
from fastroc.metrics.arrays import array_of
from fastroc.metrics.checks import (
    ClassLabel,
    check_choice,
    check_flag,
    check_pos_label,
    option_error,
    warn,
    warn_undefined,
)
from fastroc.metrics.counting import Confusion, Indicators, count
from fastroc.metrics.labels import check_positive, is_text, labels_of, places_of
from fastroc.stats import formulas
from fastroc.stats.tables import Counts

Average = Literal["binary", "micro", "macro", "weighted", "samples"]
ZeroDivision = Literal["warn"] | float

AVERAGES = (*get_args(Average), None)


class Rate(NamedTuple):
    """A formula of `tp, fp, fn, tn`, with the words of the warning that is given when it divides by zero."""

    name: str
    formula: Callable[..., np.ndarray]
    lacking: str | None  # what its denominator counts, or None if it never warns


PRECISION = Rate("precision", formulas.precision, "predicted positives")
RECALL = Rate("recall", formulas.sensitivity, "actual positives")
SPECIFICITY = Rate("specificity", formulas.specificity, "actual negatives")
NPV = Rate("negative predictive value", formulas.npv, "predicted negatives")


def f_rate(beta: float) -> Rate:
    """F-beta, with its limits: precision at 0, and recall at infinity."""
    if not (isinstance(beta, (float, int, Real)) and beta >= 0):
        raise option_error("beta", beta, "a number from 0 to infinity")
    if beta == 0:
        return Rate("f-score", PRECISION.formula, None)
    if beta == math.inf:
        return Rate("f-score", RECALL.formula, None)
    return Rate("f-score", formulas.FBeta(float(beta)), "actual or predicted positives")


F1 = f_rate(1.0)


class ClassCounts(NamedTuple):
    """`tp`, `fp`, `fn` and `tn`, with the way to average a rate over them.

    There is an entry for each class. With `average="samples"` there is one for each row, and with "micro" only one.
    """

    counts: Counts
    average: Average | None
    row_weight: np.ndarray | None = None

    @property
    def support(self) -> np.ndarray:
        return self.counts.tp + self.counts.fn

    def pooled(self) -> "ClassCounts":
        """The counts of all classes added up, for a micro average."""
        return ClassCounts(Counts(*np.array(self.counts).sum(axis=1, keepdims=True)), "micro")

    def values(self, rate: Rate, zero_division: ZeroDivision, warns: bool = True) -> np.ndarray:
        """The rate of each class or row, with `zero_division` where it has none."""
        with np.errstate(all="ignore"):
            values = rate.formula(*self.counts)
        undefined = np.isnan(values)
        if np.count_nonzero(undefined):
            values[undefined] = 0 if zero_division == "warn" else zero_division
            if zero_division == "warn" and warns and rate.lacking:
                where = "" if len(values) == 1 else f" in some {'samples' if self.average == 'samples' else 'labels'}"
                warn_undefined(
                    f"{rate.name.capitalize()} is ill-defined{where}, for lack of {rate.lacking}, and is taken as 0. "
                    "Choose a value with `zero_division`."
                )
        return values

    def mean(self, values: np.ndarray) -> float:
        """The average of a rate's values. It leaves out NaN, and is a plain mean if what is left weighs nothing."""
        if len(values) == 1:
            return values.item()
        defined = ~np.isnan(values)
        weight = self.support if self.average == "weighted" else self.row_weight
        values = values[defined]
        if weight is not None and (total := weight[defined].sum()):
            return float((values * weight[defined]).sum() / total)
        return float(values.sum() / len(values)) if len(values) else math.nan


def check_zero_division(value: object) -> None:
    if isinstance(value, str):
        valid = value == "warn"
    else:
        valid = isinstance(value, Real) and (value in (0, 1) or value != value)
    if not valid:
        raise option_error("zero_division", value, "'warn', 0, 1 or NaN")


def counts_of(counted: Confusion | Indicators, labels: np.ndarray | None, *, by_row: bool = False) -> Counts:
    """The four counts of each of `labels`, or of all classes, in the type that scikit-learn gives them."""
    if isinstance(counted, Indicators):
        return counted.counts(labels, by_row=by_row)
    if by_row:
        raise InputError("Samplewise metrics need multilabel targets: matrices with a column for each label.")
    counts = np.concatenate(counted.tables().counts)
    # scikit-learn returns integers for unweighted rows, except that it returns floats if no row is correct.
    if counted.weight.dtype.kind == "i" and np.count_nonzero(counts[0]):
        counts = counts.astype(np.int64)
    if labels is not None:
        classes = counted.classes
        if len(labels) and is_text(labels) != is_text(classes):
            labels, classes = labels.astype(str), classes.astype(str)
        places = places_of(labels, classes)
        counts = counts.take(places, axis=1)
        if -1 in places.tolist():  # for a class that never occurs, every row is a true negative
            counts[:, places < 0] = [[0], [0], [0], [counted.weight.sum()]]
    return Counts(counts[0], counts[1], counts[2], counts[3])


def _class_counts(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    labels: ArrayLike | None,
    pos_label: ClassLabel | None,
    average: Average | None,
    sample_weight: ArrayLike | None,
) -> ClassCounts:
    """Check the arguments that all rates share, and count what `average` needs."""
    check_choice("average", average, AVERAGES)
    check_pos_label(pos_label)
    labels = None if labels is None else labels_of(labels)
    counted = count(y_true, y_pred, sample_weight)
    if average == "binary":
        if isinstance(counted, Indicators) or len(counted.classes) > 2:
            kind = "multilabel-indicator" if isinstance(counted, Indicators) else "multiclass"
            raise InputError(f"Target is {kind} but average='binary'. Choose 'micro', 'macro', 'weighted' or None.")
        if pos_label is None:
            raise option_error("With average='binary', pos_label", pos_label, "one of the labels")
        check_positive(pos_label, counted.classes)
        labels = np.array([pos_label])
    elif pos_label not in (None, 1):
        warn(f"Note that pos_label={quoted(pos_label)} counts only with average='binary'. Use labels=[pos_label].")
    if average == "samples":
        return ClassCounts(counts_of(counted, labels, by_row=True), average, counted.weight)
    class_counts = ClassCounts(counts_of(counted, labels), average)
    return class_counts.pooled() if average == "micro" else class_counts


def _score(
    rate: Rate,
    zero_division: ZeroDivision,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    labels: ArrayLike | None,
    pos_label: ClassLabel | None,
    average: Average | None,
    sample_weight: ArrayLike | None,
) -> float | np.ndarray:
    check_zero_division(zero_division)
    class_counts = _class_counts(y_true, y_pred, labels, pos_label, average, sample_weight)
    values = class_counts.values(rate, zero_division)
    return values if average is None else class_counts.mean(values)


def multilabel_confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    samplewise: bool = False,
) -> np.ndarray:
    """A two-by-two confusion table for each class against the rest, or for each label.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, labels)
        Each row's actual class, or a matrix of 0 and 1 with a column for each label.
    y_pred : array-like of the same shape
        The predicted classes or labels.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    labels : array-like, optional
        The classes (or a matrix's column numbers) to score, in order. By default all that occur, sorted.
    samplewise : bool, default False
        If True, give a table for each row of a multilabel matrix, counted over its labels.

    Returns
    -------
    ndarray of shape (tables, 2, 2)
        `[[tn, fp], [fn, tp]]` for each class, label or row.

    Examples
    --------
    >>> multilabel_confusion_matrix(["a", "b", "c", "c"], ["a", "c", "c", "c"], labels=["c"]).tolist()
    [[[1, 1], [0, 2]]]
    """
    check_flag("samplewise", samplewise)
    weight = None if sample_weight is None else array_of(sample_weight, "sample_weight")
    counted = count(y_true, y_pred, weight)
    tp, fp, fn, tn = counts_of(counted, None if labels is None else labels_of(labels), by_row=samplewise)
    matrices = np.stack([tn, fp, fn, tp], axis=1).reshape(-1, 2, 2)
    return matrices.astype(np.int64) if samplewise and weight is not None and weight.dtype.kind in "biu" else matrices


def precision_recall_fscore_support(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float = 1.0,
    labels: ArrayLike | None = None,
    pos_label: ClassLabel | None = 1,
    average: Average | None = None,
    warn_for: Collection[str] = ("precision", "recall", "f-score"),
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> tuple[float, float, float, None] | tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Precision, recall, the F-score and support, from one count of the rows.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, labels)
        Each row's actual class, or a matrix of 0 and 1 with a column for each label.
    y_pred : array-like of the same shape
        The predicted classes or labels.
    beta : float, default 1.0
        How many times more recall matters than precision in the F-score.
    labels : array-like, optional
        The classes (or a matrix's column numbers) to score, in order. By default all that occur, sorted.
    pos_label : int, float, bool or str, default 1
        The positive class. It counts only with `average="binary"`.
    average : {"binary", "micro", "macro", "weighted", "samples", None}, default None
        How the classes' rates become one number:

        - None: they do not, and each class has its own;
        - "binary": the rate of `pos_label`, where there are two classes;
        - "micro": the rate of all classes' counts added up;
        - "macro": the mean over the classes;
        - "weighted": the mean over the classes, weighted by their support;
        - "samples": the mean over the rows of a multilabel matrix.
    warn_for : list, tuple or set, default ("precision", "recall", "f-score")
        The rates that warn when they divide by zero.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    zero_division : {"warn", 0, 1, nan}, default "warn"
        The value of a rate that divides by zero. "warn" gives 0 and a warning. Averages leave NaN out.

    Returns
    -------
    precision, recall, fscore : float or ndarray
        With `average=None`, arrays with a value for each class. Otherwise their averages.
    support : ndarray or None
        With `average=None`, each class's rows in `y_true`, or their weight. Otherwise None.

    Examples
    --------
    >>> precision, recall, fscore, support = precision_recall_fscore_support([0, 0, 1], [0, 1, 1])
    >>> precision.tolist(), recall.tolist(), support.tolist()
    ([1.0, 0.5], [0.5, 1.0], [2, 1])
    """
    check_zero_division(zero_division)
    if not isinstance(warn_for, (list, tuple, set)):
        raise option_error("warn_for", warn_for, "a list, a tuple or a set")
    rates = PRECISION, RECALL, f_rate(beta)
    class_counts = _class_counts(y_true, y_pred, labels, pos_label, average, sample_weight)
    precision, recall, fscore = (class_counts.values(rate, zero_division, rate.name in warn_for) for rate in rates)
    if average is None:
        return precision, recall, fscore, class_counts.support
    return class_counts.mean(precision), class_counts.mean(recall), class_counts.mean(fscore), None


def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: ClassLabel | None = 1,
    average: Average | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | np.ndarray:
    """Precision, `tp / (tp + fp)`: the share of the predicted positives that are positive.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, labels)
        Each row's actual class, or a matrix of 0 and 1 with a column for each label.
    y_pred : array-like of the same shape
        The predicted classes or labels.
    labels : array-like, optional
        The classes (or a matrix's column numbers) to score, in order. By default all that occur, sorted.
    pos_label : int, float, bool or str, default 1
        The positive class. It counts only with `average="binary"`.
    average : {"binary", "micro", "macro", "weighted", "samples", None}, default "binary"
        Score `pos_label`, the pooled counts, the classes' mean, their mean by support, the rows' mean, or each class.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    zero_division : {"warn", 0, 1, nan}, default "warn"
        The value of a rate that divides by zero. "warn" gives 0 and a warning. Averages leave NaN out.

    Returns
    -------
    float or ndarray
        A value from 0 to 1. With `average=None`, an array with one for each class.

    Examples
    --------
    >>> precision_score([0, 0, 1], [0, 1, 1])
    0.5
    """
    return _score(PRECISION, zero_division, y_true, y_pred, labels, pos_label, average, sample_weight)


def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: ClassLabel | None = 1,
    average: Average | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | np.ndarray:
    """Recall or sensitivity, `tp / (tp + fn)`: the share of the positives that are predicted positive.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, labels)
        Each row's actual class, or a matrix of 0 and 1 with a column for each label.
    y_pred : array-like of the same shape
        The predicted classes or labels.
    labels : array-like, optional
        The classes (or a matrix's column numbers) to score, in order. By default all that occur, sorted.
    pos_label : int, float, bool or str, default 1
        The positive class. It counts only with `average="binary"`.
    average : {"binary", "micro", "macro", "weighted", "samples", None}, default "binary"
        Score `pos_label`, the pooled counts, the classes' mean, their mean by support, the rows' mean, or each class.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    zero_division : {"warn", 0, 1, nan}, default "warn"
        The value of a rate that divides by zero. "warn" gives 0 and a warning. Averages leave NaN out.

    Returns
    -------
    float or ndarray
        A value from 0 to 1. With `average=None`, an array with one for each class.

    Examples
    --------
    >>> recall_score(["a", "a", "b", "c"], ["a", "b", "b", "b"], average=None).tolist()
    [0.5, 1.0, 0.0]
    """
    return _score(RECALL, zero_division, y_true, y_pred, labels, pos_label, average, sample_weight)


def specificity_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: ClassLabel | None = 1,
    average: Average | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | np.ndarray:
    """Specificity, `tn / (tn + fp)`: the share of the negatives that are predicted negative.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, labels)
        Each row's actual class, or a matrix of 0 and 1 with a column for each label.
    y_pred : array-like of the same shape
        The predicted classes or labels.
    labels : array-like, optional
        The classes (or a matrix's column numbers) to score, in order. By default all that occur, sorted.
    pos_label : int, float, bool or str, default 1
        The positive class. It counts only with `average="binary"`.
    average : {"binary", "micro", "macro", "weighted", "samples", None}, default "binary"
        Score `pos_label`, the pooled counts, the classes' mean, their mean by support, the rows' mean, or each class.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    zero_division : {"warn", 0, 1, nan}, default "warn"
        The value of a rate that divides by zero. "warn" gives 0 and a warning. Averages leave NaN out.

    Returns
    -------
    float or ndarray
        A value from 0 to 1. With `average=None`, an array with one for each class.

    Examples
    --------
    >>> specificity_score([0, 0, 1], [0, 1, 1])
    0.5
    """
    return _score(SPECIFICITY, zero_division, y_true, y_pred, labels, pos_label, average, sample_weight)


def npv_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: ClassLabel | None = 1,
    average: Average | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | np.ndarray:
    """The negative predictive value, `tn / (tn + fn)`: the share of the predicted negatives that are negative.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, labels)
        Each row's actual class, or a matrix of 0 and 1 with a column for each label.
    y_pred : array-like of the same shape
        The predicted classes or labels.
    labels : array-like, optional
        The classes (or a matrix's column numbers) to score, in order. By default all that occur, sorted.
    pos_label : int, float, bool or str, default 1
        The positive class. It counts only with `average="binary"`.
    average : {"binary", "micro", "macro", "weighted", "samples", None}, default "binary"
        Score `pos_label`, the pooled counts, the classes' mean, their mean by support, the rows' mean, or each class.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    zero_division : {"warn", 0, 1, nan}, default "warn"
        The value of a rate that divides by zero. "warn" gives 0 and a warning. Averages leave NaN out.

    Returns
    -------
    float or ndarray
        A value from 0 to 1. With `average=None`, an array with one for each class.

    Examples
    --------
    >>> npv_score([0, 1, 1], [0, 0, 1])
    0.5
    """
    return _score(NPV, zero_division, y_true, y_pred, labels, pos_label, average, sample_weight)


def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: ClassLabel | None = 1,
    average: Average | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | np.ndarray:
    """F1, `2 tp / (2 tp + fp + fn)`: the harmonic mean of precision and recall.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, labels)
        Each row's actual class, or a matrix of 0 and 1 with a column for each label.
    y_pred : array-like of the same shape
        The predicted classes or labels.
    labels : array-like, optional
        The classes (or a matrix's column numbers) to score, in order. By default all that occur, sorted.
    pos_label : int, float, bool or str, default 1
        The positive class. It counts only with `average="binary"`.
    average : {"binary", "micro", "macro", "weighted", "samples", None}, default "binary"
        Score `pos_label`, the pooled counts, the classes' mean, their mean by support, the rows' mean, or each class.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    zero_division : {"warn", 0, 1, nan}, default "warn"
        The value of a rate that divides by zero. "warn" gives 0 and a warning. Averages leave NaN out.

    Returns
    -------
    float or ndarray
        A value from 0 to 1. With `average=None`, an array with one for each class.

    Examples
    --------
    >>> f1_score(["ham", "spam", "spam"], ["spam", "spam", "spam"], pos_label="spam")
    0.8
    """
    return _score(F1, zero_division, y_true, y_pred, labels, pos_label, average, sample_weight)


def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float,
    labels: ArrayLike | None = None,
    pos_label: ClassLabel | None = 1,
    average: Average | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | np.ndarray:
    """F-beta: a weighted harmonic mean of precision and recall.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, labels)
        Each row's actual class, or a matrix of 0 and 1 with a column for each label.
    y_pred : array-like of the same shape
        The predicted classes or labels.
    beta : float
        How many times more recall matters than precision. 0 gives precision, 1 gives F1, and infinity gives recall.
    labels : array-like, optional
        The classes (or a matrix's column numbers) to score, in order. By default all that occur, sorted.
    pos_label : int, float, bool or str, default 1
        The positive class. It counts only with `average="binary"`.
    average : {"binary", "micro", "macro", "weighted", "samples", None}, default "binary"
        Score `pos_label`, the pooled counts, the classes' mean, their mean by support, the rows' mean, or each class.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    zero_division : {"warn", 0, 1, nan}, default "warn"
        The value of a rate that divides by zero. "warn" gives 0 and a warning. Averages leave NaN out.

    Returns
    -------
    float or ndarray
        A value from 0 to 1. With `average=None`, an array with one for each class.

    Examples
    --------
    >>> round(fbeta_score([0, 0, 1], [0, 1, 1], beta=2), 3)
    0.833
    """
    return _score(f_rate(beta), zero_division, y_true, y_pred, labels, pos_label, average, sample_weight)
