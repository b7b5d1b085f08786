"""Columns of scores, weights and probabilities, turned into NumPy arrays. Plain NumPy numbers need no PyArrow."""

import numpy as np

from fastroc.inputs.column_types import ArrayColumn
from fastroc.inputs.numbers import Numbers, working_type
from fastroc.kernels.compiler import frozen


def read_numbers(column: ArrayColumn) -> Numbers:
    """A column's numbers as float32, float64, int64 or uint64. They are not copied if they have that type already."""
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "biuf":
        from fastroc.inputs import arrow_numbers

        numbers = arrow_numbers.read(column)
    elif type(column) is np.ndarray:
        numbers = Numbers(column)
    else:
        masked = np.ma.getmaskarray(column)
        numbers = Numbers(np.asarray(column), np.asarray(masked.any(axis=1)) if masked.ndim == 2 else masked)
    values = numbers.values
    values = values.astype(working_type(values.dtype), order="C", copy=not values.flags.aligned)
    return Numbers(frozen(values), numbers.missing, numbers.grades)
