"""Tables as rows of plain values, for programs: JSON and CSV."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastroc.report import tables, wording
from fastroc.report.columns import Column, Picked, length, materialized
from fastroc.report.selection import is_whole, plain_values
from fastroc.results import Results

SCHEMA = 1
_CHUNK = 20_000  # rows that are Python objects at one time
_CURVES = ("roc", "pr", "decision", "calibration_curve")
_ALWAYS = ("metrics", "confusion", "tests")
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
    held = tables.kinds(results)
    for kind in tables.TABLES:
        if kind in _CURVES or kind not in (*held, *_ALWAYS):
            continue
        yield f',\n"{kind}": ['
        for position, rows in enumerate(_chunks(results, kind, infinities=False) if kind in held else ()):
            yield (", " if position else "") + encode(rows)[1:-1]
        yield "]"
    yield "}\n"


def metrics_csv(results: Results) -> bytes:
    """The metrics table, in which no text holds a control code or is a formula to a spreadsheet."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(tables.build(results, "metrics"))
    for rows in _chunks(results, "metrics", infinities=True):
        writer.writerows(map(_inert, row.values()) for row in rows)
    text = buffer.getvalue()
    # Excel reads UTF-8 only after a byte-order mark, which plain ASCII can do without.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    text = wording.printable(cell)
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _chunks(results: Results, kind: str, *, infinities: bool) -> Iterator[list[dict[str, Any]]]:
    """A table's rows, some at a time, with None for NaN and counts as integers."""
    columns = tables.build(results, kind)
    whole = np.zeros(length(columns), bool)
    if isinstance(metrics := columns.get("metric"), Picked):
        whole = np.array([is_whole(results, name) for name in metrics.values], bool)[metrics.picks]
    arrays = {name: materialized(_finite_keys(column)) for name, column in columns.items()}
    for start in range(0, len(whole), _CHUNK):
        part = slice(start, start + _CHUNK)
        values = [_values(array[part], whole[part] & (name == "value"), infinities) for name, array in arrays.items()]
        yield [dict(zip(arrays, row, strict=True)) for row in zip(*values, strict=True)]


def _finite_keys(column: Column) -> Column:
    """The column with an infinite slice key as text, which keeps it apart from a missing one."""
    if not isinstance(column, Picked):
        return column
    keys = plain_values(column.values)
    return Picked([str(key) if key in (math.inf, -math.inf) else key for key in keys], column.picks)


def _values(array: np.ndarray, whole: np.ndarray, infinities: bool) -> list[Any]:
    if array.dtype.kind != "f":
        return array.tolist()
    values = array.astype(object)
    values[np.isnan(array) if infinities else ~np.isfinite(array)] = None
    whole = whole & np.isfinite(array)
    values[whole] = np.rint(array[whole]).astype(np.int64)
    return values.tolist()
