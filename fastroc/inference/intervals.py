"""Intervals in closed form, from a value and its variance."""

from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from fastroc.inference.variance import Influence
from fastroc.results import Differences, Estimates, Inferred

FEW_POSITIVES = 100  # below this, the variance of average precision is itself too uncertain
FEW_CLUSTERS = 30
NEGLIGIBLE = 1e-14  # a standard error this small, beside its value or 1, is rounding
NO_SPREAD = "no interval: the rows show no variation to take it from"

Method = Literal["wilson", "delta", "log", "delong", "logit", "percentile", "basic", "maximum"]
BOOTSTRAP_METHODS = ("percentile", "basic", "maximum")  # these have no closed form
Notes = str | np.ndarray  # one text for all groups, or an object array with one for each
Floats = np.ndarray | float


class Scale(NamedTuple):
    """What an interval must know of its metric."""

    method: Method | None
    bounds: tuple[float, float]
    undefined: str  # why the value can be


class Measure(NamedTuple):
    """A metric's value in each group, or in each group and class, and what its interval needs."""

    value: np.ndarray
    variance: np.ndarray | None = None
    influences: tuple[Influence, ...] = ()  # one, or one for each class
    sizes: tuple[np.ndarray, ...] = ()  # effective trials, or negatives and positives, for score-type bounds
    note: Notes = ""


