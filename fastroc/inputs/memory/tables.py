"""Sources that are no files: arrays, tables, and streams of Arrow batches."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fastroc.errors import InputError
from fastroc.inputs.batch import FEW_ROWS, Batch, Source
from fastroc.inputs.checking import Rows, check
from fastroc.inputs.faults import ColumnFault, reading
from fastroc.inputs.memory.arrays import as_column, as_columns, belongs
from fastroc.inputs.request import Draft, Request, column_list, find_column

DATA = "the data"


class Stretch(NamedTuple):
    """The loader of some rows of columns in memory."""

    request: Request
    columns: Sequence[Any]  # one for each use
    start: int
    stop: int
    where: Rows  # of the columns' first row
    repeatable: bool

    def __call__(self) -> Batch:
        columns = [column[self.start : self.stop] for column in self.columns]
        return check(self.request, columns, Rows(self.where.source, self.where.first + self.start))


def stretches(
    request: Request, columns: Sequence[Any], batch_rows: int, where: Rows, *, repeatable: bool
) -> Iterator[Stretch]:
    """Loaders for all the rows. They end where large chunks do, so that nothing is copied."""
    rows, start = len(columns[0]), 0
    edges = {rows}.union(*(accumulate(map(len, column.chunks)) for column in columns if hasattr(column, "chunks")))
    for edge in sorted(edges):
        while edge - start >= min(FEW_ROWS, batch_rows) or start < edge == rows:
            stop = min(start + batch_rows, edge)
            yield Stretch(request, columns, start, stop, where, repeatable)
            start = stop


class Columns(NamedTuple):
    """The piece of columns in memory."""

    request: Request
    columns: Sequence[Any]
    rows: int
    portable: bool = False

    def loaders(self, batch_rows: int) -> Iterator[Stretch]:
        return stretches(self.request, self.columns, batch_rows, Rows(DATA, 0), repeatable=True)


class Stream:
    """The piece of an Arrow reader, which can be read once."""

    rows = None
    portable = False

    def __init__(self, request: Request, reader: Any) -> None:
        self.request, self.reader = request, reader

    def loaders(self, batch_rows: int) -> Iterator[Stretch]:
        from fastroc.inputs import arrow

        reader, self.reader, first = self.reader, None, 0
        if reader is None:
            raise InputError("The reader has been read already. Pass a new one, or a table.")
        names = self.request.columns
        with reading("the stream"):
            for table in arrow.gathered((batch.select(names) for batch in reader), min(FEW_ROWS, batch_rows)):
                columns = [table[use.column] for use in self.request.uses]
                yield from stretches(self.request, columns, batch_rows, Rows(DATA, first), repeatable=False)
                first += table.num_rows


def open_columns(draft: Draft, given: Mapping[str, Any]) -> Source:
    """The source of arrays, by the names that the job's uses give them."""
    columns = as_columns(given)
    request = draft.request(lambda name: _word_for(columns[name]) == "list")
    used = [columns[use.column] for use in draft.uses]
    return Source(request.layout, [Columns(request, used, len(used[0]))])


def open_table(draft: Draft, data: Any) -> Source:
    """The source of a table, a dict of arrays or a stream."""
    wanted = column_list(draft.uses)
    if belongs(data, "polars", "LazyFrame"):
        import polars as pl

        known = data.collect_schema().names()
        data = data.select(pl.nth(find_column(name, known, DATA)) for name in wanted).collect()
    keys = _keys(data)
    if keys is not None:
        known = list(map(str, keys))
        return open_columns(draft, {name: data[keys[find_column(name, known, DATA)]] for name in wanted})
    from fastroc.inputs import arrow

    if belongs(data, "duckdb", "DuckDBPyRelation"):
        data = data.project(", ".join(f"#{find_column(name, data.columns, DATA) + 1}" for name in wanted))
    reader = _reader(data)
    kinds = {name: reader.schema.field(find_column(name, reader.schema.names, DATA)).type for name in wanted}
    request = draft.request(lambda name: arrow.word_for(kinds[name]) == "list")
    return Source(request.layout, [Stream(request, reader)])


def table_columns(data: Any) -> dict[str, str]:
    """Each column's name, and its type in one word."""
    from fastroc.inputs import arrow

    if belongs(data, "polars", "LazyFrame"):
        data = data.head(0).collect()
    keys = _keys(data)
    if keys is None:
        return {field.name: arrow.word_for(field.type) for field in _reader(data).schema}
    words = {}
    for key in keys:
        try:
            words[str(key)] = _word_for(as_column(data[key]))
        except ColumnFault:
            words[str(key)] = "other"
    return words


def _keys(data: Any) -> list[Any] | None:
    """The names of the columns, if each can be taken on its own."""
    if isinstance(data, Mapping):
        return list(data)
    if belongs(data, "pandas", "DataFrame") or belongs(data, "polars", "DataFrame"):
        return list(data.columns)
    if belongs(data, "pyarrow", "Table", "RecordBatch"):
        return data.column_names
    return list(data.dtype.names) if isinstance(data, np.ndarray) and data.dtype.names else None


def _reader(data: Any) -> Any:
    import pyarrow as pa

    if isinstance(data, pa.RecordBatchReader):
        return data
    if hasattr(data, "__arrow_c_stream__") and not belongs(data, "pandas", "Series"):
        with reading("the stream"):
            return pa.RecordBatchReader.from_stream(data)
    raise InputError(
        f"data is a {type(data).__name__}, but must be a path, a table, an Arrow reader or a dict of arrays. "
        "Give arrays by name, as label=... and score=..., without data."
    )


def _word_for(column: Any) -> str:
    if not isinstance(column, np.ndarray):
        from fastroc.inputs import arrow

        return arrow.word_for(column.type)
    if column.ndim == 2:
        return "list"
    if column.dtype != object:
        kinds = {"b": "bool", "iu": "integer", "f": "number", "UST": "text", "Mm": "time"}
        return next((word for codes, word in kinds.items() if column.dtype.kind in codes), "other")
    words = {(list, tuple, np.ndarray, dict): "list", (str, bytes): "text", (bool,): "bool", (int,): "integer"}
    for value in column:
        for types, word in words.items():
            if isinstance(value, types):
                return word
        if isinstance(value, float) and value == value:
            return "number"
    return "other"
