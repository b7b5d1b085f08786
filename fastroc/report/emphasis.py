"""What a report for people leads with, what it leaves out, and where it gives a verdict."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fastroc.estimators.catalog import RARE, lookup
from fastroc.report import wording
from fastroc.report.layout import Tone
from fastroc.results import Results, Scope
from fastroc.stats import significance

_FEW_FLAGGED = 0.2  # of the positives. Nobody uses a model at a cut-off that flags fewer rows than this
NO_VERDICT = "No verdict at the default cut-off of 0.5: give a cutoff, or name the metric."

# What people look at first: of a whole model, of one whose positives are rare, and of one class.
_LEADING = ("auc", "average_precision", "accuracy", "kappa", "f1", "log_loss", "sensitivity", "specificity")
_LEADING_IF_RARE = (
    *("auc", "average_precision", "normalized_entropy", "calibration_ratio"),
    *("f1", "precision", "sensitivity", "kappa", "log_loss"),
)
_LEADING_PER_CLASS = ("auc", "sensitivity", "precision", "f1", "specificity")
_LEADING_PER_LABEL = ("auc", "average_precision", "sensitivity", "precision", "f1")
# Predicted rates can be far off in one slice while its ranking is sound.
_WATCHED_IF_RARE = ("normalized_entropy", "calibration_ratio")


def has_rare_positives(results: Results) -> bool:
    """Whether the positive class has little of the rows' weight, or each of several labels has."""
    if results.multilabel:
        return 0 < results.class_shares.max() < RARE
    return results.positive is not None and 0 < results.class_shares[results.classes.index(results.positive)] < RARE


def leading(results: Results, names: Iterable[str], *, per_class: bool = False) -> list[str]:
    """The metrics, those that say most about a model first."""
    preferred: tuple[str, ...] = _LEADING_IF_RARE if has_rare_positives(results) else _LEADING
    if per_class:
        preferred = _LEADING_PER_LABEL if results.multilabel else _LEADING_PER_CLASS

    def rank(name: str) -> tuple[int, bool, bool]:
        metric = lookup(name)
        return (
            preferred.index(name) if name in preferred else len(preferred),
            metric.better is None,
            metric.estimator.is_count,
        )

    return sorted(names, key=rank)


def is_essential(results: Results, name: str) -> bool:
    """Whether a metric is shown for slices, folds and classes however little room there is."""
    return name in results.named or (name in _WATCHED_IF_RARE and has_rare_positives(results))


def is_default_point(results: Results, name: str) -> bool:
    """Whether a metric is one of the `@top=` ones that the standard set adds for rare positives, and not named."""
    return "@top=" in name and name not in results.named


def is_compared(results: Results, name: str) -> bool:
    """Whether the tables of differences list a metric.

    Counts are listed only when named. So is the prevalence, except between samples, where it can differ.
    """
    if name in results.named:
        return True
    return not lookup(name).estimator.is_count and (results.compared or name != "prevalence")


def at_unchosen_cutoff(results: Results, name: str, *models: str) -> bool:
    """Whether a metric depends on the default cut-off of 0.5 in any of these models, and the user did not name it."""
    if name in results.named or not lookup(name).estimator.needs.predictions:
        return False
    return any(model in results.default_cutoff for model in models)


def is_significant(results: Results, model: str, name: str, p_holm: float) -> bool:
    """Whether a model's difference from the baseline passes the adjusted test. None does at an unchosen cut-off."""
    return p_holm < 1 - results.level and not at_unchosen_cutoff(results, name, model, results.baseline)


def verdict(results: Results, model: str, name: str, difference: float, p_holm: float) -> Tone:
    """Whether a model is better or worse than the baseline in a metric, by the adjusted test."""
    better = lookup(name).better
    if better is None or not is_significant(results, model, name, p_holm):
        return ""
    return "better" if (difference > 0) == (better == "higher") else "worse"


def for_people(results: Results) -> Results:
    """The results to show to people.

    Where a model's default cut-off flags almost no rows, its confusion table and the metrics of that table are left
    out, and a note says so.
    """
    idle = dict.fromkeys(_idle_models(results))  # as an ordered set
    if not idle:
        return results

    def keeps(name: str, *models: str) -> bool:
        return not at_unchosen_cutoff(results, name, *(model for model in models if model in idle))

    def trimmed(scope: Scope) -> Scope:
        return replace(
            scope,
            estimates={
                (model, name): result for (model, name), result in scope.estimates.items() if keeps(name, model)
            },
            per_class={
                (model, name): result for (model, name), result in scope.per_class.items() if keeps(name, model)
            },
            diffs={
                (model, other, name): result
                for (model, other, name), result in scope.diffs.items()
                if keeps(name, model, other)
            },
        )

    whose = "" if len(idle) == len(results.models) else f" for {wording.first_few([*map(wording.label, idle)], 8)}"
    note = (
        f"Left out{whose}: the confusion table and its metrics, unless named (the default cut-off of 0.5 flags under a "
        'fifth as many rows as are positive). To get them, give a score with a cutoff, such as 0.5 or "top=1%".'
    )
    return replace(
        results,
        overall=trimmed(results.overall),
        slices=results.slices and trimmed(results.slices),
        folds=results.folds and trimmed(results.folds),
        confusion={model: cells for model, cells in results.confusion.items() if model not in idle},
        notes=[*results.notes, note],
    )


def _idle_models(results: Results) -> list[str]:
    """The models whose default cut-off flags next to nothing: for every label, or over all samples together."""
    tallies = {model: tally for model in results.default_cutoff if (tally := _flagged(results, model)) is not None}
    if results.compared and tallies:
        tallies = dict.fromkeys(tallies, np.sum(list(tallies.values()), axis=0))
    return [model for model, (flagged, positives) in tallies.items() if np.all(flagged < _FEW_FLAGGED * positives)]


def _flagged(results: Results, model: str) -> np.ndarray | None:
    """The weight of the rows that a model flags, and that of the positives. With several labels, a column each."""
    if results.multilabel:
        per_class = results.overall.per_class
        if any((model, name) not in per_class for name in ("tp", "fp", "fn")):
            return None
        tp, fp, fn = (per_class[model, name].value[0] for name in ("tp", "fp", "fn"))
        return np.array([tp + fp, tp + fn])[:, tp + fp + fn > 0]
    cells = results.confusion.get(model)
    if cells is None or results.positive is None:
        return None
    actual, predicted = significance.margins(cells)
    positive = cells.classes.index(results.positive)
    return np.array([predicted[positive], actual[positive]])
