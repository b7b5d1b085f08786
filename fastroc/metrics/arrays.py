"""Converts the caller's scores and weights to checked NumPy arrays. `name` is the argument's, for error messages."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastroc.errors import InputError
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.memory.arrays import as_column, belongs
from fastroc.inputs.numbers import span, working_type
from fastroc.metrics.checks import WrongType, option_error
from fastroc.threads import each, stretches, usable_cores

if TYPE_CHECKING:
    import pyarrow as pa

Result = TypeVar("Result")
Column: TypeAlias = "np.ndarray | pa.Array | pa.ChunkedArray"

TASK_ROWS = 2**18  # worth waking a thread for, while its codes stay in the cache
SAFE_EXPONENT = 100  # products of four sums of weights within 2**100 of 1 neither overflow nor vanish


def map_chunks(function: Callable[[slice], Result], rows: int, size: int = TASK_ROWS) -> list[Result]:
    """Call `function` with consecutive slices of up to `size` rows, on all cores, and list the results in order."""
    return [function(slice(None))] if rows <= size else each(function, stretches(rows, size), usable_cores())


def column_of(values: ArrayLike, name: str) -> Column:
    """The values as a NumPy array, without a copy where possible.

    Arrow columns of text or categories, or with nulls, stay Arrow columns: converting them would be slow.
    """
    if isinstance(values, (np.ndarray, list, tuple)) or belongs(values, "pyarrow", "Table"):
        column = np.asarray(values)
    elif hasattr(values, "toarray"):
        raise WrongType(f"{name} is a sparse matrix, which is not supported. Pass {name}.toarray().")
    else:
        try:
            column = as_column(values)
        except ColumnFault as fault:
            raise WrongType(f"{name} {fault.problem}. {fault.remedy}") from None
    if not isinstance(column, np.ndarray):
        from fastroc.inputs import arrow

        if arrow.type_kind(column.type) == "list":
            return np.array(column.to_pylist())
        plain = arrow.numpy_type(column.type) is not None and not column.null_count
        return arrow.to_numpy(*arrow.chunks_of(column)) if plain else column
    if not column.ndim:
        raise option_error(name, values, "an array or a list")
    return column if column.dtype.isnative else column.astype(column.dtype.newbyteorder("="))


def array_of(values: ArrayLike, name: str) -> np.ndarray:
    """A NumPy array of one or more dimensions."""
    column = column_of(values, name)
    return column if isinstance(column, np.ndarray) else np.array(column.to_pylist())


def check_rows(length: int, rows: int, name: str) -> None:
    if length != rows:
        raise InputError(f"Found inconsistent numbers of samples: {name} has {length:,}, and the labels have {rows:,}.")


def numbers_of(values: ArrayLike, name: str) -> np.ndarray:
    """An array of bools, integers or floats. Missing values become NaN."""
    array = array_of(values, name)
    if array.dtype == object:
        try:
            return array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise WrongType(f"{name} must hold numbers, with none missing: {error}.") from None
    if array.dtype.kind not in "biuf":
        raise WrongType(f"{name} must hold real numbers, not {array.dtype}.")
    return array


def scores_of(values: ArrayLike, rows: int, name: str) -> np.ndarray:
    """Numbers for each row: a vector, or a matrix of at least two columns."""
    array = numbers_of(values, name)
    if array.ndim > 2 or not array.size:
        raise InputError(f"{name} must be a vector or a matrix that is not empty, but its shape is {array.shape}.")
    check_rows(len(array), rows, name)
    return array[:, 0] if array.shape[1:] == (1,) else array


def vector_of(values: ArrayLike, rows: int, name: str) -> np.ndarray:
    """One number for each row."""
    array = scores_of(values, rows, name)
    if array.ndim > 1:
        raise InputError(f"{name} should be a 1d array, but its shape is {array.shape}. Pass one class's column.")
    return array


def in_working_type(array: np.ndarray) -> np.ndarray:
    """The numbers as float32, float64, int64 or uint64, the types that kernels are compiled for."""
    return array.astype(working_type(array.dtype), copy=False)


def span_of(array: np.ndarray, name: str) -> tuple[float, float]:
    """The least and the greatest value of an array in a working type. Refuses NaN."""
    lows, highs = zip(*map_chunks(lambda chunk: span(array[chunk]), len(array)), strict=True)
    if any(map(math.isnan, lows + highs)):
        raise missing_value_error(name, np.isnan(array))
    return min(lows), max(highs)


def missing_value_error(name: str, where: np.ndarray) -> WrongType:
    """The error to raise for missing values, which names the first row in which `where` is true."""
    row = where.nonzero()[0][0]
    return WrongType(f"Input {name} contains NaN or a missing value, first in row {row}. Drop or fill such rows.")


def weights_of(values: ArrayLike | None, rows: int, column: bool = False) -> np.ndarray | None:
    """Sample weights as float64: finite, none negative, and not all zero. With `column` they may be (rows, 1)."""
    if values is None:
        return None
    given = vector_of(values, rows, "sample_weight") if column else numbers_of(values, "sample_weight")
    weight = given.astype(np.float64, copy=False)
    if weight.ndim > 1:
        raise InputError(f"Sample weights must be 1D, but their shape is {weight.shape}.")
    check_rows(len(weight), rows, "sample_weight")
    low, high = span_of(weight, "sample_weight")
    if low < 0:
        raise InputError(f"Negative weights are not supported: sample_weight has one in row {(weight < 0).argmax()}.")
    if high == math.inf:
        raise InputError(f"Input sample_weight contains infinity, first in row {weight.argmax()}.")
    if high == 0:
        raise InputError("Sample weights are all zero. At least one row must count.")
    return weight


def rescaled(weight: np.ndarray) -> tuple[np.ndarray, int]:
    """The weights divided by `2**exponent`, and that exponent. It is 0 unless products of the weights could overflow.

    Products that could underflow are rescaled too. Dividing by a power of two is exact, so no ratio changes.
    """
    exponent = math.frexp(weight.max(initial=0))[1]
    return (weight, 0) if abs(exponent) < SAFE_EXPONENT else (np.ldexp(weight, -exponent), exponent)
