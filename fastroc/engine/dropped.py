"""The rows that were left out as missing, counted by slice. A slice may have lost every row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastroc.engine import batches
from fastroc.inputs.batch import Batch, Slicing
from fastroc.inputs.categorical import Categorical

Slices = tuple[Categorical, ...]  # the distinct rows of a slicing's columns


class SliceCounts(NamedTuple):
    """Some slices of one slicing, and the rows that each lost."""

    slices: Slices
    counts: np.ndarray


class Dropped(NamedTuple):
    """How many rows were dropped, as if repeated, in all and in each slice that lost any."""

    rows: int = 0
    slicings: tuple[SliceCounts, ...] = ()  # empty if no row was dropped


def of_batch(batch: Batch, slicings: Sequence[Slicing]) -> Dropped:
    def counted(slicing: Slicing) -> SliceCounts:
        numbers, slices = batches.distinct([batch.dropped_by[column] for column in slicing])
        return SliceCounts(tuple(slices), np.bincount(numbers, batch.dropped_counts))

    return Dropped(batch.dropped, tuple(map(counted, slicings)) if batch.dropped_by else ())


def merge(parts: Sequence[Dropped]) -> Dropped:
    def merged(counted: Sequence[SliceCounts]) -> SliceCounts:
        numbers, slices = _numbered([part.slices for part in counted])
        return SliceCounts(tuple(slices), np.bincount(numbers, np.concatenate([part.counts for part in counted])))

    by_slicing = zip(*(part.slicings for part in parts if part.slicings), strict=True)
    return Dropped(sum(part.rows for part in parts), tuple(map(merged, by_slicing)))


def by_slice(dropped: Dropped, slicing: int, slices: Slices) -> tuple[np.ndarray, SliceCounts]:
    """The rows dropped from each of a slicing's `slices`, and from its other slices, which have no row left."""
    count = len(slices[0].codes)
    if not dropped.slicings:
        none = tuple(Categorical(key.codes[:0], key.values) for key in slices)
        return np.zeros(count, np.int64), SliceCounts(none, np.zeros(0, np.int64))
    numbers, union = _numbered([slices, dropped.slicings[slicing].slices])
    counts = np.bincount(numbers[count:], dropped.slicings[slicing].counts, len(union[0].codes)).astype(np.int64)
    lost = np.setdiff1d(numbers[count:], numbers[:count])
    others = tuple(Categorical(key.codes[lost], key.values) for key in union)
    return counts[numbers[:count]], SliceCounts(others, counts[lost])


def _numbered(parts: Sequence[Slices]) -> tuple[np.ndarray, list[Categorical]]:
    """Each part's slices, end to end, as numbers among the distinct slices; and those, in sorted order."""
    return batches.distinct([batches.concatenated(key, sort=True) for key in zip(*parts, strict=True)])
