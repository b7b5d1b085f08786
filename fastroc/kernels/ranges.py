"""Rows dealt into ranges of keys that fit the cache. Equal keys of one group always share a range."""

from typing import NamedTuple

import numpy as np

from fastroc.kernels.compiler import AHEAD, kernel, part, prefetch, scratch
from fastroc.kernels.keys import ONE, TOP, fill_keys

TILE = 512  # rows whose keys and ranges are worked out at once, in vector registers
TILE_AND_NEXT = TILE + 1
LINE = np.uint64(8)  # words in a cache line: a scatter fetches each range's next, or half its time is spent waiting
MANY_RANGES = 2**13  # among more, a range's line has left the cache by the time of its next row
SHARE_BITS = np.uint64(16)


class Scored(NamedTuple):
    """Rows to rank. All arrays are read-only."""

    bits: np.ndarray  # from `Order.bits`
    positive: np.ndarray  # uint8, 0 or 1
    group: np.ndarray | None = None  # int32
    weight: np.ndarray | None = None
    square: np.ndarray | None = None  # a row's sum of squared weights, where that is not `weight` squared
    unit: np.ndarray | None = None  # int32: what values are summed by. A group's units are consecutive


class Slots(NamedTuple):
    """Keys cut into equal slots from `low` to `high`, without the gap in between. Those beyond share the end slots."""

    low: np.uint64
    gap_start: np.uint64
    gap_stop: np.uint64
    high: np.uint64
    shift: np.uint64


class Plan(NamedTuple):
    """Which range a key goes to: `first[group] + share[slot] * width[group] / 2**16`, plus the key's top bit."""

    floating: bool
    flip: np.uint64
    slots: Slots
    share: np.ndarray  # uint16: the share of all rows that lie before each slot
    ranges: np.ndarray  # uint16: each slot's range, worked out for a single group
    first: np.ndarray  # uint32, by group
    width: np.ndarray


@kernel
def fill_slots(keys: np.ndarray, slots: Slots, out: np.ndarray) -> None:
    """Each key's slot. The two ends, where saturated scores lie, have their own, and none crosses the top bit."""
    low, gap_start, gap_stop, high, shift = slots
    origin = low + gap_stop
    for i in range(len(keys)):
        key = keys[i]
        place = min(max(key, low), gap_start) + min(max(key, gap_stop), high) - origin
        out[i] = (place >> shift) + np.uint64(place != 0) + (key >> TOP) + np.uint64(key >= high)


