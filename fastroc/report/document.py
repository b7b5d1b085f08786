"""What a report shows to people, whatever the format."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fastroc.estimators.catalog import lookup, split_average
from fastroc.report import (
    emphasis,
    figures,
    groups,
    notes,
    sample_sections,
    samples,
    summary,
    tables,
    top_scores,
    wording,
)
from fastroc.report.layout import Cell, Document, Headline, Section
from fastroc.report.selection import challengers, metric_names, model_noun
from fastroc.results import Cells, Results
from fastroc.stats import significance

_WHOLE_CONFUSION = 10  # classes; a wider table is not read, so its most frequent errors stand for it
_FREQUENT_ERRORS = 10
_HEADLINES = 4
_AVERAGES = {
    "macro": "Macro: the mean over the labels.",
    "weighted": "Weighted: each label counts by its positives.",
    "micro": "Micro: all labels pooled.",
}
_TESTS = {
    "kappa": "Kappa against chance (z)",
    "chi2": "Independence (chi-square)",
    "mcnemar": "McNemar (chi-square)",
    "no_information_rate": "Accuracy above the no-information rate",
}


def describe(results: Results, *, wide: bool) -> Document:
    """The report's content. A `wide` medium gets more columns than a terminal, and every test."""
    results, room = emphasis.shown(results), 4 if wide else 3
    featured, on_featured = samples.featured(results)
    in_detail = replace(results, confusion={m: cells for m, cells in results.confusion.items() if m in featured})
    at_cutoffs = [*_confusion(in_detail), *top_scores.sections(results, featured)]
    if samples.are_many(results):
        metrics = list(sample_sections.overall(results, room))
    else:
        metrics = [*_metrics(results, room), *_differences(results)]
    sections = [*metrics, *at_cutoffs] if wide else [*at_cutoffs, *metrics]
    sections += groups.class_sections(results, featured, room)
    if results.slices is not None and samples.are_many(results):
        sections += sample_sections.in_slices(results, results.slices, room)
    elif results.slices is not None:
        sections += groups.scope_sections(results, results.slices, "slice", room)
    if results.folds is not None:
        sections += groups.scope_sections(results, results.folds, "fold", room)
    if wide or not results.curves:
        sections += _tests(results, tables.outcomes(in_detail))
    else:  # a terminal's report on scores is long already
        sections += _tests(results, _kappa_tests(in_detail))
    return Document(
        [*summary.lines(results), *filter(None, [on_featured])],
        _headlines(results, featured),
        sections,
        notes.notes(results),
        notes.methods(results),
        summary.origin(results),
    )


def _difference_cells(results: Results) -> dict[tuple[str, str], Cell]:
    """Each overall difference from the baseline, by model and metric, in the tone of its verdict."""
    p_holm, cells = tables.holm_over_models(results), {}
    for (model, name), diffs in tables.baseline_diffs(results, results.overall).items():
        tone = emphasis.verdict(results, model, name, diffs.value.item(0), p_holm[model, name])
        cells[model, name] = figures.difference_cell(name, diffs, tone)
    return cells


def _headlines(results: Results, models: Sequence[str]) -> list[Headline]:
    held, diffs = results.overall.estimates, _difference_cells(results)
    return [
        Headline(
            figures.title(results, name),
            [
                (
                    wording.label(model) if len(results.models) > 1 else "",
                    figures.estimate_cell(name, held[model, name]),
                    diffs.get((model, name)),
                )
                for model in models
                if (model, name) in held
            ],
        )
        for name in emphasis.leading(results, metric_names(held))[:_HEADLINES]
    ]


def _confusion(results: Results) -> list[Section]:
    if not results.confusion:
        return []
    several = len(results.models) > 1
    classes = next(iter(results.confusion.values())).classes
    whole = len(classes) <= _WHOLE_CONFUSION and all(cells.classes == classes for cells in results.confusion.values())
    rows = []
    for model, cells in results.confusion.items():
        for position, row in enumerate(_table_rows(cells) if whole else _error_rows(cells)):
            rows.append([Cell("" if position else wording.label(model)), *row] if several else row)
    if whole:
        title, labels = "Confusion table", 1
        header = ["actual \\ predicted", *map(wording.label, classes)]
    else:
        title, labels = f"The most frequent errors among {len(classes):,} classes", 2
        header = ["actual", "predicted", "count", "of the actual class"]
    if results.predictions is not None:
        title += f", of all {results.predictions:,} predictions"
    if results.weighted:
        title += " (weighted)"
    return (
        [Section(title, [model_noun(results), *header] if several else header, rows, labels + several)] if rows else []
    )


