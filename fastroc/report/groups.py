"""The tables that have a row for each class, slice or fold. Of many, they show the largest and the worst."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastroc.report import emphasis, extremes, metric_text, sizes, wording
from fastroc.report.extremes import GroupSizes
from fastroc.report.group_keys import group_key
from fastroc.report.layout import Cell, Section
from fastroc.report.selection import class_nouns, metric_names
from fastroc.report.slicings import SlicingView, slicings_of
from fastroc.report.tables import baseline_diffs
from fastroc.results import Differences, Estimates, Results, Scope
from fastroc.stats import significance

_DECIMALS = 3  # a group is a part of the rows, and several metrics must fit on a line
_CLASSES_IN_SLICES = 10  # up to this many, a metric that exists only per class gets a column for each


class Series(NamedTuple):
    """One metric in each group, under the heading of its column."""

    heading: str
    name: str  # the metric's name in the catalog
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

    noun: str  # what one group is called, such as "slice"
    plural: str
    key_headings: list[str]
    keys: Callable[[int], list[Cell]]  # the cells that name a group
    counts: list[tuple[str, np.ndarray]]  # columns such as the rows and the positives, each with its heading
    sizes: GroupSizes
    listed: list[int]  # the groups that the first table shows
    chosen_as: str  # "largest" or "latest"; empty if all groups are listed
    slicing: str = ""  # the slicing's name, where the report has several

    @property
    def total(self) -> str:
        """All groups in words, such as "40 slices of country"."""
        counted = wording.plural(len(self.sizes.size), self.noun, self.plural)
        return f"{counted} of {self.slicing}" if self.slicing else counted

    @property
    def first_title(self) -> str:
        if self.chosen_as:
            return f"The {len(self.listed)} {self.chosen_as} of {self.total}"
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
        header = [*self.key_headings, *(heading for heading, _ in (*self.counts, *columns))]
        return Section(title, header, rows, len(self.key_headings), caption)


def class_sections(results: Results, models: Sequence[str], max_columns: int) -> Iterator[Section]:
    """The leading and named metrics of these models in every class or label."""
    per_class, (noun, plural) = results.overall.per_class, class_nouns(results)
    for model in models:
        names = emphasis.leading(results, metric_names(per_class, model), per_class=True)
        series = [Series(metric_text.plain_title(name), name, per_class[model, name].of_groups(0)) for name in names]
        if not series:
            continue
        rows = results.overall.of_model(model).class_rows[0]
        weights = _class_weights(results, model) if results.weighted and not results.multilabel else None
        counts = ("positives" if results.multilabel else "rows", rows) if weights is None else ("weight", weights)
        class_sizes = GroupSizes(results.class_shares, rows, np.ones(len(rows), bool))
        largest = extremes.largest(class_sizes)
        classes = Groups(
            noun=noun,
            plural=plural,
            key_headings=[noun],
            keys=lambda group: [Cell(wording.label(results.classes[group]))],
            counts=[counts],
            sizes=class_sizes,
            listed=largest,
            chosen_as="" if len(largest) == len(rows) else "largest",
        )
        if results.multilabel:  # each label is a classifier of its own, so its table is the main one
            wanted = () if model in results.default_cutoff else ("cutoff",)
            shown = choose_series(results, series, 2 * max_columns, wanted)
        else:
            shown = choose_series(results, series, max_columns)
        yield from estimate_sections(results, classes, _model_suffix(results, model), shown, max_columns)


def _model_suffix(results: Results, model: str) -> str:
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
        Series(metric_text.title(results, name), name, scope.estimates[model, name])
        for name in emphasis.leading(results, metric_names(scope.estimates, model))
    ]
    if len(results.classes) <= _CLASSES_IN_SLICES:
        series += [
            Series(
                f"{metric_text.plain_title(name)} of {wording.label(cls)}",
                name,
                scope.per_class[model, name].of_class(column),
            )
            for name in emphasis.leading(results, metric_names(scope.per_class, model), per_class=True)
            if (model, name) not in scope.estimates
            for column, cls in enumerate(results.classes)
        ]
    return series


def scope_sections(results: Results, scope: Scope, noun: str, max_columns: int) -> Iterator[Section]:
    """The slices or the folds: each model against the baseline where they are paired, else each on its own."""

    @functools.cache
    def p_holm(model: str, name: str) -> np.ndarray:
        return significance.holm(scope.diffs[model, results.baseline, name].p_value)

    for slicing in slicings_of(results, scope):
        yield from _slicing_sections(results, slicing, p_holm, noun, max_columns)


def groups_of(results: Results, slicing: SlicingView, noun: str) -> Groups:
    """The slices of one slicing, or the folds."""
    scope = slicing.scope
    listed, chosen_as = slicing.listed()
    return Groups(
        noun=noun,
        plural=f"{noun}s",
        key_headings=[wording.label(column) for column in scope.keys],
        keys=lambda group: [Cell(wording.label(key)) for key in group_key(scope, group).values()],
        counts=sizes.counts(results, scope),
        sizes=slicing.sizes,
        listed=listed,
        chosen_as=chosen_as,
        slicing=", ".join(map(wording.label, slicing.span.columns)) if results.by_each and noun == "slice" else "",
    )


def _slicing_sections(
    results: Results, slicing: SlicingView, p_holm: Callable[[str, str], np.ndarray], noun: str, max_columns: int
) -> Iterator[Section]:
    """Each model's tables for one slicing. `p_holm(model, metric)` gives p-values adjusted over all slicings."""
    scope, span, baseline = slicing.scope, slicing.span, results.baseline
    groups, diffs = groups_of(results, slicing, noun), baseline_diffs(results, scope)
    for model in results.models:
        series = group_series(results, scope, model)
        paired = {name for owner, name in diffs if model in (owner, baseline)}
        if model != baseline:
            of_both = replace(groups, counts=_counts_of_pair(results, scope, model)) if results.compared else groups
            compared = [metric for metric in series if metric.name in paired]
            for heading, name, estimates in choose_series(results, compared, max_columns=1):
                comparison = Comparison(
                    heading=heading,
                    name=name,
                    models=[model] * len(scope.rows),
                    model_heading=wording.label(model),
                    baseline=scope.estimates[baseline, name],
                    estimates=estimates,
                    differences=diffs[model, name],
                    p_holm=p_holm(model, name)[span.part],
                )
                yield from paired_sections(results, of_both, comparison)
        if paired:
            series = [metric for metric in series if metric.name not in paired and metric.name in results.named]
        if model == baseline:  # against itself it is always 0
            series = [metric for metric in series if metric.name != "psi"]
        of_model = replace(groups, counts=sizes.counts(results, scope.of_model(model)))
        shown = choose_series(results, series, max_columns)
        yield from estimate_sections(results, of_model, _model_suffix(results, model), shown, max_columns)


