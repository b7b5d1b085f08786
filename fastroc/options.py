"""The options of an evaluation, checked once."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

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
Checked = TypeVar("Checked")


class FoldDesign(NamedTuple):
    """How the folds of a log were made, where that is known."""

    test_ratio: float  # of test rows to training rows
    repeated: bool  # whether a row is tested more than once


@dataclass(frozen=True)
class Options:
    """The checked arguments of `evaluate` that do not name columns. `direction` and `cutoff` may be keyed by model."""

    metrics: tuple[Metric, ...] | None  # None for the standard set
    also: tuple[Metric, ...]
    direction: str | Mapping[str, str]
    cutoff: Cutoff | Mapping[str, Cutoff]
    class_weights: Mapping[object, float] | None  # `weight`, where it is a dict and not a column
    random_folds: int | None  # `folds`, where it is a number and not a column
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


def check_options(arguments: Mapping[str, Any], fold_design: FoldDesign | None = None) -> Options:
    """The checked options among all of `evaluate`'s arguments."""
    weight, folds, cutoff = arguments["weight"], arguments["folds"], _by_model(arguments["cutoff"], _cutoff)
    _refuse_conflicts(arguments, list(cutoff.values()) if isinstance(cutoff, dict) else [cutoff])
    level = arguments["level"]
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, as in 0.95, but is {quoted(level)}.")
    metrics = None if arguments["metrics"] is None else _metrics(arguments["metrics"])
    if metrics == ():
        raise InputError("metrics is empty. Name at least one, or leave it out for the standard set.")
    return Options(
        metrics=metrics,
        also=_metrics(arguments["also"]),
        direction=_by_model(arguments["direction"], lambda value: _choice("direction", value, ("higher", "lower"))),
        cutoff=cutoff,
        class_weights=_class_weights(weight) if isinstance(weight, Mapping) else None,
        random_folds=whole_number("folds", folds, 2) if isinstance(folds, Real) else None,
        fold_design=fold_design,
        baseline=arguments["baseline"],
        ci=_choice("ci", arguments["ci"], ("auto", "bootstrap", "bca", "delong", None)),
        level=float(level),
        resamples=whole_number("resamples", arguments["resamples"], 2, MOST_RESAMPLES),
        seed=whole_number("seed", arguments["seed"], 0),
        stratify=bool(arguments["stratify"]),
        threads=None if arguments["threads"] is None else whole_number("threads", arguments["threads"], 1, 4096),
        memory_limit=None if arguments["memory_limit"] is None else parse_size(arguments["memory_limit"]),
    )


def _refuse_conflicts(arguments: Mapping[str, object], cutoffs: list[Cutoff]) -> None:
    """Refuse arguments that exclude each other, so that neither is silently ignored."""
    named = {name for name, value in arguments.items() if value is not None}
    if not named & {"score", "pred", "proba"}:
        raise InputError("There is nothing to evaluate. Give score (or proba), pred, or both.")

    def conflict(pair: str, way_out: str) -> InputError:
        return InputError(f"{pair} cannot be used together: {way_out}.")

    if {"score", "proba"} <= named:
        raise conflict("score and proba", "give score for two classes, proba for several")
    if "pred" in named and any(cutoff is not None for cutoff in cutoffs):
        raise conflict("pred and cutoff", "each decides the predicted class, so leave one out")
    if {"compare", "folds"} <= named:
        raise conflict("compare and folds", "leave the folds out")
    if "proba" in named and arguments["direction"] != "higher":
        raise conflict("proba and direction", "a probability has one direction")
    if arguments["stratify"] and "cluster" in named:
        raise conflict("stratify and cluster", "a cluster is resampled whole")
    for name in ("count", "trials"):
        if name in named and isinstance(arguments["folds"], Real):
            raise conflict(f"{name} and a number of folds", "give a column of fold ids")
    if {"trials", "count"} <= named:
        raise conflict("trials and count", "trials already says how many rows each row stands for")
    if {"by", "by_each"} <= named:
        raise conflict("by and by_each", "give by's columns to by_each as one more slicing")
    if "folds" in named and any(isinstance(cutoff, Rule) for cutoff in cutoffs):
        raise conflict("a cutoff rule and folds", "each fold would help choose its own cut-off, so give a number")


