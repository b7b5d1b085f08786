"""Blocks for the bootstrap.

A resample changes how often each row counts, never their order. So a ranking is cut into a few blocks, a resample
gives each block's positives and negatives other weights, and what happens inside a block is held fixed.
"""

import numpy as np

from fastroc.kernels import cuts as kernels
from fastroc.stats.blocks import Blocks, Resolution
from fastroc.stats.cutoffs import Rule
from fastroc.stats.influences import ON_AUC
from fastroc.stats.sweeps import NO_MARKS, run_shares, tail_shares

# For average precision, a block holds at most this share of the rows above it, where a thousandth may be hidden.
PRECISION_DEPTH = 0.1
PARTIAL_FINE = 12  # as `sweeps.FINE`, for the partial AUC
CANDIDATES = 256  # cut-offs that a rule may choose from in a resample


def skeleton(blocks: Blocks, shares: np.ndarray, runs: np.ndarray = NO_MARKS) -> np.ndarray:
    """Whether to cut after each block of one group, for blocks that do not depend on how the sweep was shared out."""
    cuts, (fp, tp) = np.zeros(len(blocks.group) + 1, bool), np.hstack([np.zeros((2, 1)), blocks.reached])
    marks = kernels.Marks(shares, NO_MARKS, NO_MARKS, runs, -1 if blocks.common is None else blocks.common)
    kernels.cut_at_marks(tp, fp, np.array([0, len(tp)]), np.ascontiguousarray(blocks.totals.T), marks, cuts)
    return cuts[1:]


def coarsened(blocks: Blocks, resolution: Resolution, rows: int, fine: int, hidden_variance: float) -> Blocks:
    """As few blocks of one group as will do for resampling at this resolution: many where a metric is sensitive.

    At most the share `hidden_variance` of the AUC's variance lies inside them, where resamples do not show it.
    """
    needed, kept = np.zeros(len(blocks.group), bool), skeleton(blocks, tail_shares(rows, fine))
    for rule in resolution.rules:
        needed[_candidates(blocks, rule, skeleton(blocks, tail_shares(rows, fine), run_shares(rows)))] = True
    if limit := max(resolution.limits, default=0):
        near = blocks.above[0] / blocks.totals[0] <= limit + 6 * np.sqrt(limit / blocks.sizes[0])
        needed |= _thinned(blocks, tail_shares(rows, PARTIAL_FINE), kept) & near
        needed[:-1] |= np.diff(blocks.reached[0] <= limit * blocks.totals[0])
    if resolution.bins:
        needed[:-1] |= np.diff(blocks.bin) != 0
    kept |= needed
    small, needed = _merged(blocks, kept, resolution), needed[kept]

    sizes = np.nan_to_num(blocks.sizes)
    negatives, positives = np.nan_to_num(small.weight * sizes / blocks.totals)
    budget = hidden_variance * np.nan_to_num(ON_AUC.of_blocks(blocks).variance()[0]) * sizes.prod() ** 2
    depth = PRECISION_DEPTH * (1000 * hidden_variance) ** 0.5 if "precisions" in resolution.sums else 1e300
    for halvings in range(5, 64):
        cuts = needed.copy()
        if kernels.join_blocks(positives, negatives, small.single, budget / 2**halvings, depth, cuts) <= budget:
            break
    return _merged(small, cuts, resolution)


def _merged(blocks: Blocks, cuts: np.ndarray, resolution: Resolution) -> Blocks:
    """The blocks of one group joined into runs, each of which ends where `cuts` is true."""
    lasts = np.flatnonzero(cuts)
    firsts = np.concatenate([[0], lasts[:-1] + 1])
    inside = blocks.above - blocks.above[:, firsts].repeat(lasts - firsts + 1, axis=1)
    weight, square, pairs = (
        np.add.reduceat(sums, firsts, axis=-1)
        for sums in (blocks.weight, blocks.square, blocks.pairs + blocks.weight * inside[::-1])
    )
    sums = {name: np.add.reduceat(blocks.sum_of(name), firsts) for name in resolution.sums}
    ends = blocks.group[lasts], blocks.key[lasts], blocks.single[lasts] & (firsts == lasts)
    fixed_bin = blocks.bin[lasts] if resolution.bins else None
    return Blocks(resolution, blocks.order, blocks.exponent, 1, *ends, weight, square, pairs, sums, fixed_bin)


def _thinned(blocks: Blocks, shares: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Those of the `allowed` cuts that are the first to pass one of these shares of a class."""
    places, cuts = np.flatnonzero(allowed), np.zeros(len(allowed), bool)
    for reached, total in zip(blocks.reached, blocks.totals, strict=True):
        cuts[places[reached[places].searchsorted(shares * total).clip(max=len(places) - 1)]] = True
    return cuts


def _candidates(blocks: Blocks, rule: Rule, allowed: np.ndarray) -> np.ndarray:
    """The cut-offs that a resample might choose: the best of each of some runs of the plausible ones."""
    near, chosen = np.flatnonzero(rule.plausible(blocks) & allowed), rule.choose(blocks).block.clip(0)
    if len(near) <= CANDIDATES:
        return np.append(near, chosen)
    counts = [count[near] for count in blocks.counts(rule)]
    flagged = counts[0] + counts[1]
    starts = np.unique(flagged.searchsorted(np.linspace(flagged[0], flagged[-1], CANDIDATES, endpoint=False)))
    best = np.empty(len(starts), np.int64)
    kernels.best_of_runs(rule.gain(*counts), counts[0], counts[1], np.append(starts, len(near)), best)
    return np.append(near[best], chosen)


def reweighted(blocks: Blocks, weight: np.ndarray) -> Blocks:
    """Coarsened blocks with other weights, given as (label, resample, block): one group for each resample."""
    (negatives, positives), resamples, flat = blocks.weight, weight.shape[1], weight.reshape(2, -1)
    shares = np.nan_to_num(blocks.pairs / (positives * negatives), nan=0.5, posinf=0.5)
    group, pairs = np.arange(resamples).repeat(len(positives)), shares[:, None] * (weight[0] * weight[1])
    key, single = np.tile(blocks.key, resamples), np.tile(blocks.single, resamples)
    drawn = Blocks(
        blocks.resolution,
        blocks.order,
        blocks.exponent,
        resamples,
        group,
        key,
        single,
        flat,
        flat,
        pairs.reshape(2, -1),
    )
    if blocks.resolution.bins:
        drawn.fixed_bin = np.tile(blocks.bin, resamples)
    if "scores" in blocks.sums:
        drawn.sums["scores"] = (blocks.sums["scores"] / (positives + negatives) * (weight[0] + weight[1])).ravel()
    if "precisions" in blocks.sums:
        # The positives' mean place in their block is held fixed, and the result scaled to the log's exact sum.
        among_positives = np.nan_to_num((positives + blocks.square[1] / positives) / (2 * positives))
        place = np.where(blocks.single, 1, [shares[1], among_positives])

        def precisions(above: np.ndarray, weight: np.ndarray) -> np.ndarray:
            fp, tp = above + place[:, None] * weight
            return weight[1] * tp / np.maximum(tp + fp, 1e-300)

        scale = np.nan_to_num(blocks.sums["precisions"] / precisions(blocks.above[:, None], blocks.weight[:, None]))
        drawn.sums["precisions"] = (scale * precisions(drawn.above.reshape(weight.shape), weight)).ravel()
    return drawn
