"""The sections on classes, slices and folds. Of many, they show the largest and the worst."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastroc.report import emphasis, extremes, figures, sizes, wording
from fastroc.report.extremes import GroupSizes
from fastroc.report.layout import Cell, Section
from fastroc.report.selection import class_nouns, group_key, metric_names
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


class Comparison(NamedTuple):
    """One metric of a model beside the baseline's, in each group."""

    heading: str
    name: str
    models: Sequence[str]  # the one that is compared in each group
    model_heading: str
    baseline: Estimates
    estimates: Estimates
    differences: Differences
    p_holm: np.ndarray
    remark: str = ""  # for the caption


@dataclass(frozen=True)
class Groups:
    """The classes, slices or folds, as the first columns of a section describe them."""

    noun: str
    plural: str
    header: list[str]
    keys: Callable[[int], list[Cell]]
    counts: list[tuple[str, np.ndarray]]  # each with its heading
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
                *(Cell(wording.count(counts.item(group))) for _, counts in self.counts),
                *(cells[position] for _, cells in columns),
            ]
            for position, group in enumerate(shown)
        ]
        header = [*self.header, *(heading for heading, _ in (*self.counts, *columns))]
        return Section(title, header, rows, len(self.header), caption)


def class_sections(results: Results, models: Sequence[str], room: int) -> Iterator[Section]:
    """The leading and named metrics of these models in every class or label."""
    held, (noun, plural) = results.overall.per_class, class_nouns(results)
    for model in models:
        names = emphasis.leading(results, metric_names(held, model), per_class=True)
        series = [
            Series(figures.plain_title(name), name, Estimates(*(f[0] for f in held[model, name]))) for name in names
        ]
        if not series:
            continue
        rows = results.overall.of_model(model).class_rows[0]
        weights = _class_weights(results, model) if results.weighted and not results.multilabel else None
        class_sizes = GroupSizes(results.class_shares, rows, np.ones(len(rows), bool))
        largest = extremes.largest(class_sizes)
        classes = Groups(
            noun,
            plural,
            [noun],
            lambda group: [Cell(wording.label(results.classes[group]))],
            [("positives" if results.multilabel else "rows", rows) if weights is None else ("weight", weights)],
            class_sizes,
            largest,
            "" if len(largest) == len(rows) else "largest",
        )
        shown = fitting(results, series, room)
        if results.multilabel:  # each label is a classifier of its own, so its table is the main one
            shown = fitting(results, series, 2 * room, () if model in results.default_cutoff else ("cutoff",))
        yield from estimate_sections(results, classes, _whose(results, model), shown, room)


def _whose(results: Results, model: str) -> str:
    return f": {wording.label(model)}" if len(results.models) > 1 else ""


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
                f"{figures.plain_title(name)} of {wording.label(cls)}",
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


def groups_of(results: Results, slicing: SlicingView, noun: str) -> Groups:
    """The slices of one slicing, or the folds."""
    scope = slicing.scope
    return Groups(
        noun,
        f"{noun}s",
        [wording.label(column) for column in scope.keys],
        lambda group: [Cell(wording.label(key)) for key in group_key(scope, group).values()],
        sizes.counts(results, scope),
        slicing.sizes,
        *slicing.listed(),
        ", ".join(map(wording.label, slicing.span.columns)) if results.by_each and noun == "slice" else "",
    )


def _slicing_sections(
    results: Results, slicing: SlicingView, p_holm: Callable[[str, str], np.ndarray], noun: str, room: int
) -> Iterator[Section]:
    """`p_holm` gives a model's adjusted p-values in a metric, over all slicings."""
    scope, span, baseline = slicing.scope, slicing.span, results.baseline
    groups, diffs = groups_of(results, slicing, noun), baseline_diffs(results, scope)
    for model in results.models:
        series = group_series(results, scope, model)
        paired = {name for owner, name in diffs if model in (owner, baseline)}
        if model != baseline:
            of_both = replace(groups, counts=_counts_of_pair(results, scope, model)) if results.compared else groups
            for heading, name, estimates in fitting(results, [one for one in series if one.name in paired], 1):
                comparison = Comparison(
                    heading,
                    name,
                    [model] * len(scope.rows),
                    wording.label(model),
                    scope.estimates[baseline, name],
                    estimates,
                    diffs[model, name],
                    p_holm(model, name)[span.groups.start : span.groups.stop],
                )
                yield from paired_sections(results, of_both, comparison)
        if paired:
            series = [one for one in series if one.name not in paired and one.name in results.named]
        if model == baseline:  # against itself it is always 0
            series = [one for one in series if one.name != "psi"]
        of_model = replace(groups, counts=sizes.counts(results, scope.of_model(model)))
        yield from estimate_sections(results, of_model, _whose(results, model), fitting(results, series, room), room)


