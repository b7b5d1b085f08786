"""Metrics of each class against the rest, and their averages."""

import math
from collections.abc import Callable, Collection
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastroc.errors import InputError, quoted
from fastroc.metrics.arrays import array_of
from fastroc.metrics.checks import check_choice, check_flag, check_pos_label, refusal, warn, warn_undefined
from fastroc.metrics.counting import Confusion, Indicators, count
from fastroc.metrics.labels import check_positive, is_text, listed, places_of
from fastroc.stats import formulas
from fastroc.stats.tables import Counts

AVERAGES = ("binary", "micro", "macro", "weighted", "samples", None)


class Rate(NamedTuple):
    """A formula over counts, with the words for when it divides by zero."""

    name: str
    formula: Callable[..., np.ndarray]
    lacking: str | None  # None if it never warns


PRECISION = Rate("precision", formulas.precision, "predicted positives")
RECALL = Rate("recall", formulas.sensitivity, "actual positives")
SPECIFICITY = Rate("specificity", formulas.specificity, "actual negatives")
NPV = Rate("negative predictive value", formulas.npv, "predicted negatives")


def f_rate(beta: float) -> Rate:
    """F-beta, with its limits: precision at 0, and recall at infinity."""
    if not (isinstance(beta, (float, int, Real)) and beta >= 0):
        raise refusal("beta", beta, "a number from 0 to infinity")
    if beta == 0 or beta == math.inf:
        return Rate("f-score", (RECALL if beta else PRECISION).formula, None)
    return Rate("f-score", formulas.FBeta(float(beta)), "actual or predicted positives")


F1 = f_rate(1.0)


class Tally(NamedTuple):
    """The counts that an average is taken over: of classes, of rows, or of all classes added up."""

    counts: Counts
    average: str | None
    row_weight: np.ndarray | None = None

    @property
    def support(self) -> np.ndarray:
        return self.counts.tp + self.counts.fn

    def pooled(self) -> "Tally":
        return Tally(Counts(*np.array(self.counts).sum(axis=1, keepdims=True)), "micro")

    def values(self, rate: Rate, zero_division: Any, warns: bool = True) -> np.ndarray:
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

    def mean(self, values: np.ndarray) -> Any:
        """The average that was asked for. It leaves out NaN, and is a plain mean if what is left weighs nothing."""
        if self.average is None:
            return values
        if len(values) == 1:
            return values.item()
        defined, weight = values == values, self.support if self.average == "weighted" else self.row_weight
        values = values[defined]
        if weight is not None and (total := weight[defined].sum()):
            return float((values * weight[defined]).sum() / total)
        return float(values.sum() / len(values)) if len(values) else math.nan


def check_zero_division(value: Any) -> None:
    if not (
        value == "warn" if isinstance(value, str) else isinstance(value, Real) and (value in (0, 1) or value != value)
    ):
        raise refusal("zero_division", value, "'warn', 0, 1 or NaN")


def counts_of(counted: Confusion | Indicators, labels: np.ndarray | None, *, by_row: bool = False) -> Counts:
    """The four counts of each of `labels`, or of all classes, in the type that scikit-learn gives them."""
    if isinstance(counted, Indicators):
        return counted.counts(labels, by_row=by_row)
    if by_row:
        raise InputError("Samplewise metrics need multilabel targets: matrices with a column for each label.")
    counts = np.concatenate(counted.tables().counts)
    if counted.weight.dtype.kind == "i" and np.count_nonzero(counts[0]):  # with no row right, it gives floats
        counts = counts.astype(np.int64)
    if labels is not None:
        classes = counted.classes
        if len(labels) and is_text(labels) != is_text(classes):
            labels, classes = labels.astype(str), classes.astype(str)
        places = places_of(labels, classes)
        counts = counts.take(places, axis=1)
        if -1 in places.tolist():
            counts[:, places < 0] = [[0], [0], [0], [counted.weight.sum()]]
    return Counts(counts[0], counts[1], counts[2], counts[3])


