"""Hashes of integers and texts, and a hash table that numbers integers."""

import numpy as np

from fastroc.kernels.columns import read_word
from fastroc.kernels.compiler import AHEAD, kernel, part, prefetch

CACHED_SLOTS = 2**19  # a larger hash table is slow to read at random, unless its lines are fetched ahead
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@part
def mix(state: np.uint64) -> np.uint64:
    """SplitMix64's output function (Steele, Lea and Flood, 2014). No two inputs give the same output."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def hash_integers(keys: np.ndarray, size: int, out: np.ndarray) -> None:
    """Write to `out` a hash of each int64 key, from 0 to below `size`, which is at most 2**31."""
    for i in range(len(keys)):
        out[i] = ((mix(np.uint64(keys[i]) + GOLDEN) >> np.uint64(32)) * np.uint64(size)) >> np.uint64(32)


@kernel
def hash_texts(words: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Write to `out` a 64-bit hash of the bytes between each two offsets. `words[i]` is the eight from byte i on."""
    for row in range(len(out)):
        start, end = np.int64(offsets[row]), np.int64(offsets[row + 1])
        state = np.uint64(end - start) * GOLDEN
        while end - start > 8:
            state = mix(state ^ words[np.uint64(start)])
            start += 8
        out[row] = mix(state ^ read_word(words, start, end - start))


def empty_slots(capacity: int) -> np.ndarray:
    """The hash table of `number_keys`, for up to so many keys."""
    return np.zeros(2 << capacity.bit_length(), np.int32)


@part
def _slot_of(keys: np.ndarray, i: np.uint64, slots: np.ndarray, known: np.ndarray) -> np.uint64:
    """The slot that holds key i, or else the free one where it belongs. Those of later keys are fetched ahead."""
    mask, last = np.uint64(len(slots) - 1), np.uint64(len(keys) - 1)
    if len(slots) > CACHED_SLOTS:
        prefetch(slots, mix(np.uint64(keys[min(i + AHEAD + AHEAD, last)])) & mask)
        prefetch(known, np.uint64(slots[mix(np.uint64(keys[min(i + AHEAD, last)])) & mask] - 1))
    slot = mix(np.uint64(keys[i])) & mask
    while slots[slot] and known[np.uint32(slots[slot] - 1)] != keys[i]:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def number_keys(keys: np.ndarray, slots: np.ndarray, known: np.ndarray, count: int, out: np.ndarray) -> int:
    """Write to `out` each int64 key's place in `known`, to whose first `count` entries new keys are appended.

    `slots` is the hash table: int32 places plus one, zero where free. Its size is a power of two, and larger than that
    of `known`. Returns the new count, or -1 if `known` has no room for a key.
    """
    for i in range(np.uint64(len(keys))):
        slot = _slot_of(keys, i, slots, known)
        if not slots[slot]:
            if count == len(known):
                return -1
            known[count] = keys[i]
            count += 1
            slots[slot] = count
        out[i] = slots[slot] - 1
    return count


@kernel
def find_keys(keys: np.ndarray, slots: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
    """As `number_keys`, but a new key gets -1, and the table does not change."""
    for i in range(np.uint64(len(keys))):
        out[i] = slots[_slot_of(keys, i, slots, known)] - 1


@kernel
def find_firsts(codes: np.ndarray, firsts: np.ndarray) -> None:
    """Each code's first row, where codes are numbered as they first occur. `firsts` needs room for one more."""
    count = 0
    for row in range(len(codes)):
        firsts[count] = row
        count += codes[row] == count


@kernel
def match_texts(
    words: np.ndarray,
    offsets: np.ndarray,
    codes: np.ndarray,
    value_words: np.ndarray,
    value_offsets: np.ndarray,
    equal: np.ndarray,
) -> None:
    """Whether each row's text is the value at its code, which is not negative. Both are given as to `hash_texts`."""
    last = np.uint64(len(codes) - 1)
    for row in range(np.uint64(len(codes))):
        prefetch(value_offsets, np.uint64(codes[min(row + AHEAD + AHEAD, last)]))
        prefetch(value_words, np.uint64(value_offsets[np.uint32(codes[min(row + AHEAD, last)])] >> 3))  # in items
        start, other = offsets[row], value_offsets[np.uint32(codes[row])]
        size, differences = offsets[np.int64(row) + 1] - start, np.uint64(0)
        if size != value_offsets[codes[row] + 1] - other:
            equal[row] = False
            continue
        while size > 8:
            differences |= words[np.uint64(start)] ^ value_words[np.uint64(other)]
            start, other, size = start + 8, other + 8, size - 8
        equal[row] = differences | (read_word(words, start, size) ^ read_word(value_words, other, size)) == 0
