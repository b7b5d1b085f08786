"""The rules of a gate, such as `auc.diff.low>0`, and how they are read from text."""

import math
import operator
import re
from dataclasses import dataclass

import numpy as np

from fastroc.errors import InputError, quoted
from fastroc.estimators.catalog import lookup

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_LOG_SUBJECTS = ("rows", "dropped")
_FIELDS = ("value", "low", "high", "se")
_TEST_FIELDS = ("z", "p_value")
_FORM = "A rule looks like auc>=0.9, auc.low>=0.9 or auc.diff.low>0, with >, >=, < or <=."


@dataclass(frozen=True)
class GateRule:
    """A bound on one field of a metric or of its difference from the baseline, or on the log's own size."""

    text: str
    subject: str  # a metric's name, "rows" or "dropped"
    diff: bool  # whether it is about the difference from the baseline
    field: str  # of the `Estimate` or `Difference`, such as "value" or "low"
    comparison: str  # ">", ">=", "<" or "<="
    bound: float
    relative: bool  # whether the bound is a percentage of the baseline's absolute value

    @property
    def on_log(self) -> bool:
        """Whether the rule is about the log's size, and not about a metric."""
        return self.subject in _LOG_SUBJECTS

    @property
    def is_floor(self) -> bool:
        """Whether the bound is a lower one."""
        return ">" in self.comparison

    @property
    def asks_no_proof_of_harm(self) -> bool:
        """Whether the rule bounds the interval's far end, so that it fails only where the miss is certain."""
        return self.field == ("high" if self.is_floor else "low")

    def holds(self, value: np.ndarray | float, bound: np.ndarray | float) -> np.ndarray:
        """Whether each value meets its bound. NaN does not."""
        return np.asarray(_COMPARISONS[self.comparison](value, bound))

    def check_possible(self, *, models: int, intervals: bool) -> None:
        """Refuse a rule that an evaluation of this shape cannot answer."""
        if self.diff and models < 2:
            raise InputError(f"The rule {quoted(self.text)} compares with a baseline, so it needs several models.")
        if self.field != "value" and lookup(self.subject).estimator.is_count:
            raise InputError(f"The rule {quoted(self.text)} needs an interval, which is not computed for counts.")
        if self.subject == "psi" and (self.diff or self.field != "value"):
            raise InputError(
                f"Cannot check {quoted(self.text)}: psi has no interval and no difference. Write psi<=0.1."
            )
        if self.field != "value" and not intervals:
            raise InputError(f"The rule {quoted(self.text)} needs an interval, but ci is none.")

    def check_baseline(self, *, named: bool) -> None:
        """Refuse a rule on a difference between samples, unless the user said which one is the baseline."""
        if self.diff and not named:
            raise InputError(
                f"The rule {quoted(self.text)} compares samples, so name the baseline: the first in sorted order "
                "may be the challenger."
            )


def parse_rule(text: str) -> GateRule:
    """The rule that a text spells."""
    parts = re.split(r"(>=|<=|>|<)", text) if isinstance(text, str) else []
    if len(parts) != 3:
        raise InputError(f"Cannot read the rule {quoted(text)}. {_FORM} In a shell, put it in quotes.")
    left, comparison, limit = (part.strip() for part in parts)
    try:
        bound = float(limit.removesuffix("%"))
    except ValueError:
        bound = math.nan
    if math.isnan(bound):
        raise InputError(f"The rule {quoted(text)} must end in a number, not {quoted(limit)}. {_FORM}")
    subject, diff, field = _read_subject(left, text)
    relative = limit.endswith("%")
    if relative and not (diff and field in ("value", "low", "high")):
        raise InputError(
            f"The rule {quoted(text)} cannot end in %. A percentage is of the baseline's value, so it goes only with "
            ".diff, .diff.low and .diff.high. Write a plain number, such as 0.9 for 90%."
        )
    return GateRule(text.strip(), subject, diff, field, comparison, bound, relative)


def _read_subject(left: str, text: str) -> tuple[str, bool, str]:
    """The subject, whether `.diff` follows it, and the field, from the left side of the rule `text`."""
    words = left.lower().split(".")
    if words[0] in _LOG_SUBJECTS:
        if len(words) > 1:
            raise InputError(f"Cannot read the rule {quoted(text)}. Nothing follows {words[0]}, as in {words[0]}>=10.")
        return words[0], False, "value"
    # Read from the right, since a metric's name may hold a dot: f0.5.diff.low
    field = words.pop() if len(words) > 1 and words[-1] in _FIELDS + _TEST_FIELDS else "value"
    diff = len(words) > 1 and words[-1] == "diff"
    if diff:
        words.pop()
    if (field in _TEST_FIELDS and not diff) or (len(words) > 1 and not words[-1][:1].isdigit()):
        raise InputError(
            f"Cannot read {quoted(left)} in the rule {quoted(text)}. A metric may be followed by .low, .high or "
            ".se; or by .diff and then one of those, .z or .p_value."
        )
    return lookup(".".join(words)).name, diff, field
