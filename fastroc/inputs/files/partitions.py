"""The columns that a file gets from its `key=value` folders."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fastroc.errors import InputError, quoted, unknown_column
from fastroc.inputs import arrow
from fastroc.inputs.categorical import Categorical
from fastroc.inputs.conditions import no_rows_pass
from fastroc.inputs.faults import ColumnFault, explain
from fastroc.inputs.files.cells import read_cells
from fastroc.inputs.files.file import File
from fastroc.inputs.request import Request
from fastroc.inputs.roles import ColumnUse
from fastroc.kernels.compiler import frozen


def passing_files(files: list[File], uses: Sequence[ColumnUse]) -> list[File]:
    """The files whose folders meet the filter's conditions among these uses. It is an error if none does."""
    filters = [use.condition.text for use in uses if use.condition]
    if not filters:
        return files
    from fastroc.inputs.filtering import folders_pass

    verdicts: dict[tuple[tuple[str, str | None], ...], bool] = {}  # many files share their folders
    passing = []
    for file in files:
        partition = file.partition
        if (folders := tuple(partition.items())) not in verdicts:
            verdicts[folders] = folders_pass(uses, partition, str(file))
        if verdicts[folders]:
            passing.append(file)
    if not passing:
        raise no_rows_pass(filters, ", since it excludes the folder of every file")
    return passing


def check_columns_exist(file: File, wanted: list[str], stored: list[str]) -> None:
    """Refuse a wanted column unless it occurs exactly once among the file's `stored` columns or its folders' keys."""
    available = [*stored, *(key for key in file.partition if key not in stored)]
    for name in wanted:
        if name not in available:
            raise unknown_column(name, available, str(file))
        if available.count(name) > 1:
            raise InputError(f"In {file}, the column {quoted(name)} occurs more than once. Rename or remove one.")


def folder_column(request: Request, use: ColumnUse, file: File, rows: int) -> Categorical | pa.Array:
    """A folder's value, repeated for each row."""
    try:
        value = read_cells(request, use, arrow.from_texts([file.partition[use.column] or ""]))
    except ColumnFault as fault:
        raise explain(fault, use, lambda _: f"a folder of {file}") from None
    first = np.zeros(rows, np.uint8)
    if isinstance(value, Categorical):
        return Categorical(frozen(first), value.values if rows else value.values[:0])
    return arrow.take(value, first)


def columns_by_use(request: Request, file: File, table: pa.Table) -> list[Categorical | arrow.Column]:
    """A column for each of the request's uses: from the table that was read from the file, or else from a folder."""
    stored = table.column_names
    return [
        table[use.column] if use.column in stored else folder_column(request, use, file, table.num_rows)
        for use in request.uses
    ]
