"""Ranking without a sort: each row is looked up among splitters, which include every key of the rarer class.

With S splitters, a row has one of 3S places. Place i is the gap just above splitter i, which holds only rows of the
common class. Place S + 2i + label is that of the rows that tie with splitter i.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fastroc.kernels.compiler import AHEAD, as_words, kernel, part, prefetch, scratch
from fastroc.kernels.keys import ONE, fill_keys
from fastroc.kernels.ranges import Slots, fill_slots
from fastroc.kernels.sweep import Points

TILE = 1024
BYTES_TO_BITS = np.uint64(0x0102040810204080)
GROUP_SLOT_BITS = 24  # of the slots that each group's positions are scaled from
CROWDED = np.uint32(2**31)  # marks a cell with several splitters


class Splitters(NamedTuple):
    """Sorted keys, and a table of cells that leads to them without a comparison of keys, for all but a few rows.

    A key's position is its cell, followed by `fraction_bits` that say where in the cell it lies. A cell's entry is
    the first splitter in it or after it, followed by as many bits: the room that is left in the cell after its lone
    splitter. So adding a row's fraction to the entry carries over to the next splitter just if the row lies beyond.
    A row is searched for only if it has a splitter's very position, or if its cell is `CROWDED`.
    """

    floating: bool
    flip: np.uint64
    slots: Slots  # without groups, a slot is a position
    keys: np.ndarray  # each group's, which end with the largest key that there is
    group_starts: np.ndarray  # uint32: each group's first position, then the number of positions
    fraction_bits: np.uint32
    cells: np.ndarray  # uint32: their entries


@kernel
def find_rows(flags: np.ndarray, flipped: int, out: np.ndarray) -> int:
    """Write to `out` the rows whose flag, 0 or 1, differs from `flipped`. Returns their number. It is quick for few."""
    whole, count = len(flags) // 64 * 64, np.uint64(0)
    words = as_words(flags)
    for block in range(whole // 64):
        mask = np.uint64(0)
        for word in range(8):  # the product gathers the lowest bit of each byte in its highest byte
            mask |= ((words[8 * block + word] * BYTES_TO_BITS) >> np.uint64(56)) << np.uint64(8 * word)
        mask = ~mask if flipped else mask
        while mask:
            out[count] = 64 * block + np.int64(trailing_zeros(mask))
            mask, count = mask & (mask - ONE), count + ONE
    for row in range(whole, len(flags)):
        if flags[row] != flipped:
            out[count] = row
            count += ONE
    return np.int64(count)


@kernel
def fill_positions(
    keys: np.ndarray, group: np.ndarray | None, slots: Slots, group_starts: np.ndarray, out: np.ndarray
) -> None:
    """Each key's position: see `Splitters`."""
    fill_slots(keys, slots, out)
    if group is not None:
        for i in range(len(keys)):
            g = np.uint32(group[i])
            prefetch(group_starts, g)  # keeps the compiler from gathering, which is slower than loading one by one
            width = np.uint64(group_starts[g + ONE] - group_starts[g])
            out[i] = group_starts[g] + min((out[i] * width) >> np.uint64(GROUP_SLOT_BITS), width - ONE)


@kernel
def index_cells(positions: np.ndarray, fraction_bits: np.uint32, cells: np.ndarray) -> None:
    """Fill in the entries of `cells`, which start as zeros, from the splitters' positions."""
    last_fraction = np.uint32((ONE << fraction_bits) - ONE)
    for i in range(len(positions)):
        cells[(positions[i] >> fraction_bits) + ONE] = (i + 1) << fraction_bits
    entry = np.uint32(0)
    for cell in range(len(cells)):
        entry = cells[cell] = max(entry, cells[cell])
    for i in range(len(positions)):
        cell = positions[i] >> fraction_bits
        first = np.uint32(cells[cell] & ~CROWDED & ~last_fraction)
        cells[cell] = first | (~positions[i] & last_fraction if first >> fraction_bits == i else CROWDED)


