"""What a report shows to people, whatever the format."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fastroc.estimators.catalog import lookup, split_average
from fastroc.report import (
    emphasis,
    groups,
    metric_text,
    notes,
    sample_sections,
    samples,
    summary,
    tables,
    top_scores,
    wording,
)
from fastroc.report.layout import Cell, Document, Headline, HeadlineEntry, Section
from fastroc.report.selection import challengers, metric_names, model_noun
from fastroc.results import Cells, Results
from fastroc.stats import significance

_MOST_CONFUSION_CLASSES = 10  # a wider table is not read, so its most frequent errors stand for it
_FREQUENT_ERRORS = 10
_HEADLINES = 4
_PAGE_COLUMNS, _TERMINAL_COLUMNS = 4, 3  # values with intervals that fit side by side in a table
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
    results = emphasis.for_people(results)
    max_columns = _PAGE_COLUMNS if wide else _TERMINAL_COLUMNS
    featured, featured_note = samples.featured(results)
    of_featured = replace(results, confusion={m: cells for m, cells in results.confusion.items() if m in featured})
    at_cutoffs = [*_confusion(of_featured), *top_scores.sections(results, featured)]
    if samples.are_many(results):
        metrics = list(sample_sections.overall(results, max_columns))
    else:
        metrics = [*_metrics(results, max_columns), *_differences(results)]
    sections = [*metrics, *at_cutoffs] if wide else [*at_cutoffs, *metrics]
    sections += groups.class_sections(results, featured, max_columns)
    if results.slices is not None and samples.are_many(results):
        sections += sample_sections.in_slices(results, results.slices, max_columns)
    elif results.slices is not None:
        sections += groups.scope_sections(results, results.slices, "slice", max_columns)
    if results.folds is not None:
        sections += groups.scope_sections(results, results.folds, "fold", max_columns)
    if wide or not results.curves:
        sections += _tests(results, tables.outcomes(of_featured))
    else:  # a terminal's report on scores is long already
        sections += _tests(results, _kappa_tests(of_featured))
    return Document(
        [*summary.lines(results), featured_note] if featured_note else summary.lines(results),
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
        cells[model, name] = metric_text.difference_cell(name, diffs, tone)
    return cells


def _headlines(results: Results, models: Sequence[str]) -> list[Headline]:
    estimates, differences = results.overall.estimates, _difference_cells(results)

    def entry(model: str, name: str) -> HeadlineEntry:
        return HeadlineEntry(
            model=wording.label(model) if len(results.models) > 1 else "",
            estimate=metric_text.estimate_cell(name, estimates[model, name]),
            difference=differences.get((model, name)),
        )

    return [
        Headline(
            metric_text.title(results, name), [entry(model, name) for model in models if (model, name) in estimates]
        )
        for name in emphasis.leading(results, metric_names(estimates))[:_HEADLINES]
    ]


def _confusion(results: Results) -> list[Section]:
    """Every model's confusion table in one section, or for many classes the most frequent errors."""
    if not results.confusion:
        return []
    classes = next(iter(results.confusion.values())).classes
    share_classes = all(cells.classes == classes for cells in results.confusion.values())
    if share_classes and len(classes) <= _MOST_CONFUSION_CLASSES:
        title, rows_of, label_columns = "Confusion table", _table_rows, 1
        header = ["actual \\ predicted", *map(wording.label, classes)]
    else:
        title, rows_of, label_columns = f"The most frequent errors among {len(classes):,} classes", _error_rows, 2
        header = ["actual", "predicted", "count", "of the actual class"]
    if results.predictions is not None:
        title += f", of all {results.predictions:,} predictions"
    if results.weighted:
        title += " (weighted)"
    several = len(results.models) > 1
    if several:
        header.insert(0, model_noun(results))
        label_columns += 1
    rows = []
    for model, cells in results.confusion.items():
        for position, row in enumerate(rows_of(cells)):
            rows.append([Cell("" if position else wording.label(model)), *row] if several else row)
    return [Section(title, header, rows, label_columns)] if rows else []


def _table_rows(cells: Cells) -> Iterator[list[Cell]]:
    for cls, counts in zip(cells.classes, significance.dense(cells).tolist(), strict=True):
        yield [Cell(wording.label(cls)), *(Cell(wording.count(count)) for count in counts)]


def _error_rows(cells: Cells) -> Iterator[list[Cell]]:
    errors, totals = np.flatnonzero(cells.actual != cells.predicted), significance.margins(cells)[0]
    for cell in errors[np.argsort(-cells.counts[errors], kind="stable")[:_FREQUENT_ERRORS]]:
        actual, predicted, count = cells.actual.item(cell), cells.predicted.item(cell), cells.counts.item(cell)
        names = (Cell(wording.label(cells.classes[cls])) for cls in (actual, predicted))
        yield [*names, Cell(wording.count(count)), Cell(f"{count / totals[actual]:.1%}")]


def _metrics(results: Results, max_columns: int) -> Iterator[Section]:
    """The overall metrics, with a column for each model. Past `max_columns` models, the table is continued."""
    estimates = results.overall.estimates
    names = [name for name in metric_names(estimates) if not emphasis.is_default_point(results, name)]
    if results.confusion and all(len(cells.classes) == 2 for cells in results.confusion.values()):
        # The confusion table has the counts.
        names = [name for name in names if name in results.named or not lookup(name).estimator.is_count]
    if not names:
        return
    for start in range(0, len(results.models), max_columns):
        models = results.models[start : start + max_columns]
        header = ["metric", *(map(wording.label, models) if len(results.models) > 1 else ["value"])]
        rows = [
            [
                Cell(metric_text.title(results, name)),
                *(metric_text.estimate_cell(name, estimates.get((model, name))) for model in models),
            ]
            for name in names
        ]
        if len(results.models) == 1:
            grades = [metric_text.grade(name, estimates[models[0], name]) for name in names]
            if any(grades):
                header.append("grade")
                rows = [[*row, Cell(grade)] for row, grade in zip(rows, grades, strict=True)]
        yield Section(
            "Metrics, continued" if start else metric_text.with_level(results, "Metrics"),
            header,
            rows,
            caption=" ".join(
                filter(None, [_averages_caption(results, names), metric_text.exact_cutoffs(results, models)])
            ),
            remark_columns=len(header) - 1 - len(models),
        )


def _averages_caption(results: Results, names: Sequence[str]) -> str:
    """What the averages among these metrics mean, where there are several labels."""
    averages = {split_average(lookup(name))[1] or "macro" for name in names} if results.multilabel else set()
    return " ".join(meaning for average, meaning in _AVERAGES.items() if average in averages)


def _differences(results: Results) -> Iterator[Section]:
    """A table for each model but the baseline, with its differences from the baseline."""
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
            difference = cells[model, name]
            row = [Cell(metric_text.title(results, name)), difference]
            if results.ci is not None:
                row += [Cell(wording.p_value(p_holm[model, name])), Cell(difference.tone, tone=difference.tone)]
            rows.append(row)
        caption = ""
        if results.ci and any(emphasis.at_unchosen_cutoff(results, name, model, results.baseline) for name in names):
            caption = emphasis.NO_VERDICT
        title = metric_text.with_level(results, f"{wording.label(model)} minus {wording.label(results.baseline)}")
        yield Section(title, header, rows, caption=caption, remark_columns=int(results.ci is not None))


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
    return [Section("Tests of the confusion table", header, rows, label_columns=2 if several else 1)] if rows else []
