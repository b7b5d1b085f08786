"""Counts and sums by cell, and the rows' losses."""

import numpy as np

from fastroc.kernels.compiler import frozen, kernel

FEW_CELLS = 256  # up to here each cell has four sums, or neighbouring rows would wait for each other's additions


@kernel
def _add_up(cells: np.ndarray, x: np.ndarray | None, y: np.ndarray | None, shift: int, out: np.ndarray) -> None:
    lanes = (1 << shift) - 1
    for i in range(len(cells)):
        place = np.uint64((np.int64(cells[i]) << shift) + (i & lanes))
        if x is None:
            out[place] += 1
        elif y is None:
            out[place] += x[i]
        else:
            out[place] += x[i] * y[i]


@kernel
def _count_four(cells: np.ndarray) -> tuple[int, int, int]:
    """How many of these codes below 4 have their low bit set, their high bit, and both. This loop vectorises."""
    low = high = both = 0
    for start in range(0, len(cells), 2**15):
        tile = cells[start : start + 2**15]
        a = b = c = np.uint16(0)
        for i in range(len(tile)):
            a, b, c = np.uint16(a + (tile[i] & 1)), np.uint16(b + (tile[i] >> 1)), np.uint16(c + (tile[i] == 3))
        low, high, both = low + a, high + b, both + c
    return low, high, both


def add_up(cells: np.ndarray, size: int, x: np.ndarray | None = None, y: np.ndarray | None = None) -> np.ndarray:
    """For each of `size` cells, its rows (as int64), their sum of `x`, or of `x * y`. No cell may be out of range."""
    if x is None and size <= 4 and cells.dtype == np.uint8:
        low, high, both = _count_four(frozen(cells))
        return np.array([len(cells) - low - high + both, low - both, high - both, both][:size])
    shift = 2 if size <= FEW_CELLS else 0
    out = np.zeros(size << shift, np.int64 if x is None else np.float64)
    _add_up(frozen(cells), x if x is None else frozen(x), y if y is None else frozen(y), shift, out)
    return out.reshape(size, 4).sum(axis=1) if shift else out


@kernel
def add_by_unit(unit: np.ndarray, entry: np.ndarray, slope: np.ndarray, sums: np.ndarray, out: np.ndarray) -> None:
    """`out[unit] += slope[entry] * sums`."""
    for i in range(len(unit)):
        out[np.uint32(unit[i])] += slope[np.uint32(entry[i])] * sums[i]


@kernel
def binary_losses(score: np.ndarray, positive: np.ndarray, likelihood: np.ndarray, squared: np.ndarray) -> None:
    """Each row's probability of its own class, and its squared error."""
    for i in range(len(score)):
        chance = np.float64(score[i])
        likelihood[i] = chance if positive[i] else 1 - chance
        squared[i] = (chance - positive[i]) * (chance - positive[i])


@kernel
def class_losses(proba: np.ndarray, column: np.ndarray, likelihood: np.ndarray, squared: np.ndarray) -> None:
    """Each row's probability of its own class, and the sum of its squared errors."""
    for i in range(len(proba)):
        total = 0.0
        for k in range(proba.shape[1]):
            error = np.float64(proba[i, k]) - (k == column[i])
            total += error * error
        likelihood[i], squared[i] = proba[i, column[i]], total
