"""The metrics of a ranking, as formulas over its blocks. Each gives one value for each group."""

from dataclasses import dataclass

import numpy as np

from fastroc.stats.blocks import BINS, Blocks
from fastroc.stats.cutoffs import SIDES, SLACK


def auc(blocks: Blocks) -> np.ndarray:
    """The share of pairs that the positive wins, a tie counting half (Mann and Whitney, 1947)."""
    won, lost = blocks.won_and_lost
    return won / (won + lost)


def average_precision(blocks: Blocks) -> np.ndarray:
    """The positives' mean precision: the step sum under the precision-recall curve."""
    return 1 - blocks.total(np.maximum(blocks.weight[1] - blocks.sum_of("precisions"), 0)) / blocks.totals[1]


def ks(blocks: Blocks) -> np.ndarray:
    """The two-sided Kolmogorov-Smirnov distance."""
    return np.abs(np.fmax(*(side.best(blocks) for side in SIDES)))


def largest_gap(blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
    """Whether each block lies above the cut-off of the KS distance; and by group 1 if positives lead there, else -1."""
    above, below = (side.choose(blocks) for side in SIDES)
    reversed_ = SIDES[1].gain(*below.counts) > SIDES[0].gain(*above.counts) + SLACK
    last = np.where(reversed_, below.block, above.block)
    return np.arange(len(blocks.group)) <= last[blocks.group], np.where(reversed_, -1, 1)


@dataclass(frozen=True)
class PartialAuc:
    """The area up to a false-positive rate, standardised as in McClish (1989)."""

    limit: float

    def __call__(self, blocks: Blocks) -> np.ndarray:
        limit = self.limit
        return np.minimum((1 + (self.area(blocks) - limit * limit / 2) / (limit - limit * limit / 2)) / 2, 1)

    @property
    def least(self) -> float:
        """Its value for an area of zero."""
        return (1 - self.limit) / (2 - self.limit)

    def shares(self, blocks: Blocks) -> np.ndarray:
        """The part of each block that lies within the limit."""
        blocks.require(self.limit in blocks.resolution.limits, f"the limit {self.limit}")
        room, width = (self.limit * blocks.totals[0])[blocks.group] - blocks.above[0], blocks.weight[0]
        return np.where(room >= width, 1, np.maximum(room, 0) / np.maximum(width, 1e-300))

    def area(self, blocks: Blocks) -> np.ndarray:
        share, (negatives, positives) = self.shares(blocks), blocks.totals
        pairs = share * (blocks.weight[0] * blocks.above[1] + share * blocks.pairs[0])
        return blocks.total(pairs) / (negatives * positives)


def by_bin(blocks: Blocks, values: np.ndarray) -> np.ndarray:
    """(group, bin): the sums of the blocks' values."""
    return np.bincount(blocks.group * BINS + blocks.bin, values, blocks.groups * BINS).reshape(-1, BINS)


def ece(blocks: Blocks) -> np.ndarray:
    """The expected calibration error (Naeini, Cooper and Hauskrecht, 2015), over bins of equal size."""
    gaps = by_bin(blocks, blocks.weight[1] - blocks.sum_of("scores"))
    return np.abs(gaps).sum(axis=1) / blocks.totals.sum(axis=0)
