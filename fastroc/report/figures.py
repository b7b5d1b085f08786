"""How one figure reads in a table."""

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
        return " for the top " if kind == "top" and is_cutoff(name) else _POINT_WORDS.get(kind, f" at {kind} ")

    return re.sub(r" at ([a-z]+)=", in_words, lookup(name).title)


def title(results: Results, name: str) -> str:
    """A metric's name for people, which says so if it is a mean over the classes."""
    return plain_title(name) + (", macro" if is_macro(results, name) else "")


def is_cutoff(name: str) -> bool:
    """Whether a metric is a cut-off: the one of the predictions, or that of an operating point."""
    return name.partition("@")[0] == "cutoff"


def estimate_cell(name: str, held: Estimates | None, at: int | tuple[int, int] = 0, least: int = DECIMALS) -> Cell:
    """A value with its interval; blank for a model that lacks the metric."""
    if held is None:
        return Cell("")
    value, metric = held.value.item(at), lookup(name)
    if metric.estimator.is_count:
        return Cell(wording.count(value))
    text, interval = wording.with_interval(value, held.low.item(at), held.high.item(at), least=least)
    if is_cutoff(name) and len(wording.exact(value)) <= EXACT_LENGTH:
        text = wording.exact(value)
    return Cell(text, interval)


def difference_cell(name: str, held: Differences, tone: Tone, at: int = 0, least: int = DECIMALS) -> Cell:
    """A difference with its interval."""
    value = held.value.item(at)
    if lookup(name).estimator.is_count:
        sign = "+" if value > 0 else "-" if value < 0 else ""
        return Cell(sign + wording.count(abs(value)))
    return Cell(*wording.with_interval(value, held.low.item(at), held.high.item(at), least=least, sign="+"), tone)


def with_level(results: Results, heading: str) -> str:
    """A table's title, with the level of its intervals."""
    return heading if results.ci is None else f"{heading}, with {wording.percent(results.level)} intervals"


def exact_cutoffs(results: Results, models: Sequence[str]) -> str:
    """The cut-offs of these models that a table has to round, in full: a rounded one would flag other rows."""
    held, sentences = results.overall.estimates, []
    for name in filter(is_cutoff, metric_names(held)):
        full = {model: wording.exact(held[model, name].value.item(0)) for model in models if (model, name) in held}
        if all(len(text) <= EXACT_LENGTH for text in full.values()):
            continue
        texts = [f"{text} for {wording.label(model)}" for model, text in full.items()]
        if len(full) == len(models) and len(set(full.values())) == 1:
            texts = [full[models[0]]]
        sentences.append(f"The cut-off{plain_title(name).removeprefix('Cut-off')} is exactly {', '.join(texts)}")
    return ". ".join(sentences)


def grade(name: str, held: Estimates) -> str:
    """The overall grade, or a range such as `C-A` where the interval spans several. Empty if there is none."""
    metric, value, low, high = lookup(name), held.value.item(0), held.low.item(0), held.high.item(0)
    least, most = (metric.grade(value),) * 2 if math.isnan(low) else (metric.grade(low), metric.grade(high))
    if least == most:
        return most or ""
    return f"{least or _BELOW_ALL_GRADES}-{most}"
