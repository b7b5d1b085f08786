"""The few NumPy types that scores, weights and probabilities are held in, and the checks of their values."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastroc.errors import quoted
from fastroc.inputs.faults import ColumnFault
from fastroc.kernels import columns as kernels
from fastroc.kernels.compiler import frozen

EXACT = 2**53  # float64 holds every integer up to this
# By a float's size in bytes: the bits of its magnitude, which are all but its sign.
_MAGNITUDE_BITS: dict[int, np.integer] = {4: np.int32(2**31 - 1), 8: np.int64(2**63 - 1)}

# A probability rounded to two decimals is off by this much, and a row's errors add up.
ROUNDING = 0.005
MOST_ROUNDING = 0.05  # with many classes the errors mostly cancel
OVERSHOOT = 1.001e-4  # sums of float32 may pass 0 or 1 by a hair. This is 1e-4, with room for its own rounding

_MARGINS_ADVICE = (
    'To rank margins as they are, name metrics that need no probabilities, as in metrics=["auc", "accuracy"].'
)


class Numbers(NamedTuple):
    """A column of numbers: a vector, or a matrix if each row has several. A NaN is missing even if not marked."""

    values: np.ndarray
    missing: np.ndarray | None = None  # a mask of rows
    grades: list[object] | None = None  # the ordered categories, of which the values are the ranks


def working_type(dtype: np.dtype) -> np.dtype:
    """The type that numbers of this type are computed in: float32, float64, int64 or uint64."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint64 if dtype.kind == "u" and dtype.itemsize == 8 else np.int64)


def widest_type(dtypes: Iterable[np.dtype]) -> np.dtype:
    """The working type for a column that comes in all of these types."""
    working = set(map(working_type, dtypes))
    return np.dtype(np.uint64) if {dtype.kind for dtype in working} == {"i", "u"} else np.result_type(*working)


def span(values: np.ndarray) -> tuple[float, float]:
    """The minimum and maximum of an array in a working type. If it has a NaN, at least one of them is NaN."""
    if not values.size:
        return np.inf, -np.inf
    if values.dtype.kind != "f":
        return float(values.min()), float(values.max())
    magnitude, ends = _MAGNITUDE_BITS[values.itemsize], np.empty(2, values.dtype)
    kernels.float_extremes(frozen(values).ravel().view(magnitude.dtype), magnitude, ends.view(magnitude.dtype))
    low, high = ends.tolist()
    return low, high


def widen(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Integer scores cast to the type that other files give their column. A value that would change is refused."""
    if values.dtype.kind != "f" and values.dtype != dtype:
        lost = (values > EXACT) | (values < -EXACT) if dtype.kind == "f" else values < 0
        _refuse(lost, values, f"which does not fit the {dtype} of other files", "Give it one type in all files.")
    return frozen(values.astype(dtype, copy=False))


def as_weights(values: np.ndarray, ends: tuple[float, float], *, whole: bool) -> np.ndarray:
    """Checked weights, or with `whole` counts, as float64. `ends` is their `span`, and none may be missing."""
    rule = "Counts are whole numbers, zero or more." if whole else "Weights are finite and not negative."
    if ends[0] < 0 or ends[1] == np.inf:
        _refuse((values < 0) | np.isinf(values), values, "which is out of range", rule)
    if whole and values.dtype.kind == "f":
        _refuse(values != np.floor(values), values, "which is not whole", rule + " For sampling weights, use weight.")
    return frozen(values.astype(np.float64, copy=False))


def are_probabilities(ends: tuple[float, float]) -> bool:
    """Whether numbers with this minimum and maximum can be probabilities."""
    return ends[0] >= -OVERSHOOT and ends[1] <= 1 + OVERSHOOT


def clipped(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """Probabilities as floats within [0, 1], as losses need them. `ends` is their `span`."""
    return as_floats(values if ends[0] >= 0 and ends[1] <= 1 else frozen(values.clip(0, 1)))


def as_floats(values: np.ndarray) -> np.ndarray:
    return values if values.dtype.kind == "f" else frozen(values.astype(np.float64))


def check_probabilities(values: np.ndarray, ends: tuple[float, float]) -> None:
    """Refuse values outside [0, 1], and the rows of a matrix that do not sum to 1. `ends` is their `span`."""
    if not are_probabilities(ends):
        remedy = f"Apply a softmax to logits, or pass one class's column as score. {_MARGINS_ADVICE}"
        _refuse(
            (values < -OVERSHOOT) | (values > np.float64(1 + OVERSHOOT)), values, "which is not a probability", remedy
        )
    if values.ndim == 2:
        _check_sums(values)


def _check_sums(matrix: np.ndarray) -> None:
    """Refuse rows of probabilities that miss a sum of 1 by more than rounding can."""
    sums = np.einsum("ij->i", matrix)
    tolerance = min(ROUNDING * matrix.shape[1], MOST_ROUNDING) + 1e-6
    low, high = span(sums)
    if low < 1 - tolerance or high > 1 + tolerance:
        row = int(np.argmax(np.abs(sums - 1) > tolerance))
        remedy = f"Give the probability of every class, or pass one class's column as score. {_MARGINS_ADVICE}"
        raise ColumnFault(f"has probabilities that sum to {sums[row]:.6g}, not 1", remedy, row)


def _refuse(wrong: np.ndarray, values: np.ndarray, why: str, remedy: str) -> None:
    """Raise a fault that quotes the first value marked as `wrong`, if there is one."""
    if wrong.any():
        first = np.unravel_index(wrong.argmax(), wrong.shape)
        raise ColumnFault(f"holds {quoted(values[first].item())}, {why}", remedy, int(first[0]))
