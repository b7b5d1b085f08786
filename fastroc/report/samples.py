"""For a report made with `compare`: its results with one group for each sample, and which samples are shown."""

import datetime
import re
from collections.abc import Sequence

import numpy as np

from fastroc.report import emphasis, extremes, metric_text, wording
from fastroc.report.extremes import GroupSizes
from fastroc.report.selection import metric_names
from fastroc.results import Differences, Estimates, Inferred, Results, Scope

_SIDE_BY_SIDE = 3  # up to this many samples each get a column in a table. More get a row each
_ALL_FEATURED = 5  # up to this many each get their curves, headlines and confusion table
_WORST_LISTED = 3  # a table of many samples adds this many of the worst in each metric after its first
_DATED = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def are_many(results: Results) -> bool:
    """Whether the models are samples, and too many to stand side by side."""
    return results.compared and len(results.models) > _SIDE_BY_SIDE


def column(results: Results) -> str:
    """The column that tells the samples apart, as the user named it."""
    return ", ".join(results.provenance.by_argument.get("compare", ["sample"]))


def as_groups(scope: Scope, models: Sequence[str]) -> Scope:
    """The rows of the scope's groups in each of these samples, one sample after the other."""
    return Scope({}, np.concatenate([scope.sample_rows[model] for model in models]))


def stacked(parts: Sequence[Inferred]) -> Inferred:
    """The groups of several results, one after the other."""
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def _undefined(kind: type[Inferred]) -> Inferred:
    """One group whose numbers are NaN and whose texts are empty."""
    nan, blank = np.full(1, np.nan), np.full(1, "", object)
    return kind._make(blank if field in ("method", "note") else nan for field in kind._fields)


def estimates(results: Results, name: str) -> Estimates:
    """A metric with one group for each sample; undefined in a sample that lacks it."""
    lacking = _undefined(Estimates)
    return stacked([results.overall.estimates.get((model, name), lacking) for model in results.models])


def differences(results: Results, name: str) -> Differences:
    """Each sample's difference from the baseline; undefined in the baseline and in a sample that lacks it."""
    lacking = _undefined(Differences)
    return stacked([results.overall.diffs.get((model, results.baseline, name), lacking) for model in results.models])


def group_sizes(results: Results) -> GroupSizes:
    """The sizes of the samples."""
    return GroupSizes.of(results, as_groups(results.overall, results.models))


def times(results: Results) -> list[datetime.datetime]:
    """Each sample's time, if all are named by dates or times in rising order. Otherwise nothing."""
    try:
        moments = [datetime.datetime.fromisoformat(name) for name in results.models if _DATED.match(name)]
        return moments if len(moments) == len(results.models) and moments == sorted(moments) else []
    except (ValueError, TypeError):  # only some are times, or only some have a zone
        return []


def featured(results: Results) -> tuple[tuple[str, ...], str]:
    """The models that get headlines, curves and a confusion table, and a sentence on them if they are not all."""
    if not results.compared or len(results.models) <= _ALL_FEATURED:
        return results.models, ""
    sizes, baseline = group_sizes(results), results.models.index(results.baseline)
    last, word = _prominent(results, sizes, 1)
    places, kinds = {baseline, *last}, ["the baseline", f"the {word}"]
    for name in emphasis.leading(results, metric_names(results.overall.estimates))[:1]:
        if worst := extremes.worst_first(sizes, estimates(results, name), name, 1):
            places.update(worst)
            kinds.append(f"the worst by {metric_text.title(results, name)}")
    sentence = (
        f"Curves and details are shown for {len(places)} of {wording.plural(len(results.models), 'sample')}: "
        f"{wording.and_list(kinds)}."
    )
    return tuple(results.models[place] for place in sorted(places)), sentence


def listed(results: Results, names: Sequence[str]) -> tuple[list[int], str]:
    """The samples that a table or plot of these metrics lists, in order, and a sentence on them if they are not all."""
    if len(results.models) <= extremes.ALL_GROUPS:
        return list(range(len(results.models))), ""
    sizes = group_sizes(results)
    prominent, word = _prominent(results, sizes, extremes.EXTREMES)
    worst: list[int] = []
    for name in names:
        count = extremes.EXTREMES if name == names[0] else _WORST_LISTED
        worst += extremes.worst_first(sizes, estimates(results, name), name, count)
    kinds = ["the baseline", f"the {len(prominent)} {word}", *(["the worst in each metric"] if worst else [])]
    places = sorted({results.models.index(results.baseline), *prominent, *worst})
    return places, f"Of {wording.plural(len(results.models), 'sample')}, these are {wording.and_list(kinds)}."


def _prominent(results: Results, sizes: GroupSizes, count: int) -> tuple[list[int], str]:
    """The latest samples if they are times, or else the largest; and the word "latest" or "largest"."""
    if times(results):
        return list(range(len(results.models)))[-count:], "latest"
    return np.argsort(-sizes.size, kind="stable")[:count].tolist(), "largest"