def _table_rows(cells: Cells) -> Iterator[list[Cell]]:
    for cls, counts in zip(cells.classes, significance.dense(cells).tolist(), strict=True):
        yield [Cell(wording.label(cls)), *(Cell(wording.count(count)) for count in counts)]


def _error_rows(cells: Cells) -> Iterator[list[Cell]]:
    errors, totals = np.flatnonzero(cells.actual != cells.predicted), significance.margins(cells)[0]
    for cell in errors[np.argsort(-cells.counts[errors], kind="stable")[:_FREQUENT_ERRORS]]:
        actual, predicted, count = (field.item(cell) for field in cells[1:])
        names = (Cell(wording.label(cells.classes[cls])) for cls in (actual, predicted))
        yield [*names, Cell(wording.count(count)), Cell(f"{count / totals[actual]:.1%}")]


def _metrics(results: Results, room: int) -> Iterator[Section]:
    held = results.overall.estimates
    names = [name for name in metric_names(held) if not emphasis.is_default_point(results, name)]
    if results.confusion and all(len(cells.classes) == 2 for cells in results.confusion.values()):
        # The confusion table has the counts.
        names = [name for name in names if name in results.named or not lookup(name).estimator.is_count]
    for start in range(0, len(results.models) if names else 0, room):
        models = results.models[start : start + room]
        header = ["metric", *(map(wording.label, models) if len(results.models) > 1 else ["value"])]
        rows = [
            [Cell(figures.title(results, name)), *(figures.estimate_cell(name, held.get((m, name))) for m in models)]
            for name in names
        ]
        if len(results.models) == 1:
            grades = [figures.grade(name, held[models[0], name]) for name in names]
            if any(grades):
                header, rows = (
                    [*header, "grade"],
                    [[*row, Cell(grade)] for row, grade in zip(rows, grades, strict=True)],
                )
        yield Section(
            "Metrics, continued" if start else figures.with_level(results, "Metrics"),
            header,
            rows,
            caption=" ".join(filter(None, [_on_averages(results, names), figures.exact_cutoffs(results, models)])),
            remarks=len(header) - 1 - len(models),
        )


def _on_averages(results: Results, names: Sequence[str]) -> str:
    """What the averages among these metrics mean, where there are several labels."""
    averages = {split_average(lookup(name))[1] or "macro" for name in names} if results.multilabel else set()
    return " ".join(meaning for average, meaning in _AVERAGES.items() if average in averages)


def _differences(results: Results) -> Iterator[Section]:
    cells, p_holm = _difference_cells(results), tables.holm_over_models(results)
    header = ["metric", "difference"]
    if results.ci is not None:
        header += ["p (Holm)" if len(results.models) > 2 else "p", "verdict"]
    for model in challengers(results):
        names = [name for owner, name in cells if owner == model and emphasis.is_compared(results, name)]
        if not names:
            continue
        rows = []
        for name in names:
            cell, p_value = cells[model, name], Cell(wording.p_value(p_holm[model, name]))
            row = [Cell(figures.title(results, name)), cell, p_value, Cell(cell.tone, tone=cell.tone)]
            rows.append(row[: len(header)])
        caption = ""
        if results.ci and any(emphasis.at_unchosen_cutoff(results, name, model, results.baseline) for name in names):
            caption = emphasis.NO_VERDICT
        title = figures.with_level(results, f"{wording.label(model)} minus {wording.label(results.baseline)}")
        yield Section(title, header, rows, caption=caption, remarks=int(results.ci is not None))


def _kappa_tests(results: Results) -> dict[tuple[str, str], significance.Outcome]:
    """Kappa's z and p for each confusion table of two classes, by model and test."""
    if not tables.allows_tests(results):
        return {}
    return {
        (model, "kappa"): significance.kappa_test(cells)
        for model, cells in results.confusion.items()
        if len(cells.classes) == 2
    }


def _tests(results: Results, outcomes: Mapping[tuple[str, str], significance.Outcome]) -> list[Section]:
    several = len(results.models) > 1
    rows = [
        [
            *([Cell(wording.label(model))] if several else []),
            Cell(_TESTS[test]),
            Cell(wording.number(outcome.statistic)),
            Cell(wording.p_value(outcome.p_value)),
        ]
        for (model, test), outcome in outcomes.items()
    ]
    header = [*([model_noun(results)] if several else []), "test", "statistic", "p"]
    return [Section("Tests of the confusion table", header, rows, 1 + several)] if rows else []
