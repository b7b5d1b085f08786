"""A first look at a file's values, for someone who has yet to say which columns to use."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from fastroc.inputs import arrow_fields, fields
from fastroc.inputs.files import delimited, ipc, json_files, numpy_files
from fastroc.inputs.files.file import File
from fastroc.inputs.files.opening import file_columns, nonblank_files
from fastroc.inputs.files.parquet_reader import ParquetReader
from fastroc.inputs.files.paths import find_files

_ROWS = 100
_PIPED_BYTES = 2**24  # enough for the first rows of any log


class Column(NamedTuple):
    """A column's name, its type in one word, and its first values."""

    name: str
    kind: str
    values: Sequence[object]


def preview(paths: Sequence[str], *, header: bool, encoding: str) -> list[Column]:
    """The columns of the first file that the paths name."""
    file = nonblank_files(find_files(list(paths)))[0]
    if not file.is_pipe:
        return _columns(file, header, encoding)
    with _copy_of_start(file) as copy:
        return _columns(copy, header, encoding)


@contextlib.contextmanager
def _copy_of_start(pipe: File) -> Iterator[File]:
    """A temporary file with the first bytes of a pipe, which cannot be read twice. Messages still name the pipe."""
    with tempfile.TemporaryDirectory(prefix="fastroc-") as folder:
        path = os.path.join(folder, "start.jsonl" if pipe.format() == "json" else "start.csv")
        with open(path, "wb") as copy:
            copy.write(next(pipe.chunks(_PIPED_BYTES), b""))
        yield find_files(path)[0]._replace(display_name=str(pipe))


def _columns(file: File, header: bool, encoding: str) -> list[Column]:
    kinds = file_columns(file, header=header, encoding=encoding)
    values: dict[str, Sequence[object]] = {key: [value] for key, value in file.partition.items()}
    if file.format() in ("text", "workbook"):
        values |= delimited.first_cells(file, encoding, header)
    elif file.format() in ("json", "json_array"):
        records = json_files.first_records(file, encoding)
        values |= {name: fields.values_at(records, name) for name in fields.record_paths(records)}
    elif file.format() == "numpy":
        values |= {name: column.to_pylist() for name, column in numpy_files.first_rows(file, _ROWS).items()}
    else:
        values |= _columnar_values(file, list(kinds))
    return [Column(name, kind, values.get(name, ())) for name, kind in kinds.items()]


def _columnar_values(file: File, names: list[str]) -> dict[str, list[object]]:
    """The first values of the columns and nested fields of a Parquet or Arrow IPC file."""
    with file.open() as stream:
        if file.format() == "parquet":
            reader = ParquetReader(file, stream)
            batches = reader.batches(_ROWS, range(reader.metadata.num_row_groups), None)
        else:
            batches = ipc.record_batches(ipc.open_reader(stream))
        first = next((batch for batch in batches if batch.num_rows), None)
        if first is None:
            return {}
        first.validate(full=True)
        first = arrow_fields.with_fields(first[:_ROWS], names, str(file))
    values = {}
    for name, column in zip(first.schema.names, first.columns, strict=True):
        # Python cannot hold every value, such as a date in the year 10000.
        with contextlib.suppress(ValueError, OverflowError, KeyError, pa.ArrowException):
            values[name] = column.to_pylist()
    return values
