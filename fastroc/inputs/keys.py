"""Columns of labels, slices, clusters and folds, turned into codes. What is missing becomes a null value."""

import numpy as np

from fastroc.inputs.categorical import Categorical, code_integers
from fastroc.inputs.column_types import RawColumn
from fastroc.inputs.faults import ColumnFault


def check_single_values(column: RawColumn) -> None:
    """Refuse a matrix where each row must have one value."""
    if isinstance(column, np.ndarray) and column.ndim > 1:
        raise ColumnFault(f"holds {column.shape[1]} values in each row", "Give a column of single values.")


def code_column(column: RawColumn) -> Categorical:
    """Code a column of single values. NumPy's bools and integers are coded without importing PyArrow."""
    check_single_values(column)
    if isinstance(column, Categorical):
        return column
    if type(column) is np.ndarray and column.dtype.kind in "biu" and _fits_int64(column):
        return code_integers(column)
    from fastroc.inputs import arrow_keys

    return arrow_keys.code_any(column)


def code_labels(column: RawColumn) -> Categorical:
    """Like `code_column`, but with a short cut for floats that are all whole."""
    if (
        not isinstance(column, np.ndarray | Categorical)
        and str(column.type) in ("float", "double")
        and not column.null_count
    ):
        from fastroc.inputs import arrow

        column = arrow.to_numpy(*arrow.chunks_of(column))
    if type(column) is np.ndarray and column.dtype.kind == "f" and column.ndim == 1:
        with np.errstate(invalid="ignore"):
            whole = column.astype(np.int32)
        if (whole == column).all():
            return code_integers(whole)
    return code_column(column)


def ordered_categories(column: RawColumn) -> list[object] | None:
    """The categories of an ordered categorical, in their order. None for any other column."""
    if isinstance(column, np.ndarray | Categorical) or not getattr(column.type, "ordered", False):
        return None
    from fastroc.inputs import arrow

    return max((chunk.dictionary for chunk in arrow.chunks_of(column)), key=len).to_pylist()


def null_rows(coded: Categorical) -> np.ndarray | None:
    """A mask of the rows whose value is null, or None if there are none."""
    if isinstance(coded.values, np.ndarray):
        return None
    from fastroc.inputs import arrow

    null = arrow.nulls(coded.values)
    return None if null is None else coded.codes == int(null.argmax())


def _fits_int64(column: np.ndarray) -> bool:
    return column.dtype.kind != "u" or column.itemsize < 8 or column.max(initial=0) < 2**63
