"""Metrics of the whole confusion table."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastroc.estimators.catalog import Metric, lookup
from fastroc.estimators.table import OfTable
from fastroc.inputs.numbers import EXACT
from fastroc.metrics.arrays import array_of, rescaled
from fastroc.metrics.checks import check_choice, check_flag, refusal, warn, warn_undefined
from fastroc.metrics.counting import Confusion, Indicators, count, count_classes
from fastroc.metrics.labels import listed
from fastroc.stats import formulas
from fastroc.stats.averages import defined

_AXES = {"true": 1, "pred": 0, "all": None}
_KAPPAS = {None: lookup("kappa"), "linear": lookup("kappa_linear"), "quadratic": lookup("kappa_quadratic")}


def accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, normalize: bool = True, sample_weight: ArrayLike | None = None
) -> float:
    """The share of rows that are predicted rightly, or without `normalize` their number.

    A row of a multilabel target is right only if all of its labels are.
    """
    check_flag("normalize", normalize)
    counted = count(y_true, y_pred, sample_weight)
    right, weight = counted.actual == counted.predicted, counted.weight
    if isinstance(counted, Indicators):
        right = right.all(axis=1)
    rows, correct = (len(right), right.sum()) if weight is None else (weight.sum(), (weight * right).sum())
    return float(formulas.accuracy(np.asarray(rows), correct) if normalize else correct)


def balanced_accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None, adjusted: bool = False
) -> float:
    """The mean recall of the classes in `y_true`. With `adjusted`, chance scores 0."""
    check_flag("adjusted", adjusted)
    with np.errstate(all="ignore"):
        recalls = formulas.sensitivity(*_table(y_true, y_pred, sample_weight).tables().counts)[0]
    defined = recalls[~np.isnan(recalls)]
    if len(defined) < len(recalls):
        warn("y_pred contains classes not in y_true. They have no recall, and are left out of the mean.")
    value, chance = defined.mean(), 1 / len(defined)
    return float((value - chance) / (1 - chance) if adjusted else value)


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: str | None = None,
) -> np.ndarray:
    """The table whose cell (i, j) counts the rows of class i that are predicted as class j.

    The classes are `labels`, or all that occur, sorted. `normalize` divides by the sum of each row (`"true"`), of
    each column (`"pred"`) or of `"all"` cells.
    """
    check_choice("normalize", normalize, (None, *_AXES))
    weight = None if sample_weight is None else array_of(sample_weight, "sample_weight")
    table = _table(y_true, y_pred, weight, labels)
    size = len(table.classes)
    whole = weight is None or (weight.dtype.kind in "biu" and table.weight.sum() < EXACT)
    cells = np.zeros(size * size, np.int64 if whole else np.float64)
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
    weights: str | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """Cohen's kappa: the agreement of two raters beyond chance.

    With `"linear"` or `"quadratic"` `weights`, a disagreement counts by the classes' distance in `labels`, or in
    sorted order. Where kappa is undefined, it warns and returns `replace_undefined_by`.
    """
    check_choice("weights", weights, tuple(_KAPPAS))
    if not isinstance(replace_undefined_by, (float, Real)) or abs(replace_undefined_by) > 1:
        raise refusal("replace_undefined_by", replace_undefined_by, "NaN or a number from -1 to 1")
    value = _value(_table(y1, y2, sample_weight, labels), _KAPPAS[weights])
    if math.isnan(value):
        warn_undefined(f"Kappa is undefined: the rows that count have at most one class. It is {replace_undefined_by}.")
        return replace_undefined_by
    return value


def matthews_corrcoef(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Matthews' correlation coefficient, for any number of classes. It is 0 where either side has only one."""
    value = _value(_table(y_true, y_pred, sample_weight), lookup("mcc"))
    return 0.0 if math.isnan(value) else value


def _table(y_true: Any, y_pred: Any, sample_weight: Any, labels: Any = None) -> Confusion:
    table = count_classes(y_true, y_pred, sample_weight)
    if labels is not None:
        table = table.among(listed(labels))
    if len(table.classes) == 1:
        warn("A single label was found in 'y_true' and 'y_pred', so the table has one cell. List all in `labels`.")
    return table


@np.errstate(all="ignore")
def _value(table: Confusion, metric: Metric) -> float:
    if table.weight.dtype.kind == "f":
        table = table._replace(weight=rescaled(table.weight)[0])
    assert isinstance(metric.estimator, OfTable)
    return defined(metric.estimator.of_tables(table.tables())).clip(*metric.bounds).item()
