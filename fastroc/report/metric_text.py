"""How a metric reads in a table: its title, its value with the interval, and its grade."""

import math
import re
from collections.abc import Sequence

from fastroc.estimators.catalog import lookup
from fastroc.report import wording
from fastroc.report.layout import Cell, Tone
from fastroc.report.selection import is_macro, metric_names
from fastroc.results import Differences, Estimates, Results

DECIMALS = 4
EXACT_LENGTH = 9  # characters of a cut-off that fit among the other metrics
_POINT_WORDS = {"top": " in the top ", "fpr": " at FPR ", "cutoff": " at cut-off "}
_BELOW_ALL_GRADES = "fail"  # an AUC under 0.5


def plain_title(name: str) -> str:
    """A metric's name for people, with any operating point in words: "Precision in the top 1%"."""

    def in_words(point: re.Match[str]) -> str:
        kind = point[1]
        if kind == "top" and is_cutoff(name):
            return " for the top "
        return _POINT_WORDS.get(kind, f" at {kind} ")

    return re.sub(r" at ([a-z]+)=", in_words, lookup(name).title)


def title(results: Results, name: str) -> str:
    """A metric's name for people, which says so if it is a mean over the classes."""
    return plain_title(name) + (", macro" if is_macro(results, name) else "")


def is_cutoff(name: str) -> bool:
    """Whether a metric is a cut-off: the one of the predictions, or that of an operating point."""
    return name.partition("@")[0] == "cutoff"


def estimate_cell(name: str, estimates: Estimates | None, group: int = 0, decimals: int = DECIMALS) -> Cell:
    """One group's value and interval, to at least this many decimals. Blank for a model that lacks the metric."""
    if estimates is None:
        return Cell("")
    value, metric = estimates.value.item(group), lookup(name)
    if metric.estimator.is_count:
        return Cell(wording.count(value))
    text, interval = wording.with_interval(value, estimates.low.item(group), estimates.high.item(group), least=decimals)
    if is_cutoff(name) and len(wording.exact(value)) <= EXACT_LENGTH:
        text = wording.exact(value)
    return Cell(text, interval)


def difference_cell(name: str, differences: Differences, tone: Tone, group: int = 0, decimals: int = DECIMALS) -> Cell:
    """A difference with its interval."""
    value = differences.value.item(group)
    if lookup(name).estimator.is_count:
        sign = "+" if value > 0 else "-" if value < 0 else ""
        return Cell(sign + wording.count(abs(value)))
    return Cell(
        *wording.with_interval(
            value, differences.low.item(group), differences.high.item(group), least=decimals, sign="+"
        ),
        tone,
    )


def with_level(results: Results, heading: str) -> str:
    """A table's title, with the level of its intervals."""
    return heading if results.ci is None else f"{heading}, with {wording.percent(results.level)} intervals"


def exact_cutoffs(results: Results, models: Sequence[str]) -> str:
    """The cut-offs of these models that a table has to round, in full: a rounded one would flag other rows."""
    estimates, sentences = results.overall.estimates, []
    for name in filter(is_cutoff, metric_names(estimates)):
        full = {
            model: wording.exact(estimates[model, name].value.item(0)) for model in models if (model, name) in estimates
        }
        if all(len(text) <= EXACT_LENGTH for text in full.values()):
            continue
        texts = [f"{text} for {wording.label(model)}" for model, text in full.items()]
        if len(full) == len(models) and len(set(full.values())) == 1:
            texts = [full[models[0]]]
        sentences.append(f"The cut-off{plain_title(name).removeprefix('Cut-off')} is exactly {', '.join(texts)}")
    return ". ".join(sentences)


def grade(name: str, estimates: Estimates) -> str:
    """The overall grade, or a range such as `C-A` where the interval spans several. Empty if there is none."""
    metric, value, low, high = lookup(name), estimates.value.item(0), estimates.low.item(0), estimates.high.item(0)
    if math.isnan(low):
        low = high = value
    least, most = metric.grade(low), metric.grade(high)
    if least == most:
        return most or ""
    return f"{least or _BELOW_ALL_GRADES}-{most}"