def _counts_of_pair(results: Results, scope: Scope, model: str) -> list[tuple[str, np.ndarray]]:
    """The sizes of each group in the baseline's sample, and then in this one."""
    return [
        (f"{wording.label(owner)} rows" if heading == "rows" else heading, counts)
        for owner in (results.baseline, model)
        for heading, counts in sizes.counts(results, scope.of_model(owner))
    ]


def fitting(results: Results, series: list[Series], room: int, wanted: Collection[str] = ()) -> list[Series]:
    """The first series, the essential and the `wanted` ones, with as many of the next as fit into `room` columns."""
    essential = [
        place
        for place, one in enumerate(series)
        if place == 0 or one.name in wanted or emphasis.is_essential(results, one.name)
    ]
    others = [place for place in range(len(series)) if place not in essential]
    return [series[place] for place in sorted(essential + others[: max(room - len(essential), 0)])]


def _undefined(groups: Groups, held: Estimates | Differences, measure: str) -> str:
    count = int(np.isnan(held.value).sum())
    return f"{measure} undefined in {count:,} of {groups.total}." if count else ""


def _ranking_caption(groups: Groups, held: Estimates | Differences, measure: str) -> str:
    basis = "its value" if np.isnan(held.low).all() else "the better end of its interval"
    return f"{measure}, ranked by {basis}. {_undefined(groups, held, measure)}".strip()


def estimate_sections(
    results: Results, groups: Groups, whose: str, series: list[Series], room: int
) -> Iterator[Section]:
    """Tables of `room` metrics each. Of many groups, the first metric and each essential one lists its worst.

    `whose` ends each title.
    """
    for start in range(0, len(series), room):
        part = series[start : start + room]
        worst = [
            (one, extremes.worst(groups.sizes, one.estimates, one.name))
            for one in part
            if one is series[0] or emphasis.is_essential(results, one.name)
        ]
        title = groups.first_title + whose + (", continued" if start else "")
        caption = "" if worst and worst[0][1] else _undefined(groups, part[0].estimates, part[0].heading)
        yield groups.section(title, groups.listed, estimate_columns(part, groups.listed), caption)
        for one, shown in worst:
            if shown:
                title = f"The {len(shown)} worst of {groups.total}{'' if one is series[0] else f' by {one.heading}'}"
                caption = _ranking_caption(groups, one.estimates, one.heading)
                yield groups.section(title + whose, shown, estimate_columns(part, shown), caption)


def estimate_columns(series: list[Series], shown: list[int], decimals: int = _DECIMALS) -> list[tuple[str, list[Cell]]]:
    """Each series in the groups `shown`. A cut-off is in full, so that it can be copied."""

    def cell(one: Series, group: int) -> Cell:
        rounded = figures.estimate_cell(one.name, one.estimates, group, decimals)
        if figures.is_cutoff(one.name):
            return rounded._replace(text=wording.exact(one.estimates.value.item(group)))
        return rounded

    return [(one.heading, [cell(one, group) for group in shown]) for one in series]


def paired_sections(results: Results, groups: Groups, comparison: Comparison) -> Iterator[Section]:
    """One metric of a model beside the baseline's, with their difference."""
    heading, name, models, model_heading, of_baseline, of_model, diffs, p_holm, remark = comparison
    baseline_heading = wording.label(results.baseline)

    def values(held: Estimates, shown: list[int]) -> list[Cell]:
        return [figures.estimate_cell(name, held, group, _DECIMALS)._replace(aside="") for group in shown]

    def difference(group: int) -> Cell:
        tone = emphasis.verdict(results, models[group], name, diffs.value.item(group), p_holm.item(group))
        return figures.difference_cell(name, diffs, tone, group, _DECIMALS)

    def section(title: str, shown: list[int], caption: str) -> Section:
        columns = [(baseline_heading, values(of_baseline, shown)), (model_heading, values(of_model, shown))]
        columns.append(("difference", list(map(difference, shown))))
        if not np.isnan(p_holm).all():
            columns.append(("p (Holm)", [Cell(wording.p_value(p_holm.item(group))) for group in shown]))
            caption = f"{caption} {remark}".strip()
        return groups.section(
            f"{title}: {heading}, {model_heading} against {baseline_heading}", shown, columns, caption
        )

    ranked = extremes.ranked_by(name, of_model, diffs)
    worst = extremes.worst(groups.sizes, ranked, name)
    yield section(groups.first_title, groups.listed, "" if worst else _undefined(groups, diffs, "Difference"))
    if worst:
        measure = "Difference" if ranked is diffs else f"{heading} of {model_heading}"
        yield section(f"The {len(worst)} worst of {groups.total}", worst, _ranking_caption(groups, ranked, measure))
