"""The first half of ranking by sorting: scatter the rows into ranges of keys that each fit the CPU's cache.

This is a sample sort. The span of a sample's keys is cut into equal *slots*, so that a subtraction and a shift give a
key's slot. Consecutive slots are then joined into *ranges* of about `RANGE_ROWS` rows. A range belongs to one group,
and equal keys share a range, so sorting each range sorts everything.

A row is stored as one 64-bit *word*: its key shifted left by one, with its label as the lowest bit. The key's top bit
is lost by that, so no range mixes keys whose top bits differ, and the range records it.
"""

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
PAGE_WORDS = 512  # in a page of memory
SAMPLED_PER_RANGE = 8  # rows for each range, from which the ranges are planned

_FIRST_TOP_KEY = np.array([ONE << TOP])  # the least key whose top bit is set


class Scattered(NamedTuple):
    """Rows as words, range after range."""

    words: np.ndarray
    ranges: Ranges
    counts: np.ndarray  # (range, label), as floats
    weight: np.ndarray | None = None  # these three columns of `Scored` are in the order of `words`
    square: np.ndarray | None = None
    unit: np.ndarray | None = None
    places: np.ndarray | None = None  # each input row's index in `words`, if the rows are traced
    is_sorted: bool = False  # whether the words within each range are sorted already


def sample_keys(pieces: Sequence[Scored], order: Order, rows: int) -> np.ndarray:
    """The keys of a sample of the pieces' `rows` rows, large enough to plan ranges from. They are not sorted."""
    rate = (SAMPLED_PER_RANGE if rows < RANGE_ROWS else max(2048, SAMPLED_PER_RANGE * _range_count(rows))) / rows
    picked = [piece.bits[sample_positions(len(piece.bits), int(rate * len(piece.bits)) + 1)] for piece in pieces]
    return order.keys(joined(picked))


@functools.lru_cache(maxsize=16)
def sample_positions(rows: int, count: int) -> np.ndarray:
    """`count` ascending row indexes below `rows`: one in each of `count` equal parts.

    The offset within a part varies by the golden ratio, so the sample cannot fall in step with a period in the log.
    """
    parts = np.arange(count)
    return ((parts + parts * parts * 0.6180339887498949 % 1) * (rows / count)).astype(np.int64)


