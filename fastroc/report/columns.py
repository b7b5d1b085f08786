"""Tables as plain columns, which become Arrow tables or Python values only on request."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastroc.inputs.categorical import Values
from fastroc.report.group_keys import plain_values

if TYPE_CHECKING:
    import pyarrow as pa


class DictionaryColumn(NamedTuple):
    """A column that repeats few values: `values[indices]`, and null where an index is -1."""

    values: Values  # a list, or a NumPy or Arrow array
    indices: np.ndarray


TableColumn = np.ndarray | DictionaryColumn  # an array of objects holds text
Table = dict[str, TableColumn]


def length(columns: Table) -> int:
    """The number of rows."""
    first = next(iter(columns.values()))
    return len(first.indices if isinstance(first, DictionaryColumn) else first)


def materialized(column: TableColumn) -> np.ndarray:
    """The column as one array, of Python objects where it was a dictionary column."""
    if not isinstance(column, DictionaryColumn):
        return column
    values = [*plain_values(column.values), None]
    return np.fromiter(values, object, len(values))[column.indices]


def to_arrow(columns: Table) -> "pa.Table":
    """The columns as an Arrow table."""
    import pyarrow as pa

    return pa.table({name: _arrow_column(column) for name, column in columns.items()})


def _arrow_column(column: TableColumn) -> "pa.Array":
    import pyarrow as pa

    if not isinstance(column, DictionaryColumn):
        return pa.array(column, pa.string() if column.dtype == object else None)
    values = column.values
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, None if len(values) else pa.string())
        except OverflowError:  # Python's integers are taken as signed
            values = pa.array(values, pa.uint64())
    return values.take(pa.array(column.indices, mask=column.indices < 0))
