"""Tables as rows of plain values, for programs: JSON and CSV."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator

import numpy as np

from fastroc.report import tables, wording
from fastroc.report.columns import DictionaryColumn, TableColumn, length, materialized
from fastroc.report.group_keys import plain_values
from fastroc.report.selection import is_whole
from fastroc.results import Results

SCHEMA = 1
_CHUNK_ROWS = 20_000  # rows that are Python objects at one time
_CURVES = ("roc", "pr", "decision", "calibration_curve")
_ALWAYS_LISTED = ("metrics", "confusion", "tests")  # as empty lists where the report lacks them
_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def json_pieces(results: Results) -> Iterator[str]:
    """The JSON document, in pieces. It is strict JSON: what is not finite is null."""
    encode = json.JSONEncoder(allow_nan=False, check_circular=False, default=str).encode
    head = {
        "schema": SCHEMA,
        "rows": int(results.rows),
        "predictions": int(results.predictions or results.rows),
        "dropped": int(results.dropped),
        "classes": results.classes,
        "positive": results.positive,
        "models": results.models,
        "baseline": results.baseline,
        "ci": results.ci,
        "level": float(results.level),
        "weighted": bool(results.weighted),
        "clusters": None if results.clusters is None else int(results.clusters),
        "clusters_estimated": results.clusters_estimated,
        "compared": results.compared,
        "sample_rows": {name: int(rows.sum()) for name, rows in results.overall.sample_rows.items()},
        "multilabel": results.multilabel,
        "notes": results.notes,
        "source": results.provenance.sources,
        "columns": results.provenance.by_argument,
        "filter": results.provenance.filters,
        "version": results.provenance.version,
    }
    yield encode(head).removesuffix("}")
    available = tables.kinds(results)
    for kind in tables.TABLES:
        if kind in _CURVES or kind not in (*available, *_ALWAYS_LISTED):
            continue
        yield f',\n"{kind}": ['
        for position, rows in enumerate(_chunks(results, kind, keep_infinities=False) if kind in available else ()):
            yield (", " if position else "") + encode(rows)[1:-1]
        yield "]"
    yield "}\n"


def metrics_csv(results: Results) -> bytes:
    """The metrics table, in which no text holds a control code or is a formula to a spreadsheet."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(tables.build(results, "metrics"))
    for rows in _chunks(results, "metrics", keep_infinities=True):
        writer.writerows(map(_spreadsheet_safe, row.values()) for row in rows)
    text = buffer.getvalue()
    # Excel reads UTF-8 only after a byte-order mark, which plain ASCII can do without.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def _spreadsheet_safe(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(cell, str):
        return cell
    text = wording.printable(cell)
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _chunks(results: Results, kind: str, *, keep_infinities: bool) -> Iterator[list[dict[str, object]]]:
    """A table's rows, some at a time, with None for NaN and counts as integers."""
    columns = tables.build(results, kind)
    whole = np.zeros(length(columns), bool)
    if isinstance(metrics := columns.get("metric"), DictionaryColumn):
        whole = np.array([is_whole(results, name) for name in metrics.values], bool)[metrics.indices]
    arrays = {name: materialized(_finite_keys(column)) for name, column in columns.items()}
    for start in range(0, len(whole), _CHUNK_ROWS):
        part = slice(start, start + _CHUNK_ROWS)
        values = [
            _values(array[part], whole[part] & (name == "value"), keep_infinities) for name, array in arrays.items()
        ]
        yield [dict(zip(arrays, row, strict=True)) for row in zip(*values, strict=True)]


def _finite_keys(column: TableColumn) -> TableColumn:
    """The column with an infinite slice key as text, which keeps it apart from a missing one."""
    if not isinstance(column, DictionaryColumn):
        return column
    keys = plain_values(column.values)
    return DictionaryColumn([str(key) if key in (math.inf, -math.inf) else key for key in keys], column.indices)


def _values(array: np.ndarray, whole: np.ndarray, keep_infinities: bool) -> list[object]:
    """Python values: None for NaN, and for infinities unless they are kept; integers in the rows marked `whole`."""
    if array.dtype.kind != "f":
        return array.tolist()
    values = array.astype(object)
    values[np.isnan(array) if keep_infinities else ~np.isfinite(array)] = None
    whole = whole & np.isfinite(array)
    values[whole] = np.rint(array[whole]).astype(np.int64)
    return values.tolist()
