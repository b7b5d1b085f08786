"""Every table of a report, built from whole arrays: the work per slice or class is NumPy's."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from fastroc.errors import InputError, unknown
from fastroc.report import curve_points, sizes
from fastroc.report.columns import DictionaryColumn, Table
from fastroc.report.selection import metric_names
from fastroc.results import Bins, CalibrationCurve, ClassName, Differences, Estimates, Results, Scope
from fastroc.stats import significance

_RESERVED_NAMES = {
    "model",
    "baseline",
    "metric",
    "class",
    "rows",
    "positives",
    "p_holm",
    *Estimates._fields,
    *Differences._fields,
}
_KEY_PREFIX = "by_"  # for a slice column that has the same name as a column of the table

Ranked = TypeVar("Ranked")  # what results hold for one ranking, such as its curve or its bins


def probability_bins(results: Results) -> dict[tuple[str, ClassName], Bins]:
    """The bins of the scores that are probabilities."""
    return {key: bins for key, bins in results.bins.items() if bins.mean_score is not None}


def baseline_diffs(results: Results, scope: Scope | None) -> dict[tuple[str, str], Differences]:
    """The differences from the baseline, by model and metric."""
    differences = scope.diffs if scope else {}
    return {(model, name): diffs for (model, other, name), diffs in differences.items() if other == results.baseline}


def holm_over_models(results: Results) -> dict[tuple[str, str], float]:
    """The p-values of the overall `baseline_diffs`, in their order, adjusted over the models for each metric."""
    differences = baseline_diffs(results, results.overall)
    adjusted = dict.fromkeys(differences, np.nan)
    for metric in {name for _, name in differences}:
        keys = [(model, name) for model, name in differences if name == metric]
        p_values = np.concatenate([differences[key].p_value for key in keys])
        adjusted.update(zip(keys, significance.holm(p_values).tolist(), strict=True))
    return adjusted


def allows_tests(results: Results) -> bool:
    """Whether the rows are independent and unweighted, as the tests of a confusion table assume."""
    return not (results.weighted or results.repeated or results.clusters is not None)


def outcomes(results: Results) -> dict[tuple[str, str], significance.Outcome]:
    """The tests of each confusion table, by model and test."""
    if not allows_tests(results):
        return {}
    return {
        (model, test): outcome
        for model, cells in results.confusion.items()
        for test, outcome in significance.table_tests(cells).items()
    }


def _repeated(values: Sequence[object], times: int | Sequence[int] | np.ndarray, groups: int = 1) -> DictionaryColumn:
    """A column with each value `times` times in a row, and all of that once for each group."""
    return DictionaryColumn(list(values), np.tile(np.repeat(np.arange(len(values), dtype=np.int32), times), groups))


def _group_columns(results: Results, scope: Scope, models: Sequence[str], widths: np.ndarray) -> Table:
    """The keys and the size of each group. In each group, the table has `widths[i]` rows for `models[i]`."""
    if not scope.keys:
        return {}
    width = int(widths.sum())
    group = np.repeat(np.arange(len(scope.rows)), width)
    columns: Table = {}
    if scope is results.slices and results.by_each:
        rows = [len(span.groups) * width for span in scope.slicings]
        columns["slicing"] = _repeated([span.name for span in scope.slicings], rows)
    for column, keys in scope.keys.items():
        name = column
        while name in _RESERVED_NAMES or name in columns or (name != column and name in scope.keys):
            name = _KEY_PREFIX + name
        columns[name] = DictionaryColumn(keys, group)

    if scope.sample_rows:  # each sample has rows of its own
        samples = [scope.of_model(model) for model in results.models]
        sample_of_row = np.repeat(np.array([results.models.index(model) for model in models], int), widths)
    else:
        samples, sample_of_row = [scope], np.zeros(width, int)

    def size_column(by_sample: list[np.ndarray]) -> np.ndarray:
        return np.stack(by_sample, axis=1)[:, sample_of_row].ravel()

    columns["rows"] = size_column([sample.rows for sample in samples])
    positives = [counts for sample in samples if (counts := sizes.positives(results, sample)) is not None]
    nulls = DictionaryColumn(np.zeros(1, np.int64), np.full(len(group), -1))
    columns["positives"] = size_column(positives) if positives else nulls
    return columns


def _interleaved(fields: Sequence[str], blocks: Sequence[Estimates | Differences]) -> Table:
    """Blocks of one row per group, joined so that each group's entries lie together."""
    columns: Table = {}
    for position, name in enumerate(fields):
        kind = object if name in ("method", "note") else np.float64
        parts = [block[position] for block in blocks]
        columns[name] = np.column_stack(parts).astype(kind, copy=False).ravel() if parts else np.empty(0, kind)
    return columns


def _estimates(results: Results, scope: Scope | None) -> Table:
    assert scope is not None
    # The positions of the classes that a metric has a row for. An overall metric has one row, whose class is null.
    no_class, every_class = np.array([-1]), np.arange(len(results.classes))
    entries = [
        (model, name, estimates[model, name], classes)
        for model in results.models
        for estimates, classes in ((scope.estimates, no_class), (scope.per_class, every_class))
        for name in metric_names(estimates, model)
    ]
    models, names, blocks, classes = zip(*entries, strict=True) if entries else ((), (), (), ())
    widths, groups = np.array([len(part) for part in classes], int), len(scope.rows)
    return {
        **_group_columns(results, scope, models, widths),
        "model": _repeated(models, widths, groups),
        "metric": _repeated(names, widths, groups),
        "class": DictionaryColumn(list(results.classes), np.tile(np.concatenate([np.empty(0, int), *classes]), groups)),
        **_interleaved(Estimates._fields, blocks),
    }


