"""The block bootstrap, and intervals from any metric's resampled values.

A resample changes how often each row counts, never their order. So a ranking is cut into a few blocks, a resample
draws each block's positives and negatives, and what happens inside a block is held fixed.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from fastroc.kernels import cuts as kernels
from fastroc.kernels.resample import draw_rows
from fastroc.stats import blocks as ranked
from fastroc.stats.blocks import Blocks
from fastroc.stats.catalog import Metric
from fastroc.stats.cutoffs import Rule
from fastroc.stats.intervals import NO_SPREAD, Confidence, add_note, newcombe_difference, texts
from fastroc.stats.results import Differences, Estimates
from fastroc.stats.sweeps import NO_MARKS, run_shares, tail_shares

HIDDEN_VARIANCE = 1e-3  # the share of the AUC's variance that may lie inside the blocks, unseen by resamples
PRECISION_DEPTH = 0.1  # for average precision, a block holds at most this share of the rows above it
PARTIAL_FINE = 12  # as `sweeps.FINE`, for the partial AUC
CANDIDATES = 256  # cut-offs that a rule may choose from in a resample
ROWS_PER_BINOMIAL = 30  # one binomial draw costs as much as drawing this many rows one by one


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


def skeleton(blocks: Blocks, shares: np.ndarray, runs: np.ndarray = NO_MARKS) -> np.ndarray:
    """Whether to cut after each block of one group, for blocks that do not depend on how the sweep was shared out."""
    cuts, (fp, tp) = np.zeros(len(blocks.group) + 1, bool), np.hstack([np.zeros((2, 1)), blocks.reached])
    marks = kernels.Marks(shares, NO_MARKS, NO_MARKS, runs)
    kernels.cut_at_marks(tp, fp, np.array([0, len(tp)]), np.ascontiguousarray(blocks.totals.T), marks, cuts)
    return cuts[1:]


def merged(blocks: Blocks, cuts: np.ndarray) -> Blocks:
    """The blocks of one group joined into runs, each of which ends where `cuts` is true."""
    lasts = np.flatnonzero(cuts)
    firsts = np.concatenate([[0], lasts[:-1] + 1])
    inside = blocks.above - blocks.above[:, firsts].repeat(lasts - firsts + 1, axis=1)

    def added(sums: np.ndarray | None) -> Any:
        return None if sums is None else np.add.reduceat(sums, firsts, axis=-1)

    mass, square, pairs = map(added, (blocks.mass, blocks.square, blocks.pairs + blocks.mass * inside[::-1]))
    precision, score = added(blocks.precision), added(blocks.score)
    single = blocks.single[lasts] & (firsts == lasts)
    group, key = blocks.group[lasts], blocks.key[lasts]
    return Blocks(
        1, group, key, single, mass, square, pairs, precision=precision, score=score, held_bin=blocks.bin[lasts]
    )


def coarsened(blocks: Blocks, rows: int, fine: int, metrics: Sequence[Metric], rules: Sequence[Rule]) -> Blocks:
    """As few blocks as will do for resampling these metrics and rules: many where they are sensitive."""
    needed, kept = np.zeros(len(blocks.group), bool), skeleton(blocks, tail_shares(rows, fine))
    for rule in rules:
        needed[_candidates(blocks, rule, skeleton(blocks, tail_shares(rows, fine), run_shares(rows)))] = True
    if limit := max((metric.limit or 0 for metric in metrics), default=0):
        near = blocks.above[0] / blocks.totals[0] <= limit + 6 * np.sqrt(limit / blocks.sizes[0])
        needed |= _thinned(blocks, tail_shares(rows, PARTIAL_FINE), kept) & near
        needed[:-1] |= np.diff(blocks.reached[0] <= limit * blocks.totals[0])
    if any(metric.formula is ranked.ece for metric in metrics):
        needed[:-1] |= np.diff(blocks.bin) != 0
    kept |= needed
    small, needed = merged(blocks, kept), needed[kept]

    sizes = np.nan_to_num(blocks.sizes)
    q, p = np.nan_to_num(small.mass * sizes / blocks.totals)
    variance = np.nan_to_num(ranked.auc_influence(blocks, independent=False).variance(blocks)[0])
    budget = HIDDEN_VARIANCE * variance * sizes.prod() ** 2
    depth = PRECISION_DEPTH if any(metric.formula is ranked.average_precision for metric in metrics) else 1e300
    for halvings in range(5, 64):
        cuts = needed.copy()
        if kernels.join_blocks(p, q, small.single, budget / 2**halvings, depth, cuts) <= budget:
            break
    return merged(small, cuts)


def _thinned(blocks: Blocks, shares: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Those of the `allowed` cuts that are the first to pass one of these shares of a class."""
    places, cuts = np.flatnonzero(allowed), np.zeros(len(allowed), bool)
    for reached, total in zip(blocks.reached, blocks.totals, strict=True):
        cuts[places[reached[places].searchsorted(shares * total).clip(max=len(places) - 1)]] = True
    return cuts


