"""The sweep: sorted words become steps of the ROC curve, and runs of steps become sums that add."""

from typing import NamedTuple

import numpy as np

from fastroc.kernels.compiler import allocating_kernel, kernel, prefetch, scratch
from fastroc.kernels.keys import ONE, TOP, fill_keys
from fastroc.kernels.sort import sort_ranges, workspace

TILE = 512
TILE_SUMS = 4 * TILE  # the four running sums of each row
LOOK_AHEAD = 2**14  # rows: about a range, so that the next one is in the cache when it is read at random
HALF = np.uint64(32)
FEW_SCORES = 2_000  # a curve with no more points is kept whole


class Ranges(NamedTuple):
    """Ranges that are not empty, in order."""

    starts: np.ndarray  # int64, with the end of the last
    group: np.ndarray  # int32
    top: np.ndarray  # uint64: the top bit of its keys, for which its words have no room


class Points(NamedTuple):
    """One entry per distinct key: the positives and negatives at or above it, in its group.

    The steps of each group are led by one more entry, for what lies above them. Without weights the sums are int64,
    and `tp2` and `fp2`, the running sums of squared weights, are `tp` and `fp` themselves.
    """

    key: np.ndarray
    tp: np.ndarray
    fp: np.ndarray
    tp2: np.ndarray
    fp2: np.ndarray


class Steps(NamedTuple):
    """Consecutive steps of a ranking, in one group or several. The arrays are reused once the view returns."""

    points: Points
    leads: np.ndarray  # each group's leading entry, then the number of entries
    groups: np.ndarray
    totals: np.ndarray  # the negatives and the positives of each of these groups, in the whole log
    few: bool  # the whole ranking may have as few as `FEW_SCORES` steps
    scores: np.ndarray | None = None  # each entry's mean score, where a step may stand for several keys


@kernel
def collapse(
    words: np.ndarray,
    order: np.ndarray | None,
    weight: np.ndarray | None,
    square: np.ndarray | None,
    ranges: Ranges,
    start: int,
    stop: int,
    out: Points,
    squares: bool,
    leads: np.ndarray,
    groups: np.ndarray,
) -> int:
    """Turn the sorted words from `start` to `stop`, which do not cut a tie, into points. Returns the number of groups.

    `ranges` begins with the one that holds `start`, and entry 0 of `out` holds what lies above that row.
    `leads` receives each group's leading entry and then the number of entries, and `groups` which group it is.
    Squared weights are written only with `squares`.
    """
    keys, tps, fps, tp2s, fp2s = out
    tp, fp, tp2, fp2 = tps[0], fps[0], tp2s[0], fp2s[0]
    entry, parts, r, packed = np.uint64(0), 0, 0, scratch(TILE, np.uint64)
    weights, running = scratch(TILE, np.float64), scratch(TILE_SUMS, np.float64)
    while start < stop:
        if r == 0 or ranges.group[r] != ranges.group[r - 1]:
            if r:
                entry += ONE
                tps[entry] = fps[entry] = tp2s[entry] = fp2s[entry] = tp = fp = tp2 = fp2 = 0
            leads[parts], groups[parts] = entry, ranges.group[r]
            parts += 1
        end, top = min(stop, ranges.starts[r + 1]), ranges.top[r]
        previous, ahead = ~words[start], end - start
        for begin in range(start, end, TILE):
            # Stores set the pace, so each row stores one word: the rows and the positives of its tile so far.
            tile, sums = words[begin : min(begin + TILE, end)], np.uint64(0)
            base, step = entry + np.uint64(tile[0] ^ previous > ONE), np.uint64(0)
            previous = tile[0]
            ties = False
            for i in range(len(tile) - 1):
                ties |= tile[i] ^ tile[i + 1] <= ONE
            if ties:
                for i in range(len(tile)):
                    step += np.uint64(tile[i] ^ previous > ONE)
                    previous, sums = tile[i], sums + (tile[i] & ONE) + (ONE << HALF)
                    packed[step] = sums
            else:
                for i in range(len(tile)):
                    packed[i] = sums = sums + ((tile[i] & ONE) | (ONE << HALF))
                step, previous = np.uint64(len(tile) - 1), tile[-1]
            steps, entry = np.int64(step) + 1, base + step
            tile_keys, tile_tp, tile_fp = keys[base:], tps[base:], fps[base:]
            if steps == len(tile):
                for i in range(steps):
                    tile_keys[i] = (tile[i] >> ONE) | top
            else:
                for i in range(steps):
                    tile_keys[i] = (tile[(packed[i] >> HALF) - ONE] >> ONE) | top
            if weight is None:
                for i in range(steps):
                    positives = np.int64(np.uint32(packed[i]))
                    tile_tp[i], tile_fp[i] = tp + positives, fp + np.int64(packed[i] >> HALF) - positives
                tp, fp = tps[entry], fps[entry]
            elif order is not None:
                rows = order[begin:]
                for i in range(len(tile)):
                    weights[i] = weight[rows[i]]
                    prefetch(weight, np.uint64(begin + ahead + i))  # the next range's, which is read at random too
                for i in range(len(tile)):
                    row_weight, label = weights[i], float(np.int64(tile[i] & ONE))
                    squared = row_weight * row_weight if square is None else square[rows[i]]
                    tp, fp = tp + row_weight * label, fp + row_weight * (1 - label)
                    tp2, fp2 = tp2 + squared * label, fp2 + squared * (1 - label)
                    running[4 * i], running[4 * i + 1], running[4 * i + 2], running[4 * i + 3] = tp, fp, tp2, fp2
                tile_tp2, tile_fp2 = tp2s[base:], fp2s[base:]
                if steps < len(tile):
                    for i in range(4 * steps):
                        running[i] = running[np.uint64(4 * np.int64(packed[i >> 2] >> HALF) - 4 + (i & 3))]
                for i in range(steps):
                    tile_tp[i], tile_fp[i] = running[4 * i], running[4 * i + 1]
                for i in range(steps * squares):
                    tile_tp2[i], tile_fp2[i] = running[4 * i + 2], running[4 * i + 3]
        start, r = end, r + 1
    leads[parts] = entry + ONE
    return parts


