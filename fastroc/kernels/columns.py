"""Passes over columns as they arrive: extremes of floats, codes of repeated texts, and rows of delimited text."""

from typing import TYPE_CHECKING

import numpy as np

from fastroc.kernels.compiler import kernel, part

if TYPE_CHECKING:
    import pyarrow as pa

FEW = 4000  # the most distinct texts that `code_spans` takes
SLOT_BITS = 15  # the hash table is so sparse that a second probe is rare
SLOTS = 2**SLOT_BITS
MIXER = np.uint64(0x9E3779B97F4A7C15)
MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)

LF, CR, QUOTE, SPACE, TAB = b'\n\r" \t'


@kernel
def float_extremes(bits: np.ndarray, magnitude: int, out: np.ndarray) -> None:
    """Write the least and the greatest float to `out`; a NaN counts as one of them. `bits` is not empty.

    Both arrays are floats viewed as signed integers, whose loop the compiler vectorises. `magnitude` is the
    largest such integer, in their type.
    """
    low = high = bits[0] ^ magnitude if bits[0] < 0 else bits[0]
    for i in range(len(bits)):
        key = bits[i] ^ magnitude if bits[i] < 0 else bits[i]
        low, high = min(low, key), max(high, key)
    out[0] = low ^ magnitude if low < 0 else low
    out[1] = high ^ magnitude if high < 0 else high


def overlapping_words(data: "bytes | np.ndarray | pa.Buffer") -> np.ndarray:
    """A read-only view whose item i is the 8 bytes from byte i on, so that a kernel reads text 8 bytes at a time."""
    words = np.ndarray(len(data) - 7, np.uint64, data, strides=1)
    words.setflags(write=False)
    return words


@part
def read_word(words: np.ndarray, start: int, size: int) -> np.uint64:
    """Up to eight bytes from `start` on, without reading past the end."""
    at = min(start, len(words) - 1)
    return (words[np.uint64(at)] >> np.uint64(8 * (start - at) & 63)) & MASKS[np.uint64(size)]


@kernel
def code_spans(
    words: np.ndarray, offsets: np.ndarray, slots: np.ndarray, known: np.ndarray, codes: np.ndarray, firsts: np.ndarray
) -> int:
    """Code the byte strings between consecutive offsets, and note in `firsts` the first row of each code.

    `words[i]` is the eight bytes from byte i on. `slots` is the hash table, with -1 throughout, and `known` has
    room for three words of each code. Returns the number of codes, or -1 if `firsts` has no room for them all.
    """
    count = 0
    for row in range(len(codes)):
        start, end = offsets[row], offsets[row + 1]
        length, head = np.uint64(end - start), read_word(words, start, min(end - start, 8))
        tail = words[np.uint64(end - 8)] if end - start > 8 else np.uint64(0)
        mixed = (head + length) * MIXER
        at = start + 8
        while at < end - 8:
            mixed = (mixed ^ (mixed >> np.uint64(32)) ^ words[np.uint64(at)]) * MIXER
            at += 8
        slot = ((mixed ^ tail) * MIXER) >> np.uint64(64 - SLOT_BITS)
        while True:
            if slots[slot] < 0:
                if count == len(firsts):
                    return -1
                slots[slot], firsts[count] = count, row
                known[count, 0], known[count, 1], known[count, 2] = head, tail, length
                count += 1
            code = np.uint16(slots[slot])
            same = (known[code, 0] == head) & (known[code, 1] == tail) & (known[code, 2] == length)
            at = start + 8
            while at < end - 8 and same:
                same = words[np.uint64(at)] == words[np.uint64(at - start + offsets[firsts[code]])]
                at += 8
            if same:
                break
            slot = (slot + np.uint64(1)) & np.uint64(SLOTS - 1)
        codes[row] = code
    return count


@kernel
def scan_rows(text: np.ndarray, separator: int, ends: np.ndarray, fields: np.ndarray) -> tuple[int, int, int]:
    """Find the rows of delimited text, with PyArrow's rule that a quote opens only at the start of a field.

    While they have room, `ends` gets the offset past each row and `fields` its fields, 0 if all are empty.
    Returns the number of whole rows, the offset past the last, and the offset of a stray quote, or -1. A stray
    quote takes in a line break and is closed in the middle of a field, so that rows would vanish into it.
    """
    rows = end = field_start = at = 0
    count, filled, size = 1, False, len(text)
    while at < size:
        byte = text[np.uint64(at)]
        at += 1
        if byte == separator:
            count, field_start = count + 1, at
        elif byte > QUOTE:
            filled = True
        elif byte == LF or (byte == CR and at < size and text[at] != LF):
            if rows < len(ends):
                ends[rows], fields[rows] = at, count if filled else 0
            rows, end, field_start, count, filled = rows + 1, at, at, 1, False
        elif byte == QUOTE and at - 1 == field_start:
            broken = False
            while at < size:
                byte = text[np.uint64(at)]
                at += 1
                if byte == QUOTE:
                    if at == size or text[at] != QUOTE:
                        break
                    at += 1
                broken |= (byte == LF) | (byte == CR)
                filled |= byte > SPACE
            while at < size and text[at] == SPACE:
                at += 1
            if broken and at < size and text[at] != separator and text[at] != LF and text[at] != CR:
                return rows, end, field_start
        elif byte != SPACE and byte != TAB and byte != CR:
            filled = True
    return rows, end, -1
