"""Chooses how to rank rows that are in memory: by counting, by lookup or by sorting. `steps` explains the terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fastroc.engine import lookup
from fastroc.engine.lookup import LookupRanking, PiecesInMemory
from fastroc.engine.ranges import RANGE_ROWS, keep_order, sample_keys, scatter
from fastroc.engine.sorting import SortedRanking
from fastroc.engine.steps import (
    BucketContext,
    Ranking,
    RankingSpec,
    Result,
    RowValues,
    StepValues,
    UnitSums,
    steps_of_counts,
)
from fastroc.kernels import ranges as kernels
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import Order
from fastroc.kernels.ranges import Scored
from fastroc.kernels.sweep import FEW_SCORES, Steps
from fastroc.threads import batch_rows, each, runs_of, stretches

MOST_DISTINCT_SHARE = 0.9  # a sample with a smaller share of distinct scores suggests that the log has few
HASH_SLOTS = 2**15  # four for each of the distinct scores that are counted rather than sorted
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, for Fibonacci hashing


def rank(
    pieces: Sequence[Scored], spec: RankingSpec, threads: int = 1, context: BucketContext | None = None
) -> Ranking:
    """Rank the rows of these pieces, none of which may be empty. A sample of the scores decides the method.

    `context` is given if the rows are one bucket of a larger log.
    """
    rows = sum(len(piece.bits) for piece in pieces)
    unsorted_sample = sample_keys(pieces, spec.order, rows)
    sample = np.sort(unsorted_sample)
    distinct = 1 + np.count_nonzero(sample[1:] != sample[:-1])
    few = bool(distinct <= FEW_SCORES) and (context is None or context.few)
    # Counting, and keeping the order of sorted input, work only for rows that are no more than a score and a label.
    first = pieces[0]
    plain = rows > RANGE_ROWS and not spec.traced and first.group is None
    plain = plain and first.weight is None and first.square is None and first.unit is None
    has_many_ties = distinct < MOST_DISTINCT_SHARE * len(sample)
    if plain and has_many_ties and (counted := _count_scores(pieces, spec.order, threads)):
        keys, sums = counted
        whole = BucketContext(sums.sum(axis=0, keepdims=True).astype(float), 0, np.zeros(2), few)
        return _CountedRanking(steps_of_counts(keys, sums, sums, context or whole))
    if spec.merging and not few:  # the curve of few scores is kept whole, so none of its steps may be merged
        rare_rows = spec.merging.rare_rows
        if context is not None:
            positives = sum(int(np.count_nonzero(piece.positive)) for piece in pieces)
            rare_rows = rows - positives if spec.merging.common else positives
        with_influences = spec.traced or first.unit is not None
        if lookup.is_quicker(rare_rows, rows, first.weight is not None, with_influences):
            return LookupRanking(PiecesInMemory(pieces, threads), spec, sample, context)
    presorted = None
    if plain and np.array_equal(unsorted_sample, sample[::-1]):
        presorted = keep_order(pieces, spec.order, backwards=True, threads=threads)
    elif plain and np.array_equal(unsorted_sample, sample):
        presorted = keep_order(pieces, spec.order, backwards=False, threads=threads)
    scattered = presorted or scatter(pieces, spec.order, sample, spec.groups, spec.traced, threads)
    return SortedRanking(scattered, spec, few, threads, context)


def pieces_of(scored: Scored) -> list[Scored]:
    """Cut whole columns into pieces that threads can share."""
    cuts = stretches(len(scored.bits), batch_rows(len(scored.bits)))
    return [Scored._make(None if column is None else frozen(column[cut]) for column in scored) for cut in cuts]


@dataclass
class _CountedRanking:
    """A ranking of few distinct scores, made by counting them. It keeps no rows, so it can only be swept."""

    steps: Steps

    def sweep(self, view: Callable[[Steps], Result]) -> list[Result]:
        return [view(self.steps)]

    def per_row(self, view: StepValues, width: int) -> RowValues:
        raise ValueError("The spec must be traced.")

    def per_unit(self, view: StepValues, width: int) -> UnitSums:
        raise ValueError("The rows must have units.")


def _count_scores(pieces: Sequence[Scored], order: Order, threads: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The distinct keys in sorted order, and their counts as (key, label). None if a hash table overflows."""
    overflowed = False  # shared by the threads, so that all give up when one does

    def count(run: Sequence[Scored]) -> tuple[np.ndarray, np.ndarray]:
        nonlocal overflowed
        seen, counts = np.zeros(HASH_SLOTS, np.uint64), np.zeros(2 * HASH_SLOTS, np.uint32)
        for piece in run:
            if overflowed or not kernels.count_distinct(piece.bits, piece.positive, HASH_MULTIPLIER, seen, counts):
                overflowed = True
                return seen, counts
        used = np.flatnonzero(counts.view(np.uint64))  # reads a slot's two counts as one number
        return seen[used].astype(run[0].bits.dtype), counts.reshape(-1, 2)[used]

    tables = each(count, runs_of(pieces, [len(piece.bits) for piece in pieces], 8 * HASH_SLOTS), threads)
    if overflowed:
        return None
    keys, slots = np.unique(order.keys(np.concatenate([bits for bits, _ in tables])), return_inverse=True)
    sums = np.zeros((len(keys), 2), np.int64)
    np.add.at(sums, slots, np.concatenate([counts for _, counts in tables]).astype(np.int64))
    return keys, sums
