"""Rules such as `auc.diff.low>0`, and the check of a report against them."""

import math
import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fastroc.errors import InputError, RequirementFailed, quoted
from fastroc.report import wording
from fastroc.report.selection import challengers, find_differences, find_metric, group_key
from fastroc.stats.catalog import lookup
from fastroc.stats.results import Differences, Estimates, Results, Scope

LISTED_SLICES = 200  # per rule and model, the worst first; the rest are counted
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_FIELDS = ("value", "low", "high", "se")
_TEST_FIELDS = ("z", "p_value")
_FORM = "A rule looks like auc>=0.9, auc.low>=0.9 or auc.diff.low>0, with >, >=, < or <=."


@dataclass(frozen=True)
class Rule:
    """A bound on one field of a metric, or of its difference from the baseline."""

    text: str
    metric: str
    diff: bool
    field: str
    comparison: str
    bound: float

    def check_possible(self, *, models: int, intervals: bool) -> None:
        """Refuse a rule that an evaluation of this shape cannot answer."""
        if self.diff and models < 2:
            raise InputError(f"The rule {quoted(self.text)} compares with a baseline, so it needs several models.")
        if self.field != "value" and lookup(self.metric).is_count:
            raise InputError(f"The rule {quoted(self.text)} needs an interval, which is not computed for counts.")
        if self.field != "value" and not intervals:
            raise InputError(f"The rule {quoted(self.text)} needs an interval, but ci is none.")


def parse_rule(text: str) -> Rule:
    """The rule that a text spells."""
    parts = re.split(r"(>=|<=|>|<)", text) if isinstance(text, str) else []
    if len(parts) != 3:
        raise InputError(f"Cannot read the rule {quoted(text)}. {_FORM} In a shell, put it in quotes.")
    subject, comparison, limit = (part.strip() for part in parts)
    try:
        bound = float(limit)
    except ValueError:
        bound = math.nan
    if math.isnan(bound):
        raise InputError(f"The rule {quoted(text)} must end in a number, not {quoted(limit)}. {_FORM}")
    # Read from the right, since a metric's name may hold a dot: f0.5.diff.low
    words = subject.split(".")
    field = words.pop().lower() if len(words) > 1 and words[-1].lower() in _FIELDS + _TEST_FIELDS else "value"
    diff = len(words) > 1 and words[-1].lower() == "diff"
    if diff:
        words.pop()
    if (field in _TEST_FIELDS and not diff) or (len(words) > 1 and not words[-1][:1].isdigit()):
        raise InputError(
            f"Cannot read {quoted(subject)} in the rule {quoted(text)}. A metric may be followed by .low, .high or "
            ".se; or by .diff and then one of those, .z or .p_value."
        )
    return Rule(text.strip(), lookup(".".join(words)).name, diff, field, comparison, bound)


def require(results: Results, texts: Iterable[str], slices: bool) -> None:
    """Raise `RequirementFailed` unless every rule holds for the only model, or for each but the baseline."""
    rules = [parse_rule(text) for text in texts]
    if slices and results.slices is None:
        raise InputError("Rules cannot be checked in slices: the report has none. Evaluate with by=.")
    misses = []
    for rule in rules:
        rule.check_possible(models=len(results.models), intervals=results.ci is not None)
        for model in challengers(results) or results.models:
            found = _overall_misses(results, rule, model)
            if slices and results.slices is not None:
                found += _slice_misses(results, results.slices, rule, model)
            misses += [f"  {wording.printable(rule.text)}: {wording.label(model)} {miss}" for miss in found]
    if misses:
        raise RequirementFailed("\n".join(["Requirements that are not met:", *misses]))


def _figures(results: Results, scope: Scope, rule: Rule, model: str) -> tuple[np.ndarray, np.ndarray]:
    """What the rule bounds in each group, and the groups' notes."""
    held: Estimates | Differences
    if rule.diff:
        held = find_differences(results, scope, rule.metric, model, results.baseline)
    else:
        held = scope.estimates[model, find_metric(results, scope, model, rule.metric)]
    figures, defined = getattr(held, rule.field), ~np.isnan(held.value)
    if defined.any() and np.isnan(figures).all():
        note = held.note[defined.argmax()]
        raise InputError(
            f"The rule {quoted(rule.text)} needs an interval that was not computed"
            f"{' in the slices' if scope.keys else ''}{f' ({note})' if note else ''}."
        )
    return figures, held.note


def _overall_misses(results: Results, rule: Rule, model: str) -> list[str]:
    (figure,), (note,) = _figures(results, results.overall, rule, model)
    if math.isnan(figure):
        return [f"has an undefined value ({wording.printable(note)})" if note else "has an undefined value"]
    return [] if _COMPARISONS[rule.comparison](figure, rule.bound) else [f"has {_shown(figure, rule)}"]


def _slice_misses(results: Results, scope: Scope, rule: Rule, model: str) -> list[str]:
    figures, _ = _figures(results, scope, rule, model)
    missed = np.flatnonzero(~np.isnan(figures) & ~_COMPARISONS[rule.comparison](figures, rule.bound))
    missed = missed[np.argsort(figures[missed] * (1 if ">" in rule.comparison else -1), kind="stable")]
    lines = [
        f"has {_shown(figures[group], rule)} where {wording.slice_label(group_key(scope, group))} "
        f"({wording.plural(int(scope.rows[group]), 'row')})"
        for group in missed[:LISTED_SLICES].tolist()
    ]
    if len(missed) > LISTED_SLICES:
        lines.append(f"misses in {wording.plural(len(missed) - LISTED_SLICES, 'more slice')}")
    return lines


def _shown(figure: float, rule: Rule) -> str:
    """The figure, in full where rounding would make it seem to pass."""
    short = f"{figure:.6g}"
    return repr(float(figure)) if _COMPARISONS[rule.comparison](float(short), rule.bound) else short
