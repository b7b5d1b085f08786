"""The sections on classes, slices and folds. Of many, they show the largest and the worst."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastroc.estimators.catalog import lookup
from fastroc.report import emphasis, extremes, figures, sizes, wording
from fastroc.report.extremes import GroupSizes
from fastroc.report.layout import Cell, Section
from fastroc.report.selection import group_key, metric_names
from fastroc.report.slicings import SlicingView, slicings_of
from fastroc.report.tables import baseline_diffs
from fastroc.results import Differences, Estimates, Results, Scope
from fastroc.stats import significance

_DECIMALS = 3  # a group is a part of the rows, and several metrics must fit on a line
_CLASSES_IN_SLICES = 10  # up to this many, a metric that exists only per class gets a column for each


class Series(NamedTuple):
    """One metric in each group, under the heading of its column."""

    heading: str
    name: str
    estimates: Estimates


@dataclass(frozen=True)
class _Groups:
    """The classes, slices or folds, as the first columns of a section describe them."""

    noun: str
    plural: str
    header: list[str]
    keys: Callable[[int], list[Cell]]
    counts: dict[str, np.ndarray]  # by heading
    sizes: GroupSizes
    listed: list[int]  # the groups of the first table
    choice: str  # a word for those, unless they are all
    slicing: str = ""  # its name, where the report has several

    @property
    def total(self) -> str:
        return wording.plural(len(self.sizes.size), self.noun, self.plural) + (self.slicing and f" of {self.slicing}")

    @property
    def first_title(self) -> str:
        if self.choice:
            return f"The {len(self.listed)} {self.choice} of {self.total}"
        return f"By {self.slicing or self.noun}"

    def section(self, title: str, shown: list[int], columns: list[tuple[str, list[Cell]]], caption: str) -> Section:
        """A table of the groups `shown`. Each of `columns` is a heading, and a cell for each of those groups."""
        rows = [
            [
                *self.keys(group),
                *(Cell(wording.count(counts.item(group))) for counts in self.counts.values()),
                *(cells[position] for _, cells in columns),
            ]
            for position, group in enumerate(shown)
        ]
        header = [*self.header, *self.counts, *(heading for heading, _ in columns)]
        return Section(title, header, rows, len(self.header), caption)


def class_sections(results: Results, room: int) -> Iterator[Section]:
    """Each model's leading and named metrics in every class."""
    held, rows = results.overall.per_class, results.overall.class_rows[0]
    for model in results.models:
        names = emphasis.leading(results, metric_names(held, model), per_class=True)
        series = [Series(lookup(name).title, name, Estimates(*(f[0] for f in held[model, name]))) for name in names]
        if not series:
            continue
        weights = _class_weights(results, model) if results.weighted else None
        class_sizes = GroupSizes(results.class_shares, rows, np.ones(len(rows), bool))
        largest = extremes.largest(class_sizes)
        classes = _Groups(
            "class",
            "classes",
            ["class"],
            lambda group: [Cell(wording.label(results.classes[group]))],
            {"rows": rows} if weights is None else {"weight": weights},
            class_sizes,
            largest,
            "" if len(largest) == len(rows) else "largest",
        )
        yield from _estimate_sections(results, classes, model, _fitting(results, series, room), room)


def _class_weights(results: Results, model: str) -> np.ndarray | None:
    """The weight of each class's true rows, if the results tell."""
    if model in results.confusion and results.confusion[model].classes == results.classes:
        return significance.margins(results.confusion[model])[0]
    if all((model, cls) in results.curves for cls in results.classes):
        return np.array([results.curves[model, cls].tp[-1] for cls in results.classes])
    return None


def group_series(results: Results, scope: Scope, model: str) -> list[Series]:
    """A model's metrics over slices or folds, the leading ones first. Those that exist only per class come last."""
    series = [
        Series(figures.title(results, name), name, scope.estimates[model, name])
        for name in emphasis.leading(results, metric_names(scope.estimates, model))
    ]
    if len(results.classes) <= _CLASSES_IN_SLICES:
        series += [
            Series(
                f"{lookup(name).title} of {wording.label(cls)}",
                name,
                Estimates(*(field[:, column] for field in scope.per_class[model, name])),
            )
            for name in emphasis.leading(results, metric_names(scope.per_class, model), per_class=True)
            if (model, name) not in scope.estimates
            for column, cls in enumerate(results.classes)
        ]
    return series


def scope_sections(results: Results, scope: Scope, noun: str, room: int) -> Iterator[Section]:
    """The slices or the folds: each model against the baseline where they are paired, else each on its own."""
    p_holm = functools.cache(lambda model, name: significance.holm(scope.diffs[model, results.baseline, name].p_value))
    for slicing in slicings_of(results, scope):
        yield from _slicing_sections(results, slicing, p_holm, noun, room)


