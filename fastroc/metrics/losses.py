"""Log loss and the Brier score."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastroc.errors import InputError, listing
from fastroc.inputs.categorical import recode
from fastroc.inputs.numbers import span
from fastroc.metrics.arrays import Column, in_working_type, map_chunks, scores_of, span_of, weights_of
from fastroc.metrics.checks import ClassLabel, check_flag, check_pos_label, warn
from fastroc.metrics.labels import (
    classes_of,
    columns_of,
    indicator_values,
    is_conventional,
    is_matrix,
    is_text,
    labels_of,
    rows_of,
    target_of,
    unknown_positive_error,
)
from fastroc.stats import losses
from fastroc.stats.losses import Forecast, RowValue

TASK_CELLS = 2**16  # probabilities handled at once: the rows' losses stay in the cache

_RowLosses = Callable[[RowValue, slice], np.ndarray]  # applies a loss function to a slice of the rows


class _Probabilities(NamedTuple):
    """Checked probabilities, with the target that they are for."""

    target: Column
    proba: np.ndarray
    epsilon: float  # the machine epsilon of the type that they were given in, at which log loss clips them
    weight: np.ndarray | None

    def total(self, row_losses: _RowLosses, loss: RowValue) -> tuple[np.ndarray, np.ndarray]:
        """The rows' total weight, and the weighted sum of their losses."""
        weight, rows = self.weight, len(self.proba)

        def add_up(chunk: slice) -> tuple[float, float]:
            values = row_losses(loss, chunk)
            if weight is None:
                return len(values), values.sum()
            return weight[chunk].sum(), (values * weight[chunk]).sum()

        counted, total = np.array(map_chunks(add_up, rows, TASK_CELLS * rows // self.proba.size + 1)).sum(axis=0)
        return counted, total


def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> float:
    """Log loss, or cross-entropy: minus the natural logarithm of the probability given to each row's actual class.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, classes)
        Each row's actual class, or a matrix of 0 and 1 with a column for each class.
    y_proba : array-like of shape (rows,) or (rows, classes)
        A column of probabilities for each class in sorted order. For two classes, that of the greater is enough.
        They are clipped at the machine epsilon of their type, so the loss is finite.
    normalize : bool, default True
        If False, return the sum of the rows' losses in place of their mean.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    labels : array-like, optional
        The classes of the columns of `y_proba`, sorted. Needed if `y_true` lacks one.

    Returns
    -------
    float
        The mean loss, or the sum. Lower is better.

    Examples
    --------
    >>> round(log_loss(["ham", "spam"], [0.1, 0.8]), 3)
    0.164
    """
    check_flag("normalize", normalize)
    checked = _check_probabilities(y_true, y_proba, sample_weight)
    row_losses = _by_columns(checked, labels)
    rows, total = checked.total(row_losses, losses.log_loss)
    return float(total / rows if normalize else total)


def brier_score_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: ClassLabel | None = None,
    labels: ArrayLike | None = None,
    scale_by_half: bool | Literal["auto"] = "auto",
) -> float:
    """The Brier score: the squared errors of the probabilities, summed over the classes and averaged over the rows.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, classes)
        Each row's actual class, or a matrix of 0 and 1 with a column for each class.
    y_proba : array-like of shape (rows,) or (rows, classes)
        The probability of `pos_label`, or a column of probabilities for each class in sorted order.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    pos_label : int, float, bool or str, optional
        The class that a vector `y_proba` is for. By default 1 if the classes are 0 and 1, or -1 and 1, and otherwise
        the greater number. Classes that are text need it.
    labels : array-like, optional
        The classes of the columns of `y_proba`, sorted. Needed if `y_true` lacks one.
    scale_by_half : bool or "auto", default "auto"
        Whether to halve the score, so that it lies from 0 to 1 and not from 0 to 2. "auto" does for two classes.

    Returns
    -------
    float
        The score. Lower is better.

    Examples
    --------
    >>> brier_score_loss([0, 1], [0.5, 1.0])
    0.125
    """
    check_pos_label(pos_label)
    automatic = isinstance(scale_by_half, str) and scale_by_half == "auto"
    if not automatic:
        check_flag("scale_by_half", scale_by_half)
    checked = _check_probabilities(y_true, y_proba, sample_weight)
    proba = checked.proba
    row_losses = _by_positive(checked, pos_label) if proba.ndim == 1 else _by_columns(checked, labels)
    rows, total = checked.total(row_losses, _squared_errors)
    halved = (proba.ndim == 1 or proba.shape[1] == 2) if automatic else scale_by_half
    score = float(total / rows)
    if proba.ndim == 1:
        score *= 2  # the other class has the same error
    return score / 2 if halved else score


def _squared_errors(forecast: Forecast) -> np.ndarray:
    _, squared = forecast.errors
    return squared


@functools.cache
def _epsilon(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else losses.EPSILON


def _check_probabilities(y_true: ArrayLike, y_proba: ArrayLike, sample_weight: ArrayLike | None) -> _Probabilities:
    target = target_of(y_true, "y_true")
    given = scores_of(y_proba, len(target), "y_proba")
    proba = in_working_type(given) if given.dtype.kind == "f" else given.astype(np.float64)
    low, high = span_of(proba, "y_proba")
    if low < 0 or high > 1:
        raise InputError(f"y_proba holds {low if low < 0 else high}, but probabilities lie between 0 and 1.")
    return _Probabilities(target, proba, _epsilon(given.dtype), weights_of(sample_weight, len(target)))


def _by_positive(checked: _Probabilities, pos_label: ClassLabel | None) -> _RowLosses:
    """The losses of one class's probabilities."""
    if is_matrix(checked.target):
        raise InputError("y_true is a matrix, so y_proba needs to be one too.")
    classes = classes_of(checked.target, "y_true")
    values = classes.values.tolist()
    if len(values) > 2:
        raise InputError(f"y_true has {len(values)} classes, so y_proba needs a column for each.")
    if pos_label is None:
        if is_text(classes.values):
            raise unknown_positive_error(values)
        pos_label = 1 if is_conventional(values) else values[-1]
    positive = rows_of(classes, pos_label)
    return lambda loss, chunk: loss(Forecast(checked.proba[chunk], positive[chunk], epsilon=checked.epsilon))


def _by_columns(checked: _Probabilities, labels: ArrayLike | None) -> _RowLosses:
    """The losses of probabilities whose columns are the classes in sorted order."""
    target, proba, epsilon, _ = checked
    if proba.ndim == 2:
        sums = map_chunks(lambda chunk: span(np.einsum("ij->i", proba[chunk])), len(proba))
        if np.abs(np.subtract(sums, 1)).max() > epsilon**0.5 + 1e-8:
            warn("The y_prob values do not sum to one in every row. They are used as they are.")
    if is_matrix(target):
        return _by_indicators(checked, labels)
    classes = classes_of(target, "y_true")
    known = classes.values
    if labels is not None:
        known = np.unique(given := labels_of(labels))
        if len(known) < len(given):
            raise InputError(f"labels must be unique, but they are {listing(given.tolist())}.")
        if (known != given).any():
            warn("The labels are not in sorted order, but the columns of y_proba are taken to be.")
    if len(known) < 2:
        raise InputError(f"There is only one label, {listing(known.tolist())}. List at least two in `labels`.")
    width = 2 if proba.ndim == 1 else proba.shape[1]
    columns = columns_of(classes.values, known, width, "y_proba")
    column = classes.codes if labels is None else recode(classes.codes, columns, width)
    return lambda loss, chunk: loss(Forecast(proba[chunk], column[chunk], epsilon=epsilon))


def _by_indicators(checked: _Probabilities, labels: ArrayLike | None) -> _RowLosses:
    """The losses against a multilabel matrix. A row may have several labels, so each cell is a forecast of its own."""
    target, proba, epsilon, _ = checked
    indicator_values(target, "y_true")
    if labels is not None:
        raise InputError("labels cannot be used when y_true is a matrix: its columns are the classes.")
    if proba.ndim == 1:
        proba = np.stack([1 - proba, proba], axis=1)
    if proba.shape != target.shape:
        raise InputError(f"y_proba needs the shape of y_true, {target.shape}, not {proba.shape}.")

    def row_losses(loss: RowValue, chunk: slice) -> np.ndarray:
        chosen = target[chunk] != 0
        forecast = Forecast(proba[chunk].ravel(), chosen.ravel().view(np.uint8), epsilon=epsilon)
        cells = loss(forecast).reshape(chosen.shape)
        # Only the labels that are set have a log loss.
        return np.einsum("ij,ij->i", cells, chosen) if loss is losses.log_loss else np.einsum("ij->i", cells)

    return row_losses
