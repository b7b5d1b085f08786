"""Log loss and the Brier score."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastroc.errors import InputError, listing
from fastroc.inputs.categorical import recode
from fastroc.inputs.numbers import span
from fastroc.metrics.arrays import in_pieces, scores_of, span_of, weights_of, working
from fastroc.metrics.checks import check_flag, check_pos_label, warn
from fastroc.metrics.labels import (
    classes_of,
    columns_of,
    indicator_values,
    is_conventional,
    is_matrix,
    is_text,
    listed,
    no_positive,
    rows_of,
    target_of,
)
from fastroc.stats import losses
from fastroc.stats.losses import Forecast, RowValue

PIECE_CELLS = 2**16  # probabilities handled at once: the rows' losses stay in the cache

_OfRows = Callable[[RowValue, slice], np.ndarray]  # a value of each of some rows


class _Probabilities(NamedTuple):
    """Checked probabilities, with the target that they are for."""

    target: Any
    proba: np.ndarray
    epsilon: float  # of the type that they were given in
    weight: np.ndarray | None

    def total(self, of_rows: _OfRows, value: RowValue) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the sum of their values, both weighted."""
        weight, rows = self.weight, len(self.proba)

        def add_up(cut: slice) -> tuple[float, float]:
            values = of_rows(value, cut)
            return (len(values), values.sum()) if weight is None else (weight[cut].sum(), (values * weight[cut]).sum())

        counted, total = np.array(in_pieces(add_up, rows, PIECE_CELLS * rows // self.proba.size + 1)).sum(axis=0)
        return counted, total


def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> float:
    """The mean, or without `normalize` the sum, of minus the logarithm of each row's probability of its own class.

    `y_proba` has a column for each class in sorted order or, for two, only that of the greater. `labels` lists the
    classes if `y_true` lacks some. Probabilities are clipped at the epsilon of their own type.
    """
    check_flag("normalize", normalize)
    forecast = _forecast(y_true, y_proba, sample_weight)
    of_rows = _by_columns(forecast, labels)
    rows, total = forecast.total(of_rows, losses.log_loss)
    return float(total / rows if normalize else total)


def brier_score_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    labels: ArrayLike | None = None,
    scale_by_half: bool | str = "auto",
) -> float:
    """The mean squared error of the probabilities, summed over the classes, and by default halved for two of them.

    A vector `y_proba` is that of `pos_label`: by default 1, or else the greater of two numbers. A matrix has a
    column for each class in sorted order, and `labels` lists them if `y_true` lacks some.
    """
    check_pos_label(pos_label)
    automatic = isinstance(scale_by_half, str) and scale_by_half == "auto"
    if not automatic:
        check_flag("scale_by_half", scale_by_half)
    forecast = _forecast(y_true, y_proba, sample_weight)
    proba = forecast.proba
    of_rows = _by_positive(forecast, pos_label) if proba.ndim == 1 else _by_columns(forecast, labels)
    rows, total = forecast.total(of_rows, lambda some: some.errors[1])
    halved = (proba.ndim == 1 or proba.shape[1] == 2) if automatic else scale_by_half
    return float(total / rows) * (2 if proba.ndim == 1 else 1) / (2 if halved else 1)


@functools.cache
def _epsilon(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else losses.EPSILON


def _forecast(y_true: Any, y_proba: Any, sample_weight: Any) -> _Probabilities:
    target = target_of(y_true, "y_true")
    given = scores_of(y_proba, len(target), "y_proba")
    proba = working(given) if given.dtype.kind == "f" else given.astype(np.float64)
    low, high = span_of(proba, "y_proba")
    if low < 0 or high > 1:
        raise InputError(f"y_proba holds {low if low < 0 else high}, but probabilities lie between 0 and 1.")
    return _Probabilities(target, proba, _epsilon(given.dtype), weights_of(sample_weight, len(target)))


def _by_positive(forecast: _Probabilities, pos_label: Any) -> _OfRows:
    """The losses of one class's probabilities."""
    if is_matrix(forecast.target):
        raise InputError("y_true is a matrix, so y_proba needs to be one too.")
    classes = classes_of(forecast.target, "y_true")
    values = classes.values.tolist()
    if len(values) > 2:
        raise InputError(f"y_true has {len(values)} classes, so y_proba needs a column for each.")
    if pos_label is None:
        if is_text(classes.values):
            raise no_positive(values)
        pos_label = 1 if is_conventional(values) else values[-1]
    positive = rows_of(classes, pos_label)
    return lambda value, cut: value(Forecast(forecast.proba[cut], positive[cut], epsilon=forecast.epsilon))


def _by_columns(forecast: _Probabilities, labels: Any) -> _OfRows:
    """The losses of probabilities whose columns are the classes in sorted order."""
    target, proba, epsilon, _ = forecast
    if proba.ndim == 2:
        sums = in_pieces(lambda cut: span(np.einsum("ij->i", proba[cut])), len(proba))
        if np.abs(np.subtract(sums, 1)).max() > epsilon**0.5 + 1e-8:
            warn("The y_prob values do not sum to one in every row. They are used as they are.")
    if is_matrix(target):
        return _by_indicators(forecast, labels)
    classes = classes_of(target, "y_true")
    known = classes.values
    if labels is not None:
        known = np.unique(given := listed(labels))
        if len(known) < len(given):
            raise InputError(f"labels must be unique, but they are {listing(given.tolist())}.")
        if (known != given).any():
            warn("The labels are not in sorted order, but the columns of y_proba are taken to be.")
    if len(known) < 2:
        raise InputError(f"There is only one label, {listing(known.tolist())}. List at least two in `labels`.")
    width = 2 if proba.ndim == 1 else proba.shape[1]
    columns = columns_of(classes.values, known, width, "y_proba")
    column = classes.codes if labels is None else recode(classes.codes, columns, width)
    return lambda value, cut: value(Forecast(proba[cut], column[cut], epsilon=epsilon))


def _by_indicators(forecast: _Probabilities, labels: Any) -> _OfRows:
    """A row may have any number of labels set, so each cell is taken as a forecast of its own."""
    target, proba, epsilon, _ = forecast
    indicator_values(target, "y_true")
    if labels is not None:
        raise InputError("labels cannot be used when y_true is a matrix: its columns are the classes.")
    if proba.ndim == 1:
        proba = np.stack([1 - proba, proba], axis=1)
    if proba.shape != target.shape:
        raise InputError(f"y_proba needs the shape of y_true, {target.shape}, not {proba.shape}.")

    def of_rows(value: RowValue, cut: slice) -> np.ndarray:
        chosen = target[cut] != 0
        cells = value(Forecast(proba[cut].ravel(), chosen.ravel().view(np.uint8), epsilon=epsilon)).reshape(
            chosen.shape
        )
        # Only the labels that are set have a log loss.
        return np.einsum("ij,ij->i", cells, chosen) if value is losses.log_loss else np.einsum("ij->i", cells)

    return of_rows
