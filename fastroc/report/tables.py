"""Every table of a report, built from whole arrays: the work per slice or class is NumPy's."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastroc.errors import InputError, unknown
from fastroc.report import sizes
from fastroc.report.columns import Columns, Picked
from fastroc.report.selection import metric_names
from fastroc.results import Bins, CalibrationCurve, Curve, Decisions, Differences, Estimates, Results, Scope
from fastroc.stats import significance
from fastroc.stats.formulas import NetBenefit

_RESERVED = {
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
_KEY_PREFIX = "by_"  # for a slice column that has the name of one of the table's own


def roc_points(curve: Curve) -> dict[str, np.ndarray]:
    """The ROC curve, from (0, 0), whose threshold is the infinity that flags no row."""
    threshold = curve.threshold.astype(np.float64)
    nobody = -np.inf if threshold[0] < threshold[-1] else np.inf
    with np.errstate(invalid="ignore"):
        return {
            "threshold": np.append(nobody, threshold),
            "fpr": np.append(0, curve.fp) / curve.fp[-1],
            "tpr": np.append(0, curve.tp) / curve.tp[-1],
            "low": np.append(np.nan, curve.low),
            "high": np.append(np.nan, curve.high),
        }


def decision_points(decisions: Decisions) -> dict[str, np.ndarray]:
    """The net benefit of acting at each threshold, beside that of acting on every row."""
    threshold, (tp, fp, fn, tn), net_benefit, low, high = decisions
    treat_all = NetBenefit(threshold)(tp + fn, fp + tn, 0 * fn, 0 * tn)
    return {"threshold": threshold, "net_benefit": net_benefit, "low": low, "high": high, "treat_all": treat_all}


def pr_points(curve: Curve) -> dict[str, np.ndarray]:
    """The precision-recall curve."""
    with np.errstate(invalid="ignore"):
        return {
            "threshold": curve.threshold.astype(np.float64),
            "precision": curve.tp / (curve.tp + curve.fp),
            "recall": curve.tp / curve.tp[-1],
        }


def gains_points(bins: Bins) -> dict[str, np.ndarray]:
    """Each bin's lift, and the shares of positives and of rows in it and the bins above it."""
    rows, positives = bins.rows.sum(), bins.positives.sum()
    with np.errstate(all="ignore"):
        return _bin_sizes(bins) | {
            "lift": bins.positives / bins.rows / (positives / rows),
            "cumulative_share": np.cumsum(bins.positives) / positives,
            "cumulative_row_share": np.cumsum(bins.rows) / rows,
        }


def calibration_points(bins: Bins) -> dict[str, np.ndarray]:
    """Each bin's mean probability beside the rate that was observed in it."""
    assert bins.mean_score is not None
    with np.errstate(invalid="ignore"):
        rate = bins.positives / bins.rows
    return _bin_sizes(bins) | {"mean_score": bins.mean_score, "observed_rate": rate, "low": bins.low, "high": bins.high}


def probability_bins(results: Results) -> dict[tuple[str, Any], Bins]:
    """The bins of the scores that are probabilities."""
    return {key: bins for key, bins in results.bins.items() if bins.mean_score is not None}


def baseline_diffs(results: Results, scope: Scope | None) -> dict[tuple[str, str], Differences]:
    """The differences from the baseline, by model and metric."""
    held = scope.diffs if scope else {}
    return {(model, name): diffs for (model, other, name), diffs in held.items() if other == results.baseline}


def holm_over_models(results: Results) -> dict[tuple[str, str], float]:
    """The p-values of the overall `baseline_diffs`, in their order, adjusted over the models for each metric."""
    held = baseline_diffs(results, results.overall)
    adjusted = dict.fromkeys(held, np.nan)
    for metric in {name for _, name in held}:
        keys = [(model, name) for model, name in held if name == metric]
        p_values = np.concatenate([held[key].p_value for key in keys])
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


def _bin_sizes(bins: Bins) -> dict[str, np.ndarray]:
    return {"bin": np.arange(1, len(bins.rows) + 1), "rows": bins.rows, "positives": bins.positives}


