"""Intervals in closed form, from a value and its variance."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from fastroc.stats.catalog import Metric
from fastroc.stats.results import Differences, Estimates

FEW_POSITIVES = 100  # below this, the variance of average precision is itself too uncertain
FEW_CLUSTERS = 30
NEGLIGIBLE = 1e-14  # a standard error this small, beside its value or 1, is rounding
NO_SPREAD = "no interval: the rows show no variation to take it from"


class Measure(NamedTuple):
    """A metric's value in each group, and what its interval needs."""

    value: np.ndarray
    variance: np.ndarray | None = None
    influence: Any = None  # for paired differences
    sizes: tuple[np.ndarray, ...] = ()  # effective trials, or negatives and positives, for score-type bounds
    note: Any = ""  # text, or an array of it
    skew: float | None = None  # the sum of the cubed influences, for BCa


class Confidence(NamedTuple):
    """The level, and each group's degrees of freedom (None for the normal distribution)."""

    level: float
    degrees: np.ndarray | None = None
    plain_auc: bool = False  # DeLong's interval on the AUC's own scale

    @property
    def unit(self) -> str:
        """What a method's name says of the unit."""
        return "" if self.degrees is None else ", by cluster"

    def reach(self, like: np.ndarray) -> Any:
        """How many standard errors an interval reaches, shaped to go with an array that has groups first."""
        if self.degrees is None:
            return NormalDist().inv_cdf((1 + self.level) / 2)
        from scipy.special import stdtrit

        degrees, group = np.unique(self.degrees, return_inverse=True)
        reach = stdtrit(degrees, (1 + self.level) / 2)[group].reshape(self.degrees.shape)
        return reach.reshape(reach.shape + (1,) * (like.ndim - reach.ndim))

    def p_value(self, z: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr, stdtr

        return 2 * (ndtr(-np.abs(z)) if self.degrees is None else stdtr(self.degrees, -np.abs(z)))


def texts(shape: tuple[int, ...], text: Any = "") -> np.ndarray:
    """An object array of this text, or a copy of these texts."""
    out = np.empty(shape, object)
    out[...] = text
    return out


def add_note(notes: np.ndarray, where: Any, text: Any) -> None:
    """Append `text` to the notes that `where` picks."""
    if np.any(where):
        where = np.broadcast_to(where, notes.shape)
        added = text if isinstance(text, str) else text[where]
        before = notes[where]
        notes[where] = added
        if (earlier := before != "").any():
            notes[where] = np.where(earlier, before + "; " + added, notes[where])


def wilson(share: np.ndarray, trials: np.ndarray, reach: Any) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval (1927)."""
    pull = reach * reach / trials
    half = np.sqrt(pull * (share * (1 - share) + pull / 4))
    # Each end as the quotient of the two roots' product, which is exact at 0 and 1.
    return share * share / (share + pull / 2 + half), 1 - (1 - share) ** 2 / (1 - share + pull / 2 + half)


def newcombe_auc(auc: np.ndarray, negatives: np.ndarray, positives: np.ndarray, reach: Any) -> list[np.ndarray]:
    """Newcombe's score interval for the AUC (2006, method 5): Wilson's, on trials that depend slightly on the end."""
    ends = [auc, auc]
    for _ in range(8):
        for side, end in enumerate(ends):
            shared = ((negatives + positives) / 2 - 1) * ((1 - end) / (2 - end) + end / (1 + end))
            ends[side] = wilson(auc, negatives * positives / (1 + shared), reach)[side]
    return ends


def newcombe_difference(shares: np.ndarray, trials: np.ndarray, reach: Any) -> tuple[float, float]:
    """Newcombe's interval (1998, method 10) for the first of two independent proportions minus the second."""
    low, high = wilson(shares, trials, reach)
    down, up = np.hypot(shares[0] - low[0], high[1] - shares[1]), np.hypot(high[0] - shares[0], shares[1] - low[1])
    return shares[0] - shares[1] - down, shares[0] - shares[1] + up


def bare(metric: Metric, measure: Measure) -> Estimates:
    """The values without intervals, each undefined one with its reason."""
    value = measure.value
    note = texts(value.shape, measure.note)
    note[np.isnan(value)] = f"undefined: {metric.undefined}"
    return Estimates(value, *np.full((3, *value.shape), np.nan), texts(value.shape), note)  # type: ignore[call-arg]


def closed_form(metric: Metric, measure: Measure, confidence: Confidence) -> Estimates:
    """The metric's own large-sample or score interval."""
    found = bare(metric, measure)
    if measure.variance is None:
        return found
    value, reach, method = measure.value, confidence.reach(measure.value), found.method
    se = np.sqrt(measure.variance)
    flat = ~(se > NEGLIGIBLE * np.abs(value).clip(1)) & ~np.isnan(value)
    se = np.where(flat & ~np.isnan(se), 0, se)
    kind = metric.interval if measure.sizes or metric.interval != "wilson" else "delta"
    suffix = confidence.unit
    if kind == "wilson":
        flat |= (value == 0) | (value == 1)
        low, high = wilson(value, np.where(flat, measure.sizes[0], value * (1 - value) / measure.variance), reach)
        method[...] = "Wilson" + suffix
    elif kind == "logit" or (kind == "delong" and not confidence.plain_auc):
        odds = np.exp(reach * se / (value * (1 - value)))
        low, high = value / (value + (1 - value) * odds), value / (value + (1 - value) / odds)
        method[...] = ("DeLong, logit scale" if kind == "delong" else "influence, logit scale") + suffix
    elif kind == "log":
        low, high = value * np.exp(-reach * se / value), value * np.exp(reach * se / value)
        method[...] = "delta method, log scale" + suffix
    else:
        low, high = np.maximum(value - reach * se, metric.bounds[0]), np.minimum(value + reach * se, metric.bounds[1])
        method[...] = ("DeLong" if kind == "delong" else "delta method") + suffix

    if kind == "delong" and measure.sizes:
        if flat.any():
            parts = (value, *measure.sizes, np.broadcast_to(reach, value.shape))
            low[flat], high[flat] = newcombe_auc(*(part[flat] for part in parts))
            method[flat] = "Newcombe's score interval" + suffix
    elif kind == "logit" and measure.sizes:
        if (few := flat | (measure.sizes[1] < FEW_POSITIVES)).any():
            least, most = wilson(value, measure.sizes[1], reach)
            low, high = np.where(few, np.fmin(low, least), low), np.where(few, np.fmax(high, most), high)
            method[few] = "influence, logit scale, widened to Wilson" + suffix
            method[flat] = "Wilson" + suffix
    elif kind != "wilson":
        low[flat] = high[flat] = np.nan
    return _finished(found._replace(low=low, high=high, se=np.where(np.isnan(value), np.nan, se)))


def _finished(found: Any) -> Any:
    missing = np.isnan(found.low) | np.isnan(found.high)
    if missing.any():
        found.low[missing] = found.high[missing] = np.nan
        found.method[missing] = ""
        add_note(found.note, missing & ~np.isnan(found.value), NO_SPREAD)
    return found


def withhold(found: Any, where: Any, why: str) -> None:
    """Take away the intervals of these estimates or differences."""
    where = where & ~np.isnan(found.value)
    for column in found[1:-2]:
        column[where] = np.nan
    found.method[where], found.note[where] = "", why


def note_clusters(found: Any, clusters: np.ndarray, lone: Any) -> None:
    """Say where the clusters are few, and take the interval away where `lone`: one of them holds a whole class."""
    clusters = clusters.reshape(-1, *[1] * (found.value.ndim - 1))
    withhold(found, lone | (clusters < 2), "no interval: one cluster holds all the rows of a class")
    few = (clusters < FEW_CLUSTERS) & ~np.isnan(found.low)
    add_note(found.note, few, f"fewer than {FEW_CLUSTERS} clusters, so the interval may be too narrow")


def difference(value: np.ndarray, variance: np.ndarray | None, confidence: Confidence, method: str) -> Differences:
    """A paired difference on the plain scale. Models that do not differ at all get [0, 0] and p = 1."""
    note = texts(value.shape)
    note[np.isnan(value)] = "undefined for one of the models"
    if variance is None:
        return Differences(value, *np.full((5, *value.shape), np.nan), texts(value.shape), note)  # type: ignore[call-arg]
    se = np.where(np.isnan(value), np.nan, np.sqrt(variance))
    same = (se <= NEGLIGIBLE) & (np.abs(value) <= NEGLIGIBLE)
    value, se = np.where(same, 0, value), np.where(same, 0, np.where(se > NEGLIGIBLE, se, np.nan))
    z, half = np.where(same, 0, value / se), confidence.reach(value) * se
    found = Differences(
        value, value - half, value + half, se, z, confidence.p_value(z), texts(value.shape, method), note
    )
    return _finished(found)
