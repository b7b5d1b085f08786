"""`from_table`: the report of a ready confusion table, plain or with labelled rows and columns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastroc.errors import InputError, listing, quoted
from fastroc.evaluation import evaluate
from fastroc.inputs.classes import class_list
from fastroc.inputs.memory.arrays import belongs
from fastroc.report import Report

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from fastroc.results import ClassName

Names = tuple[int | str, ...]

_MARGIN_NAMES = ("all", "total", "totals", "grand total", "sum")
_LEAST_CERTAIN_TOTAL = 20  # in a table of fewer cases, a class may well equal the sum of the others by chance


class _Table(NamedTuple):
    counts: np.ndarray
    actual: Names  # the class of each row
    predicted: Names  # the class of each column
    classes: Names | None  # all of them in order, or None to sort those that occur


def from_table(counts: ArrayLike, *, classes: Iterable[ClassName] | None = None, **options: Any) -> Report:
    """Evaluate a ready confusion table.

    Parameters
    ----------
    counts : list of lists, 2-D array, or pandas frame
        Whole numbers, with a row for each actual class and a column for each predicted one. A table without labels
        must be square, and in the order of `classes`. A labelled frame, such as `pd.crosstab(actual, predicted)`, is
        read by its labels, and without its margins. See docs/api.md#shortcuts.
    classes : list, optional
        All classes, in order. The default is a frame's labels, or else 0, 1, ...
    **options
        Options of `evaluate` that do not name columns, such as `positive`, `metrics` and `level`.

    Returns
    -------
    Report
        The metrics and tests of the table.

    Raises
    ------
    InputError
        If the table does not hold counts, or its classes or totals are in doubt, or an option cannot be used.

    Examples
    --------
    >>> report = fr.from_table([[1203, 4], [31, 152]], classes=["ham", "spam"], positive="spam")
    >>> round(report["kappa"].value, 4)
    0.8825
    """
    return evaluate(**table_log(counts, classes), **options)


def table_log(counts: object, classes: Iterable[object] | None) -> dict[str, Any]:
    """The arguments of `evaluate` for a log with one counted row for each cell of the table."""
    names = None if classes is None else class_list(classes, "classes")
    table = _from_frame(counts, names) if belongs(counts, "pandas", "DataFrame") else _from_matrix(counts, names)
    rows, columns = np.nonzero(table.counts)
    label, pred = np.array(table.actual, object)[rows], np.array(table.predicted, object)[columns]
    return {"label": label, "pred": pred, "count": table.counts[rows, columns], "classes": table.classes}


def _from_matrix(matrix: object, classes: Names | None) -> _Table:
    """A table without labels, whose rows and columns are in one order."""
    if _has_labels(matrix) or (isinstance(matrix, list | tuple) and any(map(_has_labels, matrix))):
        raise InputError(
            f"Cannot tell the actual class of each row of this {type(matrix).__name__}. Give a pandas frame whose "
            "index holds them, or a list of lists with rows and columns in the order of classes."
        )
    counts = _checked_counts(matrix)
    if counts.ndim != 2 or counts.shape[0] != counts.shape[1] or not counts.size:
        raise InputError(
            f"The table must be square, with a row and a column for each class, but has shape {counts.shape}."
        )
    if classes is None:
        ends_in_sums = len(counts) > 2 and _sums_the_others(counts)[-1] and _sums_the_others(counts.T)[-1]
        if ends_in_sums and counts[-1, -1] >= _LEAST_CERTAIN_TOTAL:
            raise InputError(
                "The table's last row and column are the sums of the others. If they are totals, leave them out. "
                "If they are a class, list all classes in classes."
            )
        classes = class_list(range(len(counts)), "classes")
    if len(classes) != len(counts):
        raise InputError(f"The table has {len(counts)} rows, but classes lists {len(classes)}.")
    return _Table(counts, classes, classes, classes)


def _has_labels(table: object) -> bool:
    """Whether it is a mapping, a Polars, Arrow or xarray table, or a record array, whose labels NumPy would drop."""
    if isinstance(table, np.ndarray):
        return table.dtype.names is not None
    return any(hasattr(table, attribute) for attribute in ("keys", "columns", "coords"))


def _checked_counts(table: object) -> np.ndarray:
    try:
        counts = np.asarray(table, float)
    except (TypeError, ValueError) as error:
        raise InputError("The table must be square and hold numbers, as in [[1203, 4], [31, 152]].") from error
    if not np.all((counts >= 0) & (counts < 2**53) & (counts == np.floor(counts))):
        raise InputError("The table must hold counts: whole numbers that are not negative, with 0 in an empty cell.")
    return counts


def _from_frame(frame: pd.DataFrame, classes: Names | None) -> _Table:
    """A pandas frame, whose rows and columns may be in any order, and may lack classes."""
    if _is_unlabelled(frame.index) or _is_unlabelled(frame.columns):
        return _from_half_labelled_frame(frame, classes)
    if "pred" in str(frame.index.name).casefold() and "pred" not in str(frame.columns.name).casefold():
        raise InputError(
            f"The table's rows must be the actual classes, but they are called {quoted(frame.index.name)}. "
            "Transpose it with .T, or else rename its index."
        )
    actual, predicted = class_list(frame.index, "The table's index"), class_list(frame.columns, "The table's header")
    table = _without_margins(_Table(_checked_counts(frame), actual, predicted, classes))
    actual, predicted = table.actual, table.predicted
    labels = {*actual, *predicted}
    if classes is None:
        if not set(actual) & set(predicted):
            raise InputError(
                f"The table's rows ({listing(actual)}) and columns ({listing(predicted)}) share no class. Name them "
                "alike, or give table.to_numpy() with rows and columns in the order of classes."
            )
        if getattr(frame.index, "ordered", False) and labels <= set(frame.index.categories):
            classes = class_list([name for name in frame.index.categories if name in labels], "The table's index")
    elif labels.isdisjoint(classes) and labels <= set(range(len(classes))):  # the labels are the classes' numbers
        actual, predicted = (tuple(classes[int(code)] for code in codes) for codes in (actual, predicted))
    elif unlisted := [name for name in dict.fromkeys(actual + predicted) if name not in classes]:
        raise InputError(
            f"The table has the labels {listing(unlisted)}, which are not among the classes {listing(classes)}. "
            "List its labels in classes, or rename its rows and columns."
        )
    return _Table(table.counts, actual, predicted, classes)


def _is_unlabelled(axis: pd.Index) -> bool:
    """Whether an axis has only the numbers that pandas gives by default. A crosstab's axes always have names."""
    return belongs(axis, "pandas", "RangeIndex") and axis.name is None and (axis.start, axis.step) == (0, 1)