def _diffs(results: Results, scope: Scope | None) -> Table:
    assert scope is not None
    differences, groups = baseline_diffs(results, scope), len(scope.rows)
    columns = {
        **_group_columns(results, scope, [model for model, _ in differences], np.ones(len(differences), int)),
        "model": _repeated([model for model, _ in differences], 1, groups),
        "baseline": _repeated([results.baseline], len(differences), groups),
        "metric": _repeated([name for _, name in differences], 1, groups),
        **_interleaved(Differences._fields, list(differences.values())),
    }
    if scope.keys:
        columns["p_holm"] = np.column_stack(
            [significance.holm(diffs.p_value) for diffs in differences.values()]
        ).ravel()
    else:
        columns["p_holm"] = np.array(list(holm_over_models(results).values()))
    return columns


def _confusion(results: Results) -> Table:
    tables = [significance.cross_table(cells) for cells in results.confusion.values()]
    classes = [value for cells in results.confusion.values() for value in cells.classes]
    if len({isinstance(value, str) for value in classes}) > 1:  # a number set against "the rest"
        classes = [str(value) for value in classes]
    lengths = [len(table.counts) for table in tables]
    first_class = np.repeat(np.cumsum([0, *(len(cells.classes) for cells in results.confusion.values())])[:-1], lengths)
    joined = significance.CrossTable(*map(np.concatenate, zip(*tables, strict=True)))
    return {
        "model": _repeated(list(results.confusion), lengths),
        "actual": DictionaryColumn(classes, first_class + joined.actual),
        "predicted": DictionaryColumn(classes, first_class + joined.predicted),
        "count": joined.counts,
        **{name: getattr(joined, name) for name in ("chi2", "row_share", "column_share", "total_share")},
    }


def _tests(results: Results) -> Table:
    tests = outcomes(results)
    return {
        "model": _repeated([model for model, _ in tests], 1),
        "test": _repeated([test for _, test in tests], 1),
        "statistic": np.array([outcome.statistic for outcome in tests.values()], np.float64),
        "p_value": np.array([outcome.p_value for outcome in tests.values()], np.float64),
    }


def _by_ranking(
    rankings: Mapping[tuple[str, ClassName], Ranked], points: Callable[[Ranked], dict[str, np.ndarray]]
) -> Table:
    """The points of each model's ranking of each class, one after the other."""
    parts = [points(ranking) for ranking in rankings.values()]
    lengths = [len(next(iter(part.values()))) for part in parts]
    return {
        "model": _repeated([model for model, _ in rankings], lengths),
        "class": _repeated([cls for _, cls in rankings], lengths),
        **{name: np.concatenate([part[name] for part in parts]) for name in parts[0]},
    }


class TableKind(NamedTuple):
    """One of the tables that `Report.table` gives."""

    source: Callable[[Results], object]  # what it is built from: None or empty where the results lack it
    needs: str  # what to ask for to get it, in the words of an error message
    build: Callable[[Results], Table]


_RANKING = "score= or proba=, and a metric of the ranking such as auc"
TABLES = {
    "metrics": TableKind(lambda _: True, "", lambda results: _estimates(results, results.overall)),
    "confusion": TableKind(
        lambda results: results.confusion, "one label, pred= or a cutoff, and a metric of that table", _confusion
    ),
    "tests": TableKind(lambda _: True, "", _tests),
    "diffs": TableKind(
        lambda results: baseline_diffs(results, results.overall),
        "several models",
        lambda results: _diffs(results, results.overall),
    ),
    "slices": TableKind(lambda results: results.slices, "by=", lambda results: _estimates(results, results.slices)),
    "slice_diffs": TableKind(
        lambda results: baseline_diffs(results, results.slices),
        "several models and by=",
        lambda results: _diffs(results, results.slices),
    ),
    "folds": TableKind(lambda results: results.folds, "folds=", lambda results: _estimates(results, results.folds)),
    "gains": TableKind(
        lambda results: results.bins, _RANKING, lambda results: _by_ranking(results.bins, curve_points.gains)
    ),
    "calibration": TableKind(
        probability_bins,
        "probabilities, and a metric of the ranking such as auc",
        lambda results: _by_ranking(probability_bins(results), curve_points.calibration),
    ),
    "calibration_curve": TableKind(
        lambda results: results.calibration_curves,
        "probabilities, and the standard metrics or both auc and log_loss",
        lambda results: _by_ranking(results.calibration_curves, CalibrationCurve._asdict),
    ),
    "decision": TableKind(
        lambda results: results.decisions,
        "probabilities, and the standard metrics or one such as net_benefit@cutoff=0.1",
        lambda results: _by_ranking(results.decisions, curve_points.decision),
    ),
    "roc": TableKind(
        lambda results: results.curves, _RANKING, lambda results: _by_ranking(results.curves, curve_points.roc)
    ),
    "pr": TableKind(
        lambda results: results.curves, _RANKING, lambda results: _by_ranking(results.curves, curve_points.pr)
    ),
}


def kinds(results: Results) -> list[str]:
    """The tables that the results hold."""
    return [name for name, kind in TABLES.items() if kind.source(results)]


def build(results: Results, name: str) -> Table:
    """The table of that name."""
    if not isinstance(name, str) or name not in TABLES:
        raise unknown("table", name, kinds(results))
    if not TABLES[name].source(results):
        raise InputError(
            f"This report has no {name} table, which needs {TABLES[name].needs}. It has: {', '.join(kinds(results))}."
        )
    return TABLES[name].build(results)
