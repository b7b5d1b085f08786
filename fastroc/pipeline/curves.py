"""The curve and the bins of a ranking, as a report keeps them."""

import numpy as np

from fastroc.estimators.points import FEWEST_AT_STAKE
from fastroc.inference.cells import Cells, OfCells
from fastroc.inference.shapes import Ends, wilson
from fastroc.kernels.sweep import FEW_SCORES
from fastroc.results import Bins, Curve, Decisions
from fastroc.stats.blocks import Blocks
from fastroc.stats.coarsening import skeleton
from fastroc.stats.decisions import THRESHOLDS
from fastroc.stats.formulas import NetBenefit
from fastroc.stats.sweeps import NO_MARKS

MOST_POINTS = 4_999  # and (0, 0)


@np.errstate(all="ignore")
def curve(blocks: Blocks, shares: np.ndarray, critical_value: float) -> Curve:
    """Exact points: all of them if they are few, else those at these shares of each class."""
    kept: slice | np.ndarray = slice(None)
    keys, order = blocks.key, blocks.order
    if len(blocks.key) > FEW_SCORES or not blocks.single.all():
        kept = np.flatnonzero(skeleton(blocks, shares))
        if len(kept) > MOST_POINTS:
            kept = kept[np.linspace(0, len(kept) - 1, MOST_POINTS).round().astype(int)]
        if blocks.common is not None:
            # The last score of a merged run is not known, so a point before a rare row has the next one there is.
            at_rare_row = skeleton(blocks, NO_MARKS, shares)
            keys = np.where(at_rare_row, keys, np.roll(keys, -1) - order.step)
    fp, tp = np.ldexp(blocks.reached[:, kept], blocks.exponent)
    return Curve(order.scores(keys[kept]), tp, fp, *_band(fp / fp[-1], tp / tp[-1], blocks.sizes[:, 0], critical_value))


def _band(fpr: np.ndarray, tpr: np.ndarray, sizes: np.ndarray, critical_value: float) -> Ends:
    """Each point's Wilson interval, widened by how far the curve moves within that of its false-positive rate."""
    least, most = wilson(tpr, sizes[1], critical_value)
    before, after = (
        np.interp(rate, np.append(0, fpr), np.append(0, tpr)) for rate in wilson(fpr, sizes[0], critical_value)
    )
    low, high = tpr - np.hypot(tpr - least, tpr - before), tpr + np.hypot(most - tpr, after - tpr)
    low, high = np.where(np.minimum(fpr, 1 - fpr) * sizes[0] < FEWEST_AT_STAKE - 1e-9, np.nan, [low, high]).clip(0, 1)
    return low, high


@np.errstate(all="ignore")
def decisions(blocks: Blocks, critical_value: float) -> Decisions:
    """The exact counts at each threshold, and the net benefit there."""
    thresholds = np.array(THRESHOLDS)
    flagged = blocks.key.searchsorted(blocks.order.last_keys(THRESHOLDS), "right")

    def by_cell(sums: np.ndarray) -> np.ndarray:
        running = np.hstack([np.zeros((2, 1)), sums[::-1].cumsum(axis=1)])
        return np.concatenate([running[:, flagged], running[:, -1:] - running[:, flagged]])

    cells, formula = Cells(by_cell(blocks.weight), by_cell(blocks.square)), NetBenefit(thresholds)
    value = formula(*cells.weight)
    low, high = OfCells(cells, formula, (-np.inf, 1), by_group=True).ends(value, value, critical_value)
    low, high = np.where(np.isnan(critical_value), np.nan, [low, high])
    return Decisions(thresholds, np.ldexp(cells.weight, blocks.exponent), value, low, high)


@np.errstate(all="ignore")
def bins(blocks: Blocks, critical_value: float) -> Bins:
    """The bins that have rows, each with Wilson's interval, on the effective number of rows, for its rate."""
    starts = np.flatnonzero(np.diff(blocks.bin, prepend=-1))
    (negatives, positives), squares = (np.add.reduceat(sums, starts, axis=1) for sums in (blocks.weight, blocks.square))
    rows, unit = negatives + positives, 2.0**blocks.exponent
    rate = positives / rows
    spread = squares[1] * (1 - rate) ** 2 + squares[0] * rate**2
    trials = np.where(spread > 0, positives * negatives / spread, rows**2 / squares.sum(axis=0))
    mean = np.add.reduceat(blocks.sums["scores"], starts) / rows if "scores" in blocks.sums else None
    return Bins(rows * unit, positives * unit, mean, *wilson(rate, trials, critical_value))
