"""Parquet files. Each is read with its own schema, and is open only while a loader needs it."""

import base64
import contextlib
import functools
import itertools
import json
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow
from fastroc.inputs.arrow_fields import listed_types
from fastroc.inputs.batch import Batch, Fragment, Loader
from fastroc.inputs.fields import columns_to_read
from fastroc.inputs.files.columnar import DecodedRows, decoded_loaders, stored_types
from fastroc.inputs.files.file import File
from fastroc.inputs.files.file_fragment import FileFragment
from fastroc.inputs.files.parquet_reader import BUFFER, ParquetReader, holds_times
from fastroc.inputs.request import Request

FRAGMENT_ROWS = 2**19  # small row groups are joined into fragments of up to this many rows
REPETITIVE_BYTES = 1.5  # bytes a row. Text is stored in fewer only if it has at most a few thousand distinct values
_DELTA_TEXT = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}  # PyArrow cannot read these into a dictionary


class Footer(NamedTuple):
    """What a file says of the columns in use, before any row is read."""

    types: dict[str, pa.DataType]
    columns: list[str] | None  # those to read, or None for all
    as_dictionary: list[str]  # the columns of text that can be read as codes, which is quicker
    # Those of them with few distinct values. Only these are read as codes where a row group is read in several
    # batches, since each such batch gets all values so far as its dictionary.
    repetitive: list[str]
    group_rows: list[int]


def read_schema(file: File) -> pa.Schema:
    """The names and types of all the file's columns."""
    with file.open() as stream:
        return ParquetReader(file, stream).schema


def read_footer(file: File, wanted: list[str], scores: list[str], ids: list[str]) -> Footer:
    """Check that a file has the wanted columns, and note how to read them.

    `scores` and `ids` are those of the wanted columns that hold scores, and ids of clusters or of a join.
    """
    with file.open() as stream:
        reader = ParquetReader(file, stream)
        schema, metadata = reader.schema, reader.metadata
        types = stored_types(file, wanted, schema)
        columns = _columns_to_read(file, schema, list(types))
        for name in scores:
            if name in types and _order_is_lost(metadata, name, types[name]):
                raise InputError(
                    f"{file} does not keep the order of the categories of {quoted(name)}. Save them as plain "
                    "numbers that rise with the order, such as the categories' codes."
                )
        as_dictionary = [
            name
            for name, kind in types.items()
            if arrow.is_text(kind)
            and name in schema.names
            and all(_DELTA_TEXT.isdisjoint(chunk.encodings) for chunk in _column_chunks(metadata, name))
        ]
        repetitive = [
            name
            for name in as_dictionary
            if all(
                chunk.total_uncompressed_size <= REPETITIVE_BYTES * chunk.num_values
                for chunk in _column_chunks(metadata, name)
            )
        ]
        # Ids are hashed, so a dictionary of many would be built in vain.
        as_dictionary = [name for name in as_dictionary if name in repetitive or name not in ids]
        group_rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    if sum(group_rows) != metadata.num_rows:
        raise InputError(f"Cannot read {file}, which is corrupt: its row groups do not add up to its rows.")
    return Footer(types, columns, as_dictionary, repetitive, group_rows)


def _columns_to_read(file: File, schema: pa.Schema, wanted: list[str]) -> list[str] | None:
    """The columns in use. Of a struct, only the fields in use are read, since the others may hold long texts."""
    known = schema.names
    if all(name in known for name in wanted):
        return wanted
    columns = columns_to_read(wanted, known, str(file))
    if columns is None:
        return None
    fields, paths = listed_types(schema), []
    for column in columns:
        inside = [name for name in wanted if f"{name}.".startswith(f"{column}.")]
        plain = all(name in fields and not pa.types.is_struct(fields[name]) for name in inside)
        # The units of INT96 timestamps are settled for whole columns.
        paths += inside if plain and not holds_times(fields[column]) else [column]
    return list(dict.fromkeys(paths))


def _column_chunks(metadata: pq.FileMetaData, name: str) -> Iterator[pq.ColumnChunkMetaData]:
    """A plain column's part of each row group that has rows."""
    places = [place for place in range(metadata.num_columns) if metadata.schema.column(place).path == name]
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        if group.num_rows:
            yield from map(group.column, places)


