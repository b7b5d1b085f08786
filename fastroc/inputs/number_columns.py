"""Columns of scores, weights and probabilities, turned into NumPy arrays. Plain NumPy numbers need no PyArrow."""

from typing import Any

import numpy as np

from fastroc.inputs.numbers import Numbers, working_type
from fastroc.kernels.compiler import frozen


def read_numbers(column: Any) -> Numbers:
    """A NumPy array or an Arrow column in its working type, without a copy if it has that already."""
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