def _choice(name: str, value: object, allowed: tuple[Checked, ...]) -> Checked:
    if not isinstance(value, str | None) or value not in allowed:
        raise unknown(name, value, allowed)
    return allowed[allowed.index(value)]


def parse_size(size: object) -> int:
    """Bytes, from a number or from text such as "2GB" or "512 MiB"."""
    number = size
    if isinstance(size, str) and (match := re.fullmatch(rf"({NUMBER}) *([kmgt]i?|)b?", size.strip().lower())):
        number = float(match[1]) * UNITS[match[2]]
    if isinstance(number, bool) or not isinstance(number, Real) or not 1 <= float(number) < math.inf:
        raise InputError(f'memory_limit must be a number of bytes or a size such as "2GB", but is {quoted(size)}.')
    return int(float(number))


def whole_number(name: str, value: object, least: int, most: float = math.inf) -> int:
    """The value of the option `name`, if it is an integer from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {span}, but is {quoted(value)}.")
    return int(value)


def _by_model(value: object, check: Callable[[object], Checked]) -> Checked | dict[str, Checked]:
    """Check an option that has one value for all models, or a dict with one for each."""
    if isinstance(value, Mapping):
        return {str(model): check(of_model) for model, of_model in value.items()}
    return check(value)


def _metrics(names: Iterable[str] | str) -> tuple[Metric, ...]:
    """The metrics of these names, each once."""
    if isinstance(names, str):
        names = names.split(",")
    elif not isinstance(names, Iterable):
        names = [names]  # for `lookup` to refuse
    return tuple({metric.name: metric for metric in map(lookup, names)}.values())


def _cutoff(value: object) -> Cutoff:
    """A number or a rule. Integers stay integers, which a float could round."""
    if isinstance(number := getattr(value, "value", None), Real):  # an `Estimate`, such as another report's cut-off
        value = number
    if isinstance(value, str):
        if not re.fullmatch(rf"[-+]?({NUMBER}|[0-9]{{1,20}}|[0-9]*\.[0-9]{{1,40}}|inf)", value.strip().lower()):
            return _cutoff_rule(value)
        value = int(value) if value.strip().lstrip("+-").isdigit() else float(value)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or value != value:
        raise InputError(f'cutoff must be a number or a rule such as "youden", but is {quoted(value)}.')
    return int(value) if isinstance(value, Integral) else float(value)


def _cutoff_rule(text: str) -> Rule:
    """The cut-off rule that this text spells."""
    plain = re.sub(r"\s", "", text).lower() if len(text) <= 200 else ""
    if plain == "youden" or re.fullmatch(rf"f{NUMBER}", plain):
        if formula := lookup(plain).estimator.formula_of_counts:
            return Rule(plain, formula)
    elif match := re.fullmatch(rf"cost\((f[np])=({NUMBER}),(f[np])=({NUMBER})\)", plain):
        costs = {match[1]: float(match[2]), match[3]: float(match[4])}
        if len(costs) == 2 and any(costs.values()):
            return Rule(plain, formulas.Cost(costs["fn"], costs["fp"]), sign=-1)
    elif match := re.fullmatch(rf"(top=|[a-z]+>=)({NUMBER})(%?)", plain):
        share = float(Fraction(match[2]) / (100 if match[3] else 1))
        if not 0 <= share <= 1:
            raise InputError(f"The cutoff rule {quoted(text)} needs a share from 0 to 1, or a percentage with %.")
        if match[1] == "top=":
            return Rule(plain, formulas.Total((formulas.TP, formulas.FP)), top=share)
        bounded = lookup(match[1].removesuffix(">=")).estimator.formula_of_counts
        if bounded == formulas.sensitivity:
            return Rule(plain, formulas.specificity, held=formulas.sensitivity, bound=share)
        for rate in (formulas.specificity, formulas.precision):
            if bounded == rate:
                return Rule(plain, formulas.sensitivity, held=rate, bound=share)
    raise InputError(f"{quoted(text)} is not a cutoff. Give one of: {RULE_EXAMPLES}.")


def _class_weights(weights: Mapping[object, float]) -> dict[object, float]:
    for name, weight in weights.items():
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            raise InputError(
                f"The weight of class {quoted(name)} is {quoted(weight)}: it must be finite, not negative."
            )
    return {name: float(weight) for name, weight in weights.items()}
