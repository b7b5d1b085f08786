"""Deals rows, or whole groups of rows, at random into the parts of a split, such as folds.

A stratified split has two steps: `quotas` settles how many rows of each class each part gets, and `deal` picks which
rows those are. `deal_groups` does both for groups that must stay together.
"""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import partial

import numpy as np

from fastroc.errors import InputError
from fastroc.inputs.categorical import code_type
from fastroc.kernels import deal as kernels
from fastroc.kernels.compiler import frozen
from fastroc.kernels.tally import add_up
from fastroc.threads import each, stretches

Seed = int | Sequence[int]  # not negative

TASK_ROWS = 1 << 18  # rows of one task: its labels and parts fit the second-level cache
ROWS_PER_CODE = 64  # a task has at least this many rows for each count that it keeps
LEVELS_PER_DOUBLING = 512  # groups are sorted by the logarithm of their size, rounded to this many levels


def quotas(class_rows: np.ndarray, shares: Sequence[float], seed: Seed) -> np.ndarray:
    """How many rows of each class each part gets, as an int64 table of classes by parts.

    Every cell, and every part's total, is its exact share rounded up or down. A part may be empty.
    """
    class_rows, random = np.asarray(class_rows, np.int64), _random(seed, stream=0)
    if min(shares) == max(shares):
        return _equal_quotas(class_rows, len(shares), random)
    smallest_first = np.argsort(shares, kind="stable")
    table = _unequal_quotas(class_rows, [shares[index] for index in smallest_first], random)
    return np.ascontiguousarray(table[:, np.argsort(smallest_first)])


def deal(labels: np.ndarray, before: np.ndarray, quotas: np.ndarray, seed: Seed, threads: int) -> np.ndarray:
    """Give each of some consecutive rows of a log its part: as uint8 for up to 256 parts, else as int32.

    `labels` has each row's class as a uint8 or int32 index into `quotas`. `before[c]` is how many rows of class c came
    earlier in the log. The seed fixes a permutation of each class's rows, which is cut into parts by the quotas. So a
    row's part depends only on its rank in its class, and not on the threads or on how the log is cut into calls.
    """
    labels, ends, key = frozen(labels), np.cumsum(quotas, axis=1, dtype=np.int64), _key(_random(seed, stream=1))
    chunks, counts = _count_chunks(labels, len(ends), threads)
    ranks = np.cumsum([before, *counts], axis=0, dtype=np.int64)
    if (ranks[-1] > ends[:, -1]).any():
        raise InputError("The log has more rows than when its classes were counted. Did it change while it was read?")
    parts: np.ndarray = np.empty(len(labels), code_type(ends.shape[1]))

    def deal_chunk(index: int) -> None:
        chunk, count = chunks[index], counts[index]
        drawn = np.empty_like(parts[chunk])
        kernels.draw_parts(ranks[index], count, ends, key, np.empty(kernels.TILE, np.uint64), drawn)
        kernels.hand_out(labels[chunk], drawn, np.cumsum(count) - count, parts[chunk])

    each(deal_chunk, range(len(chunks)), threads)
    return parts


def deal_groups(group_class_rows: Sequence[np.ndarray], shares: Sequence[float], seed: Seed) -> np.ndarray:
    """Each group's part: uint8 up to 256 parts, else int32. No part is empty.

    `group_class_rows` is a sparse table in three arrays, `(group, class, rows)`, in any order. Groups are numbered
    0..G-1 and each has rows; a pair of group and class occurs at most once. Parts are balanced in size and in
    classes, as far as whole groups allow. To balance size alone, give every group class 0.
    """
    groups, random = _by_group(*group_class_rows), _random(seed, stream=2)
    count, classes = len(groups.sizes), np.bincount(groups.classes, groups.rows)
    if count < len(shares):
        raise InputError(
            f"Cannot make {len(shares):,} parts of {count:,} groups: a group is never divided. Ask for fewer parts."
        )
    # Groups that hold much of a class go first, while small ones remain to even things out. A random factor of up to
    # 2 on each size makes the result depend on the seed even if no two groups are alike. Levels are 16-bit integers,
    # which NumPy sorts in linear time.
    size = np.sqrt(np.add.reduceat(groups.rows**2 / classes[groups.classes], groups.starts[:-1]))
    levels = np.log2(size.max() / size) + random.random(count)
    order = np.argsort((LEVELS_PER_DOUBLING * levels).astype(np.uint16), kind="stable")
    part_numbers = random.permutation(len(shares))  # the kernel gives ties to its first part, so shuffle the parts
    tray = kernels.Tray(
        np.zeros((len(classes), len(part_numbers))), np.zeros(len(classes)), *np.zeros((2, len(part_numbers)))
    )
    parts = np.empty(count, np.int32)
    kernels.place_groups(
        groups, order, classes, np.asarray(shares, np.float64)[part_numbers] / sum(shares), tray, parts
    )
    return part_numbers.astype(code_type(len(part_numbers)))[parts]


