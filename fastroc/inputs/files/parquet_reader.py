"""PyArrow's Parquet reader, set up so that it gives the values that were written.

Spark, Hive and Impala write timestamps as INT96, which holds any year to the nanosecond. Arrow's nanoseconds reach
only from 1677 to 2262 and silently wrap outside, so such a column is read in both units, and the exact one is kept.
"""

import functools
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from fastroc.errors import InputError, quoted
from fastroc.inputs.files.file import File

BUFFER = 2**20  # bytes read at a time from a row group that is too large to hold


class ParquetReader:
    """Reads columns of an open Parquet file on the calling thread.

    It reads `buffer_size` bytes at a time, or whole column chunks if that is 0. The columns `as_dictionary` come coded.
    """

    def __init__(
        self,
        file: File,
        stream: pa.NativeFile,
        metadata: pq.FileMetaData | None = None,
        as_dictionary: Sequence[str] = (),
        buffer_size: int = BUFFER,
    ) -> None:
        self._file = file
        self._open = functools.partial(
            pq.ParquetFile, stream, buffer_size=buffer_size, pre_buffer=False, page_checksum_verification=True
        )
        self._micro = self._open(metadata=metadata, read_dictionary=as_dictionary, coerce_int96_timestamp_unit="us")
        self.metadata: pq.FileMetaData = self._micro.metadata

    @functools.cached_property
    def _nano(self) -> pq.ParquetFile:
        return self._open(metadata=self.metadata, coerce_int96_timestamp_unit="ns")

    @property
    def schema(self) -> pa.Schema:
        """The types of all columns, with INT96 as microseconds."""
        return self._micro.schema_arrow

    def read(self, groups: Sequence[int], columns: list[str] | None) -> pa.Table:
        """These columns, or all, of whole row groups."""
        table = self._micro.read_row_groups(groups, columns, use_threads=False)
        if times := self._int96(table.schema):
            return self._exact(table, self._nano.read_row_groups(groups, times, use_threads=False))
        return table

    def batches(self, rows: int, groups: Sequence[int], columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        """These columns, or all, decoded at most `rows` rows at a time. The unit of INT96 may differ between them."""
        for group in groups:
            times, nano_batches = None, None
            for batch in self._micro.iter_batches(rows, [group], columns, use_threads=False):
                if times is None:
                    times = self._int96(batch.schema)
                if times:
                    nano_batches = nano_batches or self._nano.iter_batches(rows, [group], times, use_threads=False)
                    batch = self._exact(batch, next(nano_batches))
                yield batch

    def exact_schema(self, rows: int) -> pa.Schema:
        """The types that hold every value of the file. INT96 columns are read through for it, `rows` at a time."""
        schema = self.schema
        for name in self._int96(schema):
            nano, far = self._nano.schema_arrow.field(name), False
            for batch in self.batches(rows, range(self.metadata.num_row_groups), [name]):
                far = far or not _fits(batch[name], nano.type)
                if batch[name].type == nano.type:
                    schema = schema.set(schema.get_field_index(name), nano)
            if far and schema.field(name).type == nano.type:
                raise self._inexact(name)
        return schema

    def _int96(self, schema: pa.Schema) -> list[str]:
        """Those of these columns that hold INT96, at any depth."""
        times = [field for field in schema if holds_times(field.type)]
        return [field.name for field in times if field.type != self._nano.schema_arrow.field(field.name).type]

    def _exact(self, micro: pa.Table | pa.RecordBatch, nano: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
        """The rows read in microseconds, with each INT96 column that has nanoseconds taken from `nano` instead."""
        for field in nano.schema:
            coarse, fine = micro[field.name], nano[field.name]
            if not coarse.cast(field.type, safe=False).equals(fine):  # far dates wrap alike, so there are nanoseconds
                if not _fits(coarse, field.type):
                    raise self._inexact(field.name)
                micro = micro.set_column(micro.schema.get_field_index(field.name), field, fine)
        return micro

    def _inexact(self, name: str) -> InputError:
        return InputError(
            f"In {self._file}, the column {quoted(name)} has both nanoseconds and dates outside 1677 to 2262, "
            "which no Arrow type holds together. Save it in microseconds, and not as INT96."
        )


def holds_times(kind: pa.DataType) -> bool:
    """Whether a type is a timestamp, or has one at any depth."""
    return pa.types.is_timestamp(kind) or any(holds_times(kind.field(at).type) for at in range(kind.num_fields))


def _fits(column: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> bool:
    try:
        column.cast(kind)
    except pa.ArrowInvalid:
        return False
    return True
