"""Intervals and tests from a metric's values in resamples."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from fastroc.inference.intervals import NO_SPREAD, Scale, add_note, texts
from fastroc.results import Differences, Estimates, Inferred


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
    if np.isnan(value) or (np.isinf(value) and not np.isnan(estimates.low[at])):
        return
    normal, shares, name = NormalDist(), [(1 - level) / 2, (1 + level) / 2], "percentile"
    below = (np.sum(usable < value) + np.sum(usable <= value)) / (2 * len(usable))
    if acceleration is not None and np.isfinite(acceleration) and 0 < below < 1:
        bias, name = normal.inv_cdf(below), "BCa"  # Efron (1987)
        ends = [bias + normal.inv_cdf(share) for share in shares]
        shares = [normal.cdf(bias + end / max(1 - acceleration * end, 1e-9)) for end in ends]
    low, high = _quantiles(usable, shares) if len(usable) > 1 else (np.nan, np.nan)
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


def widen(result: Inferred, at: tuple[int, ...], closed: Inferred) -> None:
    """Widen one place of the bootstrap's results to hold the closed form's interval, and take the larger p-value."""
    if closed.low[at] < result.low[at] or closed.high[at] > result.high[at]:
        result.low[at], result.high[at] = min(result.low[at], closed.low[at]), max(result.high[at], closed.high[at])
        result.method[at] += ", widened to the closed form"
    if isinstance(result, Differences) and isinstance(closed, Differences):
        result.p_value[at] = np.fmax(result.p_value[at], closed.p_value[at])


def note_few_rows(estimates: Estimates, at: tuple[int, ...], fewest: int) -> None:
    """Warn of a bootstrap interval that rests on few rows, and that was not widened."""
    if estimates.method[at].startswith("bootstrap"):
        here = np.zeros(estimates.value.shape, bool)
        here[at] = True
        why = f'a class has under {fewest} rows, so resamples vary too little: ci="auto" gives an interval that holds'
        add_note(estimates.note, here, why)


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
