"""The sections on classes, slices and folds. Of many, they show the largest and the worst."""

from collections.abc import Callable, Iterator

import numpy as np

from fastroc.report import figures, wording
from fastroc.report.layout import Cell, Section
from fastroc.report.selection import group_key, metric_names
from fastroc.report.tables import baseline_diffs
from fastroc.stats import significance
from fastroc.stats.catalog import lookup
from fastroc.stats.results import Differences, Estimates, Results, Scope

_DECIMALS = 3  # a group is a part of the rows, and several metrics must fit on a line

# One metric in each group, under the heading of its column.
Series = tuple[str, str, Estimates]


def class_sizes(results: Results, model: str) -> np.ndarray | None:
    """Each class's true rows, or their weight, if the results tell."""
    if model in results.confusion and results.confusion[model].classes == results.classes:
        return significance.margins(results.confusion[model])[0]
    if all((model, cls) in results.curves for cls in results.classes):
        return np.array([results.curves[model, cls].tp[-1] for cls in results.classes])
    return None


def class_sections(results: Results, room: int) -> Iterator[Section]:
    """Each model's leading metrics in every class."""
    held = results.overall.per_class
    for model in results.models:
        names = figures.leading(metric_names(held, model), figures.LEADING_PER_CLASS)[:room]
        series = [(lookup(name).title, name, Estimates(*(field[0] for field in held[model, name]))) for name in names]
        if series:
            yield from _estimate_sections(
                ("class", "classes", _for_model(results, model)),
                ["class"],
                lambda group: [Cell(wording.label(results.classes[group]))],
                ("weight" if results.weighted else "rows", class_sizes(results, model)),
                series,
            )


def group_series(results: Results, scope: Scope, model: str) -> list[Series]:
    """A model's metrics over slices or folds, the leading ones first. Those for single classes come last."""
    series = [
        (figures.title(results, name), name, scope.estimates[model, name])
        for name in figures.leading(metric_names(scope.estimates, model))
    ]
    if len(results.classes) == 2:
        series += [
            (
                f"{lookup(name).title} of {wording.label(cls)}",
                name,
                Estimates(*(field[:, column] for field in scope.per_class[model, name])),
            )
            for name in figures.leading(metric_names(scope.per_class, model), figures.LEADING_PER_CLASS)
            for column, cls in enumerate(results.classes)
        ]
    return series


def scope_sections(results: Results, scope: Scope, noun: str, room: int) -> Iterator[Section]:
    """The slices or the folds: each model against the baseline where they are paired, else each on its own."""
    header = [wording.label(column) for column in scope.keys]

    def keys(group: int) -> list[Cell]:
        return [Cell(wording.label(key)) for key in group_key(scope, group).values()]

    diffs = baseline_diffs(results, scope)
    for model in results.models:
        if names := figures.leading(name for owner, name in diffs if owner == model):
            yield from _paired_sections(results, scope, noun, header, keys, model, names[0])
        elif (model != results.baseline or not diffs) and (series := group_series(results, scope, model)):
            nouns = noun, f"{noun}s", _for_model(results, model)
            yield from _estimate_sections(nouns, header, keys, ("rows", scope.rows), series[:room])


def _for_model(results: Results, model: str) -> str:
    return f": {wording.label(model)}" if len(results.models) > 1 else ""


def _selections(
    nouns: tuple[str, str, str], sizes: np.ndarray, held: Estimates | Differences, name: str, measure: str
) -> Iterator[tuple[str, list[int], str]]:
    """The title, groups and caption of each section that it takes to show the groups."""
    one, many, suffix = nouns
    largest, worst = figures.extremes(sizes, held, name)
    total = wording.plural(len(sizes), one, many)
    undefined = int(np.isnan(held.value).sum())
    caption = f"{measure} undefined in {undefined:,} of {total}." if undefined else ""
    if len(largest) == len(sizes):
        yield f"By {one}{suffix}", largest, caption
        return
    yield f"The {len(largest)} largest of {total}{suffix}", largest, "" if worst else caption
    if worst:
        basis = "its value" if np.isnan(held.low).all() else "the better end of its interval"
        yield f"The {len(worst)} worst of {total}{suffix}", worst, f"{measure}, ranked by {basis}. {caption}".strip()


def _estimate_sections(
    nouns: tuple[str, str, str],
    header: list[str],
    keys: Callable[[int], list[Cell]],
    sizing: tuple[str, np.ndarray | None],
    series: list[Series],
) -> Iterator[Section]:
    (measure, name, first), (unit, sizes) = series[0], sizing
    known = np.ones(len(first.value)) if sizes is None else sizes
    for title, groups, caption in _selections(nouns, known, first, name, measure):
        rows = [
            [
                *keys(group),
                *([] if sizes is None else [Cell(wording.count(sizes.item(group)))]),
                *(figures.estimate_cell(metric, held, group, _DECIMALS) for _, metric, held in series),
            ]
            for group in groups
        ]
        columns = [*header, *([] if sizes is None else [unit]), *(heading for heading, _, _ in series)]
        yield Section(
            title if sizes is not None else title.replace("largest", "first", 1), columns, rows, len(header), caption
        )


def _paired_sections(
    results: Results,
    scope: Scope,
    noun: str,
    header: list[str],
    keys: Callable[[int], list[Cell]],
    model: str,
    name: str,
) -> Iterator[Section]:
    pair, measure = (results.baseline, model), figures.title(results, name)
    diffs = scope.diffs[model, results.baseline, name]
    p_holm = significance.holm(diffs.p_value)
    nouns = noun, f"{noun}s", f": {measure}, {wording.label(model)} against {wording.label(results.baseline)}"

    def difference(group: int) -> Cell:
        cell = figures.difference_cell(name, diffs, group, _DECIMALS)
        # Among many groups some intervals leave out zero by chance, so the adjusted test decides the tone.
        return cell if p_holm[group] < 1 - results.level else cell._replace(tone="")

    for title, groups, caption in _selections(nouns, scope.rows, diffs, name, "Difference"):
        rows = [
            [
                *keys(group),
                Cell(wording.count(scope.rows.item(group))),
                *(
                    figures.estimate_cell(name, scope.estimates[one, name], group, _DECIMALS)._replace(aside="")
                    for one in pair
                ),
                difference(group),
                Cell(wording.p_value(p_holm.item(group))),
            ]
            for group in groups
        ]
        columns = [*header, "rows", *map(wording.label, pair), "difference", "p (Holm)"]
        yield Section(title, columns, rows, len(header), caption)
