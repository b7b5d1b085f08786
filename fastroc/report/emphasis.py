"""What a report for people leads with, what it leaves out, and where it gives a verdict."""

from collections.abc import Iterable
from dataclasses import replace

from fastroc.estimators.catalog import RARE, lookup
from fastroc.report import wording
from fastroc.report.layout import Tone
from fastroc.results import Cells, Results, Scope
from fastroc.stats import significance

FEW_FLAGGED = 0.2  # a cut-off that flags under this many rows for each positive one is not where the model is used

# What people look at first: of a whole model, of one whose positives are rare, and of one class.
_LEADING = ("auc", "average_precision", "accuracy", "kappa", "f1", "log_loss", "sensitivity", "specificity")
_LEADING_IF_RARE = (
    *("auc", "average_precision", "normalized_entropy", "calibration_ratio"),
    *("f1", "precision", "sensitivity", "kappa", "log_loss"),
)
_LEADING_PER_CLASS = ("auc", "sensitivity", "precision", "f1", "specificity")
# Predicted rates can be far off in one slice while its ranking is sound.
_WATCHED_IF_RARE = ("normalized_entropy", "calibration_ratio")


def positive_share(results: Results) -> float:
    """The positive class's share of the rows' weight; NaN if no class is the positive one."""
    if results.positive is None:
        return float("nan")
    return float(results.class_shares[results.classes.index(results.positive)])


def has_rare_positives(results: Results) -> bool:
    return 0 < positive_share(results) < RARE


def leading(results: Results, names: Iterable[str], *, per_class: bool = False) -> list[str]:
    """The metrics, those that say most about a model first."""
    preferred: tuple[str, ...] = _LEADING_IF_RARE if has_rare_positives(results) else _LEADING
    if per_class:
        preferred = _LEADING_PER_CLASS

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


def at_unchosen_cutoff(results: Results, name: str, *models: str) -> bool:
    """Whether a metric that nobody named rests on the default cut-off in any of these models."""
    if name in results.named or not lookup(name).estimator.needs.predictions:
        return False
    return any(model in results.default_cutoff for model in models)


def verdict(results: Results, model: str, name: str, difference: float, p_holm: float) -> Tone:
    """Whether a model is better or worse than the baseline in a metric, by the adjusted test."""
    better = lookup(name).better
    if better is None or not p_holm < 1 - results.level or at_unchosen_cutoff(results, name, model, results.baseline):
        return ""
    return "better" if (difference > 0) == (better == "higher") else "worse"


def shown(results: Results) -> Results:
    """The results without those at a default cut-off that flags next to nothing, and with a note that says so."""
    idle = [model for model in results.default_cutoff if _flags_few(results, results.confusion.get(model))]
    if not idle:
        return results

    def keeps(name: str, *models: str) -> bool:
        return not at_unchosen_cutoff(results, name, *(model for model in models if model in idle))

    def trimmed(scope: Scope) -> Scope:
        return replace(
            scope,
            estimates={(model, name): held for (model, name), held in scope.estimates.items() if keeps(name, model)},
            per_class={(model, name): held for (model, name), held in scope.per_class.items() if keeps(name, model)},
            diffs={
                (model, other, name): held
                for (model, other, name), held in scope.diffs.items()
                if keeps(name, model, other)
            },
        )

    whose = "" if len(idle) == len(results.models) else f" for {', '.join(map(wording.label, idle))}"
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


def _flags_few(results: Results, cells: Cells | None) -> bool:
    if cells is None or results.positive is None:
        return False
    actual, predicted = significance.margins(cells)
    positive = cells.classes.index(results.positive)
    return predicted[positive] < FEW_FLAGGED * actual[positive]