def _candidates(blocks: Blocks, rule: Rule, allowed: np.ndarray) -> np.ndarray:
    """The cut-offs that a resample might choose: the best of each of some runs of the plausible ones."""
    near, chosen = np.flatnonzero(rule.plausible(blocks) & allowed), rule.choose(blocks)[0].clip(0)
    if len(near) <= CANDIDATES:
        return np.append(near, chosen)
    counts = [count[near] for count in blocks.counts()]
    flagged = counts[0] + counts[1]
    starts = np.unique(flagged.searchsorted(np.linspace(flagged[0], flagged[-1], CANDIDATES, endpoint=False)))
    best = np.empty(len(starts), np.int64)
    kernels.best_of_runs(rule.gain(*counts), counts[0], counts[1], np.append(starts, len(near)), best)
    return np.append(near[best], chosen)


def resampled(blocks: Blocks, mass: np.ndarray) -> Blocks:
    """One group for each resample, from the masses that it drew: (label, resample, block)."""
    (q, p), resamples = blocks.mass, mass.shape[1]
    shares = np.nan_to_num(blocks.pairs / (p * q), nan=0.5, posinf=0.5)
    group, pairs = np.arange(resamples).repeat(len(p)), shares[:, None] * (mass[0] * mass[1])
    key, single, held_bin = (np.tile(column, resamples) for column in (blocks.key, blocks.single, blocks.bin))
    found = Blocks(resamples, group, key, single, mass.reshape(2, -1), mass.reshape(2, -1), pairs.reshape(2, -1))
    found.held_bin = held_bin
    if blocks.score is not None:
        found.score = (blocks.score / (p + q) * (mass[0] + mass[1])).ravel()
    if blocks.precision is not None:
        # The positives' mean place in their block is held fixed, and the result scaled to the log's exact sum.
        place = np.where(blocks.single, 1, [shares[1], np.nan_to_num((p + blocks.square[1] / p) / (2 * p))])

        def precision(above: np.ndarray, mass: np.ndarray) -> np.ndarray:
            fp, tp = above + place[:, None] * mass
            return mass[1] * tp / np.maximum(tp + fp, 1e-300)

        scale = np.nan_to_num(blocks.precision / precision(blocks.above[:, None], blocks.mass[:, None]))
        found.precision = (scale * precision(found.above.reshape(mass.shape), mass)).ravel()
    return found


def _usable(values: np.ndarray) -> tuple[np.ndarray, str]:
    usable = np.sort(values[~np.isnan(values)])
    lost = len(values) - len(usable)
    return usable, f"undefined in {lost:,} of {len(values):,} resamples, which are left out" if lost else ""