def count_codes(codes: np.ndarray, count: int, threads: int) -> np.ndarray:
    """`np.bincount` of uint8 or int32 codes below `count`, without a widened copy."""
    return sum(_count_chunks(frozen(codes), count, threads)[1], np.zeros(count, np.int64))


def held_out(parts: np.ndarray, count: int, tested: Iterable[int], threads: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield `(train, test)` for each part in `tested`: the sorted indexes of the rows outside it, and of those in it.

    `parts` has each row's part, a number below `count`.
    """
    parts = frozen(parts)
    chunks, counts = _count_chunks(parts, count, threads)
    starts = np.cumsum([np.zeros(count, np.int64), *counts], axis=0)

    def fill(part: int, train: np.ndarray, test: np.ndarray, index: int) -> None:
        chunk, first, last = chunks[index], starts[index, part], starts[index + 1, part]
        kernels.separate(
            parts[chunk], part, chunk.start, test[first:last], train[chunk.start - first : chunk.stop - last]
        )

    for part in tested:
        train, test = np.empty(len(parts) - starts[-1, part], np.int64), np.empty(starts[-1, part], np.int64)
        each(partial(fill, part, train, test), range(len(chunks)), threads)
        yield train, test


def _random(seed: Seed, stream: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream,)))


def _key(random: np.random.Generator) -> np.uint64:
    return random.integers(2**64, dtype=np.uint64)


def _count_chunks(codes: np.ndarray, count: int, threads: int) -> tuple[list[slice], list[np.ndarray]]:
    """Cut the rows into chunks for the threads, and count how often each code below `count` occurs in each."""
    chunks = stretches(len(codes), max(TASK_ROWS, ROWS_PER_CODE * count))
    return chunks, each(lambda chunk: add_up(codes[chunk], count), chunks, threads)


def _equal_quotas(class_rows: np.ndarray, parts: int, random: np.random.Generator) -> np.ndarray:
    """Quotas for equal parts. Leftover rows go round the parts, each class starting where the last one stopped."""
    each_part, spare = np.divmod(class_rows, parts)
    order, starts = random.permutation(len(spare)), np.empty_like(spare)
    starts[order] = np.cumsum(spare[order]) - spare[order]
    return each_part[:, None] + ((random.permutation(parts) - starts[:, None]) % parts < spare[:, None])


def _unequal_quotas(class_rows: np.ndarray, shares: Sequence[float], random: np.random.Generator) -> np.ndarray:
    """Quotas by controlled rounding: each cell is rounded up or down so that the totals are rounded shares too.

    The arithmetic is exact, in fixed point. If not every part's total can go to its nearest whole number, the earlier
    parts have priority.
    """
    unit = 1 << kernels.FRACTION_BITS
    running = np.cumsum(np.array([0, *(Fraction(float(share)) for share in shares)], object))
    exact = class_rows.astype(object)[:, None] * np.diff(running * unit // running[-1])
    totals, order = exact.sum(axis=0), random.permutation(len(class_rows))
    # The first row fills each column up to a whole number, so a total rounds up where that row's cell rounds down.
    cells = (np.vstack([-totals, exact[order]]) % unit).astype(np.int64)
    leans = np.where((totals < unit) | (totals % unit >= unit // 2), -1, 1)
    mates = np.empty((2, cells.size), np.int64)
    kernels.round_fractions(cells.ravel(), leans, _key(random), mates, np.full(len(shares), -1))
    table = (exact // unit).astype(np.int64)
    table[order] += cells[1:] // unit
    return table


def _by_group(group: np.ndarray, classes: np.ndarray, rows: np.ndarray) -> kernels.Groups:
    group, classes, rows = np.asarray(group, np.int64), np.asarray(classes, np.int64), np.asarray(rows, np.float64)
    cells = group * (classes.max(initial=0) + 1) + classes
    if (cells[1:] < cells[:-1]).any():
        order = np.argsort(cells)
        group, classes, rows = group[order], classes[order], rows[order]
    starts = np.concatenate([[0], np.cumsum(np.bincount(group))])
    return kernels.Groups(starts, frozen(classes), frozen(rows), np.bincount(group, rows))