@part
def _search(keys: np.ndarray, at: np.uint64, stop: np.uint64, key: np.uint64) -> np.uint64:
    """The first of the keys from `at` on that is not below `key`. It is at `stop` at the latest, and mostly near."""
    at += np.uint64(keys[at] < key)
    at += np.uint64(keys[at] < key)
    if keys[at] < key:
        while at < stop:
            middle = (at + stop) >> ONE
            at, stop = (middle + ONE, stop) if keys[middle] < key else (at, middle)
    return at


@kernel
def look_up(
    bits: np.ndarray,
    positive: np.ndarray,
    group: np.ndarray | None,
    splitters: Splitters,
    last_group: int,
    counts: np.ndarray,
    places: np.ndarray,
) -> np.uint64:
    """Write each row's place to `places`, and count the rows by place. Both are 32-bit, and either may be empty.

    Returns the largest key in `last_group`.
    """
    floating, flip, slots, sorted_keys, group_starts, fraction_bits, cells = splitters
    keys, positions = scratch(TILE, np.uint64), scratch(TILE, np.uint32)
    is_unsure, unsure, unkept = scratch(TILE, np.uint8), scratch(TILE, np.intp), scratch(TILE, np.int32)
    shift = np.uint32(fraction_bits & np.uint32(31))  # the mask lets the compiler keep to 32 bits
    last_fraction, ties, largest = np.uint32((ONE << shift) - ONE), np.uint64(len(sorted_keys)), np.uint64(0)
    for start in range(0, len(bits), TILE):
        tile, labels = bits[start : start + TILE], positive[start:]
        for line in range(0, TILE, 64 // bits.itemsize):  # the hardware stops reading ahead while a tile is worked on
            prefetch(tile, np.uint64(TILE + line))
        fill_keys(tile, floating, flip, keys)
        if group is None:
            fill_positions(keys[: len(tile)], None, slots, group_starts, positions)
            for i in range(len(tile)):
                largest = max(largest, keys[i])
        else:
            groups = group[start:]
            fill_positions(keys[: len(tile)], groups, slots, group_starts, positions)
            for i in range(len(tile)):
                largest = max(largest, keys[i] if groups[i] == last_group else np.uint64(0))
        placed = places[start:] if len(places) else unkept
        for i in range(len(tile)):  # in a loop of their own, these reads overlap
            placed[i] = cells[positions[i] >> shift]
        for i in range(len(tile)):
            entry = np.uint32(placed[i] + (positions[i] & last_fraction))
            is_unsure[i] = (entry & last_fraction == last_fraction) | (entry >= CROWDED)
            placed[i] = (entry & ~CROWDED) >> shift
        searches = find_rows(is_unsure[: len(tile)], 0, unsure)
        for search in range(searches):
            prefetch(sorted_keys, np.uint64(placed[np.uint64(unsure[search])]))
        for search in range(searches):
            i = np.uint64(unsure[search])
            stop = (cells[(positions[i] >> shift) + ONE] & ~CROWDED) >> shift
            at = _search(sorted_keys, np.uint64(placed[i]), np.uint64(stop), keys[i])
            placed[i] = at + np.uint64(sorted_keys[at] == keys[i]) * (ties + at + labels[i])
        for i in range(len(tile) if len(counts) else 0):
            counts[np.uint32(placed[i])] += 1
    return largest


@kernel
def mark_between(
    bits: np.ndarray, floating: bool, flip: np.uint64, lows: np.ndarray, highs: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` where a row's key lies from one of `lows` to its high, both included. Their number divides by three.

    They are only the keys' top bits, as many as a score has, so that more rows are compared at once.
    """
    keys = scratch(TILE, lows.dtype)
    for start in range(0, len(bits), TILE):
        tile, marks = bits[start : start + TILE], out[start:]
        for line in range(0, TILE, 64 // bits.itemsize):
            prefetch(tile, np.uint64(TILE + line))
        fill_keys(tile, floating, flip, keys)
        for k in range(0, len(lows), 3):
            a, b, c, to_a, to_b, to_c = lows[k], lows[k + 1], lows[k + 2], highs[k], highs[k + 1], highs[k + 2]
            for i in range(len(tile)):
                key = keys[i]
                marks[i] |= ((a <= key) & (key <= to_a)) | ((b <= key) & (key <= to_b)) | ((c <= key) & (key <= to_c))


@kernel
def add_sums(
    places: np.ndarray, weight: np.ndarray | None, square: np.ndarray | None, score: np.ndarray | None, out: np.ndarray
) -> None:
    """Add each row to the line of `out` at its place: its weight, its square if it has a weight, and last its score."""
    width = np.uint64(out.shape[1])
    sums, last = out.reshape(out.size), np.uint64(len(places) - 1)
    for i in range(np.uint64(len(places))):
        prefetch(sums, np.uint32(places[min(i + AHEAD, last)]) * width)
        line, amount = np.uint32(places[i]) * width, 1.0 if weight is None else weight[i]
        sums[line] += amount
        if weight is not None:
            sums[line + ONE] += amount * amount if square is None else square[i]
        if score is not None:
            sums[line + width - ONE] += amount * score[i]


@kernel
def sum_above(
    starts: np.ndarray, common: int, sums: np.ndarray, span: int, above: np.ndarray, totals: np.ndarray
) -> None:
    """From sums by place, add to `totals` each group's negatives and positives, which start as those above it.

    `starts` are each group's first splitter, then their number. `above[k]` receives those of its group that lie above
    the gap of splitter `k * span`.
    """
    size, mark = starts[-1], 0
    for g in range(len(starts) - 1):
        fp, tp = totals[g, 0], totals[g, 1]
        for at in range(starts[g], starts[g + 1]):
            if at == mark * span:
                above[mark, 0], above[mark, 1], mark = fp, tp, mark + 1
            gap, tie = sums[np.uint64(at), 0], np.uint64(size + 2 * at)
            tp, fp = tp + common * gap + sums[tie + ONE, 0], fp + (1 - common) * gap + sums[tie, 0]
        totals[g, 0], totals[g, 1] = fp, tp


@kernel
def collapse_places(
    keys: np.ndarray,
    starts: np.ndarray,
    above: np.ndarray,
    key_step: np.uint64,
    common: int,
    sums: np.ndarray,
    squares: int,
    opened_keys: np.ndarray,
    opened: np.ndarray,
    out: Points,
    scores: np.ndarray,
    leads: np.ndarray,
    groups: np.ndarray,
    entries: np.ndarray,
) -> int:
    """As `sweep.collapse`, from sums by place as in `add_sums`, whose squares are in the column `squares`.

    It takes the splitters between `starts`, of consecutive groups, above which lie `above[group, label]`. A gap is one
    step, whose key is `key_step` less than its splitter's. But a gap whose distinct keys are among the sorted
    `opened_keys` gets a step for each, from their sums in `opened`. For each splitter, `entries` receives the entry of
    its gap and that of its tie. `scores`, unless it is empty, receives each step's mean score.
    """
    out_key, out_tp, out_fp, out_tp2, out_fp2 = out
    size, entry, parts, next_opened, score = np.uint64(len(keys)), np.uint64(0), 0, 0, sums.shape[1] - 1
    first = np.uint64(starts[0])
    for g in range(len(starts) - 1):
        fp, tp = above[g, 0], above[g, 1]
        tp2, fp2 = (0.0, 0.0) if squares else (tp, fp)  # without weights, `out` has one array for both
        leads[parts], groups[parts] = entry, g
        out_key[entry], out_tp[entry], out_fp[entry], out_tp2[entry], out_fp2[entry] = 0, tp, fp, tp2, fp2
        for at in range(np.uint64(starts[g]), np.uint64(starts[g + 1])):
            key, weight, square, total = keys[at] - key_step, sums[at, 0], sums[at, squares], sums[at, score]
            while True:
                if next_opened < len(opened_keys) and opened_keys[next_opened] < keys[at]:
                    key, weight = opened_keys[next_opened], opened[next_opened, 0]
                    square, total = opened[next_opened, squares], opened[next_opened, score]
                    next_opened += 1
                # Each step is written, and kept only if it has rows, so that nothing branches on that.
                tp, fp = tp + common * weight, fp + (1 - common) * weight
                tp2, fp2 = tp2 + common * square, fp2 + (1 - common) * square
                step = entry + ONE
                out_key[step], out_tp[step], out_fp[step], out_tp2[step], out_fp2[step] = key, tp, fp, tp2, fp2
                if len(scores):
                    scores[step] = total / weight
                entry += np.uint64(weight > 0)
                if next_opened == len(opened_keys) or opened_keys[next_opened] >= keys[at]:
                    break
            entries[at - first, 0] = entry
            tie, step = size + at + at, entry + ONE
            tp, fp, weight = tp + sums[tie + ONE, 0], fp + sums[tie, 0], sums[tie, 0] + sums[tie + ONE, 0]
            tp2, fp2 = tp2 + sums[tie + ONE, squares], fp2 + sums[tie, squares]
            out_key[step], out_tp[step], out_fp[step], out_tp2[step], out_fp2[step] = keys[at], tp, fp, tp2, fp2
            if len(scores):
                scores[step] = (sums[tie, score] + sums[tie + ONE, score]) / weight
            entry += np.uint64(weight > 0)
            entries[at - first, 1] = entry
        if np.int64(entry) > leads[parts]:  # else the group has no rows
            parts, entry = parts + 1, entry + ONE
    leads[parts] = entry
    return parts


@kernel
def spread_to_places(entries: np.ndarray, first: int, common: int, values: np.ndarray, out: np.ndarray) -> None:
    """`out[place, line] = values[line, 2 * entry + label]` for the splitters from `first` on, with these `entries`."""
    gaps, ties = out[first:], out[len(out) // 3 + 2 * first :]
    for line in range(len(values)):
        of_steps = values[line]
        for i in range(len(entries)):
            gap, tie = np.uint64(2 * entries[i, 0] + common), np.uint64(2 * entries[i, 1])
            gaps[i, line], ties[2 * i, line], ties[2 * i + 1, line] = of_steps[gap], of_steps[tie], of_steps[tie + ONE]


@kernel
def add_to_units(
    places: np.ndarray,
    positive: np.ndarray,
    unit: np.ndarray,
    weight: np.ndarray | None,
    values: np.ndarray,
    first_unit: int,
    out: np.ndarray,
) -> None:
    """Add each row's `values[place, line]`, times its weight, to `out[label, unit - first_unit, line]`."""
    lines, units, last = np.uint64(values.shape[1]), out.shape[1], np.uint64(len(places) - 1)
    flat_values, flat_out = values.reshape(values.size), out.reshape(out.size)
    for i in range(np.uint64(len(places))):
        ahead = min(i + AHEAD, last)
        prefetch(flat_values, np.uint32(places[ahead]) * lines)
        prefetch(flat_out, np.uint64(unit[ahead] - first_unit + units * positive[ahead]) * lines)
        source, cell = np.uint32(places[i]) * lines, np.uint64(unit[i] - first_unit + units * positive[i]) * lines
        factor = 1.0 if weight is None else weight[i]
        flat_out[cell] += flat_values[source] * factor
        if lines > ONE:
            flat_out[cell + ONE] += flat_values[source + ONE] * factor
            for line in range(np.uint64(2), lines):
                flat_out[cell + line] += flat_values[source + line] * factor