@part
def _fill_targets(
    bits: np.ndarray, group: np.ndarray | None, start: int, plan: Plan, keys: np.ndarray, targets: np.ndarray
) -> int:
    """Fill in a tile's keys, and its rows' ranges, or without groups their slots.

    Returns the range that all of them have, as in sorted input, or else -1.
    """
    for line in range(0, TILE, 64 // bits.itemsize):  # the hardware stops reading ahead while a tile is worked on
        prefetch(bits, np.uint64(TILE + line))
    fill_keys(bits, plan.floating, plan.flip, keys)
    fill_slots(keys[: len(bits)], plan.slots, targets)
    if group is not None:
        share, first = plan.share, plan.first
        groups = group[start:]
        for i in range(len(bits)):
            g = np.uint32(groups[i])
            prefetch(first, g)  # also keeps the compiler from gathering, which is slower than loading one by one
            targets[i] = (
                first[g] + ((share[targets[i]] * (first[g + ONE] - first[g] - ONE)) >> SHARE_BITS) + (keys[i] >> TOP)
            )
        return -1
    ranges, least, most = plan.ranges, targets[0], targets[len(bits) - 1]
    if ranges[least] == ranges[most]:
        for i in range(len(bits)):
            least, most = min(least, targets[i]), max(most, targets[i])
    return ranges[least] if ranges[least] == ranges[most] else -1


@kernel
def count_ranges(
    bits: np.ndarray, positive: np.ndarray, group: np.ndarray | None, plan: Plan, counts: np.ndarray
) -> None:
    """Add each row to `counts[2 * range + positive]`."""
    keys, targets, ranges = scratch(TILE, np.uint64), scratch(TILE, np.uint32), plan.ranges
    for start in range(0, len(bits), TILE):
        labels = positive[start : start + TILE]
        shared = _fill_targets(bits[start : start + TILE], group, start, plan, keys, targets)
        if shared >= 0:
            positives = 0
            for i in range(len(labels)):
                positives += labels[i]
            counts[2 * shared] += len(labels) - positives
            counts[2 * shared + 1] += positives
        else:
            for i in range(len(labels)):
                r = np.uint64(ranges[targets[i]] if group is None else targets[i])
                counts[r + r + labels[i]] += 1


@kernel
def lay_out(
    plan: Plan,
    middle: np.uint16,
    counts: np.ndarray,
    cursors: np.ndarray,
    starts: np.ndarray,
    group: np.ndarray,
    top: np.ndarray,
    totals: np.ndarray,
) -> int:
    """From `counts[run, range, label]`: each run's cursors, and the ranges that have rows. Returns their number.

    `middle` is the share of the slot in which the keys gain their top bit.
    """
    place = used = starts[0] = 0
    for g in range(len(plan.width)):
        for r in range(np.int64(plan.first[g]), np.int64(plan.first[g + 1])):
            negatives = positives = 0
            for run in range(len(counts)):
                cursors[run, r] = place + negatives + positives
                negatives, positives = negatives + counts[run, r, 0], positives + counts[run, r, 1]
            place += negatives + positives
            starts[used + 1], group[used], totals[used, 0], totals[used, 1] = place, g, negatives, positives
            top[used] = np.uint64(r - np.int64(plan.first[g]) > (np.int64(middle) * plan.width[g]) >> 16) << TOP
            used += negatives + positives > 0
    return used


@kernel
def scatter(
    bits: np.ndarray,
    positive: np.ndarray,
    group: np.ndarray | None,
    plan: Plan,
    cursors: np.ndarray,
    words: np.ndarray,
    places: np.ndarray | None,
) -> None:
    """Write each row's word, `2 * key + positive`, at its range's cursor, and note that place in `places`."""
    keys, targets, ranges = scratch(TILE, np.uint64), scratch(TILE, np.uint32), plan.ranges
    for start in range(0, len(bits), TILE):
        labels = positive[start : start + TILE]
        shared = _fill_targets(bits[start : start + TILE], group, start, plan, keys, targets)
        if shared >= 0 and places is None:
            run = words[cursors[shared] :]
            for i in range(len(labels)):
                run[i] = (keys[i] << ONE) | labels[i]
            cursors[shared] += len(labels)
            continue
        for i in range(len(labels)):
            keys[i] = (keys[i] << ONE) | labels[i]
        if group is not None and len(cursors) > MANY_RANGES:
            for i in range(len(labels)):
                prefetch(words, cursors[targets[i]])
        for i in range(len(labels)):
            r = ranges[targets[i]] if group is None else targets[i]
            place = np.uint64(cursors[r])
            cursors[r], words[place] = place + ONE, keys[i]
            prefetch(words, place + LINE)
            if places is not None:
                places[np.uint64(start + i)] = place


@kernel
def put(values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """`out[places] = values`, for the places of a scatter."""
    for i in range(len(places)):
        out[places[i]] = values[i]
        prefetch(out, places[i] + LINE)


@kernel
def take(values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """`out[line, row] = values[places[row], line]`."""
    lines, flat, last = np.uint64(values.shape[1]), values.reshape(values.size), np.uint64(len(places) - 1)
    for i in range(np.uint64(len(places))):
        prefetch(flat, places[min(i + AHEAD + AHEAD, last)] * lines)
        source = places[i] * lines
        out[0, i] = flat[source]
        if lines > ONE:  # two is the usual number, and a loop costs more than they do
            out[1, i] = flat[source + ONE]
            for line in range(np.uint64(2), lines):
                out[line, i] = flat[source + line]


@kernel
def weigh_ranges(words: np.ndarray, weights: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """The weight of each range's negatives and positives, before it is sorted."""
    for r in range(len(out)):
        negative = positive = 0.0
        for i in range(np.uint64(starts[r]), np.uint64(starts[r + 1])):
            share = weights[i] * np.int64(words[i] & ONE)
            negative, positive = negative + (weights[i] - share), positive + share
        out[r, 0], out[r, 1] = negative, positive


@kernel
def pack_in_order(
    bits: np.ndarray, positive: np.ndarray, floating: bool, flip: np.uint64, backwards: bool, words: np.ndarray
) -> int:
    """Write the rows' words, in their own order or `backwards`. Returns the keys without a top bit; -1 if unsorted."""
    keys, lower = scratch(TILE_AND_NEXT, np.uint64), 0
    for start in range(0, len(bits), TILE):
        tile, labels, wrong = bits[start : start + TILE + 1], positive[start : start + TILE], False
        fill_keys(tile, floating, flip, keys)
        for i in range(len(tile) - 1):
            wrong |= keys[i] < keys[i + 1] if backwards else keys[i] > keys[i + 1]
        if wrong:
            return -1
        for i in range(len(labels)):
            lower += np.int64(~keys[i] >> TOP)
            keys[i] = (keys[i] << ONE) | labels[i]
        out = words[len(bits) - start - len(labels) if backwards else start :]
        for i in range(len(labels)):
            out[i] = keys[np.uint64(len(labels) - 1 - i)] if backwards else keys[i]
    return lower


@kernel
def count_distinct(
    bits: np.ndarray, positive: np.ndarray, multiplier: np.uint64, seen: np.ndarray, counts: np.ndarray
) -> bool:
    """Count rows by score in a hash table whose size is a power of two. Gives up, with False, when it gets crowded.

    `counts[2 * slot + positive]` belongs to `seen[slot]`. Both start at zero, and zero bits hash to slot 0.
    """
    mask, used, probes = np.uint64(len(seen) - 1), 0, 0
    for i in range(len(bits)):
        value = np.uint64(bits[i])
        slot = (((value ^ (value >> np.uint64(32))) * multiplier) >> np.uint64(40)) & mask
        prefetch(bits, np.uint64(i + TILE))
        while seen[slot] != value:
            if slot != 0 and seen[slot] == 0:
                seen[slot] = value
                used += 1
            else:
                slot = (slot + ONE) & mask
                probes += 1
            if 4 * used > len(seen) or probes > i + len(seen):
                return False
        counts[slot + slot + positive[i]] += 1
    return True


@kernel
def find_buckets(
    keys: np.ndarray,
    edges: np.ndarray,
    passed: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each row, the last edge that is not after it, by its slot or group and then its key.

    `out` comes with those slots, and `passed` has the last edge before each, which mostly leaves nothing to search.
    """
    for i in range(len(keys)):
        low, high = passed[np.uint32(out[i])], passed[np.uint32(out[i]) + ONE]
        while low < high:
            edge = (low + high + 1) >> 1
            low, high = (edge, high) if edges[edge] <= keys[i] else (low, edge - 1)
        out[i] = low


@kernel
def find_places(cursors: np.ndarray, buckets: np.ndarray) -> None:
    """Replace each row's bucket by the place at that bucket's cursor."""
    for i in range(len(buckets)):
        bucket = buckets[i]
        buckets[i] = cursors[bucket]
        cursors[bucket] += 1
