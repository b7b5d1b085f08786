"""The metrics table as CSV, and which values of a table are written as integers."""

import csv
import io
import re

import numpy as np

from fastroc.report import tables, wording
from fastroc.report.columns import DictionaryColumn, Table, length, materialized
from fastroc.report.selection import is_whole
from fastroc.results import Results

_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def metrics_csv(results: Results) -> bytes:
    """The metrics table, in which no text holds a control code or is a formula to a spreadsheet."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    columns = tables.build(results, "metrics")
    whole = whole_values(results, columns)
    cells = [_values(materialized(column), whole & (name == "value")) for name, column in columns.items()]
    writer.writerow(columns)
    writer.writerows(map(_spreadsheet_safe, row) for row in zip(*cells, strict=True))
    text = buffer.getvalue()
    # Excel reads UTF-8 only after a byte-order mark, which plain ASCII can do without.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def _spreadsheet_safe(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(cell, str):
        return cell
    text = wording.printable(cell)
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def whole_values(results: Results, columns: Table) -> np.ndarray:
    """Whether each row's value is a count, which is written as an integer."""
    if isinstance(metrics := columns.get("metric"), DictionaryColumn):
        return np.array([is_whole(results, name) for name in metrics.values], bool)[metrics.indices]
    return np.zeros(length(columns), bool)


def _values(array: np.ndarray, whole: np.ndarray) -> list[object]:
    """Python values, with None for NaN, and integers in the rows marked `whole`."""
    if array.dtype.kind != "f":
        return array.tolist()
    values = array.astype(object)
    values[np.isnan(array)] = None
    whole = whole & np.isfinite(array)
    values[whole] = np.rint(array[whole]).astype(np.int64)
    return values.tolist()
