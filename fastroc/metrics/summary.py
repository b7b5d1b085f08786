"""The table of each class's precision, recall and F1, as text or as a dict."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastroc.errors import InputError
from fastroc.inputs.memory.arrays import belongs
from fastroc.metrics.arrays import array_of
from fastroc.metrics.checks import check_flag, refusal, warn
from fastroc.metrics.counting import Indicators, count
from fastroc.metrics.labels import listed, places_of
from fastroc.metrics.rates import F1, PRECISION, RECALL, Tally, check_zero_division, counts_of

HEADS = ("precision", "recall", "f1-score", "support")
RATES = (PRECISION, RECALL, F1)
CELL = 9  # the least width of a column

Line = tuple[Any, ...]  # a name, the three rates, and the support


def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    target_names: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: str | float = "warn",
) -> Any:
    """Precision, recall, F1 and support for each class, and their averages: text, or with `output_dict` a dict.

    `target_names` replace the classes' names, in order. For the other options, see `precision_recall_fscore_support`.
    """
    if not (isinstance(digits, (int, Integral)) and digits >= 0):
        raise refusal("digits", digits, "a whole number, 0 or more")
    check_flag("output_dict", output_dict)
    check_zero_division(zero_division)
    counted = count(y_true, y_pred, sample_weight)
    chosen = None if labels is None else listed(labels)
    names = _names(_as_named(counted.classes, y_true) if chosen is None else chosen, target_names, chosen is not None)

    tally = Tally(counts_of(counted, chosen), None)
    columns, support = [tally.values(rate, zero_division) for rate in RATES], tally.support
    classes = list(zip(names, *(column.tolist() for column in (*columns, support)), strict=False))

    def overall(of: Tally) -> list[float]:
        return [of.mean(of.values(rate, zero_division)) for rate in RATES]

    multilabel = isinstance(counted, Indicators)
    complete = not multilabel and (chosen is None or bool((places_of(counted.classes, chosen) >= 0).all()))
    means = {"accuracy" if complete else "micro avg": overall(tally.pooled())}
    for average in ("macro", "weighted"):
        means[f"{average} avg"] = list(map(Tally(tally.counts, average).mean, columns))
    if multilabel:
        means["samples avg"] = overall(Tally(counts_of(counted, chosen, by_row=True), "samples", counted.weight))
    total = support.sum().item()
    averages = [(name, *values, total) for name, values in means.items()]

    if not output_dict:
        return _text(classes, averages, max(digits, *map(len, [*names, *means])), int(digits))
    report: dict[Any, Any] = {name: dict(zip(HEADS, map(float, row), strict=True)) for name, *row in classes + averages}
    if "accuracy" in report:
        report["accuracy"] = report["accuracy"]["precision"]
    return report


def _as_named(classes: np.ndarray, y_true: Any) -> np.ndarray:
    """scikit-learn reads pandas' own types of integers and bools as floats, so programs look for the class "1.0"."""
    dtype = y_true.dtypes.iloc[0] if belongs(y_true, "pandas", "DataFrame") else getattr(y_true, "dtype", None)
    if not belongs(dtype, "pandas.api.extensions", "ExtensionDtype"):
        return classes
    floating = classes.dtype == bool or (classes.dtype.kind in "iu" and hasattr(dtype, "numpy_dtype"))
    return classes.astype(np.float64) if floating else classes


def _names(classes: np.ndarray, target_names: Any, chosen: bool) -> list[Any]:
    if target_names is None:
        return list(map(str, classes.tolist() if classes.dtype.kind in "biu" else classes))
    names = (
        list(target_names)
        if isinstance(target_names, (list, tuple))
        else array_of(target_names, "target_names").tolist()
    )
    if len(names) != len(classes):
        if not chosen:
            raise InputError(
                f"There are {len(classes)} classes but {len(names)} target_names. List the classes in `labels`."
            )
        warn(f"There are {len(classes)} labels but {len(names)} target_names. Only those that pair up are shown.")
    return names


def _text(classes: list[Line], averages: list[Line], width: int, digits: int) -> str:
    def line(name: str, *cells: str) -> str:
        return f"{name:>{width}}  {' '.join([cell.rjust(CELL) for cell in cells])}\n"

    def numbers(name: str, *values: float, blank: int = 0) -> str:
        return line(name, *[""] * blank, *[f"{value:.{digits}f}" for value in values[blank:3]], str(values[3]))

    body = "".join([numbers(*row) for row in classes])
    foot = "".join([numbers(*row, blank=2 if row[0] == "accuracy" else 0) for row in averages])
    return f"{line('', *HEADS)}\n{body}\n{foot}"