def _range_count(rows: int) -> int:
    return min(rows // RANGE_ROWS, MOST_RANGES) + 1


def slots_between(keys: np.ndarray, bits: int) -> Slots:
    """Cut the span of these sorted keys into at most `2**bits` equal slots. Four more slots serve the edge cases.

    The widest gap between the keys is skipped. For floats of both signs, it is the huge run of keys near zero.
    """
    trim = len(keys) // 400  # outliers must not stretch the slots, nor may the few keys around zero fill the gap
    inner = keys[trim : len(keys) - trim]
    gap = int(np.argmax(inner[trim + 1 :] - inner[: -trim - 1])) if len(inner) > 1 else -1
    ends = inner[0], inner[gap], inner[gap + trim + 1], inner[-1]
    span = int(ends[1] - ends[0]) + int(ends[3] - ends[2])
    return Slots(*ends, np.uint64(max(span.bit_length() - bits, 0)))


def slots_around(keys: np.ndarray, bits: int) -> Slots:
    """Like `slots_between`, with the span widened by a quarter at each end and into the gap, but not past the keys.

    Fewer keys then share the end slots, and outliers still do not stretch the span.
    """
    low, gap_start, gap_stop, high, _ = map(int, slots_between(keys, bits))
    margin = (gap_start - low + high - gap_stop) // 4
    low, high = max(low - margin, int(keys[0])), min(high + margin, int(keys[-1]))
    gap_start = min(gap_start + margin, gap_stop)
    gap_stop = max(gap_stop - margin, gap_start)
    shift = max((gap_start - low + high - gap_stop).bit_length() - bits, 0)
    return Slots(*map(np.uint64, (low, gap_start, gap_stop, high, shift)))


def slots_of(keys: np.ndarray, slots: Slots) -> np.ndarray:
    """Each key's slot, as uint32."""
    out = np.empty(len(keys), np.uint32)
    kernels.fill_slots(keys, slots, out)
    return out


def _slots_for(sample: np.ndarray, ranges: int) -> tuple[Slots, np.ndarray]:
    """The fewest slots from which even ranges can be made, and how many keys of the sorted sample are in each.

    Few are wanted so that the table from slot to range stays in the L1 cache.
    """
    distinct = np.concatenate([[True], sample[1:] != sample[:-1]])
    for bits in range(min(ranges.bit_length() + 1, 16), 17):
        in_slot = slots_of(sample, slots := slots_between(sample, bits))
        if np.bincount(in_slot, distinct).max() <= CROWDED_SLOT * len(sample) / ranges:
            break
    return slots, np.bincount(in_slot, minlength=2**bits + 4)


@functools.cache
def _plan_of_one_range(order: Order) -> Plan:
    """The plan for a short log, which needs no sample: it only separates the keys by their top bit."""
    return Plan(
        order.floating,
        order.flip,
        Slots(*np.zeros(5, np.uint64)),
        share=np.zeros(4, np.uint16),
        ranges=np.array([0, 0, 1, 1], np.uint16),
        first=np.array([0, 2], np.uint32),
        width=np.array([1], np.uint32),
    )


def _plan(pieces: Sequence[Scored], order: Order, sample: np.ndarray, groups: int, threads: int) -> Plan:
    """Plan ranges of about equal size from a sorted sample. Each group gets ranges in proportion to its rows."""
    lengths = [len(piece.bits) for piece in pieces]
    group_rows, range_count = np.array([sum(lengths)]), _range_count(sum(lengths))
    if range_count == 1 and pieces[0].group is None:
        return _plan_of_one_range(order)
    slots, sampled = _slots_for(sample, range_count)
    share = (((sampled.cumsum() - sampled) << int(SHARE_BITS)) // (len(sample) + 1)).astype(np.uint16)
    if pieces[0].group is not None:
        runs = runs_of([piece.group for piece in pieces if piece.group is not None], lengths, 4 * groups)
        group_rows = np.sum(each(lambda run: add_up(joined(run), groups), runs, threads), axis=0)
    width = (-(-group_rows * range_count // sum(lengths))).astype(np.uint32)
    first = np.zeros(len(group_rows) + 1, np.uint32)
    np.cumsum(width + (group_rows > 0), out=first[1:])  # one more range each, for the cut where the top bit changes
    ranges = (share.astype(np.uint32) * range_count) >> SHARE_BITS
    ranges[slots_of(_FIRST_TOP_KEY, slots)[0] :] += 1
    return Plan(order.floating, order.flip, slots, share, ranges.astype(np.uint16), first, width)


def scatter(
    pieces: Sequence[Scored], order: Order, sample: np.ndarray, groups: int, traced: bool, threads: int
) -> Scattered:
    """Move the rows into ranges that are planned from a sorted sample of their keys.

    Each thread takes a run of consecutive pieces. A first pass counts each run's rows in each range. That gives every
    run its own part of every range, so the second pass writes without locks and keeps the rows' order.
    """
    plan, lengths = _plan(pieces, order, sample, groups, threads), [len(piece.bits) for piece in pieces]
    rows, range_count = sum(lengths), int(plan.first[-1])
    runs = runs_of(range(len(pieces)), lengths, min(8 * range_count, rows // 2))
    counts, words = np.empty((len(runs), range_count, 2), np.uint32), np.empty(rows, np.uint64)
    carried = [None if column is None else np.empty(rows, column.dtype) for column in _carried(pieces[0])]
    offsets = [0, *itertools.accumulate(lengths)]
    places = np.empty(rows, np.uint32) if traced else None
    carries = any(column is not None for column in carried)

    def count_run(run: int) -> None:
        # Touch this run's share of the output, so that the system maps its pages now. During the scatter, all
        # threads would wait for the same pages.
        for out in (words, *carried):
            if out is not None:
                out[rows * run // len(runs) : rows * (run + 1) // len(runs) : PAGE_WORDS] = 0
        run_counts = np.zeros(counts[run].size, np.uint32)  # a separate array, so that threads share no cache line
        for index in runs[run]:
            piece = pieces[index]
            kernels.count_ranges(piece.bits, piece.positive, piece.group, plan, run_counts)
        counts[run] = run_counts.reshape(-1, 2)

    def scatter_run(run: int) -> None:
        run_cursors = cursors[run].copy()
        for index in runs[run]:
            piece = pieces[index]
            destinations: np.ndarray | None = None
            if places is not None:
                destinations = places[offsets[index] : offsets[index + 1]]
            elif carries:
                destinations = np.empty(lengths[index], np.uint32)
            kernels.scatter(piece.bits, piece.positive, piece.group, plan, run_cursors, words, destinations)
            for column, out in zip(_carried(piece), carried, strict=True):
                if column is not None:
                    kernels.put(column, destinations, out)

    each(count_run, range(len(runs)), threads)
    cursors = np.empty((len(runs), range_count), np.uint32)  # where each run writes its next row of each range
    starts, totals = np.empty(range_count + 1, np.int64), np.empty((range_count, 2))
    group, top = np.empty(range_count, np.int32), np.empty(range_count, np.uint64)
    share_below_top = plan.share[slots_of(_FIRST_TOP_KEY, plan.slots)[0]]
    used = kernels.lay_out(plan, share_below_top, counts, cursors, starts, group, top, totals)
    each(scatter_run, range(len(runs)), threads)
    weight, square, unit = carried
    ranges = Ranges(starts[: used + 1], group[:used], top[:used])
    return Scattered(words, ranges, totals[:used], weight, square, unit, places)


def _carried(piece: Scored) -> tuple[np.ndarray | None, ...]:
    """The columns that do not fit in a word, and so are moved beside it."""
    return piece.weight, piece.square, piece.unit


def keep_order(pieces: Sequence[Scored], order: Order, backwards: bool, threads: int) -> Scattered | None:
    """A short cut past scattering and sorting, for rows of one group that are sorted already, perhaps `backwards`.

    Returns None if they turn out not to be.
    """
    step = -1 if backwards else 1
    pieces = pieces[::step]
    ends = order.keys(joined([piece.bits[[0, -1]][::step] for piece in pieces]))
    if (ends[1:] < ends[:-1]).any():
        return None
    offsets = np.cumsum([0, *(len(piece.bits) for piece in pieces)])
    words = np.empty(offsets[-1], np.uint64)
    below_top: list[int] = []  # for each piece, how many keys lack the top bit; -1 if the piece is out of order

    def pack(index: int) -> None:
        if -1 not in below_top:
            piece, out = pieces[index], words[offsets[index] : offsets[index + 1]]
            count = kernels.pack_in_order(piece.bits, piece.positive, order.floating, order.flip, backwards, out)
            below_top.append(count)

    each(pack, range(len(pieces)), threads)
    if -1 in below_top:
        return None
    # Cut ranges where the top bit changes, and at regular distances, each moved on to the end of its tie.
    middle, edges = sum(below_top), {0}
    for start, half in ((0, words[:middle]), (middle, words[middle:])):
        edges |= {start + len(half), *(start + half.searchsorted(half[:: 4 * RANGE_ROWS] | ONE, "right")).tolist()}
    starts = np.array(sorted(edges))
    ranges = Ranges(starts, np.zeros(len(starts) - 1, np.int32), (starts[:-1] >= middle).astype(np.uint64) << TOP)
    # Count the positives in the input's labels, which are an eighth of the size of the words.
    labels = joined([piece.positive for piece in pieces[::step]])
    bounds = (len(words) - starts[::-1] if backwards else starts).tolist()
    positives = np.array([np.count_nonzero(labels[start:stop]) for start, stop in itertools.pairwise(bounds)])[::step]
    counts = np.column_stack([np.diff(starts) - positives, positives]).astype(float)
    return Scattered(words, ranges, counts, is_sorted=True)
