"""Which metrics and groups deserve the room, and how one figure reads in a table."""

from collections.abc import Iterable

import numpy as np

from fastroc.report import wording
from fastroc.report.layout import Cell
from fastroc.report.selection import is_macro
from fastroc.stats.catalog import lookup
from fastroc.stats.results import Differences, Estimates, Results

ALL_GROUPS = 20  # up to this many slices, folds or classes are all shown
EXTREMES = 8  # past that, this many of the largest and of the worst
EXACT_LENGTH = 9  # characters of a cut-off that fit among the other metrics

# What people look at first, of a whole model and of one class.
LEADING = ("auc", "average_precision", "accuracy", "kappa", "f1", "log_loss", "sensitivity", "specificity")
LEADING_PER_CLASS = ("auc", "sensitivity", "precision", "f1", "specificity")


def leading(names: Iterable[str], preferred: tuple[str, ...] = LEADING) -> list[str]:
    """The metrics, those that say most about a model first."""

    def rank(name: str) -> tuple[bool, bool, int]:
        metric = lookup(name)
        return metric.better is None, metric.is_count, preferred.index(name) if name in preferred else len(preferred)

    return sorted(names, key=rank)


def title(results: Results, name: str) -> str:
    """A metric's name for people, which says so if it is a mean over the classes."""
    return lookup(name).title + (", macro" if is_macro(results, name) else "")


def extremes(sizes: np.ndarray, held: Estimates | Differences, name: str) -> tuple[list[int], list[int]]:
    """The largest groups, and the worst by a metric. A few groups all count as largest, in their own order.

    The worst are those whose interval's better end is worst. By value, groups of two rows would always take the places.
    """
    if len(sizes) <= ALL_GROUPS:
        return list(range(len(sizes))), []
    by_size = np.argsort(-sizes.astype(np.float64), kind="stable")
    value, bound = (-held.value, -held.low) if lookup(name).better == "lower" else (held.value, held.high)
    merit = value if np.isnan(bound).all() else bound
    ranked = by_size[~np.isnan(merit[by_size])]
    return by_size[:EXTREMES].tolist(), ranked[np.argsort(merit[ranked], kind="stable")[:EXTREMES]].tolist()


def estimate_cell(name: str, held: Estimates | None, at: int | tuple[int, int] = 0, least: int = 4) -> Cell:
    """A value with its interval; blank for a model that lacks the metric."""
    if held is None:
        return Cell("")
    value, metric = held.value.item(at), lookup(name)
    if metric.is_count:
        return Cell(wording.count(value))
    text, interval = wording.with_interval(value, held.low.item(at), held.high.item(at), least=least)
    if metric.family == "cutoff" and len(wording.exact(value)) <= EXACT_LENGTH:
        text = wording.exact(value)
    return Cell(text, interval)


def difference_cell(name: str, held: Differences, at: int = 0, least: int = 4) -> Cell:
    """A difference with its interval, toned where the interval leaves out zero."""
    low, high, better = held.low.item(at), held.high.item(at), lookup(name).better
    cell = Cell(*wording.with_interval(held.value.item(at), low, high, least=least, sign="+"))
    if better is None or not (low > 0 or high < 0):
        return cell
    return cell._replace(tone="better" if (low > 0) == (better == "higher") else "worse")
