"""The notes of a report, and how its intervals were made. What many results share is said once."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from fastroc.estimators.points import AMONG_TIES
from fastroc.report import emphasis, metric_text, tables, wording
from fastroc.report.group_keys import group_key
from fastroc.report.selection import class_nouns
from fastroc.results import Results

_LISTED_METRICS = 6
_LISTED_MODELS = 6
_LISTED_LOST_SLICES = 5
_ALIKE = 3  # notes that differ only in their numbers are shown up to this many, and the rest are counted
_NUMBER = re.compile(r"[-+]?[0-9][0-9,.]*(?:e[-+]?[0-9]+)?(?: rows?\b)?")


class _Remark(NamedTuple):
    """A text about one result."""

    text: str
    metric: str  # its title
    model: str


class _Subjects(NamedTuple):
    """The metrics and the models that share a text, in order and each once."""

    metrics: dict[str, None]
    models: dict[str, None]


def notes(results: Results) -> list[str]:
    """Why values or intervals are missing or need care, which slices were lost, and what was left out."""
    alike: dict[str, list[str]] = {}
    for text, (metrics, models) in _grouped(_remarks(results, "note")).items():
        owners = ""
        if len(models) < len(results.models):
            owners = f" ({wording.first_few([*map(wording.label, models)], _LISTED_MODELS)})"
        line = f"{wording.first_few(list(metrics), _LISTED_METRICS, '; ')}{owners} - {text}"
        alike.setdefault(_NUMBER.sub("", text), []).append(line)
    lines = []
    for similar in alike.values():
        shown = similar if len(similar) <= _ALIKE + 1 else similar[:_ALIKE]
        lines += shown
        if more := len(similar) - len(shown):
            lines.append(f"{more:,} more notes like the last, with other numbers, are in the tables and the JSON.")
    return [wording.printable(note) for note in (*lines, *_lost_slices(results), *results.notes)]


def methods(results: Results) -> list[str]:
    """Each kind of interval, with the metrics that have it."""
    return [f"{text}: {'; '.join(metrics)}" for text, (metrics, _) in _grouped(_remarks(results, "method")).items()]


def _remarks(results: Results, field: Literal["note", "method"]) -> Iterator[_Remark]:
    """Each overall result's `note` or `method`. Ties at the default points are left to their table's caption."""
    for (model, name), estimates in results.overall.estimates.items():
        text = getattr(estimates, field).item(0)
        if emphasis.is_default_point(results, name):
            text = "; ".join(note for note in text.split("; ") if not note.startswith(AMONG_TIES))
        yield _Remark(text, metric_text.title(results, name), model)
    for (model, name), estimates in results.overall.per_class.items():
        for text in dict.fromkeys(getattr(estimates, field).ravel().tolist()):
            yield _Remark(text, f"{metric_text.plain_title(name)} per {class_nouns(results)[0]}", model)
    for (model, name), diffs in tables.baseline_diffs(results, results.overall).items():
        yield _Remark(getattr(diffs, field).item(0), f"difference in {metric_text.title(results, name)}", model)


def _grouped(remarks: Iterable[_Remark]) -> dict[str, _Subjects]:
    by_text: dict[str, _Subjects] = {}
    for text, metric, model in remarks:
        if text:
            subjects = by_text.setdefault(text, _Subjects({}, {}))
            subjects.metrics[metric] = subjects.models[model] = None
    return by_text


def _lost_slices(results: Results) -> list[str]:
    if (lost := results.lost_slices) is None:
        return []
    listed = np.argsort(-lost.dropped, kind="stable")[:_LISTED_LOST_SLICES].tolist()
    names = [f"{wording.slice_label(group_key(lost, group))} ({lost.dropped[group]:,})" for group in listed]
    more = "; ..." if len(lost.dropped) > len(listed) else ""
    return [f"Every row was dropped in {wording.plural(len(lost.dropped), 'slice')}: {'; '.join(names)}{more}"]
