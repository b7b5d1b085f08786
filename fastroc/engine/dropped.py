"""Counts, by slice, the rows that were dropped for a missing value. A slice may have lost every row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastroc.engine import batches
from fastroc.inputs.batch import Batch, Slicing
from fastroc.inputs.categorical import Categorical

Slices = tuple[Categorical, ...]  # some slices of one slicing: for each of its columns, each slice's value


class SliceCounts(NamedTuple):
    """Some slices of one slicing, and the rows that each lost."""

    slices: Slices
    counts: np.ndarray


class Dropped(NamedTuple):
    """How many rows were dropped in all, and in each slice that lost any. A row with a count stands for that many."""

    rows: int = 0
    slicings: tuple[SliceCounts, ...] = ()  # empty if no row was dropped


def of_batch(batch: Batch, slicings: Sequence[Slicing]) -> Dropped:
    def counted(slicing: Slicing) -> SliceCounts:
        numbers, slices = batches.distinct([batch.dropped_by[column] for column in slicing])
        return SliceCounts(tuple(slices), np.bincount(numbers, batch.dropped_counts))

    return Dropped(batch.dropped, tuple(map(counted, slicings)) if batch.dropped_by else ())


def merge(parts: Sequence[Dropped]) -> Dropped:
    def merged(counted: Sequence[SliceCounts]) -> SliceCounts:
        numbers, slices = union_of_slices([part.slices for part in counted])
        return SliceCounts(tuple(slices), np.bincount(numbers, np.concatenate([part.counts for part in counted])))

    by_slicing = zip(*(part.slicings for part in parts if part.slicings), strict=True)
    return Dropped(sum(part.rows for part in parts), tuple(map(merged, by_slicing)))


def by_slice(dropped: Dropped, slicing: int, slices: Slices) -> tuple[np.ndarray, SliceCounts]:
    """The dropped rows of the slicing at index `slicing`, whose `slices` are those that still have rows.

    Returns the count for each of those, and the other slices, which lost every row, with their counts.
    """
    count = len(slices[0].codes)
    if not dropped.slicings:
        none = tuple(Categorical(key.codes[:0], key.values) for key in slices)
        return np.zeros(count, np.int64), SliceCounts(none, np.zeros(0, np.int64))
    numbers, union = union_of_slices([slices, dropped.slicings[slicing].slices])
    counts = np.bincount(numbers[count:], dropped.slicings[slicing].counts, len(union[0].codes)).astype(np.int64)
    lost = np.setdiff1d(numbers[count:], numbers[:count])
    others = tuple(Categorical(key.codes[lost], key.values) for key in union)
    return counts[numbers[:count]], SliceCounts(others, counts[lost])


def union_of_slices(parts: Sequence[Slices]) -> tuple[np.ndarray, list[Categorical]]:
    """Each slice's index in the union of these parts, with the parts end to end; and that union, in sorted order."""
    return batches.distinct([batches.concatenated(key, sort=True) for key in zip(*parts, strict=True)])
