"""The columns that a file gets from its `key=value` folders."""

import numpy as np
import pyarrow as pa

from fastroc.inputs import arrow
from fastroc.inputs.categorical import Categorical
from fastroc.inputs.checking import explain
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.files.cells import read_cells
from fastroc.inputs.files.file import File
from fastroc.inputs.request import Request, Use, find_column
from fastroc.kernels.compiler import frozen


def stored_columns(file: File, wanted: list[str], known: list[str]) -> list[str]:
    """Those of the wanted columns that the file itself has. Its folders must give the others."""
    available = [*known, *(key for key in file.partition if key not in known)]
    return [name for name in wanted if find_column(name, available, str(file)) < len(known)]


def folder_column(request: Request, use: Use, file: File, rows: int) -> Categorical | pa.Array:
    """A folder's value, repeated for each row."""
    try:
        value = read_cells(request, use, arrow.from_texts([file.partition[use.column] or ""]))
    except ColumnFault as fault:
        raise explain(fault, use, lambda _: f"a folder of {file}") from None
    first = np.zeros(rows, np.uint8)
    if isinstance(value, Categorical):
        return Categorical(frozen(first), value.values if rows else value.values[:0])
    return arrow.take(value, first)


def table_columns(request: Request, file: File, table: pa.Table) -> list[Categorical | arrow.Column]:
    """A column for each use: the table's, or else a folder's."""
    stored = table.column_names
    return [
        table[use.column] if use.column in stored else folder_column(request, use, file, table.num_rows)
        for use in request.uses
    ]
