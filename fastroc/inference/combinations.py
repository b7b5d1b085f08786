"""Intervals for differences between samples and for averages over labels, from the intervals of their parts.

Each part's distance to the end of its own interval is added in squares (Zou and Donner, 2008), so whatever keeps those
intervals honest in small samples carries over. Parts that share units are not independent: `dependence` is then the
variance of the result over what it would be if they were.
"""

from typing import NamedTuple

import numpy as np

from fastroc.inference import intervals
from fastroc.inference.confidence import Degrees, Floats, critical_value, p_value
from fastroc.inference.intervals import add_note, texts
from fastroc.inference.shapes import NEGLIGIBLE
from fastroc.results import Differences, Estimates

_PART_LACKS_ONE = "no interval: one of its parts has none"


class Sample(NamedTuple):
    """One sample's estimates of a metric, in each group."""

    estimates: Estimates
    degrees: np.ndarray  # of freedom, of their variance
    step: Floats = 0.0  # see `Shape.step`


def welch_degrees(left: Sample, right: Sample) -> np.ndarray:
    """Welch and Satterthwaite's degrees of freedom for the sum of two samples' variances."""
    ours, theirs = left.estimates.se**2, right.estimates.se**2
    degrees = (ours + theirs) ** 2 / (ours * ours / left.degrees + theirs * theirs / right.degrees)
    return np.where(degrees > 0, degrees, np.minimum(left.degrees, right.degrees))


def difference(
    left: Sample, right: Sample, dependence: Floats, level: float, method: str
) -> tuple[Differences, np.ndarray]:
    """One sample's metric minus another's, and the degrees of freedom of its test."""
    ours, theirs, degrees = left.estimates, right.estimates, welch_degrees(left, right)
    value = ours.value - theirs.value
    # As far as shared units pair the samples, few of them may tell the two apart: see `intervals.difference`.
    unseen = 2 * np.clip(1 - dependence, 0, 1) * (critical_value(level) * np.fmax(left.step, right.step)) ** 2
    down = np.sqrt(dependence * ((ours.value - ours.low) ** 2 + (theirs.high - theirs.value) ** 2) + unseen)
    up = np.sqrt(dependence * ((ours.high - ours.value) ** 2 + (theirs.value - theirs.low) ** 2) + unseen)
    se = np.sqrt(dependence * (ours.se**2 + theirs.se**2))
    return _tested(value, down, up, se, level, degrees, method), degrees


def _tested(
    value: np.ndarray, down: np.ndarray, up: np.ndarray, se: np.ndarray, level: float, degrees: Degrees, method: str
) -> Differences:
    """A difference whose interval reaches so far `down` and `up`, with the test that agrees with that interval."""
    value, _, _, _, _, _, _, note = intervals.difference(value)
    statistic = np.where(value == 0, 0, critical_value(level, degrees) * value / np.where(value > 0, down, up))
    z, missing = np.where(value == 0, 0, value / np.where(se > 0, se, np.nan)), np.isnan(value + down + up)
    numbers = np.where(missing, np.nan, [value - down, value + up, se, z, p_value(statistic, degrees)])
    methods = texts(value.shape, method)
    methods[missing] = ""
    add_note(note, missing & ~np.isnan(value), _PART_LACKS_ONE)
    return Differences._make([value, *numbers, methods, note])


def _root_sum(shares: np.ndarray, distances: np.ndarray, dependence: Floats) -> np.ndarray:
    return np.sqrt(dependence * np.where(shares > 0, (shares * distances) ** 2, 0).sum(axis=1))


def average(
    value: np.ndarray,
    parts: Estimates,
    shares: np.ndarray,
    dependence: Floats,
    level: float,
    bounds: tuple[float, float],
) -> Estimates:
    """The estimates of the average `value` of parts by (group, part), which have these shares in it.

    The lopsidedness of many parts cancels out, so neither side is narrower than the standard error makes it.
    """
    se = _root_sum(shares, np.where(np.isnan(parts.low), np.nan, np.nan_to_num(parts.se)), dependence)
    least = critical_value(level) * se
    down, up = (np.maximum(_root_sum(shares, end - parts.value, dependence), least) for end in (parts.low, parts.high))
    missing = np.isnan(value) | ~(down + up > NEGLIGIBLE)
    low, high = np.where(missing, np.nan, [np.maximum(value - down, bounds[0]), np.minimum(value + up, bounds[1])])
    method, note = texts(value.shape, "the labels' intervals combined"), texts(value.shape)
    method[missing] = ""
    add_note(note, missing & ~np.isnan(value), _PART_LACKS_ONE)
    return Estimates(value, low, high, np.where(missing, np.nan, se), method, note)


def average_difference(
    value: np.ndarray, parts: Differences, shares: np.ndarray, dependence: Floats, level: float
) -> Differences:
    """As `average`, for the difference between two models' averages."""
    down, up = (_root_sum(shares, end - parts.value, dependence) for end in (parts.low, parts.high))
    se = _root_sum(shares, np.nan_to_num(parts.se), dependence)
    return _tested(value, down, up, se, level, None, "the labels' paired tests combined")
