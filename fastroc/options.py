"""The options of an evaluation, checked once."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, NamedTuple

from fastroc.errors import InputError, quoted, unknown
from fastroc.estimators.catalog import Metric, lookup
from fastroc.estimators.points import NUMBER
from fastroc.stats import formulas
from fastroc.stats.cutoffs import Rule

MOST_RESAMPLES = 1_000_000
UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
RULE_EXAMPLES = (
    'a number, "youden", "f1", "cost(fn=5,fp=1)", "specificity>=0.99", "sensitivity>=0.95", "precision>=0.9", "top=10%"'
)
Cutoff = float | Rule | None


class FoldDesign(NamedTuple):
    """How the folds of a log were made, where that is known."""

    test_ratio: float  # of test rows to training rows
    repeated: bool  # whether a row is tested more than once


@dataclass(frozen=True)
class Options:
    """Everything but the columns. `direction` and `cutoff` may be keyed by model."""

    metrics: tuple[Metric, ...] | None  # None for the standard set
    also: tuple[Metric, ...]
    direction: str | Mapping[str, str]
    cutoff: Cutoff | Mapping[str, Cutoff]
    class_weights: Mapping[Any, float] | None
    random_folds: int | None
    fold_design: FoldDesign | None
    baseline: str | None
    ci: str | None
    level: float
    resamples: int
    seed: int
    stratify: bool
    threads: int | None
    memory_limit: int | None

    @property
    def resampled(self) -> bool:
        return self.ci in ("bootstrap", "bca")

    @property
    def repeats_rows(self) -> bool:
        """Whether the log tests a row more than once, as a repeated cross-validation does."""
        return bool(self.fold_design and self.fold_design.repeated)


def check_options(given: Mapping[str, Any], fold_design: FoldDesign | None = None) -> Options:
    """The checked options among all of `evaluate`'s arguments."""
    weight, folds, cutoff = given["weight"], given["folds"], _by_model(given["cutoff"], _cutoff)
    cutoffs = [value for value in (cutoff.values() if isinstance(cutoff, Mapping) else [cutoff]) if value is not None]
    has = {name: value is not None for name, value in given.items()}
    if not (has["score"] or has["pred"] or has["proba"]):
        raise InputError("There is nothing to evaluate. Give score (or proba), pred, or both.")
    refused = {
        "score and proba": (has["score"] and has["proba"], "give score for two classes, proba for several"),
        "pred and cutoff": (has["pred"] and cutoffs, "each decides the predicted class, so leave one out"),
        "compare and folds": (given["compare"] is not None and folds is not None, "leave the folds out"),
        "proba and direction": (has["proba"] and given["direction"] != "higher", "a probability has one direction"),
        "stratify and cluster": (given["stratify"] and has["cluster"], "a cluster is resampled whole"),
        "count and a number of folds": (has["count"] and isinstance(folds, Real), "give a column of fold ids"),
        "trials and a number of folds": (has["trials"] and isinstance(folds, Real), "give a column of fold ids"),
        "trials and count": (has["trials"] and has["count"], "trials already says how many rows each row stands for"),
        "by and by_each": (has["by"] and has["by_each"], "give by's columns to by_each as one more slicing"),
        "a cutoff rule and folds": (
            folds is not None and any(isinstance(value, Rule) for value in cutoffs),
            "each fold would help choose its own cut-off, so give a number",
        ),
    }
    for pair, (both, way_out) in refused.items():
        if both:
            raise InputError(f"{pair[0].upper()}{pair[1:]} cannot be used together: {way_out}.")
    level = given["level"]
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, as in 0.95, but is {quoted(level)}.")
    metrics = None if given["metrics"] is None else _metrics(given["metrics"])
    if metrics == ():
        raise InputError("metrics is empty. Name at least one, or leave it out for the standard set.")
    return Options(
        metrics=metrics,
        also=_metrics(given["also"]),
        direction=_by_model(given["direction"], lambda value: choice("direction", value, ("higher", "lower"))),
        cutoff=cutoff,
        class_weights=_class_weights(weight) if isinstance(weight, Mapping) else None,
        random_folds=whole_number("folds", folds, 2) if isinstance(folds, Real) else None,
        fold_design=fold_design,
        baseline=given["baseline"],
        ci=choice("ci", given["ci"], ("auto", "bootstrap", "bca", "delong", None)),
        level=float(level),
        resamples=whole_number("resamples", given["resamples"], 2, MOST_RESAMPLES),
        seed=whole_number("seed", given["seed"], 0),
        stratify=bool(given["stratify"]),
        threads=None if given["threads"] is None else whole_number("threads", given["threads"], 1, 4096),
        memory_limit=None if given["memory_limit"] is None else parse_size(given["memory_limit"]),
    )