def _repeated(values: Sequence[Any], times: Any, groups: int = 1) -> Picked:
    return Picked(list(values), np.tile(np.repeat(np.arange(len(values), dtype=np.int32), times), groups))


def _keys(results: Results, scope: Scope, models: Sequence[str], widths: np.ndarray) -> Columns:
    """The columns that name each group, for a table that has so many rows for each of these models in each group."""
    if not scope.keys:
        return {}
    width = int(widths.sum())
    group = np.repeat(np.arange(len(scope.rows)), width)
    columns: Columns = {}
    if scope is results.slices and results.by_each:
        rows = [len(span.groups) * width for span in scope.slicings]
        columns["slicing"] = _repeated([span.name for span in scope.slicings], rows)
    for column, keys in scope.keys.items():
        name = column
        while name in _RESERVED or name in columns or (name != column and name in scope.keys):
            name = _KEY_PREFIX + name
        columns[name] = Picked(keys, group)

    def counted(count: Callable[[Scope], np.ndarray | None]) -> np.ndarray | Picked:
        by_model = [count(scope.of_model(model)) for model in (results.models if scope.sample_rows else models[:1])]
        if not by_model or by_model[0] is None:
            return Picked(np.zeros(1, np.int64), np.full(len(group), -1))
        places = np.repeat([results.models.index(model) if scope.sample_rows else 0 for model in models], widths)
        return np.stack(by_model, axis=1)[:, places].ravel()  # type: ignore[arg-type]

    columns["rows"], columns["positives"] = counted(lambda own: own.rows), counted(partial(sizes.positives, results))
    return columns


def _interleaved(fields: Sequence[str], blocks: Sequence[Estimates | Differences]) -> Columns:
    """Blocks of one row per group, joined so that each group's entries lie together."""
    columns: Columns = {}
    for position, name in enumerate(fields):
        kind = object if name in ("method", "note") else np.float64
        parts = [block[position] for block in blocks]
        columns[name] = np.column_stack(parts).astype(kind, copy=False).ravel() if parts else np.empty(0, kind)
    return columns


def _estimates(results: Results, scope: Scope | None) -> Columns:
    assert scope is not None
    entries = [
        (model, name, held[model, name], classes)
        for model in results.models
        for held, classes in ((scope.estimates, np.array([-1])), (scope.per_class, np.arange(len(results.classes))))
        for name in metric_names(held, model)
    ]
    models, names, blocks, classes = zip(*entries, strict=True) if entries else ((), (), (), ())
    widths, groups = np.array([len(part) for part in classes], int), len(scope.rows)
    return {
        **_keys(results, scope, models, widths),
        "model": _repeated(models, widths, groups),
        "metric": _repeated(names, widths, groups),
        "class": Picked(list(results.classes), np.tile(np.concatenate([np.empty(0, int), *classes]), groups)),
        **_interleaved(Estimates._fields, blocks),
    }


def _diffs(results: Results, scope: Scope | None) -> Columns:
    assert scope is not None
    held, groups = baseline_diffs(results, scope), len(scope.rows)
    columns = {
        **_keys(results, scope, [model for model, _ in held], np.ones(len(held), int)),
        "model": _repeated([model for model, _ in held], 1, groups),
        "baseline": _repeated([results.baseline], len(held), groups),
        "metric": _repeated([name for _, name in held], 1, groups),
        **_interleaved(Differences._fields, list(held.values())),
    }
    if scope.keys:
        columns["p_holm"] = np.column_stack([significance.holm(diffs.p_value) for diffs in held.values()]).ravel()
    else:
        columns["p_holm"] = np.array(list(holm_over_models(results).values()))
    return columns


