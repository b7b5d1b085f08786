"""What a report shows to people, whatever the format."""

from collections.abc import Iterable, Iterator

import numpy as np

from fastroc.estimators.catalog import lookup
from fastroc.report import emphasis, figures, groups, tables, wording
from fastroc.report.layout import Cell, Document, Headline, Section
from fastroc.report.selection import challengers, group_key, metric_names
from fastroc.results import Cells, Results
from fastroc.stats import significance

_LISTED_CLASSES = 8  # named in the summary
_WHOLE_CONFUSION = 10  # classes; a wider table is not read, so its most frequent errors stand for it
_FREQUENT_ERRORS = 10
_HEADLINES = 4
_LISTED_LOST_SLICES = 5
_LISTED_SOURCES = 3
_SOURCE_LENGTH = 200  # characters of a path or a filter
_TESTS = {
    "kappa": "Kappa against chance (z)",
    "chi2": "Independence (chi-square)",
    "mcnemar": "McNemar (chi-square)",
    "no_information_rate": "Accuracy above the no-information rate",
}


def describe(results: Results, *, wide: bool) -> Document:
    """The report's content. A `wide` medium gets more columns than a terminal, and the tests too."""
    results, room = emphasis.shown(results), 4 if wide else 3
    confusion, metrics = _confusion(results), _metrics(results, room)
    sections = (
        [*metrics, *_differences(results), *confusion] if wide else [*confusion, *metrics, *_differences(results)]
    )
    sections += groups.class_sections(results, room)
    for scope, noun in ((results.slices, "slice"), (results.folds, "fold")):
        if scope is not None:
            sections += groups.scope_sections(results, scope, noun, room)
    if wide or not results.curves:
        sections += _tests(results)
    return Document(
        _summary(results), _headlines(results), sections, _notes(results), _methods(results), _origin(results)
    )


def _origin(results: Results) -> list[tuple[str, str]]:
    """The source, the columns and the version, as far as they are known. The summary has the filter."""
    provenance = results.provenance
    sources = [wording.label(source, _SOURCE_LENGTH) for source in provenance.sources[:_LISTED_SOURCES]]
    if more := len(provenance.sources) - len(sources):
        sources.append(f"and {more:,} more")
    columns = [f"{role} {', '.join(map(wording.label, names))}" for role, names in provenance.by_argument.items()]
    entries = {
        "Source": ", ".join(sources),
        "Columns": "; ".join(columns),
        "Version": f"fastroc {provenance.version}" if provenance.version else "",
    }
    return [(heading, text) for heading, text in entries.items() if text]


def _summary(results: Results) -> list[str]:
    rows = wording.plural(results.rows, "weighted row" if results.weighted else "row")
    if results.clusters is not None:
        about = "about " if results.clusters_estimated else ""
        rows += f" in {about}{wording.plural(results.clusters, 'cluster')}"
    if results.dropped:
        rows += f" ({results.dropped:,} more dropped for missing values)"
    classes = ", ".join(map(wording.label, results.classes[:_LISTED_CLASSES]))
    more = ", ..." if len(results.classes) > _LISTED_CLASSES else ""
    positive = "" if results.positive is None else f" (positive: {wording.label(results.positive)})"
    lines = [f"{rows}; {wording.plural(len(results.classes), 'class', 'classes')}: {classes}{more}{positive}"]
    if filters := results.provenance.filters:
        lines.append(f"Filter: {' and '.join(wording.label(text, _SOURCE_LENGTH) for text in filters)}")
    if len(results.models) > 1:
        others = ", ".join(map(wording.label, challengers(results)))
        lines.append(f"Models: {others} against the baseline {wording.label(results.baseline)}")
    if results.pooled is not None and results.folds is not None:
        lines.append(f"Values are means over {wording.plural(len(results.folds.rows), 'fold')}, and counts are sums")
    return lines


def _difference_cells(results: Results) -> dict[tuple[str, str], Cell]:
    """Each overall difference from the baseline, by model and metric, in the tone of its verdict."""
    p_holm, cells = tables.holm_over_models(results), {}
    for (model, name), diffs in tables.baseline_diffs(results, results.overall).items():
        tone = emphasis.verdict(results, model, name, diffs.value.item(0), p_holm[model, name])
        cells[model, name] = figures.difference_cell(name, diffs, tone)
    return cells


def _headlines(results: Results) -> list[Headline]:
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
                for model in results.models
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
    title += " (weighted)" if results.weighted else ""
    return (
        [Section(title, ["model", *header] if several else header, rows, labels + several, _cutoffs(results))]
        if rows
        else []
    )


def _cutoffs(results: Results) -> str:
    """The cut-offs that the table of metrics has to round, in full: a rounded one would flag other rows."""
    full = {
        model: wording.exact(held.value.item(0))
        for (model, name), held in results.overall.estimates.items()
        if name == "cutoff"
    }
    if all(len(text) <= figures.EXACT_LENGTH for text in full.values()):
        return ""
    owner = {model: f" for {wording.label(model)}" if len(results.models) > 1 else "" for model in full}
    return f"The cut-off is exactly {', '.join(text + owner[model] for model, text in full.items())}"


def _table_rows(cells: Cells) -> Iterator[list[Cell]]:
    for cls, counts in zip(cells.classes, significance.dense(cells).tolist(), strict=True):
        yield [Cell(wording.label(cls)), *(Cell(wording.count(count)) for count in counts)]


