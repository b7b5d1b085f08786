"""Sources in memory: arrays, tables, and streams of Arrow batches.

Tables come from optional libraries and are told apart without importing those, so `data` has the type `Any` here.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastroc.errors import InputError, unknown_column
from fastroc.inputs import fields
from fastroc.inputs.batch import FEW_ROWS, Batch
from fastroc.inputs.checking import check, check_intact
from fastroc.inputs.column_types import ArrayColumn
from fastroc.inputs.faults import ColumnFault, RowLocator, explain, naming_column, reading
from fastroc.inputs.fragments import PROBE_ROWS, BaseFragment, Source, learn_list_lengths
from fastroc.inputs.memory.arrays import as_column, as_columns, belongs, is_data_frame, nested_field
from fastroc.inputs.request import Request
from fastroc.inputs.request_builder import RequestBuilder
from fastroc.inputs.roles import ColumnUse, distinct_columns

if TYPE_CHECKING:
    import pyarrow as pa

DATA = "the data"  # what messages call a source that has no path


class ColumnsLoader(NamedTuple):
    """The loader of some rows of columns in memory."""

    request: Request
    columns: Sequence[ArrayColumn]  # one for each use
    start: int
    stop: int
    where: RowLocator  # of the columns' first row
    repeatable: bool

    def __call__(self) -> Batch:
        columns = [column[self.start : self.stop] for column in self.columns]
        where = RowLocator(self.where.source, self.where.first + self.start)
        for use, column in zip(self.request.uses, columns, strict=True):
            if not isinstance(column, np.ndarray):
                _check_text(use, column, where)
        return check(self.request, columns, where)


def _check_text(use: ColumnUse, column: "pa.Array | pa.ChunkedArray", where: RowLocator) -> None:
    from fastroc.inputs import arrow

    try:
        if arrow.is_text(column.type):
            arrow.check_intact(column)
    except ColumnFault as fault:
        raise explain(fault, use, where) from None


def _column_loaders(
    request: Request, columns: Sequence[ArrayColumn], batch_rows: int, where: RowLocator, *, repeatable: bool
) -> Iterator[ColumnsLoader]:
    """Loaders for all the rows. A batch ends where a large Arrow chunk does, so that nothing is copied."""
    rows, start = len(columns[0]), 0
    edges = {rows}.union(*(accumulate(map(len, column.chunks)) for column in columns if hasattr(column, "chunks")))
    for edge in sorted(edges):
        # A remainder of few rows goes with the next chunk, unless it is the last.
        while edge - start >= min(FEW_ROWS, batch_rows) or (edge == rows and start < edge):
            stop = min(start + batch_rows, edge)
            yield ColumnsLoader(request, columns, start, stop, where, repeatable)
            start = stop


@dataclass
class ColumnsFragment(BaseFragment):
    """The fragment of columns in memory."""

    columns: Sequence[ArrayColumn]  # one for each use

    @property
    def rows(self) -> int:
        return len(self.columns[0])

    def loaders(self, batch_rows: int) -> Iterator[ColumnsLoader]:
        return _column_loaders(self.request, self.columns, batch_rows, RowLocator(DATA, 0), repeatable=True)


@dataclass
class StreamFragment(BaseFragment):
    """The fragment of an Arrow reader, which can be read once."""

    batches: "Iterator[pa.RecordBatch] | None"

    def loaders(self, batch_rows: int) -> Iterator[ColumnsLoader]:
        batches, self.batches = self.batches, None
        if batches is None:
            raise InputError("The reader has been read already. Pass a new one, or a table.")
        return _stream_loaders(self.request, batches, batch_rows)


def _stream_loaders(request: Request, batches: "Iterator[pa.RecordBatch]", batch_rows: int) -> Iterator[ColumnsLoader]:
    from fastroc.inputs import arrow, arrow_fields

    names, first = request.columns, 0
    with reading("the stream"):
        selected = (arrow_fields.with_fields(batch, names, DATA).select(names) for batch in batches)
        for table in arrow.rebatched(selected, min(FEW_ROWS, batch_rows)):
            check_intact(request, table, RowLocator(DATA, first))
            columns = [table[use.column] for use in request.uses]
            yield from _column_loaders(request, columns, batch_rows, RowLocator(DATA, first), repeatable=False)
            first += table.num_rows


def _open_stream(request: Request, reader: "pa.RecordBatchReader") -> StreamFragment:
    """The fragment of a reader. Batches that are read to learn the length of lists are put back in front."""
    taken: list[pa.RecordBatch] = []

    def taking() -> "Iterator[pa.RecordBatch]":
        for batch in reader:
            taken.append(batch)
            yield batch

    learn_list_lengths(request, _stream_loaders(request, taking(), PROBE_ROWS))
    return StreamFragment(request, chain(iter(taken), reader))


def open_columns(builder: RequestBuilder, given: Mapping[str, object]) -> Source:
    """The source of some arrays. `given` has each under the name that the builder's uses have as their `column`."""
    columns = as_columns(given, checks_text=False)  # the loaders do
    request = builder.build(lambda name: _kind_of_column(columns[name]) == "list")
    used = [columns[use.column] for use in request.uses]
    fragment = ColumnsFragment(request, used)
    learn_list_lengths(request, fragment.loaders(PROBE_ROWS))
    return Source(request, [fragment])