class Confidence(NamedTuple):
    """The level, and each group's degrees of freedom (None for the normal distribution)."""

    level: float
    degrees: np.ndarray | None = None
    plain_auc: bool = False  # DeLong's interval on the AUC's own scale

    @property
    def unit(self) -> str:
        """What a method's name says of the unit."""
        return "" if self.degrees is None else ", by cluster"

    def critical_value(self, dimensions: int = 1) -> Floats:
        """How many standard errors an interval reaches, shaped for an array of so many axes with the groups first."""
        if self.degrees is None:
            return NormalDist().inv_cdf((1 + self.level) / 2)
        from scipy.special import stdtrit

        degrees, group = np.unique(self.degrees, return_inverse=True)
        critical = stdtrit(degrees, (1 + self.level) / 2)[group].reshape(self.degrees.shape)
        return critical.reshape(critical.shape + (1,) * (dimensions - critical.ndim))

    def p_value(self, z: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr, stdtr

        return 2 * (ndtr(-np.abs(z)) if self.degrees is None else stdtr(self.degrees, -np.abs(z)))


def texts(shape: tuple[int, ...], text: Notes = "") -> np.ndarray:
    """An object array of this text, or a copy of these texts."""
    out = np.empty(shape, object)
    out[...] = text
    return out


def add_note(notes: np.ndarray, where: np.ndarray | bool, text: Notes) -> None:
    """Append `text` to the notes that `where` picks."""
    if np.any(where):
        where = np.broadcast_to(where, notes.shape)
        added = text if isinstance(text, str) else text[where]
        before = notes[where]
        notes[where] = added
        if (earlier := before != "").any():
            notes[where] = np.where(earlier, before + "; " + added, notes[where])


def wilson(share: np.ndarray, trials: np.ndarray, critical: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval (1927)."""
    shrinkage = critical * critical / trials
    half = np.sqrt(shrinkage * (share * (1 - share) + shrinkage / 4))
    # Each end as the quotient of the two roots' product, which is exact at 0 and 1.
    return share * share / (share + shrinkage / 2 + half), 1 - (1 - share) ** 2 / (1 - share + shrinkage / 2 + half)


def newcombe_auc(auc: np.ndarray, negatives: np.ndarray, positives: np.ndarray, critical: Floats) -> list[np.ndarray]:
    """Newcombe's score interval for the AUC (2006, method 5): Wilson's, on trials that depend slightly on the end."""
    ends = [auc, auc]
    for _ in range(8):
        for side, end in enumerate(ends):
            shared = ((negatives + positives) / 2 - 1) * ((1 - end) / (2 - end) + end / (1 + end))
            ends[side] = wilson(auc, negatives * positives / (1 + shared), critical)[side]
    return ends


def newcombe_difference(shares: np.ndarray, trials: np.ndarray, critical: Floats) -> tuple[float, float]:
    """Newcombe's interval (1998, method 10) for the first of two independent proportions minus the second."""
    low, high = wilson(shares, trials, critical)
    down, up = np.hypot(shares[0] - low[0], high[1] - shares[1]), np.hypot(high[0] - shares[0], shares[1] - low[1])
    return shares[0] - shares[1] - down, shares[0] - shares[1] + up


def bare(scale: Scale, measure: Measure) -> Estimates:
    """The values without intervals, each undefined one with its reason."""
    value = measure.value
    note = texts(value.shape, measure.note)
    note[np.isnan(value)] = f"undefined: {scale.undefined}"
    low, high, se = np.full((3, *value.shape), np.nan)
    return Estimates(value, low, high, se, texts(value.shape), note)


def closed_form(scale: Scale, measure: Measure, confidence: Confidence) -> Estimates:
    """The metric's own large-sample or score interval."""
    result = bare(scale, measure)
    if measure.variance is None:
        return result
    value, critical, method = measure.value, confidence.critical_value(measure.value.ndim), result.method
    se = np.sqrt(measure.variance)
    flat = ~(se > NEGLIGIBLE * np.abs(value).clip(1)) & ~np.isnan(value)
    se = np.where(flat & ~np.isnan(se), 0, se)
    kind = scale.method if measure.sizes or scale.method != "wilson" else "delta"
    suffix = confidence.unit
    if kind == "wilson":
        flat |= (value == 0) | (value == 1)
        low, high = wilson(value, np.where(flat, measure.sizes[0], value * (1 - value) / measure.variance), critical)
        method[...] = "Wilson" + suffix
    elif kind == "logit" or (kind == "delong" and not confidence.plain_auc):
        odds = np.exp(critical * se / (value * (1 - value)))
        low, high = value / (value + (1 - value) * odds), value / (value + (1 - value) / odds)
        method[...] = ("DeLong, logit scale" if kind == "delong" else "influence, logit scale") + suffix
    elif kind == "log":
        low, high = value * np.exp(-critical * se / value), value * np.exp(critical * se / value)
        method[...] = "delta method, log scale" + suffix
    else:
        low, high = (
            np.maximum(value - critical * se, scale.bounds[0]),
            np.minimum(value + critical * se, scale.bounds[1]),
        )
        method[...] = ("DeLong" if kind == "delong" else "delta method") + suffix

    if kind == "delong" and measure.sizes:
        if flat.any():
            parts = (value, *measure.sizes, np.broadcast_to(critical, value.shape))
            low[flat], high[flat] = newcombe_auc(*(part[flat] for part in parts))
            method[flat] = "Newcombe's score interval" + suffix
    elif kind == "logit" and measure.sizes:
        if (few := flat | (measure.sizes[1] < FEW_POSITIVES)).any():
            least, most = wilson(value, measure.sizes[1], critical)
            low, high = np.where(few, np.fmin(low, least), low), np.where(few, np.fmax(high, most), high)
            method[few] = "influence, logit scale, widened to Wilson" + suffix
            method[flat] = "Wilson" + suffix
    elif kind != "wilson":
        low[flat] = high[flat] = np.nan
    return _finished(result._replace(low=low, high=high, se=np.where(np.isnan(value), np.nan, se)))


def _finished(result: Inferred) -> Inferred:
    """Where an end is missing, take away the other too, and say why."""
    missing = np.isnan(result.low) | np.isnan(result.high)
    if missing.any():
        result.low[missing] = result.high[missing] = np.nan
        result.method[missing] = ""
        add_note(result.note, missing & ~np.isnan(result.value), NO_SPREAD)
    return result


def withhold(result: Inferred, where: np.ndarray | bool, why: str) -> None:
    """Take away the intervals of these estimates or differences."""
    where = where & ~np.isnan(result.value)
    for column in result[1:-2]:
        column[where] = np.nan
    result.method[where], result.note[where] = "", why


def note_clusters(result: Inferred, clusters: np.ndarray, lone: np.ndarray | bool) -> None:
    """Say where the clusters are few, and take the interval away where `lone`: one of them holds a whole class."""
    clusters = clusters.reshape(-1, *[1] * (result.value.ndim - 1))
    withhold(result, lone | (clusters < 2), "no interval: one cluster holds all the rows of a class")
    few = (clusters < FEW_CLUSTERS) & ~np.isnan(result.low)
    add_note(result.note, few, f"fewer than {FEW_CLUSTERS} clusters, so the interval may be too narrow")


def difference(value: np.ndarray, variance: np.ndarray | None, confidence: Confidence, method: str) -> Differences:
    """A paired difference on the plain scale. Models that do not differ at all get [0, 0] and p = 1."""
    note = texts(value.shape)
    note[np.isnan(value)] = "undefined for one of the models"
    if variance is None:
        low, high, se, z, p_value = np.full((5, *value.shape), np.nan)
        return Differences(value, low, high, se, z, p_value, texts(value.shape), note)
    se = np.where(np.isnan(value), np.nan, np.sqrt(variance))
    same = (se <= NEGLIGIBLE) & (np.abs(value) <= NEGLIGIBLE)
    value, se = np.where(same, 0, value), np.where(same, 0, np.where(se > NEGLIGIBLE, se, np.nan))
    z, half = np.where(same, 0, value / se), confidence.critical_value() * se
    result = Differences(
        value, value - half, value + half, se, z, confidence.p_value(z), texts(value.shape, method), note
    )
    return _finished(result)
