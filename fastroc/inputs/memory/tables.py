"""Sources that are no files: arrays, tables, and streams of Arrow batches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastroc.errors import InputError, unknown_column
from fastroc.inputs import fields
from fastroc.inputs.batch import FEW_ROWS, Batch
from fastroc.inputs.checking import Rows, check, check_intact
from fastroc.inputs.faults import ColumnFault, reading
from fastroc.inputs.fragments import FIRST_ROWS, BasePiece, Source, learn_list_lengths
from fastroc.inputs.memory.arrays import as_column, as_columns, belongs, nested_field
from fastroc.inputs.request import Draft, Request, column_list

if TYPE_CHECKING:
    import pyarrow as pa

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


@dataclass
class Columns(BasePiece):
    """The fragment of columns in memory."""

    columns: Sequence[Any]  # one for each use

    @property
    def rows(self) -> int:
        return len(self.columns[0])

    def loaders(self, batch_rows: int) -> Iterator[Stretch]:
        return stretches(self.request, self.columns, batch_rows, Rows(DATA, 0), repeatable=True)


@dataclass
class Stream(BasePiece):
    """The fragment of an Arrow reader, which can be read once."""

    batches: "Iterator[pa.RecordBatch] | None"

    def loaders(self, batch_rows: int) -> Iterator[Stretch]:
        batches, self.batches = self.batches, None
        if batches is None:
            raise InputError("The reader has been read already. Pass a new one, or a table.")
        return _stream_loaders(self.request, batches, batch_rows)


def _stream_loaders(request: Request, batches: "Iterator[pa.RecordBatch]", batch_rows: int) -> Iterator[Stretch]:
    from fastroc.inputs import arrow, arrow_fields

    names, first = request.columns, 0
    with reading("the stream"):
        selected = (arrow_fields.with_fields(batch, names, DATA).select(names) for batch in batches)
        for table in arrow.gathered(selected, min(FEW_ROWS, batch_rows)):
            check_intact(request, table, Rows(DATA, first))
            columns = [table[use.column] for use in request.uses]
            yield from stretches(request, columns, batch_rows, Rows(DATA, first), repeatable=False)
            first += table.num_rows


def _open_stream(request: Request, reader: "pa.RecordBatchReader") -> Stream:
    """The fragment of a reader. Batches that are read to learn the length of lists are put back in front."""
    taken: list[pa.RecordBatch] = []

    def taking() -> "Iterator[pa.RecordBatch]":
        for batch in reader:
            taken.append(batch)
            yield batch

    learn_list_lengths(request, _stream_loaders(request, taking(), FIRST_ROWS))
    return Stream(request, chain(iter(taken), reader))


def open_columns(draft: Draft, given: Mapping[str, Any]) -> Source:
    """The source of arrays, by the names that the job's uses give them."""
    columns = as_columns(given)
    request = draft.request(lambda name: _word_for(columns[name]) == "list")
    used = [columns[use.column] for use in request.uses]
    fragment = Columns(request, used)
    learn_list_lengths(request, fragment.loaders(FIRST_ROWS))
    return Source(request, [fragment])


def open_table(draft: Draft, data: Any) -> Source:
    """The source of a table, a dict of arrays, a list of dicts or a stream."""
    wanted = column_list(draft.uses)
    if _are_records(data):
        return open_columns(draft, {name: _record_values(data, name) for name in wanted})
    data = _narrowed(data, wanted)
    if (keys := _keys(data)) is not None:
        known = list(map(str, keys))
        return open_columns(draft, {name: _named_column(data, keys, known, name) for name in wanted})
    from fastroc.inputs import arrow, arrow_fields

    reader = _reader(data)
    kinds = arrow_fields.field_types(reader.schema, wanted, DATA)
    for name in wanted:
        if name not in kinds:
            raise unknown_column(name, arrow_fields.listed_types(reader.schema), DATA)
    request = draft.request(lambda name: arrow.word_for(kinds[name]) == "list")
    return Source(request, [_open_stream(request, reader)])


