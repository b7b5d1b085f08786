"""The curve and the bins of a ranking, as a report keeps them."""

import numpy as np

from fastroc.kernels.keys import Order
from fastroc.kernels.sweep import FEW_SCORES
from fastroc.stats.blocks import Blocks
from fastroc.stats.bootstrap import skeleton
from fastroc.stats.intervals import wilson
from fastroc.stats.results import Bins, Curve

MOST_POINTS = 4_999  # and (0, 0)


def curve(blocks: Blocks, order: Order, shares: np.ndarray, unit: float) -> Curve:
    """Exact points: all of them if they are few, else those at these shares of each class."""
    kept: slice | np.ndarray = slice(None)
    if len(blocks.key) > FEW_SCORES or not blocks.single.all():
        kept = np.flatnonzero(skeleton(blocks, shares))
        if len(kept) > MOST_POINTS:
            kept = kept[np.linspace(0, len(kept) - 1, MOST_POINTS).round().astype(int)]
    fp, tp = blocks.reached[:, kept] * unit
    return Curve(order.scores(blocks.key[kept]), tp, fp)


@np.errstate(all="ignore")
def bins(blocks: Blocks, unit: float, reach: float) -> Bins:
    """The bins that have rows, each with Wilson's interval, on the effective number of rows, for its rate."""
    starts = np.flatnonzero(np.diff(blocks.bin, prepend=-1))
    (negatives, positives), squares = (np.add.reduceat(sums, starts, axis=1) for sums in (blocks.mass, blocks.square))
    rows = negatives + positives
    rate = positives / rows
    spread = squares[1] * (1 - rate) ** 2 + squares[0] * rate**2
    trials = np.where(spread > 0, positives * negatives / spread, rows**2 / squares.sum(axis=0))
    mean = None if blocks.score is None else np.add.reduceat(blocks.score, starts) / rows
    return Bins(rows * unit, positives * unit, mean, *wilson(rate, trials, reach))