def choice(name: str, value: Any, allowed: tuple[Any, ...]) -> Any:
    if not isinstance(value, str | None) or value not in allowed:
        raise unknown(name, value, allowed)
    return value


def parse_size(size: Any) -> int:
    """Bytes, from a number or from text such as "2GB" or "512 MiB"."""
    found = size
    if isinstance(size, str) and (match := re.fullmatch(rf"({NUMBER}) *([kmgt]i?|)b?", size.strip().lower())):
        found = float(match[1]) * UNITS[match[2]]
    if isinstance(found, bool) or not isinstance(found, Real) or not 1 <= float(found) < math.inf:
        raise InputError(f'memory_limit must be a number of bytes or a size such as "2GB", but is {quoted(size)}.')
    return int(float(found))


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {span}, but is {quoted(value)}.")
    return int(value)


def _by_model(value: Any, check: Any) -> Any:
    return {str(model): check(own) for model, own in value.items()} if isinstance(value, Mapping) else check(value)


def _metrics(names: Any) -> tuple[Metric, ...]:
    names = names.split(",") if isinstance(names, str) else names if isinstance(names, Iterable) else [names]
    return tuple({metric.name: metric for metric in map(lookup, names)}.values())


def _cutoff(value: Any) -> Cutoff:
    if isinstance(getattr(value, "value", None), Real):  # an `Estimate`, such as another report's cut-off
        value = value.value
    if isinstance(value, str):
        if not re.fullmatch(rf"[-+]?({NUMBER}|[0-9]{{1,20}}|[0-9]*\.[0-9]{{1,40}}|inf)", value.strip().lower()):
            return parse_rule(value)
        value = int(value) if value.strip().lstrip("+-").isdigit() else float(value)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or value != value:
        raise InputError(f'cutoff must be a number or a rule such as "youden", but is {quoted(value)}.')
    return int(value) if isinstance(value, Integral) else float(value)


def parse_rule(text: str) -> Rule:
    """The cut-off rule that this text spells."""
    plain = re.sub(r"\s", "", text).lower() if len(text) <= 200 else ""
    if (plain == "youden" or re.fullmatch(rf"f{NUMBER}", plain)) and (
        best := lookup(plain).estimator.formula_of_counts
    ):
        return Rule(plain, best)
    if match := re.fullmatch(rf"cost\((f[np])=({NUMBER}),(f[np])=({NUMBER})\)", plain):
        costs = {match[1]: float(match[2]), match[3]: float(match[4])}
        if len(costs) == 2 and any(costs.values()):
            return Rule(plain, formulas.Cost(costs["fn"], costs["fp"]), sign=-1)
    elif match := re.fullmatch(rf"(top=|[a-z]+>=)({NUMBER})(%?)", plain):
        share = float(Fraction(match[2]) / (100 if match[3] else 1))
        if not 0 <= share <= 1:
            raise InputError(f"The cutoff rule {quoted(text)} needs a share from 0 to 1, or a percentage with %.")
        if match[1] == "top=":
            return Rule(plain, formulas.Total((formulas.TP, formulas.FP)), top=share)
        for held in (formulas.specificity, formulas.precision, formulas.sensitivity):
            if lookup(match[1][:-2]).estimator.formula_of_counts == held:
                best = formulas.specificity if held == formulas.sensitivity else formulas.sensitivity
                return Rule(plain, best, held=held, bound=share)
    raise InputError(f"{quoted(text)} is not a cutoff. Give one of: {RULE_EXAMPLES}.")


def _class_weights(weights: Mapping[Any, Any]) -> dict[Any, float]:
    for name, weight in weights.items():
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            raise InputError(
                f"The weight of class {quoted(name)} is {quoted(weight)}: it must be finite, not negative."
            )
    return {name: float(weight) for name, weight in weights.items()}