def _error_rows(cells: Cells) -> Iterator[list[Cell]]:
    errors, totals = np.flatnonzero(cells.actual != cells.predicted), significance.margins(cells)[0]
    for cell in errors[np.argsort(-cells.counts[errors], kind="stable")[:_FREQUENT_ERRORS]]:
        actual, predicted, count = (field.item(cell) for field in cells[1:])
        names = (Cell(wording.label(cells.classes[cls])) for cls in (actual, predicted))
        yield [*names, Cell(wording.count(count)), Cell(f"{count / totals[actual]:.1%}")]


def _with_level(results: Results, title: str) -> str:
    return title if results.ci is None else f"{title}, with {wording.percent(results.level)} intervals"


def _metrics(results: Results, room: int) -> Iterator[Section]:
    held = results.overall.estimates
    names = metric_names(held)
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
            "Metrics, continued" if start else _with_level(results, "Metrics"),
            header,
            rows,
            remarks=len(header) - 1 - len(models),
        )


def _differences(results: Results) -> Iterator[Section]:
    cells, p_holm = _difference_cells(results), tables.holm_over_models(results)
    header = ["metric", "difference"]
    if results.ci is not None:
        header += ["p (Holm)" if len(results.models) > 2 else "p", "verdict"]
    for model in challengers(results):
        names = [name for owner, name in cells if owner == model and _is_compared(results, name)]
        if not names:
            continue
        rows = []
        for name in names:
            cell, p_value = cells[model, name], Cell(wording.p_value(p_holm[model, name]))
            row = [Cell(figures.title(results, name)), cell, p_value, Cell(cell.tone, tone=cell.tone)]
            rows.append(row[: len(header)])
        caption = ""
        if results.ci and any(emphasis.at_unchosen_cutoff(results, name, model, results.baseline) for name in names):
            caption = "No verdict at the default cut-off of 0.5: give a cutoff, or name the metric."
        title = _with_level(results, f"{wording.label(model)} minus {wording.label(results.baseline)}")
        yield Section(title, header, rows, caption=caption, remarks=int(results.ci is not None))


def _is_compared(results: Results, name: str) -> bool:
    """Whether the table of differences lists a metric. Counts and the labels' own prevalence must be named."""
    metric = lookup(name)
    return name in results.named or not (metric.estimator.is_count or name == "prevalence")


def _tests(results: Results) -> list[Section]:
    several = len(results.models) > 1
    rows = [
        [
            *([Cell(wording.label(model))] if several else []),
            Cell(_TESTS[test]),
            Cell(wording.number(outcome.statistic)),
            Cell(wording.p_value(outcome.p_value)),
        ]
        for (model, test), outcome in tables.outcomes(results).items()
    ]
    header = [*(["model"] if several else []), "test", "statistic", "p"]
    return [Section("Tests of the confusion table", header, rows, 1 + several)] if rows else []


def _remarks(results: Results, field: str) -> Iterator[tuple[str, str, str]]:
    """Each text in the overall `note` or `method` arrays, with the metric and the model that it is about."""
    for (model, name), held in results.overall.estimates.items():
        yield getattr(held, field).item(0), figures.title(results, name), model
    for (model, name), held in results.overall.per_class.items():
        for text in dict.fromkeys(getattr(held, field).ravel().tolist()):
            yield text, f"{lookup(name).title} per class", model
    for (model, name), diffs in tables.baseline_diffs(results, results.overall).items():
        yield getattr(diffs, field).item(0), f"difference in {figures.title(results, name)}", model


def _grouped(remarks: Iterable[tuple[str, str, str]]) -> dict[str, tuple[list[str], list[str]]]:
    """Each distinct text, with the metrics and the models that share it."""
    found: dict[str, tuple[list[str], list[str]]] = {}
    for text, metric, model in remarks:
        if text:
            for subjects, subject in zip(found.setdefault(text, ([], [])), (metric, model), strict=True):
                if subject not in subjects:
                    subjects.append(subject)
    return found


def _notes(results: Results) -> list[str]:
    notes = []
    for text, (metrics, models) in _grouped(_remarks(results, "note")).items():
        owners = "" if len(models) == len(results.models) else f" ({', '.join(map(wording.label, models))})"
        more = f" and {len(metrics) - 5} more" if len(metrics) > 6 else ""
        notes.append(f"{'; '.join(metrics[:5] if more else metrics)}{more}{owners} - {text}")
    return [wording.printable(note) for note in (*notes, *_lost_slices(results), *results.notes)]


def _lost_slices(results: Results) -> list[str]:
    if (lost := results.lost_slices) is None:
        return []
    listed = np.argsort(-lost.dropped, kind="stable")[:_LISTED_LOST_SLICES].tolist()
    names = [f"{wording.slice_label(group_key(lost, group))} ({lost.dropped[group]:,})" for group in listed]
    more = "; ..." if len(lost.dropped) > len(listed) else ""
    return [f"Every row was dropped in {wording.plural(len(lost.dropped), 'slice')}: {'; '.join(names)}{more}"]


def _methods(results: Results) -> list[str]:
    return [f"{text}: {'; '.join(metrics)}" for text, (metrics, _) in _grouped(_remarks(results, "method")).items()]
