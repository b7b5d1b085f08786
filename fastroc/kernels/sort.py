"""Sorting ranges of words in the cache. A word's lowest bit is its label, which need not be in order."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import register_jitable

from fastroc.kernels.compiler import as_words, kernel, part
from fastroc.kernels.keys import ONE

CACHED = 2**15  # rows that are sorted at once; with their copy and their slots they fit the L2 cache
CROWDED = 24  # a slot with more rows is split again, so that insertion is never quadratic
LANE_ONES = np.uint64(0x0001000100010001)
EXCHANGES = 4  # rounds of vectorised neighbour swaps, after which insertion finds little to do


@part
def _insert(words: np.ndarray, order: np.ndarray | None, start: int, stop: int) -> None:
    first = np.uint64(start)
    for i in range(first + ONE, np.uint64(stop)):
        word = words[i]
        if word | ONE < words[i - ONE]:
            j = i
            if order is not None:
                row = order[i]
            while j > first and word | ONE < words[j - ONE]:
                words[j] = words[j - ONE]
                if order is not None:
                    order[j] = order[j - ONE]
                j -= ONE
            words[j] = word
            if order is not None:
                order[j] = row


@part
def _settle(words: np.ndarray, order: np.ndarray | None, start: int) -> bool:
    """Whether the words are in order, or are once they have been reversed. A few of them tell if they are not."""
    rises = falls = False
    for stop in (min(len(words), 16), len(words)):
        for i in range(stop - 1):
            rises, falls = rises | (words[i] | ONE < words[i + 1]), falls | (words[i + 1] | ONE < words[i])
        if rises and falls:
            return False
    last = len(words) - 1
    for i in range(len(words) // 2 * falls):
        words[i], words[np.uint64(last - i)] = words[np.uint64(last - i)], words[i]
        if order is not None:
            order[start + i], order[start + last - i] = order[start + last - i], order[start + i]
    return True


@part
def _exchange(words: np.ndarray, order: np.ndarray | None, start: int) -> None:
    for turn in range(EXCHANGES):
        pairs = words[turn & 1 :]
        if order is not None:
            rows = order[start + (turn & 1) :]
        for i in range(len(pairs) // 2):
            left, right = pairs[2 * i], pairs[2 * i + 1]
            pairs[2 * i], pairs[2 * i + 1] = min(left, right), max(left, right)
            if order is not None:
                swap = (rows[2 * i] ^ rows[2 * i + 1]) * np.uint32(right < left)
                rows[2 * i], rows[2 * i + 1] = rows[2 * i] ^ swap, rows[2 * i + 1] ^ swap


@part
def _halve(words: np.ndarray, order: np.ndarray | None, start: int, stop: int, low: np.uint64, high: np.uint64) -> int:
    """Part words too many for the cache in place, about the median of three. Neither side is left empty."""
    third = (stop - start) // 3
    a, b, c = words[start + third // 2], words[start + third + third // 2], words[stop - third // 2]
    pivot = max(min(a, b), min(max(a, b), c)) | ONE
    if pivot >= high:
        pivot = (high | ONE) - np.uint64(2)
    elif third & 7 == 0:  # now and then by value, which bounds the depth whatever the order of the rows
        pivot = (low + (((high & ~ONE) - low) >> ONE) - ONE) | ONE if high - low > np.uint64(8) else low | ONE
    edge = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        word = words[i]
        words[i], words[edge] = words[edge], word
        if order is not None:
            order[i], order[edge] = order[edge], order[i]
        edge += np.uint64(word <= pivot)
    return np.int64(edge)


class Workspace(NamedTuple):
    """The arrays that `sort_ranges` works in."""

    copy: np.ndarray
    copied_order: np.ndarray
    slots: np.ndarray
    ends: np.ndarray  # of the slots, in whole words
    stack: np.ndarray  # the stretches that are still to be sorted


@register_jitable
def workspace(rows: int) -> Workspace:
    """For sorting so many rows. Both Python and kernels may call it."""
    size = min(rows, CACHED)
    return Workspace(
        np.empty(size, np.uint64),
        np.empty(size, np.uint32),
        np.empty(size, np.uint16),
        np.empty(4 * (size // 2 + 1), np.uint16),
        np.empty((size // CROWDED + 2048, 2), np.int64),
    )


@kernel
def sort_ranges(words: np.ndarray, order: np.ndarray | None, starts: np.ndarray, room: Workspace) -> None:
    """Sort `words` between each two `starts`. `order`, if given, receives the place that each word came from.

    One counting pass spreads a range over about as many slots as it has rows, and insertion does the rest.
    """
    copy, copied_order, slots, ends, stack = room
    fours = as_words(ends)
    for r in range(len(starts) - 1):
        if order is not None:
            for i in range(starts[r], starts[r + 1]):
                order[np.uint64(i)] = i
        stack[0, 0], stack[0, 1], depth = starts[r], starts[r + 1], 1
        while depth:
            depth -= 1
            start, stop = stack[depth, 0], stack[depth, 1]
            rows = stop - start
            if rows <= CROWDED:
                _insert(words, order, start, stop)
                continue
            here = words[start:stop]
            if _settle(here, order, start):
                continue
            low = high = here[0]
            for i in range(rows):
                low, high = min(low, here[i]), max(high, here[i])
            low &= ~ONE
            if rows > CACHED:
                edge = _halve(words, order, start, stop, low, high)
                smaller = depth + (2 * edge < start + stop)  # goes on top, which keeps the stack shallow
                stack[smaller, 0], stack[smaller, 1] = start, edge
                stack[2 * depth + 1 - smaller, 0], stack[2 * depth + 1 - smaller, 1] = edge, stop
                depth += 2
                continue

            shift = np.uint64(
                max(1, np.int64(leading_zeros(np.uint64(rows - 1))) - np.int64(leading_zeros(high - low)))
            )
            used = np.int64((high - low) >> shift) + 1
            for slot in range(used):
                ends[slot] = 0
            for i in range(rows):
                copy[i] = here[i]
                slots[i] = (here[i] - low) >> shift
            for i in range(rows):
                ends[slots[i]] += 1
            fullest, total = ends[0], np.uint64(0)
            for slot in range(used):
                fullest = max(fullest, ends[slot])
            for four in range((used + 3) // 4):  # running sums, four at a time in one word
                sums = fours[four] * LANE_ONES
                fours[four], total = (sums << np.uint64(16)) + total, total + (sums >> np.uint64(48)) * LANE_ONES
            if order is not None:
                for i in range(rows):
                    copied_order[i] = order[np.uint64(start + i)]
            for i in range(rows):
                place = ends[slots[i]]
                ends[slots[i]] = place + 1
                here[place] = copy[i]
                if order is not None:
                    order[np.uint64(start) + place] = copied_order[i]
            if shift == ONE:
                continue

            _exchange(here, order, start)
            done = begin = start
            if fullest > CROWDED:
                for slot in range(used):
                    end = start + ends[slot]
                    if end - begin > CROWDED:
                        _insert(words, order, done, begin)
                        stack[depth, 0], stack[depth, 1] = begin, end
                        depth, done = depth + 1, end
                    begin = end
            _insert(words, order, done, stop)