def open_table(builder: RequestBuilder, data: Any) -> Source:
    """The source of a table, a dict of arrays, a list of dicts or a stream."""
    wanted = distinct_columns(builder.uses)
    if _are_records(data):
        return open_columns(builder, {name: _record_values(data, name) for name in wanted})
    data = _select_columns(data, wanted)
    if (keys := _column_keys(data)) is not None:
        known = list(map(str, keys))
        return open_columns(builder, {name: _named_column(data, keys, known, name) for name in wanted})
    from fastroc.inputs import arrow, arrow_fields

    reader = _arrow_reader(data)
    kinds = arrow_fields.field_types(reader.schema, wanted, DATA)
    for name in wanted:
        if name not in kinds:
            raise unknown_column(name, arrow_fields.listed_types(reader.schema), DATA)
    request = builder.build(lambda name: arrow.type_kind(kinds[name]) == "list")
    return Source(request, [_open_stream(request, reader)])


def open_with_names(data: Any) -> tuple[object, list[str]]:
    """The data and its columns' names, without reading a row.

    Use the returned data from then on: a stream may open only once, so it is returned as the reader that was opened.
    """
    if belongs(data, "polars", "LazyFrame"):
        return data, data.collect_schema().names()
    if belongs(data, "pyarrow.dataset", "Dataset"):
        return data, data.schema.names
    if _are_records(data):
        return data, fields.record_paths(data)
    keys = data.columns if belongs(data, "duckdb", "DuckDBPyRelation") else _column_keys(data)
    if keys is not None:
        return data, list(map(str, keys))
    reader = _arrow_reader(data)
    return reader, reader.schema.names


def table_columns(data: Any) -> dict[str, str]:
    """Each column's name, and its type in one word."""
    from fastroc.inputs import arrow, arrow_fields

    if belongs(data, "polars", "LazyFrame"):
        data = data.head(0).collect()
    elif _are_records(data):
        data = {name: fields.values_at(data, name) for name in fields.record_paths(data)}
    keys = _column_keys(data)
    if keys is None:
        schema = data.schema if belongs(data, "pyarrow.dataset", "Dataset") else _arrow_reader(data).schema
        return {name: arrow.type_kind(kind) for name, kind in arrow_fields.listed_types(schema).items()}
    words = {}
    for place, name in enumerate(fields.unique_names(list(map(str, keys)))):
        try:
            words[name] = _kind_of_column(as_column(_column_at(data, keys, place)))
        except ColumnFault:
            words[name] = "other"
    return words


def _are_records(data: object) -> bool:
    return isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data)


def _record_values(records: Sequence[Mapping], name: str) -> list[object]:
    if not any(fields.steps_to(record, name) for record in records):
        raise unknown_column(name, fields.record_paths(records[:PROBE_ROWS]), DATA)
    return fields.values_at(records, name)


