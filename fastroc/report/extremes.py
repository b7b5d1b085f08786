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
_PRIOR_ROWS = 4  # about 1.96 squared. Wilson's 95% interval for 0 of n rows reaches up to 4 / (n + 4)


class GroupSizes(NamedTuple):
    """How much each group has to go on."""

    size: np.ndarray  # its rows, or for a class its share of the weight
    minority_rows: np.ndarray  # the rows of its rarer side, which mostly decide how precise a metric is
    small: np.ndarray  # whether it may well lack a class by chance

    @staticmethod
    def of(results: Results, scope: Scope) -> "GroupSizes":
        small = sizes.is_small_for(results, scope, results.models)
        return GroupSizes(scope.rows, sizes.minority_rows(results, scope), small)


def largest(groups: GroupSizes) -> list[int]:
    """The largest groups. A few groups all count as largest, in their own order."""
    if len(groups.size) <= ALL_GROUPS:
        return list(range(len(groups.size)))
    return np.argsort(-groups.size.astype(np.float64), kind="stable")[:EXTREMES].tolist()


def ranked_by(name: str, estimates: Estimates, paired: Differences | None) -> Estimates | Differences:
    """What ranks a model's groups: its difference from the baseline if that can be worse, or else its values."""
    return paired if paired is not None and lookup(name).better else estimates


def worst(groups: GroupSizes, result: Estimates | Differences, name: str) -> list[int]:
    """The worst groups by a metric, where they are too many to be all shown."""
    return worst_first(groups, result, name, EXTREMES) if len(groups.size) > ALL_GROUPS else []


@np.errstate(all="ignore")
def worst_first(groups: GroupSizes, result: Estimates | Differences, name: str, count: int) -> list[int]:
    """The `count` worst groups by a metric, or none if no value of it is worse than another.

    Groups that are undefined though not small come first, in up to half of the places: they are broken. The others
    are ranked by their interval's better end, since by value, groups of two rows would always take the places.
    """
    if (merits := _merits(result, name)) is None:
        return []
    value, better_end = merits
    if np.isfinite(better_end).any():
        # A group without an interval, such as one whose F1 is 0, gets a better end from its number of rows.
        doubt = _PRIOR_ROWS / (groups.minority_rows + _PRIOR_ROWS)
        ceiling = _ceiling(result, name)
        if np.isinf(ceiling):
            ceiling = better_end[np.isfinite(better_end)].max()
        better_end = np.where(np.isnan(better_end), value + doubt * (ceiling - value), better_end)
    else:
        better_end = value
    by_size = np.argsort(-groups.size.astype(np.float64), kind="stable")
    broken = by_size[(np.isnan(result.value) & ~groups.small)[by_size]][: count // 2]
    ranked = by_size[~np.isnan(better_end[by_size])]
    return [*broken.tolist(), *ranked[np.argsort(better_end[ranked], kind="stable")[: count - len(broken)]].tolist()]


def _ceiling(result: Estimates | Differences, name: str) -> float:
    """The best possible value, on the scale of `_merits`."""
    least, most = lookup(name).bounds
    if isinstance(result, Differences):
        return most - least
    return -least if lookup(name).better == "lower" else most


def _merits(result: Estimates | Differences, name: str) -> tuple[np.ndarray, np.ndarray] | None:
    """The values and their intervals' better ends, on a scale where more is better."""
    plain = split_average(lookup(name))[0].name
    if plain in _BEST_AT_ONE:  # half is as far off as double, and a slope under 0 further than any
        value, low = np.maximum([result.value, result.low], 0)
        return np.minimum(result.value, 1 / np.abs(value)), np.minimum(result.high, 1 / np.abs(low))
    if plain in _BEST_AT_ZERO:
        return -np.abs(result.value), np.minimum(result.high, -result.low)
    if lookup(name).better == "higher":
        return result.value, result.high
    if lookup(name).better == "lower":
        return -result.value, -result.low
    return None
