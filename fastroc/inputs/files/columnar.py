"""Parquet and Arrow IPC files. Each is read with its own schema, and only while a loader needs it open."""

import contextlib
import functools
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow
from fastroc.inputs.batch import FEW_ROWS, Batch, Loader, Piece
from fastroc.inputs.checking import Rows, check
from fastroc.inputs.faults import reading
from fastroc.inputs.files.partitions import own_columns, table_columns
from fastroc.inputs.files.paths import File
from fastroc.inputs.request import Request

JOINED = 2**17  # row groups are joined up to this many rows, which any memory limit has room for
BUFFER = 2**20  # bytes read at a time from a row group that is too large to hold
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class Footer(NamedTuple):
    """What a file says of the columns in use, before any row is read."""

    file: File
    types: dict[str, pa.DataType]
    groups: list[int] | None  # the rows of each row group; None for IPC

    def pieces(self, request: Request) -> Iterator[Piece]:
        """The file's pieces, in order."""
        columns = list(self.types)
        if self.groups is None:
            yield IpcFile(request, self.file, columns)
            return
        texts = [name for name, kind in self.types.items() if arrow.is_text(kind)]
        opening, start, first, rows = uuid.uuid4().int, 0, 0, 0
        for stop, (size, following) in enumerate(zip(self.groups, [*self.groups[1:], JOINED + 1], strict=False), 1):
            rows += size
            if rows + following > JOINED:
                if rows:
                    yield RowGroups(request, self.file, opening, columns, texts, range(start, stop), first, rows)
                start, first, rows = stop, first + rows, 0


def read_schema(file: File, format: str) -> tuple[pa.Schema, Any]:
    """A file's schema, and its metadata if it is Parquet."""
    with reading(str(file)), file.open() as stream:
        if format == "ipc":
            return ipc_reader(stream, None).schema, None
        parquet = pq.ParquetFile(stream, pre_buffer=False)
        return parquet.schema_arrow, parquet.metadata


def read_footer(file: File, format: str, wanted: list[str], scores: list[str]) -> Footer:
    """Check that a file has the wanted columns, and note what its pieces need."""
    schema, metadata = read_schema(file, format)
    with reading(str(file)):
        types = {name: schema.field(name).type for name in own_columns(file, wanted, schema.names)}
    if metadata is None:
        return Footer(file, types, None)
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    for name in scores:
        if name in types and arrow.word_for(types[name]) == "grade":
            _check_order_is_kept(file, name, groups)
    sizes = [group.num_rows for group in groups]
    if sum(sizes) != metadata.num_rows:
        raise InputError(f"Cannot read {file}, which is corrupt: its row groups do not add up to its rows.")
    return Footer(file, types, sizes)


def _check_order_is_kept(file: File, name: str, groups: list[Any]) -> None:
    """Parquet keeps the order of categories only as that of a dictionary page; without one, it is lost."""
    chunks = (group.column(place) for group in groups if group.num_rows for place in range(group.num_columns))
    if not all(chunk.has_dictionary_page for chunk in chunks if chunk.path_in_schema == name):
        raise InputError(f"{file} does not keep the order of the categories of {quoted(name)}. Save them as numbers.")


@functools.lru_cache(maxsize=4)
def _metadata(path: str, opening: int) -> list[Any]:
    """A place for a file's parsed footer, which its loaders share. It is new for each opening, as files change."""
    return [None]


class RowGroups(NamedTuple):
    """The piece of consecutive row groups of a Parquet file, and its loader if it is small enough for one."""

    request: Request
    file: File
    opening: int
    columns: list[str]
    texts: list[str]  # the columns that are read as dictionaries
    groups: range
    first: int
    rows: int
    portable: bool = True
    repeatable: bool = True

    @contextlib.contextmanager
    def _opened(self, buffer_size: int) -> Iterator[pq.ParquetFile]:
        shared = _metadata(self.file.path, self.opening)
        with reading(str(self.file)), self.file.open() as stream:
            parquet = pq.ParquetFile(
                stream,
                metadata=shared[0],
                read_dictionary=self.texts,
                buffer_size=buffer_size,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            shared[0] = parquet.metadata
            yield parquet

    def _check_rows(self, rows: int) -> None:
        if rows != self.rows:
            raise InputError(f"Cannot read {self.file}, which is corrupt or has changed: rows are missing from it.")

    def __call__(self) -> Batch:
        with self._opened(0) as parquet:
            table = parquet.read_row_groups(self.groups, self.columns, use_threads=False)
        self._check_rows(table.num_rows)
        return Held(self.request, self.file, table, self.first)()

    def loaders(self, batch_rows: int) -> Iterator[Loader]:
        if self.rows <= 2 * batch_rows:
            yield self
            return
        with self._opened(BUFFER) as parquet:
            batches = parquet.iter_batches(batch_rows, self.groups, self.columns, use_threads=False)
            rows = 0
            for loader in _held(self.request, self.file, batches, batch_rows, self.first):
                rows += loader.table.num_rows
                yield loader
        self._check_rows(rows)


class Held(NamedTuple):
    """The loader of rows that have been read from a file."""

    request: Request
    file: File
    table: pa.Table
    first: int
    repeatable: bool = False

    def __call__(self) -> Batch:
        with reading(str(self.file)):
            for column in self.table.columns:
                for chunk in column.chunks if pa.types.is_dictionary(column.type) else ():
                    chunk.dictionary.validate(full=True)  # the Parquet reader does not check that text is UTF-8
        return check(self.request, table_columns(self.request, self.file, self.table), Rows(str(self.file), self.first))


def _held(request: Request, file: File, batches: Iterable[Any], batch_rows: int, first: int) -> Iterator[Held]:
    for table in arrow.gathered(batches, min(FEW_ROWS, batch_rows)):
        for start in range(0, table.num_rows, batch_rows):
            yield Held(request, file, table[start : start + batch_rows], first + start)
        first += table.num_rows


def ipc_reader(stream: Any, fields: list[int] | None) -> Any:
    options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
    if stream.read_at(6, 0) == b"ARROW1":
        return pa.ipc.open_file(stream, options=options)
    # A stream that is cut between two batches reads like a shorter one.
    if stream.read_at(8, max(stream.size() - 8, 0)) != _END_OF_STREAM:
        raise pa.ArrowInvalid("It is neither an Arrow file (Feather version 2) nor a whole Arrow stream.")
    stream.seek(0)
    return pa.ipc.open_stream(stream, options=options)


class IpcFile(NamedTuple):
    """The piece of an Arrow IPC file or stream."""

    request: Request
    file: File
    columns: list[str]
    rows: None = None
    portable: bool = True

    def loaders(self, batch_rows: int) -> Iterator[Loader]:
        return _held(self.request, self.file, self._batches(), batch_rows, 0)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        with reading(str(self.file)), self.file.open() as stream:
            names = ipc_reader(stream, None).schema.names
            reader = ipc_reader(stream, [names.index(name) for name in self.columns])
            is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
            for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
                batch.validate(full=True)  # the format has no checksums, and kernels trust offsets
                yield batch
