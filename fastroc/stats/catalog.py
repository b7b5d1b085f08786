"""Every metric, once. The command, the reports, the gates and the intervals all follow from this table."""

import bisect
import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from fastroc.errors import InputError, unknown
from fastroc.stats import blocks, formulas

AVERAGES = ("macro", "micro", "weighted")
NUMBER = r"(?:[0-9]{1,12}\.?[0-9]{0,17}|\.[0-9]{1,17})(?:e[-+]?[0-9]{1,2})?"
Bands = tuple[tuple[float, str], ...]

KAPPA_BANDS: Bands = ((-math.inf, "poor"), (0.2, "fair"), (0.4, "moderate"), (0.6, "good"), (0.8, "very good"))
AUC_BANDS: Bands = ((0.5, "E"), (0.6, "D"), (0.7, "C"), (0.8, "B"), (0.9, "A"))


@dataclass(frozen=True)
class Metric:
    """A metric's names, its formula, and what kind of number it is."""

    name: str
    title: str
    # What the formula takes: one class's tp, fp, fn and tn; named sums of the whole table, or of the rows' losses;
    # the blocks of a ranking; or nothing, for the cut-off itself.
    family: Literal["counts", "table", "losses", "ranking", "cutoff"]
    formula: Callable[..., Any] = float
    undefined: str = "there are no rows"  # why the formula can fail
    better: Literal["higher", "lower"] | None = "higher"
    bounds: tuple[float, float] = (0, 1)
    interval: Literal["wilson", "delta", "log", "delong", "logit", "percentile", "basic", "maximum"] | None = "delta"
    standard: bool = False
    aliases: tuple[str, ...] = ()
    bands: Bands = ()
    trials: Callable[..., Any] | None = None  # a proportion's denominator
    average: str | None = None  # over the classes
    averages: bool = True  # whether an average over the classes means anything
    fill: float = math.nan  # what an undefined class counts as in an average; NaN leaves it out
    least_classes: int = 1  # with fewer, the average is undefined
    power: int = 0  # of the distance between two classes
    influence: Callable[..., blocks.Linear] | None = None
    ranks: Literal["class", "pairs", "cluster"] = "class"  # what is set against what, in a ranking
    limit: float | None = None  # the false-positive rate at which blocks must be cut
    rescales: tuple[float, float] | None = None  # the results, once found, are multiplied by this and shifted by that
    needs: Literal["prediction", "scores", "probabilities", "labels"] = "prediction"

    def __reduce__(self) -> tuple[Any, ...]:
        return lookup, (self.name,)  # formulas cannot be pickled

    @property
    def per_class(self) -> bool:
        return self.family in ("counts", "ranking") and self.average is None

    @property
    def is_count(self) -> bool:
        return self.family == "counts" and self.interval is None

    def grade(self, value: float) -> str | None:
        """The textbook's band. A value on a boundary, give or take the rounding of weights, gets the higher one."""
        band = bisect.bisect_right([start for start, _ in self.bands], value + 1e-14)
        return self.bands[band - 1][1] if band and not math.isnan(value) else None


def _count(name: str, title: str, better: Any) -> Metric:
    place = ("tp", "fp", "fn", "tn").index(name)
    extras: dict[str, Any] = {"bounds": (0, math.inf), "interval": None, "standard": True, "averages": False}
    return Metric(name, title, "counts", lambda *counts: counts[place], better=better, **extras)


def _proportion(name: str, title: str, hits: str, misses: str, undefined: str, **extras: Any) -> Metric:
    """The share of the cells named in `hits`, among those and the ones in `misses`."""

    def adder(cells: str) -> formulas.OfCounts:
        first, *rest = (("tp", "fp", "fn", "tn").index(cell) for cell in cells.split())
        return lambda *counts: sum((counts[place] for place in rest), counts[first])

    numerator, trials = adder(hits), adder(f"{hits} {misses}")
    extras = {"interval": "wilson", "standard": True, "trials": trials, **extras}
    return Metric(name, title, "counts", lambda *counts: numerator(*counts) / trials(*counts), undefined, **extras)


def _f_beta(beta: float, **extras: Any) -> Metric:
    reason = "no row is positive or predicted so"
    return Metric(f"f{beta:.12g}", f"F{beta:.12g}", "counts", formulas.f_beta(beta), reason, **extras)


def _kappa(name: str, title: str, **extras: Any) -> Metric:
    reason = "labels and predictions are all one class"
    return Metric(name, title, "table", formulas.kappa, reason, bounds=(-1, 1), bands=KAPPA_BANDS, **extras)


def _ranking(name: str, title: str, formula: Callable[..., Any], undefined: str = "", **extras: Any) -> Metric:
    return Metric(name, title, "ranking", formula, undefined or BOTH, **{"needs": "scores", **extras})


def _loss(name: str, title: str, formula: Callable[..., Any], **extras: Any) -> Metric:
    extras = {"better": "lower", "bounds": (0, math.inf), "needs": "probabilities", **extras}
    return Metric(name, title, "losses", formula, **extras)


def _partial_auc(limit: float) -> Metric:
    formula = functools.partial(blocks.partial_auc, limit=limit)
    return _ranking(f"pauc@{limit:.12g}", f"Partial AUC to {limit:.12g}", formula, interval="percentile", limit=limit)


BOTH = "it needs both positive and negative rows"
NO_POSITIVES, NO_NEGATIVES = "there are no positive rows", "there are no negative rows"
_AUC: dict[str, Any] = {"interval": "delong", "influence": blocks.auc_influence}
_SHARE: dict[str, Any] = {"interval": "wilson", "standard": True, "trials": lambda rows: rows}
_RATIO: dict[str, Any] = {"interval": "log", "bounds": (0, math.inf)}
_RECALL = _proportion("sensitivity", "Sensitivity", "tp", "fn", NO_POSITIVES, aliases=("recall", "tpr"))

