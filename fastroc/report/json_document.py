"""The JSON document: what was evaluated, and every table but the curves."""

import functools
import json
import math
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.inputs import arrow
from fastroc.report import tables
from fastroc.report.columns import DictionaryColumn, TableColumn
from fastroc.report.group_keys import plain_values
from fastroc.report.records import whole_values
from fastroc.results import Results
from fastroc.threads import stretches

SCHEMA = 1
_CHUNK_ROWS = 50_000  # rows that are held as text at one time
_CURVES = ("roc", "pr", "decision", "calibration_curve")
_ALWAYS_LISTED = ("metrics", "confusion", "tests")  # as empty lists where the report lacks them
_encode = json.JSONEncoder(allow_nan=False, check_circular=False, default=str).encode


def json_pieces(results: Results) -> Iterator[str]:
    """The JSON document, in pieces. It is strict JSON: what is not finite is null."""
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
    yield _encode(head).removesuffix("}")
    available = tables.kinds(results)
    for kind in tables.TABLES:
        if kind in _CURVES or kind not in (*available, *_ALWAYS_LISTED):
            continue
        yield f',\n"{kind}": ['
        if kind in available:
            yield from _json_rows(results, kind)
        yield "]"
    yield "}\n"


def _json_rows(results: Results, kind: str) -> Iterator[str]:
    """A table's rows as JSON objects with commas between, some at a time.

    Arrow writes the numbers and joins the columns, which is several times faster than making a dict of each row.
    """
    columns = tables.build(results, kind)
    whole = whole_values(results, columns)
    keys = [f"{', ' if place else '{'}{_encode(name)}: " for place, name in enumerate(columns)]
    *before, after, nothing = arrow.from_texts([*keys, "}, ", ""])
    texts = [_json_texts(column, whole if name == "value" else None) for name, column in columns.items()]

    def of_rows(part: slice) -> str:
        pieces = [piece for key, of_column in zip(before, texts, strict=True) for piece in (key, of_column(part))]
        rows = pc.binary_join_element_wise(*pieces, after, nothing)
        start, stop = arrow.text_offsets(rows)[[0, -1]]
        text = str(memoryview(rows.buffers()[2])[start:stop], "utf-8")
        return text.removesuffix(", ") if part.stop == len(whole) else text

    return map(of_rows, stretches(len(whole), _CHUNK_ROWS))


def _json_texts(column: TableColumn, whole: np.ndarray | None) -> Callable[[slice], pa.Array]:
    """A function that gives some rows of a column as JSON. Floats are integers in the rows marked `whole`."""
    if isinstance(column, DictionaryColumn):
        # An infinite slice key becomes text, which keeps it apart from a missing one.
        keys = [str(key) if key in (math.inf, -math.inf) else key for key in plain_values(column.values)]
        texts = arrow.from_texts([*map(_encode, keys), "null"])
        return lambda part: arrow.take(texts, column.indices[part] % len(texts))
    if column.dtype == object:
        encoded = functools.lru_cache(maxsize=4096, typed=True)(_encode)
        return lambda part: arrow.from_texts(list(map(encoded, column[part].tolist())))
    if column.dtype.kind != "f":
        return lambda part: arrow.from_numpy(column[part]).cast(arrow.TEXT)
    return lambda part: _json_floats(column[part].astype(np.float64), False if whole is None else whole[part])


def _json_floats(values: np.ndarray, whole: np.ndarray | bool) -> pa.Array:
    """The shortest text that reads back as each value, or null. Arrow leaves off a ".0", so that is put back."""
    values, undefined = np.where(whole, np.rint(values), values), ~np.isfinite(values)
    texts = arrow.from_numpy(values).cast(arrow.TEXT)
    if (special := undefined | (values == np.rint(values))).any():
        picked, are_counts = values[special].tolist(), np.broadcast_to(whole, values.shape)[special].tolist()
        written = [
            "null" if not math.isfinite(value) else repr(int(value) if is_count else value)
            for value, is_count in zip(picked, are_counts, strict=True)
        ]
        texts = pc.replace_with_mask(texts, arrow.from_numpy(special), arrow.from_texts(written))
    return texts