def _tally(y_true: Any, y_pred: Any, labels: Any, pos_label: Any, average: str | None, sample_weight: Any) -> Tally:
    check_choice("average", average, AVERAGES)
    check_pos_label(pos_label)
    labels = None if labels is None else listed(labels)
    counted = count(y_true, y_pred, sample_weight)
    if average == "binary":
        if isinstance(counted, Indicators) or len(counted.classes) > 2:
            kind = "multilabel-indicator" if isinstance(counted, Indicators) else "multiclass"
            raise InputError(f"Target is {kind} but average='binary'. Choose 'micro', 'macro', 'weighted' or None.")
        if pos_label is None:
            raise refusal("With average='binary', pos_label", pos_label, "one of the labels")
        check_positive(pos_label, counted.classes)
        labels = np.array([pos_label])
    elif pos_label not in (None, 1):
        warn(f"Note that pos_label={quoted(pos_label)} counts only with average='binary'. Use labels=[pos_label].")
    if average == "samples":
        return Tally(counts_of(counted, labels, by_row=True), average, counted.weight)
    tally = Tally(counts_of(counted, labels), average)
    return tally.pooled() if average == "micro" else tally


def _score(rate: Rate, zero_division: Any, *arguments: Any) -> Any:
    check_zero_division(zero_division)
    tally = _tally(*arguments)
    return tally.mean(tally.values(rate, zero_division))


def multilabel_confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    samplewise: bool = False,
) -> np.ndarray:
    """`[[tn, fp], [fn, tp]]` for each class against the rest or, `samplewise`, for each row of a multilabel target."""
    check_flag("samplewise", samplewise)
    weight = None if sample_weight is None else array_of(sample_weight, "sample_weight")
    counted = count(y_true, y_pred, weight)
    tp, fp, fn, tn = counts_of(counted, None if labels is None else listed(labels), by_row=samplewise)
    matrices = np.stack([tn, fp, fn, tp], axis=1).reshape(-1, 2, 2)
    return matrices.astype(np.int64) if samplewise and weight is not None and weight.dtype.kind in "biu" else matrices


def precision_recall_fscore_support(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float = 1.0,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Collection[str] = ("precision", "recall", "f-score"),
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> tuple[Any, Any, Any, Any]:
    """Precision, recall, F-beta and the number of actual rows, for each of `labels` (by default all, sorted).

    `average` reduces the first three to one number each, and the last to None:

    - `"binary"`: those of the class `pos_label`, of two;
    - `"micro"`: those of the classes' counts added up;
    - `"macro"`, `"weighted"`: the mean over the classes, plain or by their actual rows;
    - `"samples"`: the mean over the rows of a multilabel target.

    A rate that divides by zero is `zero_division`: 0, 1, or NaN, which averages leave out. `"warn"` is 0, with a
    warning for the rates in `warn_for`.
    """
    check_zero_division(zero_division)
    if not isinstance(warn_for, (list, tuple, set)):
        raise refusal("warn_for", warn_for, "a list, a tuple or a set")
    rates = PRECISION, RECALL, f_rate(beta)
    tally = _tally(y_true, y_pred, labels, pos_label, average, sample_weight)
    precision, recall, f = (tally.mean(tally.values(rate, zero_division, rate.name in warn_for)) for rate in rates)
    return precision, recall, f, tally.support if average is None else None


def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """`tp / (tp + fp)`. For the options, see `precision_recall_fscore_support`."""
    return _score(PRECISION, zero_division, y_true, y_pred, labels, pos_label, average, sample_weight)


def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """`tp / (tp + fn)`, or sensitivity. For the options, see `precision_recall_fscore_support`."""
    return _score(RECALL, zero_division, y_true, y_pred, labels, pos_label, average, sample_weight)


def specificity_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """`tn / (tn + fp)`. For the options, see `precision_recall_fscore_support`."""
    return _score(SPECIFICITY, zero_division, y_true, y_pred, labels, pos_label, average, sample_weight)


def npv_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """`tn / (tn + fn)`, the negative predictive value. For the options, see `precision_recall_fscore_support`."""
    return _score(NPV, zero_division, y_true, y_pred, labels, pos_label, average, sample_weight)


def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """The harmonic mean of precision and recall. For the options, see `precision_recall_fscore_support`."""
    return _score(F1, zero_division, y_true, y_pred, labels, pos_label, average, sample_weight)


def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """F, with recall `beta` times as weighty as precision. For the options, see `precision_recall_fscore_support`."""
    return _score(f_rate(beta), zero_division, y_true, y_pred, labels, pos_label, average, sample_weight)
