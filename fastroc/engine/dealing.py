"""Random parts of a log: how many rows of each class a part gets, and which rows or groups those are."""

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

STRETCH = 1 << 18  # rows of one task: its labels and parts fit the second-level cache
ROWS_PER_CODE = 64  # a task has at least this many rows for each count that it keeps
GRADES = 512  # steps in each doubling of a group's bulk, by which groups are ordered


def quotas(class_rows: np.ndarray, shares: Sequence[float], seed: Seed) -> np.ndarray:
    """How many rows of each class each part gets, as an int64 table of classes by parts.

    Every cell, and every part's total, is its exact share rounded up or down. A part may be empty.
    """
    class_rows, random = np.asarray(class_rows, np.int64), _random(seed, stream=0)
    if min(shares) == max(shares):
        return _equal_quotas(class_rows, len(shares), random)
    smallest_first = np.argsort(shares, kind="stable")
    table = _unequal_quotas(class_rows, [shares[at] for at in smallest_first], random)
    return np.ascontiguousarray(table[:, np.argsort(smallest_first)])


def deal(labels: np.ndarray, before: np.ndarray, quotas: np.ndarray, seed: Seed, threads: int) -> np.ndarray:
    """The parts of some consecutive rows of a log: uint8 up to 256 parts, else int32.

    `labels` are uint8 or int32 codes, which number the rows of `quotas`, and `before[c]` is how many rows of class c
    came earlier in the log. A row's rank within its class goes through a keyed permutation, and the place picks
    the part, so the result depends neither on how the log is cut up nor on the threads.
    """
    labels, ends, key = frozen(labels), np.cumsum(quotas, axis=1, dtype=np.int64), _key(_random(seed, stream=1))
    spans, counts = _tallies(labels, len(ends), threads)
    ranks = np.cumsum([before, *counts], axis=0, dtype=np.int64)
    if (ranks[-1] > ends[:, -1]).any():
        raise InputError("The log has more rows than when its classes were counted. Did it change while it was read?")
    parts: np.ndarray = np.empty(len(labels), code_type(ends.shape[1]))

    def deal_stretch(at: int) -> None:
        span, count = spans[at], counts[at]
        drawn = np.empty_like(parts[span])
        kernels.draw_parts(ranks[at], count, ends, key, np.empty(kernels.TILE, np.uint64), drawn)
        kernels.hand_out(labels[span], drawn, np.cumsum(count) - count, parts[span])

    each(deal_stretch, range(len(spans)), threads)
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
    # Groups that hold much of a class go first, while small ones remain to even things out. The random factor
    # makes seeds differ where no two groups are alike. Sorting 16-bit grades takes linear time.
    bulk = np.sqrt(np.add.reduceat(groups.rows**2 / classes[groups.classes], groups.starts[:-1]))
    grades = np.log2(bulk.max() / bulk) + random.random(count)
    order = np.argsort((GRADES * grades).astype(np.uint16), kind="stable")
    names = random.permutation(len(shares))  # ties go to the first part, which should not always be the same one
    tray = kernels.Tray(np.zeros((len(classes), len(names))), np.zeros(len(classes)), *np.zeros((2, len(names))))
    parts = np.empty(count, np.int32)
    kernels.place_groups(groups, order, classes, np.asarray(shares, np.float64)[names] / sum(shares), tray, parts)
    return names.astype(code_type(len(names)))[parts]


def count_codes(codes: np.ndarray, count: int, threads: int) -> np.ndarray:
    """`np.bincount` of uint8 or int32 codes below `count`, without a widened copy."""
    return sum(_tallies(frozen(codes), count, threads)[1], np.zeros(count, np.int64))


def held_out(parts: np.ndarray, count: int, tested: Iterable[int], threads: int) -> Iterator[tuple[np.ndarray, ...]]:
    """For each tested part of `count`, the sorted indexes of the rows outside it and of those in it."""
    parts = frozen(parts)
    spans, counts = _tallies(parts, count, threads)
    starts = np.cumsum([np.zeros(count, np.int64), *counts], axis=0)

    def fill(part: int, train: np.ndarray, test: np.ndarray, at: int) -> None:
        span, first, last = spans[at], starts[at, part], starts[at + 1, part]
        kernels.separate(parts[span], part, span.start, test[first:last], train[span.start - first : span.stop - last])

    for part in tested:
        train, test = np.empty(len(parts) - starts[-1, part], np.int64), np.empty(starts[-1, part], np.int64)
        each(partial(fill, part, train, test), range(len(spans)), threads)
        yield train, test


def _random(seed: Seed, stream: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream,)))


def _key(random: np.random.Generator) -> np.uint64:
    return random.integers(2**64, dtype=np.uint64)


def _tallies(codes: np.ndarray, count: int, threads: int) -> tuple[list[slice], list[np.ndarray]]:
    """Stretches of the rows, and how often each code occurs in each."""
    spans = stretches(len(codes), max(STRETCH, ROWS_PER_CODE * count))
    return spans, each(lambda span: add_up(codes[span], count), spans, threads)


def _equal_quotas(class_rows: np.ndarray, parts: int, random: np.random.Generator) -> np.ndarray:
    """The rows that do not divide evenly go round the parts, each class starting where the last one stopped."""
    each_part, spare = np.divmod(class_rows, parts)
    order, starts = random.permutation(len(spare)), np.empty_like(spare)
    starts[order] = np.cumsum(spare[order]) - spare[order]
    return each_part[:, None] + ((random.permutation(parts) - starts[:, None]) % parts < spare[:, None])


def _unequal_quotas(class_rows: np.ndarray, shares: Sequence[float], random: np.random.Generator) -> np.ndarray:
    """Controlled rounding in fixed point. Where totals compete for the nearest whole number, the first ones win."""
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
