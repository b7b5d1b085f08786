"""Which of many slices, folds or classes are shown: the largest and the worst. Tables and plots share the choice."""

from typing import NamedTuple

import numpy as np

from fastroc.estimators.catalog import lookup, split_average
from fastroc.report import sizes
from fastroc.results import Differences, Estimates, Results, Scope

ALL_GROUPS = 20  # up to this many groups are all shown
EXTREMES = 8  # past that, this many of the largest and of the worst
_BEST_AT_ONE = ("calibration_ratio", "oe_ratio", "calibration_slope")
_BEST_AT_ZERO = ("calibration_intercept",)
_PRIOR_ROWS = 4  # about 1.96 squared: the rows' worth of doubt that Wilson's 95% interval adds to a share of 0


class GroupSizes(NamedTuple):
    """For each group: its size, the rows that a metric mostly rests on, and whether it is small."""

    size: np.ndarray
    evidence: np.ndarray
    small: np.ndarray

    @staticmethod
    def of(results: Results, scope: Scope) -> "GroupSizes":
        small = sizes.is_small_for(results, scope, results.models)
        return GroupSizes(scope.rows, sizes.minority_rows(results, scope), small)


def largest(groups: GroupSizes) -> list[int]:
    """The largest groups. A few groups all count as largest, in their own order."""
    if len(groups.size) <= ALL_GROUPS:
        return list(range(len(groups.size)))
    return np.argsort(-groups.size.astype(np.float64), kind="stable")[:EXTREMES].tolist()


def ranked_by(name: str, held: Estimates, paired: Differences | None) -> Estimates | Differences:
    """What tells a model's worst groups: its difference from the baseline if that can be worse, or else `held`."""
    return paired if paired is not None and lookup(name).better else held


def worst(groups: GroupSizes, held: Estimates | Differences, name: str) -> list[int]:
    """The worst groups by a metric, where they are too many to be all shown."""
    return worst_first(groups, held, name, EXTREMES) if len(groups.size) > ALL_GROUPS else []


@np.errstate(all="ignore")
def worst_first(groups: GroupSizes, held: Estimates | Differences, name: str, count: int) -> list[int]:
    """The `count` worst groups by a metric, or none if no value of it is worse than another.

    Groups that are undefined though not small come first, in up to half of the places: they are broken. The others
    are ranked by their interval's better end, since by value, groups of two rows would always take the places.
    """
    if (merits := _merits(held, name)) is None:
        return []
    value, merit = merits
    if np.isfinite(merit).any():
        # A group without an interval, such as one whose F1 is 0, gets a better end from its number of rows.
        doubt = _PRIOR_ROWS / (groups.evidence + _PRIOR_ROWS)
        ceiling = _ceiling(held, name)
        if np.isinf(ceiling):
            ceiling = merit[np.isfinite(merit)].max()
        merit = np.where(np.isnan(merit), value + doubt * (ceiling - value), merit)
    else:
        merit = value
    by_size = np.argsort(-groups.size.astype(np.float64), kind="stable")
    broken = by_size[(np.isnan(held.value) & ~groups.small)[by_size]][: count // 2]
    ranked = by_size[~np.isnan(merit[by_size])]
    return [*broken.tolist(), *ranked[np.argsort(merit[ranked], kind="stable")[: count - len(broken)]].tolist()]


def _ceiling(held: Estimates | Differences, name: str) -> float:
    """The most that `_merits` can give."""
    least, most = lookup(name).bounds
    if isinstance(held, Differences):
        return most - least
    return -least if lookup(name).better == "lower" else most


def _merits(held: Estimates | Differences, name: str) -> tuple[np.ndarray, np.ndarray] | None:
    """The values and their intervals' better ends, on a scale where more is better."""
    plain = split_average(lookup(name))[0].name
    if plain in _BEST_AT_ONE:  # half is as far off as double, and a slope under 0 further than any
        value, low = np.maximum([held.value, held.low], 0)
        return np.minimum(held.value, 1 / np.abs(value)), np.minimum(held.high, 1 / np.abs(low))
    if plain in _BEST_AT_ZERO:
        return -np.abs(held.value), np.minimum(held.high, -held.low)
    if lookup(name).better == "higher":
        return held.value, held.high
    if lookup(name).better == "lower":
        return -held.value, -held.low
    return None