def _quantiles(ordered: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """The (R + 1) * share-th of R sorted values (Davison and Hinkley, 1997), without leaving the infinite ones."""
    place = (np.array(shares) * (len(ordered) + 1) - 1).clip(0, len(ordered) - 1)
    below, above = ordered[np.floor(place).astype(int)], ordered[np.ceil(place).astype(int)]
    return np.where(
        np.isfinite(below + above), below + place % 1 * (above - below), np.where(place % 1 < 0.5, below, above)
    )


def replace_interval(
    found: Estimates,
    at: tuple[int, ...],
    metric: Metric,
    values: np.ndarray,
    level: float,
    how: str,
    acceleration: float | None,
) -> None:
    """Put the bootstrap's interval into one place of `found`. Where the resamples do not vary, what is there stays."""
    value, (usable, lost) = found.value[at], _usable(values)
    if np.isnan(value):
        return
    normal, shares, name = NormalDist(), [(1 - level) / 2, (1 + level) / 2], "percentile"
    below = (np.sum(usable < value) + np.sum(usable <= value)) / (2 * len(usable))
    if acceleration is not None and np.isfinite(acceleration) and 0 < below < 1:
        bias, name = normal.inv_cdf(below), "BCa"  # Efron (1987)
        reaches = [bias + normal.inv_cdf(share) for share in shares]
        shares = [normal.cdf(bias + reach / max(1 - acceleration * reach, 1e-9)) for reach in reaches]
    low, high = _quantiles(usable, shares) if len(usable) > 1 else (np.nan, np.nan)
    if metric.interval == "basic" and len(usable) > 1:
        # A sum of absolute errors is biased upward, and more so in resamples: reflect them, but keep room above.
        least = value + normal.inv_cdf((1 + level) / 2) * usable.std(ddof=1)
        low, high, name = min(2 * value - high, value), max(2 * value - low, least), "basic"
    here = np.zeros(found.value.shape, bool)
    here[at] = True
    if high - low > 1e-13 * (abs(value) if metric.family == "cutoff" else max(abs(value), 1)) or high == np.inf > low:
        found.low[at], found.high[at] = max(low, metric.bounds[0]), min(high, metric.bounds[1])
        found.se[at], found.method[at] = usable.std(ddof=1), f"bootstrap, {name}{how}"
        found.note[at] = "; ".join(part for part in found.note[at].split("; ") if part != NO_SPREAD)
    elif np.isnan(found.low[at]) and NO_SPREAD not in found.note[at]:
        add_note(found.note, here, NO_SPREAD)
    add_note(found.note, here & bool(lost), lost)


def newcombe_at_best(blocks: Blocks, rule: Rule, spread: np.ndarray | None, confidence: Confidence) -> list[float]:
    """The interval of the largest difference of the two rates, as if its cut-off had been given.

    `spread` is the difference at that cut-off in resamples, if the rows are not independent.
    """
    rates, trials = rule.choose(blocks)[1][:2, 0] / blocks.totals[::-1, 0], blocks.sizes[::-1, 0]
    usable, independent = _usable(np.empty(0) if spread is None else spread)[0], np.sum(rates * (1 - rates) / trials)
    if len(usable) > 1 and usable.var() > 0 and independent > 0:
        trials = trials * independent / usable.var()
    reach = np.ravel(confidence.reach(rates[:1]))[0]
    return sorted(rule.sign * end for end in newcombe_difference(rates, trials, reach))


def remove_bias(found: Estimates, at: tuple[int, ...], metric: Metric, values: np.ndarray, how: str) -> None:
    """Shift the interval of an optimised value, in one place of `found`, by how much its resamples flatter it."""
    value, (usable, _) = found.value[at], _usable(values)
    if len(usable) > 1 and not np.isnan(found.low[at] + value):
        low, high = np.clip([found.low[at], found.high[at]] - (usable.mean() - value), *metric.bounds)
        found.low[at], found.high[at], found.se[at] = min(low, value), max(high, value), usable.std(ddof=1)
        found.method[at] = f"{found.method[at].removesuffix(', by cluster')}, less the bootstrap's bias{how}"
    else:
        found.method[at] = ""


def difference(value: np.ndarray, gaps: np.ndarray, level: float, how: str) -> Differences | None:
    """A difference from shared resamples, with the p-value that inverts its interval. None if they cannot tell."""
    usable, lost = _usable(np.where(np.abs(gaps) < 1e-14, 0, gaps))
    if len(usable) < 2 or np.isnan(value[0]):
        return None
    (low, high), se = _quantiles(usable, [(1 - level) / 2, (1 + level) / 2]), usable.std(ddof=1)
    if low == high != 0:
        return None
    p_value = min(1, 2 * (1 + min(np.sum(usable <= 0), np.sum(usable >= 0))) / (len(usable) + 1))
    numbers = np.array([[low], [high], [se], [value[0] / se if se else 0], [p_value]])
    return Differences(value, *numbers, texts((1,), f"paired bootstrap, percentile{how}"), texts((1,), lost))  # type: ignore[call-arg]
