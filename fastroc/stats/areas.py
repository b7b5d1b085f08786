"""The metrics of a ranking, as formulas over its blocks. Each gives one value for each group."""

from dataclasses import dataclass

import numpy as np

from fastroc.stats.blocks import BINS, Blocks
from fastroc.stats.cutoffs import SIDES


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


@dataclass(frozen=True)
class PartialAuc:
    """The area up to a false-positive rate, standardised as in McClish (1989)."""

    limit: float

    def __call__(self, blocks: Blocks) -> np.ndarray:
        blocks.require(self.limit in blocks.resolution.limits, f"the limit {self.limit}")
        (negatives, positives), limit, width = blocks.totals, self.limit, blocks.weight[0]
        room = (limit * negatives)[blocks.group] - blocks.above[0]
        share = np.where(room >= width, 1, np.maximum(room, 0) / np.maximum(width, 1e-300))
        area = blocks.total(share * (width * blocks.above[1] + share * blocks.pairs[0])) / (negatives * positives)
        return np.minimum((1 + (area - limit * limit / 2) / (limit - limit * limit / 2)) / 2, 1)


def ece(blocks: Blocks) -> np.ndarray:
    """The expected calibration error (Naeini, Cooper and Hauskrecht, 2015), over bins of equal size."""
    errors = blocks.weight[1] - blocks.sum_of("scores")
    gaps = np.bincount(blocks.group * BINS + blocks.bin, errors, blocks.groups * BINS)
    return np.abs(gaps).reshape(-1, BINS).sum(axis=1) / blocks.totals.sum(axis=0)
