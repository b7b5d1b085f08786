"""Chooses how to rank rows that are in memory: by counting their few scores, by lookup, or by sorting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fastroc.engine import lookup
from fastroc.engine.lookup import LookupRanking, PiecesInMemory
from fastroc.engine.ranges import RANGE_ROWS, sample_keys
from fastroc.engine.sorting import SortedRanking
from fastroc.engine.steps import (
    Context,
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

REPEATS = 0.9  # a sample with a smaller share of distinct scores suggests that the log has few
HASH_SLOTS = 2**15  # four for each of the distinct scores that are counted rather than sorted
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def rank(pieces: Sequence[Scored], spec: RankingSpec, threads: int = 1, context: Context | None = None) -> Ranking:
    """The ranking of these pieces, none of which is empty."""
    rows = sum(len(piece.bits) for piece in pieces)
    as_read = sample_keys(pieces, spec.order, rows)
    sample = np.sort(as_read)
    distinct = 1 + np.count_nonzero(sample[1:] != sample[:-1])
    few = bool(distinct <= FEW_SCORES) and (context is None or context.few)
    plain = not spec.traced and all(column is None for column in pieces[0][2:]) and rows > RANGE_ROWS
    if plain and distinct < REPEATS * len(sample) and (counted := _counted(pieces, spec.order, threads)):
        keys, sums = counted
        whole = Context(sums.sum(axis=0, keepdims=True).astype(float), 0, np.zeros(2), few)
        return _CountedRanking(steps_of_counts(keys, sums, sums, context or whole))
    if spec.merging and not few:  # the curve of few scores is kept whole, so none of its steps may be merged
        rare_rows = spec.merging.rare_rows
        if context is not None:
            positives = sum(int(np.count_nonzero(piece.positive)) for piece in pieces)
            rare_rows = rows - positives if spec.merging.common else positives
        if lookup.is_quicker(rare_rows, rows, pieces[0].weight is not None, spec.traced or pieces[0].unit is not None):
            return LookupRanking(PiecesInMemory(pieces, threads), spec, sample, context)
    backwards = None
    if plain:
        backwards = (
            True if np.array_equal(as_read, sample[::-1]) else False if np.array_equal(as_read, sample) else None
        )
    return SortedRanking(pieces, spec, sample, few, backwards, threads, context)


def pieces_of(scored: Scored) -> list[Scored]:
    """Whole columns cut into pieces for the threads."""
    cuts = stretches(len(scored.bits), batch_rows(len(scored.bits)))
    return [Scored._make(None if column is None else frozen(column[cut]) for column in scored) for cut in cuts]


@dataclass
class _CountedRanking:
    """The steps of a log with few distinct scores. It keeps no rows, so it is not chosen if they are needed."""

    steps: Steps

    def sweep(self, view: Callable[[Steps], Result]) -> list[Result]:
        return [view(self.steps)]

    def per_row(self, view: StepValues, lines: int) -> RowValues:
        raise ValueError("The spec must be traced.")

    def per_unit(self, view: StepValues, lines: int) -> UnitSums:
        raise ValueError("The rows must have units.")


def _counted(pieces: Sequence[Scored], order: Order, threads: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The distinct keys and their counts by label, from a hash table. None if the scores are many after all."""
    crowded: list[bool] = []

    def count(run: Sequence[Scored]) -> tuple[np.ndarray, np.ndarray]:
        seen, counts = np.zeros(HASH_SLOTS, np.uint64), np.zeros(2 * HASH_SLOTS, np.uint32)
        for piece in run:
            if crowded or not kernels.count_distinct(piece.bits, piece.positive, HASH_MULTIPLIER, seen, counts):
                crowded.append(True)
                return seen, counts
        used = np.flatnonzero(counts.view(np.uint64))
        return seen[used].astype(run[0].bits.dtype), counts.reshape(-1, 2)[used]

    tables = each(count, runs_of(pieces, [len(piece.bits) for piece in pieces], 8 * HASH_SLOTS), threads)
    if crowded:
        return None
    keys, slots = np.unique(order.keys(np.concatenate([bits for bits, _ in tables])), return_inverse=True)
    sums = np.zeros((len(keys), 2), np.int64)
    np.add.at(sums, slots, np.concatenate([counts for _, counts in tables]).astype(np.int64))
    return keys, sums