def _from_half_labelled_frame(frame: pd.DataFrame, classes: Names | None) -> _Table:
    """A frame of which at most one axis has labels. It is read only where the other's order is not in doubt."""
    labelled = frame.columns if _is_unlabelled(frame.index) else frame.index
    labels = list(labelled)
    positions = list(range(len(labels)))
    is_reordered = labels != positions and set(labels) == set(positions)  # as by `frame.iloc[::-1]`, on one side only
    if labels == positions or (labels == list(classes or ()) and not is_reordered):
        return _from_matrix(frame.to_numpy(), classes)
    raise InputError(
        f"Only one side of the table has labels: {listing(labels)}. Put the actual classes in its index and the "
        "predicted ones in its header, or give table.to_numpy() with rows and columns in the order of classes."
    )


def _without_margins(table: _Table) -> _Table:
    """The table without its row and its column of totals, wherever they lie and whatever they are called."""
    rows = dict(zip(table.actual, _sums_the_others(table.counts), strict=True))
    columns = dict(zip(table.predicted, _sums_the_others(table.counts.T), strict=True))
    margins = set()
    for name in rows | columns:
        if not isinstance(name, str) or name in (table.classes or ()):
            continue
        sides = [side for side in (rows, columns) if name in side]
        is_sum = all(side[name] for side in sides)
        is_usual_name = name.strip().casefold() in _MARGIN_NAMES
        if is_usual_name and not is_sum:
            raise _margin_or_class(name, "is not the sum of the others")
        # Of two equal rows, each is the sum of the others. That is no sign of a total.
        if is_usual_name or (is_sum and any(len(side) > 2 for side in sides)):
            if not (is_usual_name or table.classes or _is_certain_total(table.counts, rows, columns)):
                raise _margin_or_class(name, "is the sum of the others")
            margins.add(name)
    counts = table.counts[np.ix_([name not in margins for name in rows], [name not in margins for name in columns])]
    actual, predicted = (tuple(name for name in side if name not in margins) for side in (rows, columns))
    return _Table(counts, actual, predicted, table.classes)


def _sums_the_others(counts: np.ndarray) -> np.ndarray:
    """Which rows are the sum of all other rows, and not empty."""
    return (2 * counts == counts.sum(axis=0)).all(axis=1) & counts.any(axis=1)


def _is_certain_total(counts: np.ndarray, rows: dict[int | str, bool], columns: dict[int | str, bool]) -> bool:
    """Whether sums prove a total: the counts are not tiny, and no second row or column is such a sum as well."""
    return counts.max() >= _LEAST_CERTAIN_TOTAL and sum(rows.values()) <= 1 and sum(columns.values()) <= 1


def _margin_or_class(name: str, reason: str) -> InputError:
    return InputError(
        f"Cannot tell whether {quoted(name)} in the table is a total or a class: it {reason}. "
        "If it is a total, leave it out. If it is a class, list all classes in classes."
    )
