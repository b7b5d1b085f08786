"""How one figure reads in a table."""

import math

from fastroc.estimators.catalog import lookup
from fastroc.report import wording
from fastroc.report.layout import Cell, Tone
from fastroc.report.selection import is_macro
from fastroc.results import Differences, Estimates, Results

EXACT_LENGTH = 9  # characters of a cut-off that fit among the other metrics
_BELOW_ALL_GRADES = "fail"  # an AUC under 0.5


def title(results: Results, name: str) -> str:
    """A metric's name for people, which says so if it is a mean over the classes."""
    return lookup(name).title + (", macro" if is_macro(results, name) else "")


def estimate_cell(name: str, held: Estimates | None, at: int | tuple[int, int] = 0, least: int = 4) -> Cell:
    """A value with its interval; blank for a model that lacks the metric."""
    if held is None:
        return Cell("")
    value, metric = held.value.item(at), lookup(name)
    if metric.estimator.is_count:
        return Cell(wording.count(value))
    text, interval = wording.with_interval(value, held.low.item(at), held.high.item(at), least=least)
    if name == "cutoff" and len(wording.exact(value)) <= EXACT_LENGTH:
        text = wording.exact(value)
    return Cell(text, interval)


def difference_cell(name: str, held: Differences, tone: Tone, at: int = 0, least: int = 4) -> Cell:
    """A difference with its interval."""
    value = held.value.item(at)
    if lookup(name).estimator.is_count:
        sign = "+" if value > 0 else "-" if value < 0 else ""
        return Cell(sign + wording.count(abs(value)))
    return Cell(*wording.with_interval(value, held.low.item(at), held.high.item(at), least=least, sign="+"), tone)


def grade(name: str, held: Estimates) -> str:
    """The overall grade, or a range such as `C-A` where the interval spans several. Empty if there is none."""
    metric, value, low, high = lookup(name), held.value.item(0), held.low.item(0), held.high.item(0)
    least, most = (metric.grade(value),) * 2 if math.isnan(low) else (metric.grade(low), metric.grade(high))
    if least == most:
        return most or ""
    return f"{least or _BELOW_ALL_GRADES}-{most}"
