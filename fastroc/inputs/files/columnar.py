"""What Parquet, Arrow IPC and NumPy files share: rows that have been decoded into Arrow, on their way to a batch."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from fastroc.inputs import arrow, arrow_fields
from fastroc.inputs.batch import FEW_ROWS, Batch
from fastroc.inputs.checking import check, check_intact
from fastroc.inputs.faults import RowLocator, reading
from fastroc.inputs.files.file import File
from fastroc.inputs.files.partitions import check_columns_exist, columns_by_use
from fastroc.inputs.request import Request


def stored_types(file: File, wanted: list[str], schema: pa.Schema) -> dict[str, pa.DataType]:
    """The type of each wanted column or nested field that the file stores. Any other must be a key of its folders."""
    types = arrow_fields.field_types(schema, wanted, str(file))
    if absent := [name for name in wanted if name not in types]:
        check_columns_exist(file, absent, list(arrow_fields.listed_types(schema)))
    return types


class DecodedRows(NamedTuple):
    """The loader of rows that have been read from a file."""

    request: Request
    file: File
    table: pa.Table
    first: int  # the index of the first of them in the file
    repeatable: bool = False

    def __call__(self) -> Batch:
        where = RowLocator(str(self.file), self.first)
        with reading(where.source):
            table = arrow_fields.with_fields(self.table, self.request.columns, where.source)
        check_intact(self.request, table, where)
        return check(self.request, columns_by_use(self.request, self.file, table), where)


def decoded_loaders(
    request: Request, file: File, batches: Iterable[pa.RecordBatch], batch_rows: int, first: int
) -> Iterator[DecodedRows]:
    """Loaders of at most `batch_rows` rows each, for record batches that start at the file's row `first`."""
    for table in arrow.rebatched(batches, min(FEW_ROWS, batch_rows)):
        file.check_unchanged()
        for start in range(0, table.num_rows, batch_rows):
            yield DecodedRows(request, file, table[start : start + batch_rows], first + start)
        first += table.num_rows
