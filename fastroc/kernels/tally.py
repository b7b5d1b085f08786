"""Counts and sums by cell, and the rows' losses."""

import numpy as np

from fastroc.kernels.compiler import AHEAD, add_vector, frozen, kernel, prefetch, reduction, scratch

FEW_CELLS = 256  # up to here each cell has four sums, or neighbouring rows would wait for each other's additions
TILE = 256  # rows whose cells stay in the first-level cache while one term after another is added to them
FAR_AHEAD = 256  # rows. A loop that does little for each must fetch this early
TILE_AND_AHEAD = TILE + int(AHEAD)


@kernel
def _add_up(cells: np.ndarray, x: np.ndarray | None, y: np.ndarray | None, shift: int, out: np.ndarray) -> None:
    lanes = (1 << shift) - 1
    for i in range(len(cells)):
        if not shift:
            prefetch(out, np.uint64(cells[np.uint64(min(i + FAR_AHEAD, len(cells) - 1))]))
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
    out = np.zeros(size, np.int64 if x is None else np.float64)
    add_to(out, cells, x, y)
    return out


def add_to(out: np.ndarray, cells: np.ndarray, x: np.ndarray | None = None, y: np.ndarray | None = None) -> None:
    """As `add_up`, onto the sums in `out`."""
    if x is None and len(out) <= 4 and cells.dtype == np.uint8:
        low, high, both = _count_four(frozen(cells))
        out += (len(cells) - low - high + both, low - both, high - both, both)[: len(out)]
        return
    columns = frozen(cells), x if x is None else frozen(x), y if y is None else frozen(y)
    if len(out) > FEW_CELLS:
        _add_up(*columns, 0, out)
    else:
        _add_up(*columns, 2, lanes := np.zeros(4 * len(out), out.dtype))
        out += lanes.reshape(-1, 4).sum(axis=1)


@kernel
def count_cells(lines: np.ndarray, columns: np.ndarray, table: np.ndarray) -> None:
    """`table[line, column] += 1` for each row."""
    width, last = np.uint64(table.shape[1]), len(lines) - 1
    for i in range(len(lines)):
        ahead = np.uint64(min(i + FAR_AHEAD, last))
        prefetch(table, np.uint32(lines[ahead]) * width + np.uint32(columns[ahead]))
        table[np.uint32(lines[i]), np.uint32(columns[i])] += 1


@kernel
def list_filled(table: np.ndarray, lines: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> None:
    """Write the line, the column and the count of each cell that is not zero. The outputs need room for one more."""
    filled = np.uint64(0)
    for line in range(len(table)):
        for column in range(table.shape[1]):
            lines[filled], columns[filled], counts[filled] = line, column, table[line, column]
            filled += np.uint64(table[line, column] != 0)


@kernel
def add_to_classes(
    group: np.ndarray, actual: np.ndarray, predicted: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> None:
    """Add the entries of confusion tables to `out[kind, group, class]`, whose kinds are tp, fp and fn."""
    missed = 0.0  # entries mostly come sorted by label, and adding each to memory would wait for the one before
    for i in range(len(weight)):
        g, label, guess = np.uint64(group[i]), np.uint32(actual[i]), np.uint32(predicted[i])
        out[np.uint64(label != guess), g, guess] += weight[i]
        missed += 0.0 if label == guess else weight[i]
        if i + 1 == len(weight) or actual[i + 1] != actual[i] or group[i + 1] != group[i]:
            out[2, g, label] += missed
            missed = 0.0


@kernel
def take_from_classes(
    group: np.ndarray, actual: np.ndarray, predicted: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """The reverse of `add_to_classes`: give each entry the sum of the `values` of the cells that it adds to."""
    for i in range(len(out)):
        g, label, guess = np.uint64(group[i]), np.uint32(actual[i]), np.uint32(predicted[i])
        out[i] = values[0, g, label] if label == guess else values[2, g, label] + values[1, g, guess]


@reduction
def _sum_by_flag(flags: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[float, float]:
    without = within = 0.0
    for i in range(len(flags)):
        product = x[i] * y[i] * z[i]
        without += 0.0 if flags[i] else product
        within += product if flags[i] else 0.0
    return without, within


@kernel
def add_terms(cells: np.ndarray, columns: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    """For each row and term, add the product of the three `columns` that the term lists to `out[cell, lane, term]`.

    Rows take the lanes in turn. Their number is a power of two, and `out` has room for a multiple of four terms.
    """
    size, lanes, width = out.shape
    if size <= 2:
        for start in range(0, len(cells), 8 * TILE):
            for term in range(len(terms)):
                x, y, z = (
                    columns[terms[term, 0], start:],
                    columns[terms[term, 1], start:],
                    columns[terms[term, 2], start:],
                )
                without, within = _sum_by_flag(cells[start : start + 8 * TILE], x, y, z)
                out[0, 0, term] += without
                out[size - 1, 0, term] += within
        return
    sums, places, products = out.reshape(out.size), scratch(TILE_AND_AHEAD, np.uint64), scratch((4, TILE), np.float64)
    for start in range(0, len(cells), TILE):
        rows, ahead = min(TILE, len(cells) - start), cells[start:]
        for i in range(TILE_AND_AHEAD):
            places[i] = (ahead[min(i, len(ahead) - 1)] * lanes + (i & (lanes - 1))) * width
        for first in range(0, len(terms), 4):
            for k in range(4):
                term, line = min(first + k, len(terms) - 1), products[k]
                x, y, z = (
                    columns[terms[term, 0], start:],
                    columns[terms[term, 1], start:],
                    columns[terms[term, 2], start:],
                )
                for i in range(rows):
                    line[i] = x[i] * y[i] * z[i]
            for i in range(np.uint64(rows)):
                prefetch(sums, places[i + AHEAD] + np.uint64(first))
                add_vector(
                    sums, places[i] + np.uint64(first), (products[0, i], products[1, i], products[2, i], products[3, i])
                )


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