def _counts_of_pair(results: Results, scope: Scope, model: str) -> list[tuple[str, np.ndarray]]:
    """The sizes of each group in the baseline's sample, and then in this one."""
    return [
        (f"{wording.label(owner)} rows" if heading == "rows" else heading, counts)
        for owner in (results.baseline, model)
        for heading, counts in sizes.counts(results, scope.of_model(owner))
    ]


def choose_series(
    results: Results, series: list[Series], max_columns: int, wanted: Collection[str] = ()
) -> list[Series]:
    """The series to show in at most `max_columns` columns.

    The first, the essential and the `wanted` ones are always shown. Any room that is left goes to the next in order.
    """
    essential = [
        place
        for place, metric in enumerate(series)
        if place == 0 or metric.name in wanted or emphasis.is_essential(results, metric.name)
    ]
    others = [place for place in range(len(series)) if place not in essential]
    return [series[place] for place in sorted(essential + others[: max(max_columns - len(essential), 0)])]


def _undefined_caption(groups: Groups, result: Estimates | Differences, measure: str) -> str:
    count = int(np.isnan(result.value).sum())
    return f"{measure} undefined in {count:,} of {groups.total}." if count else ""


def _ranking_caption(groups: Groups, result: Estimates | Differences, measure: str) -> str:
    basis = "its value" if np.isnan(result.low).all() else "the better end of its interval"
    return f"{measure}, ranked by {basis}. {_undefined_caption(groups, result, measure)}".strip()


