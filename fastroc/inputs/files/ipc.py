"""Arrow IPC files and streams, which include Feather version 2."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from fastroc.inputs.batch import Loader
from fastroc.inputs.fields import columns_to_read
from fastroc.inputs.files.columnar import decoded_loaders, stored_types
from fastroc.inputs.files.file import File
from fastroc.inputs.files.file_fragment import FileFragment
from fastroc.inputs.files.ipc_layout import FILE_MARK, batch_layouts
from fastroc.inputs.files.ipc_slices import can_slice, slices

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"

IpcReader: TypeAlias = pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader


def open_reader(stream: pa.NativeFile, fields: list[int] | None = None) -> IpcReader:
    """The reader of the columns at these places, or of all."""
    options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
    if stream.read_at(6, 0) == FILE_MARK:
        return pa.ipc.open_file(stream, options=options)
    # A stream that is cut between two batches reads like a shorter one.
    if stream.read_at(8, max(stream.size() - 8, 0)) != _END_OF_STREAM:
        raise pa.ArrowInvalid("It is neither an Arrow file (Feather version 2) nor a whole Arrow stream.")
    stream.seek(0)
    return pa.ipc.open_stream(stream, options=options)


def read_schema(file: File) -> pa.Schema:
    """The names and types of all the file's columns."""
    with file.open() as stream:
        return open_reader(stream).schema


def read_types(file: File, wanted: list[str]) -> dict[str, pa.DataType]:
    """Check that a file has the wanted columns, and give the types of those that no folder supplies."""
    with file.open() as stream:
        return stored_types(file, wanted, open_reader(stream).schema)


def record_batches(reader: IpcReader) -> Iterator[pa.RecordBatch]:
    """The record batches as they were written, each checked in full, since the format has no checksums."""
    is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
    for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
        batch.validate(full=True)
        yield batch


@dataclass
class IpcFile(FileFragment):
    """The fragment of an Arrow IPC file or stream."""

    columns: list[str]  # the columns and nested fields in use that it has

    def loaders(self, batch_rows: int) -> Iterator[Loader]:
        with self.file.open() as stream:
            reader = open_reader(stream)
            names = columns_to_read(self.columns, reader.schema.names, str(self.file))
            batches = record_batches(reader) if names is None else _bounded_batches(stream, names, batch_rows)
            yield from decoded_loaders(self.request, self.file, batches, batch_rows, 0)


def _bounded_batches(stream: pa.NativeFile, names: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
    """Record batches of these columns. A large one is read in slices, as far as its columns' types allow."""
    first_reader = open_reader(stream)
    schema, is_file = first_reader.schema, isinstance(first_reader, pa.ipc.RecordBatchFileReader)
    sliced = [name for name in names if can_slice(schema.field(name).type)]
    whole = [name for name in names if name not in sliced]
    # From a stream, PyArrow reads all columns to give one.
    layouts = batch_layouts(stream) if sliced and (is_file or not whole) else None
    if layouts is None or all(layout.rows <= 2 * batch_rows for layout in layouts):
        yield from record_batches(open_reader(stream, list(map(schema.get_field_index, names))))
        return
    others = record_batches(open_reader(stream, list(map(schema.get_field_index, whole)))) if whole else None
    for layout in layouts:
        other, start = None if others is None else next(others), 0
        for columns in slices(stream, schema, layout, sliced, batch_rows):
            batch = pa.RecordBatch.from_pydict(columns)
            batch.validate(full=True)
            if other is not None:
                for name in whole:
                    batch = batch.append_column(name, other[name].slice(start, batch.num_rows))
            start += batch.num_rows
            yield batch
