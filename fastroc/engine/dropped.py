"""The rows that were left out as missing, counted by slice. A slice may have lost every row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastroc.engine import batches
from fastroc.inputs.batch import Batch
from fastroc.inputs.categorical import Categorical


class Dropped(NamedTuple):
    """How many rows were dropped, as if repeated, in all and in each slice that lost any."""

    rows: int = 0
    slices: tuple[Categorical, ...] = ()  # distinct rows of the `by` columns
    counts: np.ndarray = np.empty(0)


def of_batch(batch: Batch) -> Dropped:
    if not batch.dropped_by:
        return Dropped(batch.dropped)
    numbers, slices = batches.distinct(batch.dropped_by)
    return Dropped(batch.dropped, tuple(slices), np.bincount(numbers, batch.dropped_counts))


def merge(parts: Sequence[Dropped]) -> Dropped:
    rows, sliced = sum(part.rows for part in parts), [part for part in parts if part.slices]
    if not sliced:
        return Dropped(rows)
    numbers, slices = _numbered([part.slices for part in sliced])
    return Dropped(rows, tuple(slices), np.bincount(numbers, np.concatenate([part.counts for part in sliced])))


def by_slice(dropped: Dropped, slices: tuple[Categorical, ...]) -> tuple[np.ndarray, Dropped]:
    """The rows dropped from each of these slices, and from the other slices, which have no row left."""
    count = len(slices[0].codes)
    if not dropped.slices:
        return np.zeros(count, np.int64), Dropped()
    numbers, union = _numbered([slices, dropped.slices])
    counts = np.bincount(numbers[count:], dropped.counts, len(union[0].codes)).astype(np.int64)
    lost = np.setdiff1d(numbers[count:], numbers[:count])
    others = Dropped(
        int(counts[lost].sum()), tuple(Categorical(key.codes[lost], key.values) for key in union), counts[lost]
    )
    return counts[numbers[:count]], others


def _numbered(parts: Sequence[tuple[Categorical, ...]]) -> tuple[np.ndarray, list[Categorical]]:
    """Each part's slices, end to end, as numbers among the distinct slices; and those, in sorted order."""
    return batches.distinct([batches.concatenated(key, sort=True) for key in zip(*parts, strict=True)])