def _select_columns(data: Any, wanted: list[str]) -> Any:
    """Of a lazy frame, a DuckDB relation or a dataset, only the wanted columns. Other data is returned as it is."""

    def columns_in_use(known: list[str]) -> list[str]:
        for name in wanted:
            if not fields.locate(name, known, DATA):
                raise unknown_column(name, fields.unique_names(known), DATA)
        return fields.columns_to_read(wanted, known, DATA) or known

    if belongs(data, "polars", "LazyFrame"):
        import polars as pl

        known = data.collect_schema().names()
        return data.select(pl.nth(known.index(name)) for name in columns_in_use(known)).collect()
    if belongs(data, "duckdb", "DuckDBPyRelation"):
        known, names = data.columns, columns_in_use(data.columns)
        return data if names == known else data.project(", ".join(f"#{known.index(name) + 1}" for name in names))
    if belongs(data, "pyarrow.dataset", "Dataset"):
        import pyarrow.compute as pc

        with reading("the dataset"):
            # PyArrow would read ahead by dozens of batches, whatever the memory limit.
            columns = {name: pc.field(name) for name in columns_in_use(data.schema.names)}
            return data.scanner(columns=columns, batch_readahead=2, fragment_readahead=1)
    return data


def _named_column(data: Any, keys: list[Hashable], known: list[str], name: str) -> object:
    """The column or nested field that a name reaches. `known` is the keys as text."""
    if field := fields.locate(name, known, DATA):
        column = _column_at(data, keys, field.column)
        if not field.path:
            return column
        with naming_column(known[field.column]):
            column = nested_field(column, field.path)
        if column is not None:
            return column
    raise unknown_column(name, fields.unique_names(known), DATA)


def _column_at(data: Any, keys: list[Hashable], place: int) -> object:
    if belongs(data, "pandas", "DataFrame"):
        return data.iloc[:, place]
    if belongs(data, "pyarrow", "Table", "RecordBatch"):
        from fastroc.inputs import arrow_fields

        return arrow_fields.column_at(data, place)
    return data[keys[place]]


def _column_keys(data: Any) -> list[Hashable] | None:
    """The keys of a table's columns, if those can be taken one by one. None for a stream."""
    if isinstance(data, Mapping):
        return list(data)
    if is_data_frame(data):
        return list(data.columns)
    if belongs(data, "pyarrow", "Table", "RecordBatch"):
        return data.column_names
    return list(data.dtype.names) if isinstance(data, np.ndarray) and data.dtype.names else None


def _arrow_reader(data: Any) -> "pa.RecordBatchReader":
    import pyarrow as pa

    if isinstance(data, pa.RecordBatchReader):
        return data
    if belongs(data, "pyarrow.dataset", "Scanner"):
        return data.to_reader()
    if hasattr(data, "__arrow_c_stream__") and not belongs(data, "pandas", "Series"):
        with reading("the stream"):
            return pa.RecordBatchReader.from_stream(data)
    raise InputError(
        f"data is a {type(data).__name__}, but must be a path, a table, an Arrow reader or dataset, a dict of "
        "arrays or a list of dicts. Give arrays by name, as label=... and score=..., without data."
    )


def _kind_of_column(column: ArrayColumn) -> str:
    """`arrow.type_kind` for any column. An array of objects has the kind of its first value that is not missing."""
    if not isinstance(column, np.ndarray):
        from fastroc.inputs import arrow

        return arrow.type_kind(column.type)
    if column.ndim == 2:
        return "list"
    if column.dtype != object:
        kinds = {"b": "bool", "iu": "integer", "f": "number", "UST": "text", "Mm": "time"}
        return next((word for codes, word in kinds.items() if column.dtype.kind in codes), "other")
    words: dict[tuple[type, ...], str] = {
        (list, tuple, np.ndarray, dict): "list",
        (str, bytes): "text",
        (bool,): "bool",
        (int,): "integer",
    }
    for value in column:
        for types, word in words.items():
            if isinstance(value, types):
                return word
        if isinstance(value, float) and not math.isnan(value):
            return "number"
    return "other"