@kernel
def find_entries(words: np.ndarray, ranges: Ranges, start: int, stop: int, out: np.ndarray) -> None:
    """The reverse of `collapse`: write to `out`, for each of its words, twice its entry plus its label."""
    entry, r, first = np.uint64(0), 0, np.uint64(start)
    while start < stop:
        if r and ranges.group[r] != ranges.group[r - 1]:
            entry += ONE
        end = min(stop, ranges.starts[r + 1])
        previous = ~words[start]
        for i in range(np.uint64(start), np.uint64(end)):
            entry += np.uint64(words[i] ^ previous > ONE)
            previous = words[i]
            out[i - first] = entry + entry + (previous & ONE)
        start, r = end, r + 1


@kernel
def spread(entries: np.ndarray, order: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Give each sorted row `values[line, entry]`, in `out[place, line]` at the place that it was sorted from.

    `entries` is from `find_entries`.
    """
    lines, flat = np.uint64(len(values)), out.reshape(out.size)
    for start in range(0, len(entries), TILE):
        tile, rows = entries[start : start + TILE], order[start:]
        for i in range(0, len(tile) * len(values), 8):
            prefetch(flat, np.uint64((order[0] + start + LOOK_AHEAD) * len(values) + i))
        for line in range(lines):
            of_entries = values[line]
            for i in range(len(tile)):
                flat[rows[i] * lines + line] = of_entries[tile[i]]


@kernel
def add_to_units(
    entries: np.ndarray,
    order: np.ndarray,
    unit: np.ndarray,
    weight: np.ndarray | None,
    values: np.ndarray,
    first_unit: int,
    out: np.ndarray,
) -> None:
    """Add each sorted row's `values[line, entry]`, times its weight, to `out[label, unit - first_unit, line]`.

    `entries` is from `find_entries`. `unit` and `weight` are in the order that the rows were sorted from.
    """
    lines, units, sums = np.uint64(len(values)), out.shape[1], out.reshape(out.size)
    cells, weights = scratch(TILE, np.uint64), scratch(TILE, np.float64)
    for start in range(0, len(entries), TILE):
        tile, rows = entries[start : start + TILE], order[start:]
        for i in range(len(tile)):
            cells[i] = np.uint64(unit[rows[i]] - first_unit + units * (tile[i] & 1)) * lines
            prefetch(unit, np.uint64(order[0] + start + i + LOOK_AHEAD))
            if weight is not None:
                weights[i] = weight[rows[i]]
        for line in range(lines):
            of_entries = values[line]
            for i in range(len(tile)):
                sums[cells[i] + line] += of_entries[tile[i]] if weight is None else of_entries[tile[i]] * weights[i]


@kernel
def sum_blocks(points: Points, firsts: np.ndarray, lasts: np.ndarray, out: np.ndarray) -> None:
    """For each block, the steps after entry `first` up to `last`: six sums, as `out[sum, block]`.

    They are its negatives and positives, their squared weights, and the pairs inside it that positives win and lose.
    Weights sum both kinds of pair, so that a ranking without a fault has exactly none, whatever their rounding.
    """
    _, tp, fp, tp2, fp2 = points
    for b in range(len(firsts)):
        first, last = firsts[b], lasts[b]
        tps, fps = tp[first : last + 1], fp[first : last + 1]
        tp0, fp0 = tps[0], fps[0]
        won = lost = tp0 - tp0
        for i in range(len(tps) - 1):
            won += (fps[i + 1] - fps[i]) * ((tps[i + 1] - tp0) + (tps[i] - tp0))
            if isinstance(tp0, float):
                lost += (tps[i + 1] - tps[i]) * ((fps[i + 1] - fp0) + (fps[i] - fp0))
        if not isinstance(tp0, float):
            lost = 2 * (tp[last] - tp0) * (fp[last] - fp0) - won
        out[0, b], out[1, b], out[2, b], out[3, b] = (
            fp[last] - fp0,
            tp[last] - tp0,
            fp2[last] - fp2[first],
            tp2[last] - tp2[first],
        )
        out[4, b], out[5, b] = won / 2, lost / 2


@allocating_kernel
def rank_at_once(
    bits: np.ndarray, positive: np.ndarray, floating: bool, flip: np.uint64, out: np.ndarray
) -> tuple[int, int]:
    """All the kernels in one call, for rows that fit the cache: there, Python's share would be most of the time.

    `out`, of int64 and shape (3, rows + 1), receives the keys, `tp` and `fp` of the points. Returns their number,
    the leading entry included, and twice the pairs that positives win.
    """
    rows = len(bits)
    keys, words = out[0].view(np.uint64), np.empty(rows, np.uint64)
    fill_keys(bits, floating, flip, keys)
    front, back = np.uint64(0), np.uint64(rows - 1)
    for i in range(rows):
        words[front] = words[back] = (keys[i] << ONE) | positive[i]
        front, back = front + ONE - (keys[i] >> TOP), back - (keys[i] >> TOP)
    starts, leads, wins = np.empty(3, np.int64), np.empty(2, np.int64), np.empty((6, 1), np.float64)
    group, top = np.empty(3, np.int32), np.empty(2, np.uint64)
    starts[0], starts[1], starts[2] = 0, front, rows
    group[0], group[1], top[0], top[1] = 0, 0, 0, ONE << TOP
    sort_ranges(words, None, starts, workspace(rows))
    skip = np.int64(front == 0)
    out[1, 0] = out[2, 0] = 0
    ranges, points = Ranges(starts[skip:], group[skip:], top[skip:]), Points(keys, out[1], out[2], out[1], out[2])
    collapse(words, None, None, None, ranges, np.int64(0), rows, points, np.bool_(False), leads, group[2:])
    starts[0] = leads[1] - 1
    sum_blocks(points, leads[:1], starts[:1], wins)
    return leads[1], np.int64(2 * wins[4, 0])
