"""Rows as words in consecutive ranges of keys, each of which can then be sorted in the cache."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastroc.kernels import ranges as kernels
from fastroc.kernels.keys import ONE, TOP, Order
from fastroc.kernels.ranges import SHARE_BITS, Plan, Scored, Slots
from fastroc.kernels.sweep import Ranges
from fastroc.kernels.tally import add_up
from fastroc.threads import each, joined, runs_of

RANGE_ROWS = 10_000  # fewer ranges scatter faster, and smaller ones sort faster
MOST_RANGES = 4096  # the scatter writes to one cache line of each, and these must stay in the L2 cache
CROWDED_SLOT = 4  # a slot may hold this many ranges' worth of the sample, and still be sorted in the L2 cache
PAGE_WORDS = 512
SAMPLED = 8  # rows for each range, from which the ranges are planned

_MIDDLE = np.array([ONE << TOP])  # the first key with a top bit


class Dealt(NamedTuple):
    """Rows in their ranges."""

    words: np.ndarray
    ranges: Ranges
    counts: np.ndarray  # (range, label)
    carried: list[np.ndarray | None]  # the weights, squares and units, in the order of `words`
    places: np.ndarray | None  # where each row went, if that was asked for
    in_order: bool = False


def sample_keys(pieces: Sequence[Scored], order: Order, rows: int) -> np.ndarray:
    """The keys of enough rows to plan ranges by, in the order of the rows."""
    rate = (SAMPLED if rows < RANGE_ROWS else max(2048, SAMPLED * _wanted(rows))) / rows
    picked = [piece.bits[scattered(len(piece.bits), int(rate * len(piece.bits)) + 1)] for piece in pieces]
    return order.keys(joined(picked))


@functools.lru_cache(maxsize=16)
def scattered(rows: int, count: int) -> np.ndarray:
    """`count` rising positions below `rows`: one in each of as many equal parts, at an uneven place in it.

    So no period in the log can hide from a sample.
    """
    parts = np.arange(count)
    return ((parts + parts * parts * 0.6180339887498949 % 1) * (rows / count)).astype(np.int64)


def _wanted(rows: int) -> int:
    return min(rows // RANGE_ROWS, MOST_RANGES) + 1


def slots_between(keys: np.ndarray, bits: int) -> Slots:
    """Up to `2**bits` slots, and four more, over the span of a sorted sample."""
    trim = len(keys) // 400  # outliers must not stretch the slots, nor may the few keys around zero fill the gap
    inner = keys[trim : len(keys) - trim]
    gap = int(np.argmax(inner[trim + 1 :] - inner[: -trim - 1])) if len(inner) > 1 else -1
    ends = inner[0], inner[gap], inner[gap + trim + 1], inner[-1]
    span = int(ends[1] - ends[0]) + int(ends[3] - ends[2])
    return Slots(*ends, np.uint64(max(span.bit_length() - bits, 0)))


def slots_around(keys: np.ndarray, bits: int) -> Slots:
    """As `slots_between`, but with room for the tails, short of outliers, so that few keys share the end slots."""
    low, gap_start, gap_stop, high, _ = map(int, slots_between(keys, bits))
    margin = (gap_start - low + high - gap_stop) // 4
    low, high = max(low - margin, int(keys[0])), min(high + margin, int(keys[-1]))
    gap_start = min(gap_start + margin, gap_stop)
    gap_stop = max(gap_stop - margin, gap_start)
    shift = max((gap_start - low + high - gap_stop).bit_length() - bits, 0)
    return Slots(*map(np.uint64, (low, gap_start, gap_stop, high, shift)))


def slots_of(keys: np.ndarray, slots: Slots) -> np.ndarray:
    out = np.empty(len(keys), np.uint32)
    kernels.fill_slots(keys, slots, out)
    return out


def _slots_for(sample: np.ndarray, ranges: int) -> tuple[Slots, np.ndarray]:
    """As few slots as can make even ranges, since their table should stay in the L1 cache, and the sample in each."""
    distinct = np.concatenate([[True], sample[1:] != sample[:-1]])
    for bits in range(min(ranges.bit_length() + 1, 16), 17):
        in_slot = slots_of(sample, slots := slots_between(sample, bits))
        if np.bincount(in_slot, distinct).max() <= CROWDED_SLOT * len(sample) / ranges:
            break
    return slots, np.bincount(in_slot, minlength=2**bits + 4)


@functools.cache
def _plan_of_one_range(order: Order) -> Plan:
    """A plan that only parts the keys by their top bit, and so needs no sample."""
    slots, first = Slots(*np.zeros(5, np.uint64)), np.array([0, 2], np.uint32)
    return Plan(
        order.floating,
        order.flip,
        slots,
        np.zeros(4, np.uint16),
        np.array([0, 0, 1, 1], np.uint16),
        first,
        first[1:] // 2,
    )


def _plan(pieces: Sequence[Scored], order: Order, sample: np.ndarray, groups: int, threads: int) -> Plan:
    lengths = [len(piece.bits) for piece in pieces]
    sizes, wanted = np.array([sum(lengths)]), _wanted(sum(lengths))
    if wanted == 1 and pieces[0].group is None:
        return _plan_of_one_range(order)
    slots, sampled = _slots_for(sample, wanted)
    share = (((sampled.cumsum() - sampled) << int(SHARE_BITS)) // (len(sample) + 1)).astype(np.uint16)
    if pieces[0].group is not None:
        runs = runs_of([piece.group for piece in pieces], lengths, 4 * groups)
        sizes = np.sum(each(lambda run: add_up(joined(run), groups), runs, threads), axis=0)
    width = (-(-sizes * wanted // sum(lengths))).astype(np.uint32)
    first = np.zeros(len(sizes) + 1, np.uint32)
    np.cumsum(width + (sizes > 0), out=first[1:])
    ranges = (share.astype(np.uint32) * wanted) >> SHARE_BITS
    ranges[slots_of(_MIDDLE, slots)[0] :] += 1
    return Plan(order.floating, order.flip, slots, share, ranges.astype(np.uint16), first, width)


def deal(pieces: Sequence[Scored], order: Order, sample: np.ndarray, groups: int, traced: bool, threads: int) -> Dealt:
    """Scatter the rows to ranges that are planned from a sorted sample. Each run of pieces has its part of each."""
    plan, lengths = _plan(pieces, order, sample, groups, threads), [len(piece.bits) for piece in pieces]
    rows = sum(lengths)
    runs = runs_of(range(len(pieces)), lengths, min(8 * int(plan.first[-1]), rows // 2))
    counts, words = np.empty((len(runs), plan.first[-1], 2), np.uint32), np.empty(rows, np.uint64)
    carried = [None if column is None else np.empty(rows, column.dtype) for column in pieces[0][3:]]
    offsets = [0, *itertools.accumulate(lengths)]
    places = np.empty(rows, np.uint32) if traced else None
    carries = any(column is not None for column in carried)

    def count(run: int) -> None:
        # Each thread has the system hand out its own pages. In the scatter they would wait for the same ones.
        for out in (column for column in (words, *carried) if column is not None):
            out[rows * run // len(runs) : rows * (run + 1) // len(runs) : PAGE_WORDS] = 0
        apart = np.zeros(counts[run].size, np.uint32)  # from the next run's, or threads would fight over a line
        for index in runs[run]:
            kernels.count_ranges(*pieces[index][:3], plan, apart)
        counts[run] = apart.reshape(-1, 2)

    def scatter(run: int) -> None:
        ends = cursors[run].copy()
        for index in runs[run]:
            went: np.ndarray | None
            if places is not None:
                went = places[offsets[index] : offsets[index + 1]]
            else:
                went = np.empty(lengths[index], np.uint32) if carries else None
            kernels.scatter(*pieces[index][:3], plan, ends, words, went)
            for column, out in zip(pieces[index][3:], carried, strict=True):
                if column is not None:
                    kernels.put(column, went, out)

    each(count, range(len(runs)), threads)
    cursors, starts, totals = (
        np.empty(counts.shape[:2], np.uint32),
        np.empty(counts.shape[1] + 1, np.int64),
        np.empty(counts.shape[1:]),
    )
    ranges = Ranges(starts, np.empty(len(totals), np.int32), np.empty(len(totals), np.uint64))
    used = kernels.lay_out(plan, plan.share[slots_of(_MIDDLE, plan.slots)[0]], counts, cursors, *ranges, totals)
    each(scatter, range(len(runs)), threads)
    return Dealt(
        words, Ranges(starts[: used + 1], ranges.group[:used], ranges.top[:used]), totals[:used], carried, places
    )


def keep_order(pieces: Sequence[Scored], order: Order, backwards: bool, threads: int) -> Dealt | None:
    """One group's rows as they are, or `backwards`, if they are then in order. Else None."""
    step = -1 if backwards else 1
    pieces = pieces[::step]
    ends = order.keys(joined([piece.bits[[0, -1]][::step] for piece in pieces]))
    if (ends[1:] < ends[:-1]).any():
        return None
    offsets = np.cumsum([0, *(len(piece.bits) for piece in pieces)])
    words, lower = np.empty(offsets[-1], np.uint64), []

    def pack(index: int) -> None:
        if -1 not in lower:
            out = words[offsets[index] : offsets[index + 1]]
            lower.append(kernels.pack_in_order(*pieces[index][:2], order.floating, order.flip, backwards, out))

    each(pack, range(len(pieces)), threads)
    if -1 in lower:
        return None
    middle, edges = sum(lower), {0}
    for start, half in ((0, words[:middle]), (middle, words[middle:])):  # by the keys' top bit, which words lack
        edges |= {start + len(half), *(start + half.searchsorted(half[:: 4 * RANGE_ROWS] | ONE, "right")).tolist()}
    starts = np.array(sorted(edges))
    ranges = Ranges(starts, np.zeros(len(starts) - 1, np.int32), (starts[:-1] >= middle).astype(np.uint64) << TOP)
    labels = joined([piece.positive for piece in pieces[::step]])  # as they were read: an eighth of the words
    as_read = (len(words) - starts[::-1] if backwards else starts).tolist()
    positives = np.array([np.count_nonzero(labels[start:stop]) for start, stop in itertools.pairwise(as_read)])[::step]
    counts = np.column_stack([np.diff(starts) - positives, positives]).astype(float)
    return Dealt(words, ranges, counts, [None, None, None], None, in_order=True)