def _slicing_sections(
    results: Results, slicing: SlicingView, p_holm: Callable[[str, str], np.ndarray], noun: str, room: int
) -> Iterator[Section]:
    """`p_holm` gives a model's adjusted p-values in a metric, over all slicings."""
    scope, span = slicing.scope, slicing.span
    counts = {"rows": scope.rows}
    if (positives := sizes.positives(results, scope)) is not None:
        counts["positives"] = positives
    groups = _Groups(
        noun,
        f"{noun}s",
        [wording.label(column) for column in scope.keys],
        lambda group: [Cell(wording.label(key)) for key in group_key(scope, group).values()],
        counts,
        slicing.sizes,
        *slicing.listed(),
        ", ".join(map(wording.label, span.columns)) if results.by_each and noun == "slice" else "",
    )
    diffs = baseline_diffs(results, scope)
    for model in results.models:
        series = group_series(results, scope, model)
        paired = {name for owner, name in diffs if model in (owner, results.baseline)}
        if model != results.baseline:
            for one in _fitting(results, [one for one in series if one.name in paired], 1):
                adjusted = p_holm(model, one.name)[span.groups.start : span.groups.stop]
                yield from _paired_sections(results, scope, groups, model, one, adjusted)
        if paired:
            series = [one for one in series if one.name not in paired and one.name in results.named]
        yield from _estimate_sections(results, groups, model, _fitting(results, series, room), room)


def _fitting(results: Results, series: list[Series], room: int) -> list[Series]:
    """The first series and the essential ones, with as many of the next as fit into `room` columns."""
    essential = [place for place, one in enumerate(series) if place == 0 or emphasis.is_essential(results, one.name)]
    others = [place for place in range(len(series)) if place not in essential]
    return [series[place] for place in sorted(essential + others[: max(room - len(essential), 0)])]


def _undefined(groups: _Groups, held: Estimates | Differences, measure: str) -> str:
    count = int(np.isnan(held.value).sum())
    return f"{measure} undefined in {count:,} of {groups.total}." if count else ""


def _ranking_caption(groups: _Groups, held: Estimates | Differences, measure: str) -> str:
    basis = "its value" if np.isnan(held.low).all() else "the better end of its interval"
    return f"{measure}, ranked by {basis}. {_undefined(groups, held, measure)}".strip()


def _estimate_sections(
    results: Results, groups: _Groups, model: str, series: list[Series], room: int
) -> Iterator[Section]:
    """Tables of `room` metrics each. Of many groups, the first metric and each essential one lists its worst."""
    whose = f": {wording.label(model)}" if len(results.models) > 1 else ""
    for start in range(0, len(series), room):
        part = series[start : start + room]
        worst = [
            (one, extremes.worst(groups.sizes, one.estimates, one.name))
            for one in part
            if one is series[0] or emphasis.is_essential(results, one.name)
        ]
        title = groups.first_title + whose + (", continued" if start else "")
        caption = "" if worst and worst[0][1] else _undefined(groups, part[0].estimates, part[0].heading)
        yield groups.section(title, groups.listed, _estimate_columns(part, groups.listed), caption)
        for one, shown in worst:
            if shown:
                title = f"The {len(shown)} worst of {groups.total}{'' if one is series[0] else f' by {one.heading}'}"
                caption = _ranking_caption(groups, one.estimates, one.heading)
                yield groups.section(title + whose, shown, _estimate_columns(part, shown), caption)


def _estimate_columns(series: list[Series], shown: list[int]) -> list[tuple[str, list[Cell]]]:
    return [
        (one.heading, [figures.estimate_cell(one.name, one.estimates, group, _DECIMALS) for group in shown])
        for one in series
    ]


def _paired_sections(
    results: Results, scope: Scope, groups: _Groups, model: str, series: Series, p_holm: np.ndarray
) -> Iterator[Section]:
    """One metric of a model beside the baseline's, with their difference."""
    name = series.name
    diffs = scope.diffs[model, results.baseline, name]
    subject = f": {series.heading}, {wording.label(model)} against {wording.label(results.baseline)}"

    def value(owner: str, group: int) -> Cell:
        return figures.estimate_cell(name, scope.estimates[owner, name], group, _DECIMALS)._replace(aside="")

    def difference(group: int) -> Cell:
        tone = emphasis.verdict(results, model, name, diffs.value.item(group), p_holm.item(group))
        return figures.difference_cell(name, diffs, tone, group, _DECIMALS)

    def section(title: str, shown: list[int], caption: str) -> Section:
        columns = [(wording.label(one), [value(one, group) for group in shown]) for one in (results.baseline, model)]
        columns.append(("difference", list(map(difference, shown))))
        if not np.isnan(p_holm).all():
            columns.append(("p (Holm)", [Cell(wording.p_value(p_holm.item(group))) for group in shown]))
        return groups.section(title + subject, shown, columns, caption)

    ranked = extremes.ranked_by(results, scope, model, name, series.estimates)
    worst = extremes.worst(groups.sizes, ranked, name)
    yield section(groups.first_title, groups.listed, "" if worst else _undefined(groups, diffs, "Difference"))
    if worst:
        measure = "Difference" if ranked is diffs else f"{series.heading} of {wording.label(model)}"
        yield section(f"The {len(worst)} worst of {groups.total}", worst, _ranking_caption(groups, ranked, measure))
