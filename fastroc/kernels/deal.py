"""Loops that deal rows, or whole groups, into the parts of a split."""

from typing import NamedTuple

import numpy as np

from fastroc.kernels.compiler import kernel, part
from fastroc.kernels.hashing import mix

FRACTION_BITS = 52  # a share is a float64, so more would add nothing
STEERED_BITS = 10  # below these a fraction may be rounding noise, which steering would blow up into a row
MIXED_BITS = 24  # rounds go on until two ranks stay related with a chance of about 2 ** -MIXED_BITS
COMPARED_PARTS = 32  # up to here, comparing a tile with every boundary beats a binary search for each row
TILE = 512  # places that are shuffled together: they stay in the first-level cache

u64 = np.uint64


class Groups(NamedTuple):
    """Group g has `rows[i]` rows of class `classes[i]` for i in `starts[g]:starts[g + 1]`, and `sizes[g]` in all."""

    starts: np.ndarray
    classes: np.ndarray
    rows: np.ndarray
    sizes: np.ndarray


class Tray(NamedTuple):
    """The rows dealt so far, all zero at first, and room for the cost of each choice."""

    cells: np.ndarray  # classes by parts
    classes: np.ndarray
    parts: np.ndarray
    costs: np.ndarray  # by part


@kernel
def round_fractions(cells: np.ndarray, leans: np.ndarray, key: np.uint64, mates: np.ndarray, open_: np.ndarray) -> None:
    """Round each cell of a flat table to 0 or `2 ** FRACTION_BITS`, and keep the sum of every row and column.

    Those sums must be multiples of that unit. Doerr, Friedrich, Klein and Osbild (2006): the cells whose lowest bit is
    set pair up in each row and each column, and so form cycles, along which that bit is added and taken in turn.
    A cycle's sign is random, unless it starts in the first row, where `leans` (1 or -1 by column) gives it.
    `mates` (2 by cells) is scratch, and so is `open_` (by column), which must be all -1.
    """
    columns = len(leans)
    for bit in range(FRACTION_BITS):
        unit, single = 1 << bit, -1
        for at in range(len(cells)):
            if cells[at] & unit:
                above = open_[at % columns]
                if single >= 0:
                    mates[0, at], mates[0, single] = single, at
                if above >= 0:
                    mates[1, at], mates[1, above] = above, at
                single = at if single < 0 else -1
                open_[at % columns] = at if above < 0 else -1
        for start in range(len(cells)):
            if cells[start] & unit:
                key = mix(key + u64(1))
                step = unit if key & u64(1) else -unit
                if start < columns and bit >= FRACTION_BITS - STEERED_BITS:
                    step = unit * leans[start]
                at = start
                while cells[at] & unit:
                    cells[at] += step
                    cells[mates[0, at]] -= step
                    at = mates[1, mates[0, at]]


@part
def _draw(value: np.uint64, key: np.uint64, size: np.uint64) -> np.uint64:
    """A keyed hash of `value`, below `size`. Factors have 32 bits, because vector units multiply those."""
    low = u64(0xFFFFFFFF)
    value = ((value ^ key) & low) * u64(0x9E3779B1)
    value = ((value ^ (value >> u64(32))) & low) * u64(0x85EBCA6B)
    return ((value & low) * (size & low)) >> u64(32)


