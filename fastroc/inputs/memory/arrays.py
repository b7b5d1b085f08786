"""Whatever holds a column in memory, as a NumPy array or an Arrow column, without a copy where that is possible."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from fastroc.errors import InputError
from fastroc.inputs import fields
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.numbers import EXACT


def belongs(value: Any, module: str, *classes: str) -> bool:
    """Whether a value is of one of a library's classes, without importing the library."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, name, ()) for name in classes))


def as_columns(given: Mapping[str, Any]) -> dict[str, Any]:
    """Columns of one length, each a NumPy array of one or two dimensions or an Arrow column."""
    columns = {}
    for name, value in given.items():
        try:
            columns[name] = as_column(value)
        except ColumnFault as fault:
            raise InputError(f"The column {name} {fault.problem}. {fault.remedy}") from None
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(column):,}" for name, column in columns.items())
        raise InputError(f"The columns differ in length: {lengths}. Each needs one value for every row.")
    check_indexes({name: value for name, value in given.items() if type(value) is not np.ndarray})
    return columns


def as_column(value: Any) -> Any:
    """One column. Raises a `ColumnFault` for what is not one."""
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

        arrow.check_intact(column)
        return column
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim not in (1, 2):
        found = f"has the shape {column.shape}" if column.ndim else f"is a single {type(value).__name__}"
        raise ColumnFault(found, "Give an array or a list with one value for every row.")
    if column.dtype.kind in "cV":
        raise ColumnFault(f"holds values of type {column.dtype}", "Give real numbers or text.")
    if column.dtype.kind == "f" and column.itemsize > 8:
        wide, column = column, column.astype(np.float64)
        if not np.array_equal(wide, column, equal_nan=True) and len(np.unique(wide)) != len(np.unique(column)):
            raise ColumnFault("holds values that differ only beyond float64", "Round them, or give their ranks.")
    return column


def nested_field(value: Any, path: str) -> Any:
    """The values at a dotted path inside each row of a column. None if no row has such a field."""
    column = value if isinstance(value, list | tuple) else as_column(value)
    if not isinstance(column, list | tuple | np.ndarray):
        from fastroc.inputs import arrow_fields

        return arrow_fields.field_of(column, path)
    if isinstance(column, np.ndarray) and column.dtype != object:
        index = fields.list_index(path)
        return column[:, index] if column.ndim == 2 and index is not None and index < column.shape[1] else None
    return fields.values_at(column, path) if any(fields.steps_to(row, path) for row in column) else None


def _converted(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return np.ma.array(np.asarray(value), mask=value.mask) if np.ma.is_masked(value) else np.asarray(value)  # type: ignore[attr-defined]
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return _from_list(value)
    if belongs(value, "pyarrow", "Array", "ChunkedArray"):
        return value
    if belongs(value, "pandas", "Series", "Index") or belongs(value, "pandas.api.extensions", "ExtensionArray"):
        return _from_pandas(value)
    if belongs(value, "pandas", "DataFrame") or belongs(value, "polars", "DataFrame"):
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


def _from_list(values: Sequence[Any]) -> np.ndarray:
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


def _are_integers(values: Iterable[Any]) -> bool:
    return all(isinstance(value, int | np.integer) or value != value for value in values)


def _from_pandas(values: Any) -> Any:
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


def check_indexes(columns: Mapping[str, Any]) -> None:
    """Refuse pandas objects whose rows would pair differently by position and by index."""
    indexes = [
        (name, value.index) for name, value in columns.items() if belongs(value, "pandas", "Series", "DataFrame")
    ]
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