# fmt: off
METRICS = (
    _ranking("auc", "AUC", blocks.auc, standard=True, bands=AUC_BANDS, **_AUC),
    _ranking("average_precision", "Average precision", blocks.average_precision, NO_POSITIVES,
             standard=True, interval="logit", influence=blocks.precision_influence),
    _ranking("gini", "Gini", blocks.auc, rescales=(2, -1), **_AUC),
    _ranking("ks", "KS", blocks.ks, interval="maximum"),
    _ranking("auc_ovo", "AUC, one against one", blocks.auc, "it needs rows of two classes",
             bands=AUC_BANDS, average="macro", ranks="pairs", **_AUC),
    _ranking("gauc", "AUC within clusters", blocks.auc, "no cluster has both positive and negative rows",
             bands=AUC_BANDS, ranks="cluster", averages=False),
    _loss("log_loss", "Log loss", formulas.log_loss, standard=True),
    _loss("brier", "Brier score", formulas.brier, standard=True, bounds=(0, 2)),
    _loss("normalized_entropy", "Normalized entropy", formulas.normalized_entropy, undefined=BOTH, standard=True),
    _loss("calibration_ratio", "Calibration ratio", formulas.calibration_ratio, undefined=NO_POSITIVES,
          better=None, interval="log", standard=True),
    _ranking("ece", "Calibration error", blocks.ece, "there are no rows",
             better="lower", interval="basic", needs="probabilities", averages=False),
    Metric("accuracy", "Accuracy", "table", formulas.accuracy, **_SHARE),
    Metric("error_rate", "Error rate", "table", formulas.error_rate, better="lower", **_SHARE),
    replace(_RECALL, name="balanced_accuracy", title="Balanced accuracy", undefined="it needs rows of two classes",
            aliases=(), average="macro", least_classes=2),
    _kappa("kappa", "Kappa", standard=True),
    _kappa("kappa_linear", "Kappa, linear", power=1),
    _kappa("kappa_quadratic", "Kappa, quadratic", power=2),
    Metric("chance_agreement", "Chance agreement", "table", formulas.chance_agreement, better=None),
    Metric("mcc", "MCC", "table", formulas.mcc, "labels or predictions are all one class",
           bounds=(-1, 1), standard=True),
    _RECALL,
    _proportion("specificity", "Specificity", "tn", "fp", NO_NEGATIVES, aliases=("tnr",)),
    _proportion("precision", "Precision", "tp", "fp", "no row is predicted positive", aliases=("ppv",), fill=0),
    _proportion("npv", "Negative predictive value", "tn", "fn", "no row is predicted negative"),
    _proportion("fpr", "False-positive rate", "fp", "tn", NO_NEGATIVES, aliases=("fall_out",), better="lower"),
    _proportion("fnr", "False-negative rate", "fn", "tp", NO_POSITIVES, better="lower"),
    _f_beta(1, standard=True),
    Metric("lr_plus", "Likelihood ratio +", "counts", formulas.lr_plus,
           "it needs positive rows and a false positive", **_RATIO),
    Metric("lr_minus", "Likelihood ratio -", "counts", formulas.lr_minus,
           "it needs positive rows and a true negative", better="lower", **_RATIO),
    Metric("youden", "Youden's J", "counts", formulas.youden, BOTH, bounds=(-1, 1)),
    Metric("cost", "Cost per row", "counts", better="lower", bounds=(0, math.inf), averages=False),  # see its rule
    _proportion("prevalence", "Prevalence", "tp fn", "fp tn", "there are no rows",
                better=None, averages=False, needs="labels"),
    Metric("cutoff", "Cut-off", "cutoff", better=None, bounds=(-math.inf, math.inf), interval=None, standard=True),
    _count("tp", "True positives", "higher"),
    _count("fp", "False positives", "lower"),
    _count("fn", "False negatives", "lower"),
    _count("tn", "True negatives", "higher"),
)
# fmt: on

STANDARD = tuple(metric for metric in METRICS if metric.standard)
_BY_NAME = {name: metric for metric in METRICS for name in (metric.name, *metric.aliases)}


def averaged(metric: Metric, average: str) -> Metric:
    """A per-class metric's average over the classes."""
    name, title = f"{metric.name}_{average}", f"{metric.title}, {average}"
    return replace(metric, name=name, title=title, average=average, aliases=(), standard=False)


def lookup(name: str) -> Metric:
    """The metric of this name or alias, also from the families `f2`, `pauc@0.1` and `f1_macro`."""
    found = _find(name.strip().lower()) if isinstance(name, str) else None
    if found is None:
        raise unknown("metric", name, [*_BY_NAME, "f2", "pauc@0.1"])
    return found


@functools.lru_cache(maxsize=256)
def _find(name: str) -> Metric | None:
    if name in _BY_NAME:
        return _BY_NAME[name]
    if match := re.fullmatch(rf"(f|pauc@)({NUMBER})", name):
        number = float(match[2])
        if not 1e-12 <= number <= (1e6 if match[1] == "f" else 1):
            raise InputError(f"{name!r}: F needs a beta above 0, as in f2, and pauc a rate in (0, 1], as in pauc@0.1.")
        return _f_beta(number) if match[1] == "f" else _partial_auc(number)
    stem, _, average = name.rpartition("_")
    if average in AVERAGES and not stem.endswith(AVERAGES) and (metric := _find(stem)):
        if not (metric.per_class and metric.averages):
            raise InputError(f"{metric.name} has no average over the classes. Ask for {metric.name!r} itself.")
        return averaged(metric, average)
    return None
