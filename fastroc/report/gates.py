"""The check of a report against rules. A gate fails closed: what cannot be shown to hold is a miss."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fastroc.errors import InputError
from fastroc.estimators.catalog import lookup, split_average
from fastroc.report import sizes, wording
from fastroc.report.group_keys import group_key, spans_of
from fastroc.report.rules import GateRule, parse_rule
from fastroc.report.selection import challengers, find_differences, find_metric, is_macro
from fastroc.results import Differences, Estimates, Results, Scope

LISTED_SLICES = 200  # per rule and model, the worst first; the rest are counted
_LISTED_LABELS = 5  # in one line


class GateOutcome(NamedTuple):
    """A line for each miss, and one on the small slices that were skipped (empty if none was)."""

    misses: list[str]
    skipped: str


class _Measured(NamedTuple):
    """What one rule is about, for one model, in each group of a scope."""

    metric: str  # as the scope names it
    value: np.ndarray
    checked: np.ndarray  # the field that the rule names, such as the interval's low end
    bound: np.ndarray
    note: np.ndarray


def check(results: Results, texts: Iterable[str], slices: bool) -> GateOutcome:
    """Check each rule for the only model, or for each but the baseline; with `slices`, in every slice too.

    Where the models are samples, a rule that is not on a difference must hold for the baseline too.
    """
    rules = [parse_rule(text) for text in texts]
    if slices and results.slices is None:
        raise InputError("Rules cannot be checked in slices: the report has none. Evaluate with by= or by_each=.")
    scope = results.slices if slices else None
    misses: list[str] = []
    skipped: dict[str, np.ndarray] = {}  # by rule
    for rule in rules:
        rule.check_possible(models=len(results.models), intervals=results.ci is not None)
        rule.check_baseline(named=results.baseline_named)
        text = wording.printable(rule.text)
        if rule.on_log:
            misses += [f"{text}: the log {miss}" for miss in _log_misses(results, rule)]
            continue
        every_model = len(results.models) == 1 or (results.compared and not rule.diff)
        for model in results.models if every_model else challengers(results):
            lines = _overall_misses(results, rule, model)
            if scope is not None:
                slice_lines, unjudged = _check_slices(results, scope, rule, model)
                lines += slice_lines
                if unjudged.any():
                    skipped[text] = unjudged | skipped.get(text, False)
            misses += [f"{text}: {_subject(results, rule, model)} {line}" for line in lines]
    return GateOutcome(misses, _skipped_line(results, scope, skipped) if scope and skipped else "")


def _subject(results: Results, rule: GateRule, model: str) -> str:
    """The model that misses a rule, as a message names it. With several labels, it says that the value is a mean."""
    if results.multilabel and is_macro(results, rule.subject):
        return f"{wording.label(model)}, in the mean over the labels,"
    return wording.label(model)


def _log_misses(results: Results, rule: GateRule) -> list[str]:
    count, noun = (results.rows, "row") if rule.subject == "rows" else (results.dropped, "dropped row")
    return [] if rule.holds(count, rule.bound) else [f"has {wording.plural(count, noun)}"]


def _measure(results: Results, scope: Scope, rule: GateRule, model: str) -> _Measured:
    metric = find_metric(results, scope, model, rule.subject)
    result: Estimates | Differences = scope.estimates[model, metric]
    if rule.diff:
        result = find_differences(results, scope, metric, model, results.baseline)
    bound = np.full(len(scope.rows), rule.bound)
    if rule.relative:
        baseline = scope.estimates[results.baseline, find_metric(results, scope, results.baseline, metric)]
        with np.errstate(invalid="ignore"):
            bound *= np.abs(baseline.value) / 100
    return _Measured(metric, result.value, getattr(result, rule.field), bound, result.note)


def _overall_misses(results: Results, rule: GateRule, model: str) -> list[str]:
    measured = _measure(results, results.overall, rule, model)
    return [] if rule.holds(measured.checked, measured.bound)[0] else [_miss(rule, measured, 0)]


def _check_slices(results: Results, scope: Scope, rule: GateRule, model: str) -> tuple[list[str], np.ndarray]:
    """A line for each miss in the slices, and whether each slice was skipped."""
    measured = _measure(results, scope, rule, model)
    if rule.asks_no_proof_of_harm:
        measured = _with_simultaneous_bounds(results, scope, rule, model, measured)
    # A small slice is skipped if its value is undefined; under a rule for no proof of harm, also if only its bound is.
    excusable = np.isnan(measured.checked if rule.asks_no_proof_of_harm else measured.value)
    skipped = excusable & sizes.is_small_for(results, scope, [model, results.baseline] if rule.diff else [model])
    missed = np.flatnonzero(~skipped & ~rule.holds(measured.checked, measured.bound))
    with np.errstate(invalid="ignore"):
        shortfall = (measured.bound - measured.checked)[missed] * (1 if rule.is_floor else -1)
    # Slices that lack the checked field come first, the largest of them at the top.
    missed = missed[np.lexsort((-scope.rows[missed], -np.where(np.isnan(shortfall), np.inf, shortfall)))]

    def describe(group: int) -> str:
        rows = wording.plural(int(scope.of_model(model).rows[group]), "row")
        if results.compared and rule.diff:
            of_baseline = scope.sample_rows[results.baseline][group].sum()
            rows += f" against {of_baseline:,} of {wording.label(results.baseline)}"
        if results.slice_dropped is not None and results.slice_dropped[group]:
            rows += f", and {results.slice_dropped[group]:,} dropped{' from all samples' if results.compared else ''}"
        return _miss(rule, measured, group, f" where {wording.slice_label(group_key(scope, group))} ({rows})")

    lines = _lost_slices(results) + _listed(missed, describe, "misses")
    lines += _broken_labels(results, scope, model, measured.metric)
    if skipped.all():
        lines.append("could not be checked in any slice: all are small, and the figure is undefined in each")
    return lines, skipped


def _broken_labels(results: Results, scope: Scope, model: str, metric: str) -> list[str]:
    """A line for each slice in which a label is undefined. An average leaves that label out, and so might pass."""
    plain, average = split_average(lookup(metric))
    if not results.multilabel or average == "micro":
        return []
    if (key := (model, plain.name)) in scope.per_class:
        undefined = np.isnan(scope.per_class[key].value) & ~np.isnan(results.overall.per_class[key].value)
    else:  # only the average was asked for, so go by which labels lack their positives or their negatives
        undefined = (scope.class_rows == 0) | (scope.class_rows == scope.rows[:, None])
    broken = undefined & ~sizes.is_small_by_label(results, scope)

    def describe(group: int) -> str:
        labels = [wording.label(results.classes[place]) for place in np.flatnonzero(broken[group])]
        where = f"{wording.slice_label(group_key(scope, group))} ({wording.plural(int(scope.rows[group]), 'row')})"
        return f"has no value for {wording.first_few(labels, _LISTED_LABELS)} where {where}"

    return _listed(np.flatnonzero(broken.any(axis=1)), describe, "has no value for a label")


def _with_simultaneous_bounds(
    results: Results, scope: Scope, rule: GateRule, model: str, measured: _Measured
) -> _Measured:
    """Widen the intervals so that they hold in all slices at once.

    Only slices that miss the rule with their ordinary interval are worked out: the others pass with a wider one too.
    """
    doubtful = np.flatnonzero(~np.isnan(measured.checked) & ~rule.holds(measured.checked, measured.bound))
    if not len(doubtful):
        return measured
    from fastroc.report.simultaneous import widened

    checked = measured.checked.copy()
    checked[doubtful] = widened(
        results, scope, rule, model, measured.metric, measured.value, measured.checked, doubtful
    )
    return measured._replace(checked=checked)


def _lost_slices(results: Results) -> list[str]:
    """A line for each slice whose rows were all dropped."""
    if (lost := results.lost_slices) is None:
        return []

    def describe(group: int) -> str:
        where = wording.slice_label(group_key(lost, group))
        return f"has no rows left where {where} ({lost.dropped[group]:,} dropped for missing values)"

    return _listed(np.argsort(-lost.dropped, kind="stable"), describe, "has no rows left")


def _listed(groups: np.ndarray, describe: Callable[[int], str], fault: str) -> list[str]:
    """A line for each of the first groups, and one that counts the others with this fault."""
    lines = list(map(describe, groups[:LISTED_SLICES].tolist()))
    if len(groups) > LISTED_SLICES:
        lines.append(f"{fault} in {wording.plural(len(groups) - LISTED_SLICES, 'more slice')}")
    return lines


def _miss(rule: GateRule, measured: _Measured, group: int, where: str = "") -> str:
    """What a group that misses the rule has instead."""
    value, checked, bound = measured.value.item(group), measured.checked.item(group), measured.bound.item(group)
    why = f" - {wording.printable(measured.note[group])}" if measured.note[group] else ""
    if np.isnan(value):
        return f"has an undefined value{where}{why}"
    if np.isnan(checked):
        return f"has the value {value:.6g} but no .{rule.field}{where}{why}"
    shown = f"{checked:.6g}"
    if rule.holds(float(shown), bound):  # rounding would make it seem to pass
        shown = repr(checked)
    against = f" against {bound:.6g}, which is {rule.bound:g}% of the baseline's value" if rule.relative else ""
    widened = ", even with its interval widened for all slices" if where and rule.asks_no_proof_of_harm else ""
    return f"has {shown}{against}{where}{widened}"


def _skipped_line(results: Results, scope: Scope, by_rule: dict[str, np.ndarray]) -> str:
    skipped = np.logical_or.reduce(list(by_rule.values()))
    rows, spans = np.where(skipped, sizes.with_dropped(results, scope), 0), spans_of(scope)
    # Every slicing holds all the rows, so their shares do not add up.
    share = max(rows[span.part].sum() for span in spans) / (results.rows + results.dropped)
    most, where = ("up to ", " of a slicing") if len(spans) > 1 else ("", "")
    return (
        f"Skipped {wording.plural(int(skipped.sum()), 'small slice')} of {len(skipped):,}, with "
        f"{most}{wording.share(share)} of the rows{where}: too few rows to check {', '.join(by_rule)}"
    )