def _order_is_lost(metadata: pq.FileMetaData, name: str, kind: pa.DataType) -> bool:
    """Whether a column was an ordered categorical whose order cannot be read back.

    Parquet keeps that order only as the order of a dictionary page, and PyArrow gives the page only for text.
    """
    if arrow.type_kind(kind) == "grade":
        return not all(chunk.has_dictionary_page for chunk in _column_chunks(metadata, name))
    notes = metadata.metadata or {}
    if b"ARROW:schema" in notes:
        written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(notes[b"ARROW:schema"])))
        return any(field.name == name and arrow.type_kind(field.type) == "grade" for field in written)
    try:
        columns = json.loads(notes.get(b"pandas", b"{}")).get("columns", [])
        return any(column["name"] == name and (column["metadata"] or {}).get("ordered") for column in columns)
    except (ValueError, KeyError, TypeError, AttributeError):  # not the note that pandas writes
        return False


@functools.lru_cache(maxsize=4)
def _shared_metadata(open_id: int) -> list[pq.FileMetaData | None]:
    """A list whose one item is a file's parsed footer, once a loader has read it. Those in one process share it."""
    return [None]


@dataclass
class RowGroups(FileFragment):
    """The fragment of consecutive row groups of a Parquet file. If it fits one batch, it is also its own loader."""

    open_id: int  # new each time that a source opens the file, since files change
    columns: list[str] | None  # this and the next two are as in `Footer`
    as_dictionary: list[str]
    repetitive: list[str]
    groups: range
    group_rows: Sequence[int]
    first: int  # the index of its first row in the file
    repeatable: ClassVar[bool] = True

    @property
    def rows(self) -> int:
        return sum(self.group_rows)

    def runs(self, most_rows: int) -> Iterator["RowGroups"]:
        """Fragments of consecutive row groups with at most `most_rows` rows. A larger row group stands alone."""
        start, first, rows = 0, self.first, 0
        for stop, size in enumerate(self.group_rows, 1):
            rows += size
            if stop == len(self.groups) or rows + self.group_rows[stop] > most_rows:
                if rows:
                    run = slice(start, stop)
                    yield replace(self, groups=self.groups[run], group_rows=self.group_rows[run], first=first)
                start, first, rows = stop, first + rows, 0

    def only(self, wanted: np.ndarray) -> Iterator["RowGroups"]:
        """Fragments of those of its row groups that are `wanted`, which has a flag for each one in the file."""
        start, first = 0, self.first
        for is_wanted, flags in itertools.groupby(wanted[self.groups.start : self.groups.stop]):
            run = slice(start, start + len(list(flags)))
            if is_wanted and any(self.group_rows[run]):
                yield replace(self, groups=self.groups[run], group_rows=self.group_rows[run], first=first)
            start, first = run.stop, first + sum(self.group_rows[run])

    def divided(self, batch_rows: int) -> list[Fragment]:
        return list(self.runs(batch_rows))

    def loaders(self, batch_rows: int) -> Iterator[Loader]:
        for run in [self] if self.rows <= batch_rows else self.runs(batch_rows):
            if run.rows <= 2 * batch_rows:
                yield run
            else:
                yield from run._streamed(batch_rows)

    def __call__(self) -> Batch:
        with self._opened(0, self.as_dictionary) as reader:
            table = reader.read(self.groups, self.columns)
        self._check_rows(table.num_rows)
        return DecodedRows(self.request, self.file, table, self.first)()

    def _streamed(self, batch_rows: int) -> Iterator[Loader]:
        """Loaders for a row group that is too large for one batch. Its rows are decoded here, a batch at a time."""
        rows = 0
        with self._opened(BUFFER, self.repetitive) as reader:
            batches = reader.batches(batch_rows, self.groups, self.columns)
            for loader in decoded_loaders(self.request, self.file, batches, batch_rows, self.first):
                rows += loader.table.num_rows
                yield loader
        self._check_rows(rows)

    @contextlib.contextmanager
    def _opened(self, buffer_size: int, as_dictionary: list[str]) -> Iterator[ParquetReader]:
        slot = _shared_metadata(self.open_id)
        with self.file.open() as stream:
            reader = ParquetReader(self.file, stream, slot[0], as_dictionary, buffer_size)
            slot[0] = reader.metadata
            yield reader

    def _check_rows(self, rows: int) -> None:
        if rows != self.rows:
            raise InputError(f"Cannot read {self.file}, which is corrupt: rows are missing from it.")


def fragments(request: Request, file: File, footer: Footer) -> Iterator[RowGroups]:
    """The file's fragments, in order."""
    whole = RowGroups(
        request,
        file,
        open_id=uuid.uuid4().int,
        columns=footer.columns,
        as_dictionary=footer.as_dictionary,
        repetitive=footer.repetitive,
        groups=range(len(footer.group_rows)),
        group_rows=footer.group_rows,
        first=0,
    )
    return whole.runs(FRAGMENT_ROWS)