def _confusion(results: Results) -> Columns:
    tables = [significance.cross_table(cells) for cells in results.confusion.values()]
    classes = [value for cells in results.confusion.values() for value in cells.classes]
    if len({isinstance(value, str) for value in classes}) > 1:  # a number set against "the rest"
        classes = [str(value) for value in classes]
    lengths = [len(table.counts) for table in tables]
    first_class = np.repeat(np.cumsum([0, *(len(cells.classes) for cells in results.confusion.values())])[:-1], lengths)
    joined = significance.CrossTable(*map(np.concatenate, zip(*tables, strict=True)))
    return {
        "model": _repeated(list(results.confusion), lengths),
        "actual": Picked(classes, first_class + joined.actual),
        "predicted": Picked(classes, first_class + joined.predicted),
        "count": joined.counts,
        **{name: getattr(joined, name) for name in ("chi2", "row_share", "column_share", "total_share")},
    }


def _tests(results: Results) -> Columns:
    held = outcomes(results)
    return {
        "model": _repeated([model for model, _ in held], 1),
        "test": _repeated([test for _, test in held], 1),
        "statistic": np.array([outcome.statistic for outcome in held.values()], np.float64),
        "p_value": np.array([outcome.p_value for outcome in held.values()], np.float64),
    }


def _by_ranking(held: Mapping[tuple[str, Any], Any], points: Callable[[Any], dict[str, np.ndarray]]) -> Columns:
    parts = [points(ranking) for ranking in held.values()]
    lengths = [len(next(iter(part.values()))) for part in parts]
    return {
        "model": _repeated([model for model, _ in held], lengths),
        "class": _repeated([cls for _, cls in held], lengths),
        **{name: np.concatenate([part[name] for part in parts]) for name in parts[0]},
    }


class Kind(NamedTuple):
    """A kind of table: whether results hold it, what it takes to get it, and how it is built."""

    held: Callable[[Results], Any]
    needs: str
    build: Callable[[Results], Columns]


_RANKING = "score= or proba=, and a metric of the ranking such as auc"
TABLES = {
    "metrics": Kind(lambda _: True, "", lambda results: _estimates(results, results.overall)),
    "confusion": Kind(
        lambda results: results.confusion, "one label, pred= or a cutoff, and a metric of that table", _confusion
    ),
    "tests": Kind(lambda _: True, "", _tests),
    "diffs": Kind(
        lambda results: baseline_diffs(results, results.overall),
        "several models",
        lambda results: _diffs(results, results.overall),
    ),
    "slices": Kind(lambda results: results.slices, "by=", lambda results: _estimates(results, results.slices)),
    "slice_diffs": Kind(
        lambda results: baseline_diffs(results, results.slices),
        "several models and by=",
        lambda results: _diffs(results, results.slices),
    ),
    "folds": Kind(lambda results: results.folds, "folds=", lambda results: _estimates(results, results.folds)),
    "gains": Kind(lambda results: results.bins, _RANKING, lambda results: _by_ranking(results.bins, gains_points)),
    "calibration": Kind(
        probability_bins,
        "probabilities, and a metric of the ranking such as auc",
        lambda results: _by_ranking(probability_bins(results), calibration_points),
    ),
    "calibration_curve": Kind(
        lambda results: results.calibration_curves,
        "probabilities, and the standard metrics or both auc and log_loss",
        lambda results: _by_ranking(results.calibration_curves, CalibrationCurve._asdict),
    ),
    "decision": Kind(
        lambda results: results.decisions,
        "probabilities, and the standard metrics or one such as net_benefit@cutoff=0.1",
        lambda results: _by_ranking(results.decisions, decision_points),
    ),
    "roc": Kind(lambda results: results.curves, _RANKING, lambda results: _by_ranking(results.curves, roc_points)),
    "pr": Kind(lambda results: results.curves, _RANKING, lambda results: _by_ranking(results.curves, pr_points)),
}


def kinds(results: Results) -> list[str]:
    """The tables that the results hold."""
    return [name for name, kind in TABLES.items() if kind.held(results)]


def build(results: Results, name: str) -> Columns:
    """The table of that name."""
    if not isinstance(name, str) or name not in TABLES:
        raise unknown("table", name, kinds(results))
    if not TABLES[name].held(results):
        raise InputError(
            f"This report has no {name} table, which needs {TABLES[name].needs}. It has: {', '.join(kinds(results))}."
        )
    return TABLES[name].build(results)
