"""The curve and the bins of a ranking, as a report keeps them."""

import numpy as np

from fastroc.inference.shapes import wilson
from fastroc.kernels.keys import Order
from fastroc.kernels.sweep import FEW_SCORES
from fastroc.results import Bins, Curve
from fastroc.stats.blocks import Blocks
from fastroc.stats.coarsening import skeleton
from fastroc.stats.sweeps import NO_MARKS

MOST_POINTS = 4_999  # and (0, 0)


def curve(blocks: Blocks, order: Order, shares: np.ndarray, unit: float) -> Curve:
    """Exact points: all of them if they are few, else those at these shares of each class."""
    kept: slice | np.ndarray = slice(None)
    keys = blocks.key
    if len(blocks.key) > FEW_SCORES or not blocks.single.all():
        kept = np.flatnonzero(skeleton(blocks, shares))
        if len(kept) > MOST_POINTS:
            kept = kept[np.linspace(0, len(kept) - 1, MOST_POINTS).round().astype(int)]
        if blocks.common is not None:
            # The last score of a merged run is not known, so a point before a rare row has the next one there is.
            at_rare_row = skeleton(blocks, NO_MARKS, shares)
            keys = np.where(at_rare_row, keys, np.roll(keys, -1) - order.step)
    fp, tp = blocks.reached[:, kept] * unit
    return Curve(order.scores(keys[kept]), tp, fp)


@np.errstate(all="ignore")
def bins(blocks: Blocks, unit: float, critical_value: float) -> Bins:
    """The bins that have rows, each with Wilson's interval, on the effective number of rows, for its rate."""
    starts = np.flatnonzero(np.diff(blocks.bin, prepend=-1))
    (negatives, positives), squares = (np.add.reduceat(sums, starts, axis=1) for sums in (blocks.weight, blocks.square))
    rows = negatives + positives
    rate = positives / rows
    spread = squares[1] * (1 - rate) ** 2 + squares[0] * rate**2
    trials = np.where(spread > 0, positives * negatives / spread, rows**2 / squares.sum(axis=0))
    mean = np.add.reduceat(blocks.sums["scores"], starts) / rows if "scores" in blocks.sums else None
    return Bins(rows * unit, positives * unit, mean, *wilson(rate, trials, critical_value))