def with_names(data: Any) -> tuple[Any, list[str]]:
    """The data and its columns' names, for which no row is read. A stream may open only once, so it is left open."""
    if belongs(data, "polars", "LazyFrame"):
        return data, data.collect_schema().names()
    if belongs(data, "pyarrow.dataset", "Dataset"):
        return data, data.schema.names
    if _are_records(data):
        return data, fields.record_paths(data)
    keys = data.columns if belongs(data, "duckdb", "DuckDBPyRelation") else _keys(data)
    if keys is not None:
        return data, list(map(str, keys))
    reader = _reader(data)
    return reader, reader.schema.names


def table_columns(data: Any) -> dict[str, str]:
    """Each column's name, and its type in one word."""
    from fastroc.inputs import arrow, arrow_fields

    if belongs(data, "polars", "LazyFrame"):
        data = data.head(0).collect()
    elif _are_records(data):
        data = {name: fields.values_at(data, name) for name in fields.record_paths(data)}
    keys = _keys(data)
    if keys is None:
        schema = data.schema if belongs(data, "pyarrow.dataset", "Dataset") else _reader(data).schema
        return {name: arrow.word_for(kind) for name, kind in arrow_fields.listed_types(schema).items()}
    words = {}
    for place, name in enumerate(fields.addressable(list(map(str, keys)))):
        try:
            words[name] = _word_for(as_column(_column_at(data, keys, place)))
        except ColumnFault:
            words[name] = "other"
    return words


def _are_records(data: object) -> bool:
    return isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data)


def _record_values(records: Sequence[Mapping], name: str) -> list[object]:
    if not any(fields.steps_to(record, name) for record in records):
        raise unknown_column(name, fields.record_paths(records[:FIRST_ROWS]), DATA)
    return fields.values_at(records, name)


def _narrowed(data: Any, wanted: list[str]) -> Any:
    """A query or dataset, run for the columns in use alone. Anything else is returned as it is."""

    def in_use(known: list[str]) -> list[str]:
        for name in wanted:
            if not fields.locate(name, known, DATA):
                raise unknown_column(name, fields.addressable(known), DATA)
        return fields.columns_to_read(wanted, known, DATA) or known

    if belongs(data, "polars", "LazyFrame"):
        import polars as pl

        known = data.collect_schema().names()
        return data.select(pl.nth(known.index(name)) for name in in_use(known)).collect()
    if belongs(data, "duckdb", "DuckDBPyRelation"):
        known, names = data.columns, in_use(data.columns)
        return data if names == known else data.project(", ".join(f"#{known.index(name) + 1}" for name in names))
    if belongs(data, "pyarrow.dataset", "Dataset"):
        import pyarrow.compute as pc

        with reading("the dataset"):
            # PyArrow would read ahead by dozens of batches, whatever the memory limit.
            columns = {name: pc.field(name) for name in in_use(data.schema.names)}
            return data.scanner(columns=columns, batch_readahead=2, fragment_readahead=1)
    return data


def _named_column(data: Any, keys: list[Any], known: list[str], name: str) -> Any:
    """The column or nested field that a name reaches. `known` is the keys as text."""
    if field := fields.locate(name, known, DATA):
        column = _column_at(data, keys, field.column)
        try:
            column = nested_field(column, field.path) if field.path else column
        except ColumnFault as fault:
            raise InputError(f"The column {known[field.column]} {fault.problem}. {fault.remedy}") from None
        if column is not None or not field.path:
            return column
    raise unknown_column(name, fields.addressable(known), DATA)


def _column_at(data: Any, keys: list[Any], place: int) -> Any:
    if belongs(data, "pandas", "DataFrame"):
        return data.iloc[:, place]
    if belongs(data, "pyarrow", "Table", "RecordBatch"):
        from fastroc.inputs import arrow_fields

        return arrow_fields.column_at(data, place)
    return data[keys[place]]


def _keys(data: Any) -> list[Any] | None:
    """The names of the columns, if each can be taken on its own."""
    if isinstance(data, Mapping):
        return list(data)
    if belongs(data, "pandas", "DataFrame") or belongs(data, "polars", "DataFrame"):
        return list(data.columns)
    if belongs(data, "pyarrow", "Table", "RecordBatch"):
        return data.column_names
    return list(data.dtype.names) if isinstance(data, np.ndarray) and data.dtype.names else None


def _reader(data: Any) -> "pa.RecordBatchReader":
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
