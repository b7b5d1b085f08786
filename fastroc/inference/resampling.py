"""Drawing resamples, at a cost that does not grow with the rows.

Rows that are alike are drawn by their cell. Others are summed once into a few thousand groups, which are drawn.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fastroc.engine import batches
from fastroc.engine.numbering import hashed
from fastroc.inputs.batch import Batch
from fastroc.inputs.categorical import Categorical
from fastroc.kernels.resample import add_drawn, draw_rows

GROUPS = 4096  # a standard error from so many groups is within 1.1% (rms) of that from their members
LEAST_GROUPS = 16  # for each class, in a stratified bootstrap
ROWS_PER_BINOMIAL = 30  # one binomial draw costs as much as drawing this many rows one by one

Sampler = Callable[[int, np.random.Generator], np.ndarray]  # (group, resample): how often each group counts


def draw(counts: np.ndarray, strata: np.ndarray | None, resamples: int, rng: np.random.Generator) -> np.ndarray:
    """(resample, cell): as many rows as `counts` has, drawn with replacement, within each stratum if there are any."""
    drawn = np.zeros((resamples, len(counts)))
    used = np.flatnonzero(counts)
    for cells in [used] if strata is None else [used[strata[used] == stratum] for stratum in np.unique(strata[used])]:
        rows = int(counts[cells].sum())
        if rows <= min(ROWS_PER_BINOMIAL * len(cells), 2**24):
            draw_rows(cells.repeat(counts[cells]).astype(np.uint32), rng.integers(2**64, dtype=np.uint64), drawn)
        else:
            cells = cells[np.argsort(counts[cells], kind="stable")]  # the last cell takes the others' rounding
            drawn[:, cells] = rng.multinomial(rows, counts[cells] / rows, resamples)
    return drawn


@dataclass(frozen=True)
class ResamplingGroups:
    """Independent groups of rows, which a resample draws with replacement. A small log has one for each unit."""

    size: int
    members: Literal["clusters", "one row", "hashed rows"]
    strata: int = 0  # the classes, if resamples keep their sizes. Each then has its own groups

    @staticmethod
    def of_clusters(clusters: int) -> "ResamplingGroups":
        return ResamplingGroups(min(clusters, GROUPS), "clusters")

    @staticmethod
    def of_rows(rows: int, strata: int) -> "ResamplingGroups":
        if rows <= GROUPS:
            return ResamplingGroups(rows, "one row", strata)
        return ResamplingGroups(
            strata * max(GROUPS // strata, LEAST_GROUPS) if strata else GROUPS, "hashed rows", strata
        )

    def of_batch(self, batch: Batch, label: np.ndarray, first_row: int) -> Categorical:
        """Each row's group. That of a row comes from its place in the log, or equal rows would share one."""
        if batch.unit is not None:
            group = self.of_cluster(batch.unit.codes)
        elif self.members == "one row":
            group = np.arange(first_row, first_row + batches.size(batch), dtype=np.int32)
        else:
            per_stratum = self.size // max(self.strata, 1)
            group = hashed(np.arange(first_row, first_row + batches.size(batch)), per_stratum)
            if self.strata:
                group += label * np.int32(per_stratum)
        return Categorical(group, range(self.size))

    def of_cluster(self, cluster: np.ndarray) -> np.ndarray:
        return cluster & (GROUPS - 1)

    def counts(self, batch: Batch) -> np.ndarray | None:
        """What each row counts for in its group's sums. The n repeats of a row vary by the root of n, not by n."""
        return np.sqrt(batch.counts) if self.members == "hashed rows" and batch.counts is not None else batch.counts

    def sampler(self, group: np.ndarray, label: np.ndarray, rows: np.ndarray) -> Sampler:
        """What draws these groups, from their rows of each class as `counts` counts them."""
        sizes = np.bincount(group, rows, self.size)
        counts = sizes.astype(np.int64) if self.members == "one row" else np.ones(self.size, np.int64)
        strata = None
        if self.strata:
            strata = label if self.members == "one row" else np.arange(self.size) // (self.size // self.strata)

        def sample(resamples: int, rng: np.random.Generator) -> np.ndarray:
            drawn = draw(counts, strata, resamples, rng)
            if self.members == "one row":
                drawn /= counts
            elif self.strata:  # groups differ in their rows, so each class is brought back to its size
                by_class, class_sizes = drawn.reshape(resamples, self.strata, -1), sizes.reshape(self.strata, -1)
                drawn_sizes = np.einsum("rcg,cg->rc", by_class, class_sizes)
                by_class *= (class_sizes.sum(axis=1) / np.maximum(drawn_sizes, 1e-300))[:, :, None]
            return np.ascontiguousarray(drawn.T)

        return sample


class GroupSums(NamedTuple):
    """A sparse matrix of what each group adds to each of some sums. Indexes are int32."""

    group: np.ndarray
    place: np.ndarray  # which of the sums
    amount: np.ndarray
    fixed: np.ndarray  # the part of each sum that no resample changes

    @staticmethod
    def of(group: np.ndarray, place: np.ndarray, amount: np.ndarray, totals: np.ndarray) -> "GroupSums":
        """For sums that are `totals` where each group counts once."""
        added = np.bincount(place, amount, len(totals))
        fixed = np.where(np.abs(totals - added) <= 1e-9 * np.abs(totals), 0, totals - added)
        return GroupSums(group.astype(np.int32), place.astype(np.int32), np.array(amount, float), fixed)

    def resampled(self, drawn: np.ndarray) -> np.ndarray:
        """(resample, sum), from a sampler's draws."""
        sums = self.fixed.repeat(drawn.shape[1]).reshape(-1, drawn.shape[1])
        add_drawn(self.place, self.group, self.amount, drawn, sums)
        return np.ascontiguousarray(sums.T)
