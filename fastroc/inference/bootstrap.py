"""Intervals and tests from a metric's values in resamples."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from fastroc.inference.intervals import NO_SPREAD, Confidence, Scale, add_note, newcombe_difference, texts
from fastroc.results import Differences, Estimates
from fastroc.stats.blocks import Blocks
from fastroc.stats.cutoffs import Rule


def _usable(values: np.ndarray) -> tuple[np.ndarray, str]:
    """The values that are defined, sorted, and a note on the others."""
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
    estimates: Estimates,
    at: tuple[int, ...],
    scale: Scale,
    values: np.ndarray,
    level: float,
    how: str,
    acceleration: float | None,
) -> None:
    """Put the bootstrap's interval into one place of `estimates`, unless the resamples do not vary."""
    value, (usable, lost) = estimates.value[at], _usable(values)
    if np.isnan(value):
        return
    normal, shares, name = NormalDist(), [(1 - level) / 2, (1 + level) / 2], "percentile"
    below = (np.sum(usable < value) + np.sum(usable <= value)) / (2 * len(usable))
    if acceleration is not None and np.isfinite(acceleration) and 0 < below < 1:
        bias, name = normal.inv_cdf(below), "BCa"  # Efron (1987)
        ends = [bias + normal.inv_cdf(share) for share in shares]
        shares = [normal.cdf(bias + end / max(1 - acceleration * end, 1e-9)) for end in ends]
    low, high = _quantiles(usable, shares) if len(usable) > 1 else (np.nan, np.nan)
    if scale.method == "basic" and len(usable) > 1:
        # A sum of absolute errors is biased upward, and more so in resamples: reflect them, but keep room above.
        least = value + normal.inv_cdf((1 + level) / 2) * usable.std(ddof=1)
        low, high, name = min(2 * value - high, value), max(2 * value - low, least), "basic"
    here = np.zeros(estimates.value.shape, bool)
    here[at] = True
    magnitude = abs(value) if scale.bounds[0] == -np.inf else max(abs(value), 1)  # a cut-off is on the scores' scale
    if high - low > 1e-13 * magnitude or high == np.inf > low:
        estimates.low[at], estimates.high[at] = max(low, scale.bounds[0]), min(high, scale.bounds[1])
        estimates.se[at], estimates.method[at] = usable.std(ddof=1), f"bootstrap, {name}{how}"
        estimates.note[at] = "; ".join(part for part in estimates.note[at].split("; ") if part != NO_SPREAD)
    elif np.isnan(estimates.low[at]) and NO_SPREAD not in estimates.note[at]:
        add_note(estimates.note, here, NO_SPREAD)
    add_note(estimates.note, here & bool(lost), lost)


def newcombe_at_best(blocks: Blocks, rule: Rule, spread: np.ndarray | None, confidence: Confidence) -> list[float]:
    """The interval of the largest difference of the two rates, as if its cut-off had been given.

    `spread` is the difference at that cut-off in resamples, if the rows are not independent.
    """
    rates, trials = rule.choose(blocks).counts[:2, 0] / blocks.totals[::-1, 0], blocks.sizes[::-1, 0]
    usable, independent = _usable(np.empty(0) if spread is None else spread)[0], np.sum(rates * (1 - rates) / trials)
    if len(usable) > 1 and usable.var() > 0 and independent > 0:
        trials = trials * independent / usable.var()
    critical = np.ravel(confidence.critical_value())[0]
    return sorted(rule.sign * end for end in newcombe_difference(rates, trials, critical))


def remove_bias(estimates: Estimates, at: tuple[int, ...], scale: Scale, values: np.ndarray, how: str) -> None:
    """Shift the interval of an optimised value, in one place of `estimates`, by how much its resamples flatter it."""
    value, (usable, _) = estimates.value[at], _usable(values)
    if len(usable) > 1 and not np.isnan(estimates.low[at] + value):
        low, high = np.clip([estimates.low[at], estimates.high[at]] - (usable.mean() - value), *scale.bounds)
        estimates.low[at], estimates.high[at], estimates.se[at] = min(low, value), max(high, value), usable.std(ddof=1)
        estimates.method[at] = f"{estimates.method[at].removesuffix(', by cluster')}, less the bootstrap's bias{how}"
    else:
        estimates.method[at] = ""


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
    return Differences._make([value, *numbers, texts((1,), f"paired bootstrap, percentile{how}"), texts((1,), lost)])