def estimate_sections(
    results: Results, groups: Groups, title_suffix: str, series: list[Series], max_columns: int
) -> Iterator[Section]:
    """Tables of up to `max_columns` metrics each.

    Of many groups, the first metric and each essential one also gets a table of its worst. `title_suffix` ends each
    title.
    """
    for start in range(0, len(series), max_columns):
        part = series[start : start + max_columns]
        ranked = [metric for metric in part if metric is series[0] or emphasis.is_essential(results, metric.name)]
        worst = [extremes.worst(groups.sizes, metric.estimates, metric.name) for metric in ranked]
        title = groups.first_title + title_suffix + (", continued" if start else "")
        # Where a table of the worst groups follows, its caption counts the undefined ones.
        caption = "" if worst and worst[0] else _undefined_caption(groups, part[0].estimates, part[0].heading)
        yield groups.section(title, groups.listed, estimate_columns(part, groups.listed), caption)
        for metric, shown in zip(ranked, worst, strict=True):
            if shown:
                title = f"The {len(shown)} worst of {groups.total}"
                if metric is not series[0]:
                    title += f" by {metric.heading}"
                caption = _ranking_caption(groups, metric.estimates, metric.heading)
                yield groups.section(title + title_suffix, shown, estimate_columns(part, shown), caption)


def estimate_columns(series: list[Series], shown: list[int], decimals: int = _DECIMALS) -> list[tuple[str, list[Cell]]]:
    """Each series in the groups `shown`. A cut-off is in full, so that it can be copied."""

    def cell(metric: Series, group: int) -> Cell:
        rounded = metric_text.estimate_cell(metric.name, metric.estimates, group, decimals)
        if metric_text.is_cutoff(metric.name):
            return rounded._replace(text=wording.exact(metric.estimates.value.item(group)))
        return rounded

    return [(metric.heading, [cell(metric, group) for group in shown]) for metric in series]


def paired_sections(results: Results, groups: Groups, comparison: Comparison) -> Iterator[Section]:
    """One metric of a model beside the baseline's, with their difference."""
    heading, name, diffs, p_holm = comparison.heading, comparison.name, comparison.differences, comparison.p_holm
    baseline_heading, model_heading = wording.label(results.baseline), comparison.model_heading

    def values(estimates: Estimates, shown: list[int]) -> list[Cell]:
        return [metric_text.estimate_cell(name, estimates, group, _DECIMALS)._replace(aside="") for group in shown]

    def difference(group: int) -> Cell:
        tone = emphasis.verdict(results, comparison.models[group], name, diffs.value.item(group), p_holm.item(group))
        return metric_text.difference_cell(name, diffs, tone, group, _DECIMALS)

    def section(title: str, shown: list[int], caption: str) -> Section:
        columns = [
            (baseline_heading, values(comparison.baseline, shown)),
            (model_heading, values(comparison.estimates, shown)),
        ]
        columns.append(("difference", list(map(difference, shown))))
        if not np.isnan(p_holm).all():
            columns.append(("p (Holm)", [Cell(wording.p_value(p_holm.item(group))) for group in shown]))
            caption = f"{caption} {comparison.remark}".strip()
        return groups.section(
            f"{title}: {heading}, {model_heading} against {baseline_heading}", shown, columns, caption
        )

    ranked = extremes.ranked_by(name, comparison.estimates, diffs)
    worst = extremes.worst(groups.sizes, ranked, name)
    yield section(groups.first_title, groups.listed, "" if worst else _undefined_caption(groups, diffs, "Difference"))
    if worst:
        measure = "Difference" if ranked is diffs else f"{heading} of {model_heading}"
        yield section(f"The {len(worst)} worst of {groups.total}", worst, _ranking_caption(groups, ranked, measure))