@part
def _permute(places: np.ndarray, rows: np.uint64, bits: np.uint64, key: np.uint64) -> None:
    """A keyed permutation of the numbers below `rows`, rounded up to a multiple of `2 ** bits`.

    It is a Feistel network on a rectangle (Black and Rogaway, 2002), with more rounds the smaller that is.
    """
    width = u64(1) << bits
    height = (rows + width - u64(1)) >> bits
    for _ in range((MIXED_BITS - 1) // np.int64(bits) + 1):
        key = mix(key + u64(1))
        for at in range(len(places)):
            low = places[at] & (width - u64(1))
            high = (places[at] >> bits) + _draw(low, key, height)
            high = high - height if high >= height else high
            low = (low + _draw(high, key >> u64(32), width)) & (width - u64(1))
            places[at] = (high << bits) | low


@part
def _shuffle(places: np.ndarray, first: int, rows: np.uint64, key: np.uint64) -> None:
    """The places that a keyed permutation of `rows` ranks gives to the ranks from `first` on."""
    bits = u64(1)
    while rows >> (bits + bits + u64(2)):
        bits += u64(1)
    for at in range(len(places)):
        places[at] = first + at
    _permute(places, rows, bits, key)
    for at in range(len(places)):
        while places[at] >= rows:
            _permute(places[at : at + 1], rows, bits, key)


@part
def _locate(places: np.ndarray, ends: np.ndarray, parts: np.ndarray) -> None:
    """For each place, how many of the sorted `ends` are at or below it."""
    if len(ends) <= COMPARED_PARTS:
        for at in range(len(places)):
            parts[at] = 0
        for boundary in range(len(ends) - 1):
            end = ends[boundary]
            for at in range(len(places)):
                parts[at] += np.int64(places[at]) >= end
        return
    for at in range(len(places)):
        passed, left = 0, len(ends)
        while left > 1:
            half = left >> 1
            passed += half if np.int64(places[at]) >= ends[passed + half - 1] else 0
            left -= half
        parts[at] = passed


@kernel
def draw_parts(
    before: np.ndarray, counts: np.ndarray, ends: np.ndarray, key: np.uint64, tile: np.ndarray, drawn: np.ndarray
) -> None:
    """Fill `drawn`, class after class, with the parts of the `counts[c]` rows that follow the first `before[c]`.

    `ends[c]` holds the running sums of the class's quotas, which must cover those rows. `tile` is uint64 scratch.
    """
    filled = 0
    for code in range(len(counts)):
        for done in range(0, counts[code], TILE):
            size = counts[code] - done if counts[code] - done < TILE else TILE
            _shuffle(tile[:size], before[code] + done, u64(ends[code, -1]), mix(key + u64(code)))
            _locate(tile[:size], ends[code], drawn[filled : filled + size])
            filled += size


@kernel
def hand_out(labels: np.ndarray, drawn: np.ndarray, cursors: np.ndarray, parts: np.ndarray) -> None:
    """Give each row the next entry of its class in `drawn`. `cursors` starts at each class's first entry."""
    for row in range(len(labels)):
        code = u64(labels[row])
        at = cursors[code]
        cursors[code] = at + 1
        parts[row] = drawn[u64(at)]


@kernel
def separate(parts: np.ndarray, chosen: int, first: int, inside: np.ndarray, outside: np.ndarray) -> None:
    """Number the rows from `first`, and list those in the chosen part and the others. Both lists must fit exactly."""
    ins, outs = u64(0), u64(0)
    # Both lists are written and one moves on, so that nothing branches on the part.
    while ins < u64(len(inside)) and outs < u64(len(outside)):
        row = ins + outs
        hit = u64(parts[row] == chosen)
        inside[ins] = outside[outs] = first + np.int64(row)
        ins += hit
        outs += u64(1) - hit
    rest = inside[ins:] if ins < u64(len(inside)) else outside[outs:]
    for at in range(len(rest)):
        rest[at] = first + np.int64(ins + outs) + at


@kernel
def place_groups(
    groups: Groups, order: np.ndarray, class_rows: np.ndarray, shares: np.ndarray, tray: Tray, parts: np.ndarray
) -> None:
    """Put each group, in this order, into the part that most lacks its classes, among those that have room for it.

    A part has room unless it would run more than a group ahead of its share, or end up past it. If none has, the
    one furthest behind takes the group. The last groups go to parts that are still empty.
    """
    total, dealt, empty = 0.0, 0.0, len(shares)
    for code in range(len(class_rows)):
        total += class_rows[code]
    for turn in range(len(order)):
        group = order[turn]
        size = groups.sizes[group]
        first, last = groups.starts[group], groups.starts[group + 1]
        dealt += size
        for at in range(len(shares)):
            tray.costs[at] = (tray.parts[at] - shares[at] * dealt) * size / total
        for entry in range(first, last):
            code, rows = groups.classes[entry], groups.rows[entry]
            tray.classes[code] += rows
            weight = rows / class_rows[code]
            for at in range(len(shares)):
                tray.costs[at] += (tray.cells[code, at] - shares[at] * tray.classes[code]) * weight
        best, least, neediest, most = -1, np.inf, -1, -np.inf
        for at in range(len(shares)):
            if tray.parts[at] > 0 and len(order) - turn <= empty:
                continue
            behind = shares[at] * dealt - tray.parts[at]
            if behind > most:
                neediest, most = at, behind
            if behind > -size / 2 and tray.parts[at] + size / 2 <= shares[at] * total and tray.costs[at] < least:
                best, least = at, tray.costs[at]
        best = neediest if best < 0 else best
        empty -= tray.parts[best] == 0
        tray.parts[best] += size
        for entry in range(first, last):
            tray.cells[groups.classes[entry], best] += groups.rows[entry]
        parts[group] = best
