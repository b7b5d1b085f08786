"""Metrics of the whole confusion table."""

import math
from numbers import Real
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fastroc.estimators.catalog import Metric, lookup
from fastroc.estimators.table import OfTable
from fastroc.inputs.numbers import EXACT
from fastroc.metrics.arrays import array_of, rescaled
from fastroc.metrics.checks import check_choice, check_flag, option_error, warn, warn_undefined
from fastroc.metrics.counting import Confusion, Indicators, count, count_classes
from fastroc.metrics.labels import labels_of
from fastroc.stats import formulas
from fastroc.stats.averages import defined

_AXES = {"true": 1, "pred": 0, "all": None}
_KAPPAS = {None: lookup("kappa"), "linear": lookup("kappa_linear"), "quadratic": lookup("kappa_quadratic")}


def accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, normalize: bool = True, sample_weight: ArrayLike | None = None
) -> float:
    """The share of rows that are predicted correctly. A multilabel row is correct only if all its labels are.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, labels)
        Each row's actual class, or a matrix of 0 and 1 with a column for each label.
    y_pred : array-like of the same shape
        The predicted classes or labels.
    normalize : bool, default True
        If False, return the number of correct rows, or their weight, in place of their share.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.

    Returns
    -------
    float
        The share of correct rows, or their number.

    Examples
    --------
    >>> accuracy_score(["ham", "ham", "spam", "spam"], ["ham", "spam", "spam", "spam"])
    0.75
    """
    check_flag("normalize", normalize)
    counted = count(y_true, y_pred, sample_weight)
    right, weight = counted.actual == counted.predicted, counted.weight
    if isinstance(counted, Indicators):
        right = right.all(axis=1)
    if weight is None:
        rows, correct = len(right), right.sum()
    else:
        rows, correct = weight.sum(), (weight * right).sum()
    return float(formulas.accuracy(np.asarray(rows), correct) if normalize else correct)


def balanced_accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None, adjusted: bool = False
) -> float:
    """The mean recall of the classes in `y_true`. Unlike accuracy, it gives a rare class as much say as a common one.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        Each row's actual class: whole numbers, bools or text.
    y_pred : array-like of shape (rows,)
        Each row's predicted class.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    adjusted : bool, default False
        If True, rescale the result so that guessing scores 0. A perfect prediction still scores 1.

    Returns
    -------
    float
        The mean recall. A class that occurs only in `y_pred` is left out, with a warning.

    Examples
    --------
    >>> balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    check_flag("adjusted", adjusted)
    with np.errstate(all="ignore"):
        recalls = formulas.sensitivity(*_table(y_true, y_pred, sample_weight).tables().counts)[0]
    known_recalls = recalls[~np.isnan(recalls)]
    if len(known_recalls) < len(recalls):
        warn("y_pred contains classes not in y_true. They have no recall, and are left out of the mean.")
    value, chance = known_recalls.mean(), 1 / len(known_recalls)
    return float((value - chance) / (1 - chance) if adjusted else value)


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: Literal["true", "pred", "all"] | None = None,
) -> np.ndarray:
    """Count the rows by their actual and their predicted class.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        Each row's actual class: whole numbers, bools or text.
    y_pred : array-like of shape (rows,)
        Each row's predicted class.
    labels : array-like, optional
        The table's classes, in order. Rows with another class are left out. By default all that occur, sorted.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    normalize : {"true", "pred", "all"}, optional
        Divide each cell by the sum of its row ("true"), of its column ("pred") or of the whole table ("all").

    Returns
    -------
    ndarray of shape (classes, classes)
        Cell (i, j) counts the rows of class i that are predicted as class j. The cells are integers, unless they
        are normalized or the weights are floats.

    Examples
    --------
    >>> confusion_matrix([0, 0, 0, 1, 1], [0, 0, 1, 1, 1])
    array([[2, 1],
           [0, 2]])
    """
    check_choice("normalize", normalize, (None, *_AXES))
    weight = None if sample_weight is None else array_of(sample_weight, "sample_weight")
    table = _table(y_true, y_pred, weight, labels)
    size = len(table.classes)
    is_integer = weight is None or (weight.dtype.kind in "biu" and table.weight.sum() < EXACT)
    cells = np.zeros(size * size, np.int64 if is_integer else np.float64)
    np.add.at(cells, table.actual * size + table.predicted, table.weight.astype(cells.dtype, copy=False))
    matrix = cells.reshape(size, size)
    if normalize is None:
        return matrix
    sums = matrix.sum(axis=_AXES[normalize], keepdims=True)
    return matrix / np.where(sums > 0, sums, 1)


def cohen_kappa_score(
    y1: ArrayLike,
    y2: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    weights: Literal["linear", "quadratic"] | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """Cohen's kappa: how much more two raters agree than they would by chance.

    Parameters
    ----------
    y1 : array-like of shape (rows,)
        The class that the first rater gave each row: whole numbers, bools or text.
    y2 : array-like of shape (rows,)
        The class that the second rater gave each row.
    labels : array-like, optional
        The table's classes, in order. Rows with another class are left out. By default all that occur, sorted.
    weights : {"linear", "quadratic"}, optional
        Weigh a disagreement by how far apart the two classes are in that order, or by the square of that distance.
        By default all disagreements weigh the same.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    replace_undefined_by : float, default nan
        What to return, with a warning, if the rows have at most one class. NaN, or a number from -1 to 1.

    Returns
    -------
    float
        Kappa, from -1 to 1. It is 1 for full agreement, and 0 for that of chance.

    Examples
    --------
    >>> cohen_kappa_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """
    check_choice("weights", weights, tuple(_KAPPAS))
    if not isinstance(replace_undefined_by, (float, Real)) or abs(replace_undefined_by) > 1:
        raise option_error("replace_undefined_by", replace_undefined_by, "NaN or a number from -1 to 1")
    value = _value(_table(y1, y2, sample_weight, labels), _KAPPAS[weights])
    if math.isnan(value):
        warn_undefined(f"Kappa is undefined: the rows that count have at most one class. It is {replace_undefined_by}.")
        return replace_undefined_by
    return value


def matthews_corrcoef(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Matthews' correlation between the actual and the predicted classes, for any number of classes.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        Each row's actual class: whole numbers, bools or text.
    y_pred : array-like of shape (rows,)
        Each row's predicted class.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.

    Returns
    -------
    float
        The correlation, from -1 to 1. It is 0 if `y_true` or `y_pred` has only one class.

    Examples
    --------
    >>> round(matthews_corrcoef([0, 0, 1, 1], [0, 1, 1, 1]), 3)
    0.577
    """
    value = _value(_table(y_true, y_pred, sample_weight), lookup("mcc"))
    return 0.0 if math.isnan(value) else value


def _table(
    y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None, labels: ArrayLike | None = None
) -> Confusion:
    """The confusion table of `labels`, or of all classes. Warns if it has only one class."""
    table = count_classes(y_true, y_pred, sample_weight)
    if labels is not None:
        table = table.among(labels_of(labels))
    if len(table.classes) == 1:
        warn("A single label was found in 'y_true' and 'y_pred', so the table has one cell. List all in `labels`.")
    return table


@np.errstate(all="ignore")
def _value(table: Confusion, metric: Metric) -> float:
    """A metric of the table, clipped to its range. It is NaN where it is undefined."""
    if table.weight.dtype.kind == "f":
        table = table._replace(weight=rescaled(table.weight)[0])
    assert isinstance(metric.estimator, OfTable)
    return defined(metric.estimator.of_tables(table.tables())).clip(*metric.bounds).item()
