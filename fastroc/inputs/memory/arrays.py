"""Converts whatever holds a column in memory to a NumPy array or an Arrow column, without a copy if possible."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from fastroc.errors import InputError
from fastroc.inputs import fields
from fastroc.inputs.column_types import ArrayColumn
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.numbers import EXACT

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


def belongs(value: object, module: str, *classes: str) -> bool:
    """`isinstance` for classes of an optional library, which is never imported for it: then no value can be one."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, name, ()) for name in classes))


def is_data_frame(value: object) -> "TypeGuard[pd.DataFrame | pl.DataFrame]":
    """Whether a value is a pandas or Polars data frame."""
    return belongs(value, "pandas", "DataFrame") or belongs(value, "polars", "DataFrame")


def as_columns(given: Mapping[str, object], *, checks_text: bool = True) -> dict[str, ArrayColumn]:
    """`as_column` for each of several named columns, which must pair row by row."""
    columns = {}
    for name, value in given.items():
        try:
            columns[name] = as_column(value, checks_text=checks_text)
        except ColumnFault as fault:
            raise InputError(f"The column {name} {fault.problem}. {fault.remedy}") from None
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(column):,}" for name, column in columns.items())
        raise InputError(f"The columns differ in length: {lengths}. Each needs one value for every row.")
    check_indexes({name: value for name, value in given.items() if type(value) is not np.ndarray})
    return columns


def as_column(value: object, *, checks_text: bool = True) -> ArrayColumn:
    """A NumPy array of one or two dimensions, or an Arrow column. What cannot be a column raises a `ColumnFault`.

    Without `checks_text`, the caller must check that Arrow's text is intact, which it can then do on threads.
    """
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind in "biuf" and value.itemsize <= 8:
        return value
    try:
        column = _converted(value)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise ColumnFault(
            f"cannot be read ({error})", "Give an array in main memory, with rows of one length."
        ) from None
    if not isinstance(column, np.ndarray):
        from fastroc.inputs import arrow

        if checks_text or not arrow.is_text(column.type):
            arrow.check_intact(column)
        return column
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim not in (1, 2):
        problem = f"has the shape {column.shape}" if column.ndim else f"is a single {type(value).__name__}"
        raise ColumnFault(problem, "Give an array or a list with one value for every row.")
    if column.dtype.kind in "cV":
        raise ColumnFault(f"holds values of type {column.dtype}", "Give real numbers or text.")
    if column.dtype.kind == "f" and column.itemsize > 8:
        wide, column = column, column.astype(np.float64)
        if not np.array_equal(wide, column, equal_nan=True) and len(np.unique(wide)) != len(np.unique(column)):
            raise ColumnFault("holds values that differ only beyond float64", "Round them, or give their ranks.")
    return column


def nested_field(value: object, path: str) -> "ArrayColumn | list[object] | None":
    """The values at a dotted path inside each row of a column. None if no row has such a field."""
    column = value if isinstance(value, list | tuple) else as_column(value)
    if not isinstance(column, list | tuple | np.ndarray):
        from fastroc.inputs import arrow_fields

        return arrow_fields.field_of(column, path)
    if isinstance(column, np.ndarray) and column.dtype != object:
        index = fields.list_index(path)
        return column[:, index] if column.ndim == 2 and index is not None and index < column.shape[1] else None
    return fields.values_at(column, path) if any(fields.steps_to(row, path) for row in column) else None


def _converted(value: Any) -> ArrayColumn:
    """An array of any library in NumPy or Arrow. Most are known only by their methods, so the type is `Any`."""
    if isinstance(value, np.ndarray):
        return np.ma.array(np.asarray(value), mask=value.mask) if np.ma.is_masked(value) else np.asarray(value)  # type: ignore[attr-defined]
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return _from_list(value)
    if belongs(value, "pyarrow", "Array", "ChunkedArray"):
        return value
    if belongs(value, "pandas", "Series", "Index") or belongs(value, "pandas.api.extensions", "ExtensionArray"):
        return _from_pandas(value)
    if is_data_frame(value):
        if value.shape[1] == 1:
            return _converted(value[value.columns[0]])
        return np.asarray(value)
    if belongs(value, "polars", "Series") and str(value.dtype) == "Object":
        return value.to_numpy()
    if hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__"):
        import pyarrow as pa

        return pa.chunked_array(value) if hasattr(value, "__arrow_c_stream__") else pa.array(value)
    if hasattr(value, "detach"):  # a tensor, which may carry a gradient or have a type that NumPy lacks
        value = value.detach().float() if "bfloat16" in str(getattr(value, "dtype", "")) else value.detach()
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(value)


def _from_list(values: Sequence[object]) -> np.ndarray:
    """A list as an array. It holds the objects themselves wherever NumPy's conversion would change a value."""
    if not (len(values) and isinstance(values[0], str)):
        try:
            column = np.asarray(values)
        except ValueError:  # rows of different lengths, or None in place of a row
            return np.fromiter(values, object, len(values))
        # NumPy spells numbers out beside text, and rounds integers that need both int64 and uint64.
        rounded = column.dtype == np.float64 and (np.abs(column) > EXACT).any() and _are_integers(values)
        if column.dtype.kind not in "US" and not rounded:
            return column
    return np.array(values, object)


def _are_integers(values: Iterable[object]) -> bool:
    """Whether all values are integers or NaN."""
    return all(isinstance(value, int | np.integer) or value != value for value in values)


def _from_pandas(values: "pd.Series | pd.Index | pd.api.extensions.ExtensionArray") -> ArrayColumn:
    if isinstance(values.dtype, np.dtype) or belongs(values.dtype, "pandas", "SparseDtype"):
        return np.asarray(values)
    import pandas as pd
    import pyarrow as pa

    values = getattr(values, "array", values)
    if isinstance(values, pd.arrays.NumpyExtensionArray):
        return np.asarray(values)
    if isinstance(getattr(values, "categories", values).dtype, pd.IntervalDtype | pd.PeriodDtype):
        values = pd.Categorical(values).rename_categories(str)  # Arrow would store bounds and ordinals
    return pa.array(values, from_pandas=True)


def _has_index(value: object) -> "TypeGuard[pd.Series | pd.DataFrame]":
    return belongs(value, "pandas", "Series", "DataFrame")


def check_indexes(columns: Mapping[str, object]) -> None:
    """Refuse pandas objects whose rows would pair differently by position and by index."""
    indexes = [(name, value.index) for name, value in columns.items() if _has_index(value)]
    for (one, first), (other, second) in combinations(indexes, 2):
        if (
            first.nlevels == second.nlevels
            and not first.equals(second)
            and first.isin(second).all()
            and second.isin(first).all()
        ):
            raise InputError(
                f"The indexes of {one} and {other} hold the same keys in another order, so position and index would "
                "pair their rows differently. Align them with reindex, or pass .to_numpy() to pair them by position."
            )
