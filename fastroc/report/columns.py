"""Tables as plain columns, which become Arrow tables or Python values only on request."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastroc.report.selection import plain_values

if TYPE_CHECKING:
    import pyarrow as pa


class Picked(NamedTuple):
    """A column that repeats few values: `values[picks]`, and null where a pick is -1."""

    values: Any  # a list, or a NumPy or Arrow array
    picks: np.ndarray


Column = np.ndarray | Picked  # an array of objects holds text
Columns = dict[str, Column]


def length(columns: Columns) -> int:
    """The number of rows."""
    first = next(iter(columns.values()))
    return len(first.picks if isinstance(first, Picked) else first)


def materialized(column: Column) -> np.ndarray:
    """The column as one array, of objects where it was picked."""
    if not isinstance(column, Picked):
        return column
    values = [*plain_values(column.values), None]
    return np.fromiter(values, object, len(values))[column.picks]


def to_arrow(columns: Columns) -> "pa.Table":
    """The columns as an Arrow table."""
    import pyarrow as pa

    return pa.table({name: _arrow_column(column) for name, column in columns.items()})


def _arrow_column(column: Column) -> "pa.Array":
    import pyarrow as pa

    if not isinstance(column, Picked):
        return pa.array(column, pa.string() if column.dtype == object else None)
    values = column.values
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, None if len(values) else pa.string())
        except OverflowError:  # Python's integers are taken as signed
            values = pa.array(values, pa.uint64())
    return values.take(pa.array(column.picks, mask=column.picks < 0))
