"""The table of each class's precision, recall and F1, as text or as a dict."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastroc.errors import InputError
from fastroc.inputs.memory.arrays import belongs
from fastroc.metrics.arrays import array_of
from fastroc.metrics.checks import check_flag, option_error, warn
from fastroc.metrics.counting import Indicators, count
from fastroc.metrics.labels import labels_of, places_of
from fastroc.metrics.rates import F1, PRECISION, RECALL, ClassCounts, ZeroDivision, check_zero_division, counts_of

HEADINGS = ("precision", "recall", "f1-score", "support")
RATES = (PRECISION, RECALL, F1)
CELL_WIDTH = 9  # the least width of a column


class _Line(NamedTuple):
    """A class or an average in the report."""

    name: str
    precision: float
    recall: float
    f1: float
    support: float


def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    target_names: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: ZeroDivision = "warn",
) -> str | dict[str, dict[str, float] | float]:
    """A table of each class's precision, recall, F1 and support, followed by their averages.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, labels)
        Each row's actual class, or a matrix of 0 and 1 with a column for each label.
    y_pred : array-like of the same shape
        The predicted classes or labels.
    labels : array-like, optional
        The classes (or a matrix's column numbers) to score, in order. By default all that occur, sorted.
    target_names : array-like of str, optional
        The names to show for those classes, in the same order.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight, finite and not negative. By default every row weighs 1.
    digits : int, default 2
        The decimals of each rate in the text. A dict is not rounded.
    output_dict : bool, default False
        If True, return a dict in place of text.
    zero_division : {"warn", 0, 1, nan}, default "warn"
        The value of a rate that divides by zero. "warn" gives 0 and a warning. Averages leave NaN out.

    Returns
    -------
    str or dict
        The text, or a dict from each line's name to its "precision", "recall", "f1-score" and "support". The classes
        are followed by "accuracy", which is one number, "macro avg" and "weighted avg". If `labels` leaves out a
        class, "micro avg" replaces "accuracy". So it does for a multilabel matrix, which also gets "samples avg".

    Examples
    --------
    >>> report = classification_report([0, 0, 1, 1], [0, 1, 1, 1], target_names=["ham", "spam"], output_dict=True)
    >>> report["ham"]["recall"], report["accuracy"]
    (0.5, 0.75)
    """
    if not (isinstance(digits, (int, Integral)) and digits >= 0):
        raise option_error("digits", digits, "a whole number, 0 or more")
    check_flag("output_dict", output_dict)
    check_zero_division(zero_division)
    counted = count(y_true, y_pred, sample_weight)
    chosen = None if labels is None else labels_of(labels)
    shown = _as_named(counted.classes, y_true) if chosen is None else chosen
    names = _names(shown, target_names, labels_given=chosen is not None)

    class_counts = ClassCounts(counts_of(counted, chosen), None)
    columns, support = [class_counts.values(rate, zero_division) for rate in RATES], class_counts.support
    classes = list(map(_Line, names, *(column.tolist() for column in (*columns, support))))

    def overall(counts: ClassCounts) -> list[float]:
        return [counts.mean(counts.values(rate, zero_division)) for rate in RATES]

    multilabel = isinstance(counted, Indicators)
    complete = not multilabel and (chosen is None or bool((places_of(counted.classes, chosen) >= 0).all()))
    # Over all classes, the micro averages of the three rates are each the accuracy.
    means = {"accuracy" if complete else "micro avg": overall(class_counts.pooled())}
    for average in ("macro", "weighted"):
        means[f"{average} avg"] = list(map(ClassCounts(class_counts.counts, average).mean, columns))
    if multilabel:
        means["samples avg"] = overall(ClassCounts(counts_of(counted, chosen, by_row=True), "samples", counted.weight))
    total = support.sum().item()
    averages = [_Line(name, precision, recall, f1, total) for name, (precision, recall, f1) in means.items()]

    if not output_dict:
        return _text(classes, averages, max(digits, *map(len, [*names, *means])), int(digits))
    report: dict[str, dict[str, float] | float] = {}
    for line in classes + averages:
        if line.name == "accuracy":
            report[line.name] = float(line.precision)
        else:
            report[line.name] = dict(zip(HEADINGS, map(float, line[1:]), strict=True))
    return report


def _as_named(classes: np.ndarray, y_true: ArrayLike) -> np.ndarray:
    """The classes in the type that scikit-learn names them by.

    It reads pandas' nullable integers and bools as floats, so programs look for the class "1.0" in the report.
    """
    dtype = getattr(y_true, "dtype", None)
    if belongs(y_true, "pandas", "DataFrame") and hasattr(y_true, "dtypes"):
        dtype = y_true.dtypes.iloc[0]
    if not belongs(dtype, "pandas.api.extensions", "ExtensionDtype"):
        return classes
    floating = classes.dtype == bool or (classes.dtype.kind in "iu" and hasattr(dtype, "numpy_dtype"))
    return classes.astype(np.float64) if floating else classes


def _names(classes: np.ndarray, target_names: ArrayLike | None, *, labels_given: bool) -> list[str]:
    if target_names is None:
        return list(map(str, classes.tolist() if classes.dtype.kind in "biu" else classes))
    names = (
        list(target_names)
        if isinstance(target_names, (list, tuple))
        else array_of(target_names, "target_names").tolist()
    )
    if len(names) != len(classes):
        if not labels_given:
            raise InputError(
                f"There are {len(classes)} classes but {len(names)} target_names. List the classes in `labels`."
            )
        warn(f"There are {len(classes)} labels but {len(names)} target_names. Only those that pair up are shown.")
    return names


def _text(classes: list[_Line], averages: list[_Line], name_width: int, digits: int) -> str:
    def aligned(name: str, *cells: str) -> str:
        return f"{name:>{name_width}}  {' '.join([cell.rjust(CELL_WIDTH) for cell in cells])}\n"

    def formatted(line: _Line, only_f1: bool = False) -> str:
        precision, recall, f1 = [f"{rate:.{digits}f}" for rate in (line.precision, line.recall, line.f1)]
        if only_f1:
            precision = recall = ""
        return aligned(line.name, precision, recall, f1, str(line.support))

    body = "".join([formatted(line) for line in classes])
    foot = "".join([formatted(line, only_f1=line.name == "accuracy") for line in averages])
    return f"{aligned('', *HEADINGS)}\n{body}\n{foot}"
