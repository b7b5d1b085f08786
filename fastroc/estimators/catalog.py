"""Every metric, once. The command, the reports, the gates and the intervals all follow from this table."""

import bisect
import functools
import math
import re
from dataclasses import dataclass, replace
from typing import Literal, get_args

from fastroc.caching import cached_property
from fastroc.errors import InputError, unknown
from fastroc.estimators import means
from fastroc.estimators.areas import Auc, AveragePrecision, CalibrationError, Ks, PartialAuc
from fastroc.estimators.base import Average, Estimator, Needs
from fastroc.estimators.fits import CalibrationLine
from fastroc.estimators.means import MeanOverRows
from fastroc.estimators.points import (
    NUMBER,
    ChosenScore,
    CostAtPoint,
    CutoffAtPoint,
    OfPoint,
    parse_point,
    why_unreachable,
)
from fastroc.estimators.stability import STABILITY
from fastroc.estimators.table import CostPerRow, Count, Cutoff, NetBenefitAtCutoff, OfClass, OfTable, OfTables
from fastroc.estimators.within_clusters import WithinClusters
from fastroc.inference.intervals import Scale
from fastroc.stats import areas, formulas, losses
from fastroc.stats.blocks import Resolution
from fastroc.stats.cutoffs import SIDES
from fastroc.stats.logistic import Fit
from fastroc.stats.points import AtCutoff, AtPoint, Point

AVERAGES: tuple[Average, ...] = get_args(Average)
Bands = tuple[tuple[float, str], ...]

KAPPA_BANDS: Bands = ((-math.inf, "poor"), (0.2, "fair"), (0.4, "moderate"), (0.6, "good"), (0.8, "very good"))
AUC_BANDS: Bands = ((0.5, "E"), (0.6, "D"), (0.7, "C"), (0.8, "B"), (0.9, "A"))

NO_ROWS, BOTH = "there are no rows", "it needs both positive and negative rows"
NO_POSITIVES, NO_NEGATIVES = "there are no positive rows", "there are no negative rows"
SIGNED, NOT_NEGATIVE, UNBOUNDED = (-1, 1), (0, math.inf), (-math.inf, math.inf)


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric's names, its estimator, and what kind of number it is."""

    name: str
    title: str
    estimator: Estimator
    undefined: str = NO_ROWS  # why it can be
    better: Literal["higher", "lower"] | None = "higher"
    bounds: tuple[float, float] = (0, 1)  # before any `rescale` of its estimator
    aliases: tuple[str, ...] = ()
    bands: Bands = ()

    @cached_property
    def scale(self) -> Scale:
        return Scale(self.estimator.interval, self.bounds, self.undefined)

    def grade(self, value: float) -> str | None:
        """The textbook's band. A value on a boundary, give or take the rounding of weights, gets the higher one."""
        band = bisect.bisect_right([start for start, _ in self.bands], value + 1e-14)
        return self.bands[band - 1][1] if band and not math.isnan(value) else None


def _f_beta(beta: float) -> Metric:
    return Metric(f"f{beta:.12g}", f"F{beta:.12g}", OfClass(formulas.FBeta(beta)), "no row is positive or predicted so")


def _partial_auc(limit: float) -> Metric:
    estimator = PartialAuc(areas.PartialAuc(limit), Resolution(limits=frozenset([limit])))
    return Metric(f"pauc@{limit:.12g}", f"Partial AUC to {limit:.12g}", estimator, BOTH)


def _at_point(plain: Metric, point: Point) -> Metric:
    """A metric of the confusion table, or the cut-off, at an operating point."""
    name, source = f"{plain.name}@{point.text}", plain.estimator
    estimator: Estimator
    if isinstance(source, Cutoff):
        estimator = CutoffAtPoint(ChosenScore(point), point.resolution | Resolution(chosen=frozenset([point])))
    elif isinstance(source, OfTables) and (formula := source.of_four_counts(2)):
        if isinstance(source, NetBenefitAtCutoff):
            if not (isinstance(point, AtCutoff) and 0 <= point.cutoff < 1):
                raise InputError(
                    f"{name}: net benefit needs a cut-off from 0 to under 1, as in net_benefit@cutoff=0.1."
                )
            formula = formulas.NetBenefit(point.cutoff)
        estimator = (CostAtPoint if isinstance(source, CostPerRow) else OfPoint)(
            AtPoint(formula, point),
            point.resolution,
            averages=source.averages or not source.per_class,
            interval=source.interval,
            bounds=plain.bounds,
            is_ratio=source.is_ratio,
            is_count=source.is_count,
        )
    else:
        raise InputError(f"{name}: only the metrics of the confusion table, and cutoff, take a point.")
    reasons = dict.fromkeys(why for why in (why_unreachable(point), plain.undefined) if why and why != NO_ROWS)
    title, undefined = f"{plain.title} at {point.text}", ", or ".join(reasons) or NO_ROWS
    return replace(plain, name=name, title=title, estimator=estimator, undefined=undefined, aliases=())


def _kappa(name: str, title: str, power: int) -> Metric:
    reason = "labels and predictions are all one class"
    return Metric(name, title, OfTable(formulas.kappa, power=power), reason, bounds=SIGNED, bands=KAPPA_BANDS)


def _count(cell: int) -> Count:
    return Count(formulas.Total((cell,)))


_AUC = Auc(areas.auc)
_PRECISIONS, _BINNED = Resolution(sums=frozenset(["precisions"])), Resolution(bins=True, sums=frozenset(["scores"]))

# fmt: off
METRICS = [
    Metric("auc", "AUC", _AUC, BOTH, bands=AUC_BANDS, aliases=("roc_auc", "auroc")),
    Metric("average_precision", "Average precision", AveragePrecision(areas.average_precision, _PRECISIONS),
           NO_POSITIVES, aliases=("pr_auc", "auprc", "ap")),
    Metric("gini", "Gini", replace(_AUC, rescale=(2, -1)), BOTH),
    Metric("ks", "KS", Ks(areas.ks, Resolution(rules=frozenset(SIDES))), BOTH),
    Metric("auc_ovo", "AUC, one against one", replace(_AUC, average="macro", balanced=True),
           "it needs rows of two classes", bands=AUC_BANDS),
    Metric("gauc", "AUC within clusters", WithinClusters(), "no cluster has both positive and negative rows",
           bands=AUC_BANDS),
    Metric("log_loss", "Log loss", MeanOverRows(losses.log_loss), better="lower", bounds=NOT_NEGATIVE,
           aliases=("logloss",)),
    Metric("brier", "Brier score", MeanOverRows(losses.squared_error), better="lower", bounds=(0, 2)),
    Metric("normalized_entropy", "Normalized entropy", MeanOverRows(losses.log_loss, means.entropy), BOTH,
           better="lower", bounds=NOT_NEGATIVE, aliases=("ne",)),  # He and others (2014)
    Metric("calibration_ratio", "Calibration ratio",
           MeanOverRows(losses.probability, means.positives, is_ratio=True), NO_POSITIVES, better=None,
           bounds=NOT_NEGATIVE),
    Metric("oe_ratio", "Observed over expected",
           MeanOverRows(losses.probability, means.positives, is_ratio=True, inverted=True), "every probability is 0",
           better=None, bounds=NOT_NEGATIVE),
    Metric("calibration_slope", "Calibration slope", CalibrationLine(Fit(has_slope=True)),
           "it needs both classes, with scores that no cut-off parts perfectly", better=None, bounds=UNBOUNDED),
    Metric("calibration_intercept", "Calibration intercept", CalibrationLine(Fit(has_slope=False)), BOTH, better=None,
           bounds=UNBOUNDED),
    Metric("ece", "Calibration error", CalibrationError(areas.ece, _BINNED, averages=False), better="lower"),
    Metric("psi", "Population stability", STABILITY, "it needs rows of both samples", better="lower",
           bounds=NOT_NEGATIVE),
    Metric("accuracy", "Accuracy", OfTable(formulas.accuracy, share=formulas.right_share)),
    Metric("error_rate", "Error rate", OfTable(formulas.error_rate, share=formulas.right_share.complement),
           better="lower"),
    Metric("balanced_accuracy", "Balanced accuracy", OfClass(formulas.sensitivity, average="macro", least_classes=2),
           "it needs rows of two classes"),
    _kappa("kappa", "Kappa", power=0),
    _kappa("kappa_linear", "Kappa, linear", power=1),
    _kappa("kappa_quadratic", "Kappa, quadratic", power=2),
    Metric("chance_agreement", "Chance agreement", OfTable(formulas.chance_agreement), better=None),
    Metric("mcc", "MCC", OfTable(formulas.mcc), "labels or predictions are all one class", bounds=SIGNED),
    Metric("sensitivity", "Sensitivity", OfClass(formulas.sensitivity), NO_POSITIVES,
           aliases=("recall", "tpr")),
    Metric("specificity", "Specificity", OfClass(formulas.specificity), NO_NEGATIVES, aliases=("tnr",)),
    Metric("precision", "Precision", OfClass(formulas.precision, fill=0), "no row is predicted positive",
           aliases=("ppv",)),
    Metric("npv", "Negative predictive value", OfClass(formulas.npv), "no row is predicted negative"),
    Metric("fpr", "False-positive rate", OfClass(formulas.specificity.complement), NO_NEGATIVES,
           better="lower", aliases=("fall_out",)),
    Metric("fnr", "False-negative rate", OfClass(formulas.sensitivity.complement), NO_POSITIVES,
           better="lower"),
    _f_beta(1),
    Metric("lr_plus", "Likelihood ratio +", OfClass(formulas.lr_plus, is_ratio=True),
           "it needs both classes, and a row that is predicted positive", bounds=NOT_NEGATIVE),
    Metric("lr_minus", "Likelihood ratio -", OfClass(formulas.lr_minus, is_ratio=True),
           "it needs both classes, and a row that is predicted negative", better="lower", bounds=NOT_NEGATIVE),
    Metric("youden", "Youden's J", OfClass(formulas.youden), BOTH, bounds=SIGNED),
    Metric("cost", "Cost per row", CostPerRow(), better="lower", bounds=NOT_NEGATIVE),
    Metric("net_benefit", "Net benefit", NetBenefitAtCutoff(), bounds=(-math.inf, 1)),
    Metric("selection_rate", "Selection rate", OfClass(formulas.selection_rate, averages=False), better=None),
    Metric("prevalence", "Prevalence", OfClass(formulas.prevalence, Needs(), averages=False), better=None),
    Metric("cutoff", "Cut-off", Cutoff(), better=None, bounds=UNBOUNDED),
    Metric("tp", "True positives", _count(formulas.TP), bounds=NOT_NEGATIVE),
    Metric("fp", "False positives", _count(formulas.FP), better="lower", bounds=NOT_NEGATIVE),
    Metric("fn", "False negatives", _count(formulas.FN), better="lower", bounds=NOT_NEGATIVE),
    Metric("tn", "True negatives", _count(formulas.TN), bounds=NOT_NEGATIVE),
]

STANDARD_NAMES = (
    "auc", "average_precision", "log_loss", "brier", "normalized_entropy", "calibration_ratio",
    "accuracy", "error_rate", "balanced_accuracy", "kappa", "mcc",
    "sensitivity", "specificity", "precision", "npv", "fpr", "fnr", "f1", "prevalence",
    "cutoff", "tp", "fp", "fn", "tn",
)
# fmt: on


RARE = 0.1  # positives under this share are rare: accuracy then says little, and so does a cut-off of 0.5


def points_for_rare_positives(rows: int) -> tuple[str, ...]:
    """Where the standard set then has recall and precision: the first three shares that flag ten rows or more."""
    return tuple(f"top={percent:g}%" for percent in (0.1, 1, 5, 10, 20) if rows * percent >= 1000)[:3]


def lookup(name: str) -> Metric:
    """The metric of this name or alias, also from the families `f2`, `pauc@0.1`, `f1_macro` and `f1@top=100`."""
    metric = _find(re.sub(r" *([@=]) *", r"\1", name.strip().lower()[:200])) if isinstance(name, str) else None
    if metric is None:
        names = [spelling for metric in METRICS for spelling in (metric.name, *metric.aliases)]
        raise unknown("metric", name, [*names, "f2", "pauc@0.1"])
    return metric


def split_average(metric: Metric) -> tuple[Metric, Average | None]:
    """The plain metric, and the average over the classes that the name asks for, if any."""
    for average in AVERAGES:
        if metric.name.endswith(f"_{average}"):
            return lookup(metric.name.removesuffix(f"_{average}")), average
    return metric, None


@functools.lru_cache(maxsize=256)
def _find(name: str) -> Metric | None:
    for metric in METRICS:
        if name == metric.name or name in metric.aliases:
            return metric
    if match := re.fullmatch(rf"(f|pauc@)({NUMBER})", name):
        number = float(match[2])
        if not 1e-12 <= number <= (1e6 if match[1] == "f" else 1):
            raise InputError(f"{name!r}: F needs a beta above 0, as in f2, and pauc a rate in (0, 1], as in pauc@0.1.")
        return _f_beta(number) if match[1] == "f" else _partial_auc(number)
    stem, _, suffix = name.rpartition("_")
    for average in AVERAGES:
        if suffix == average and not stem.endswith(AVERAGES) and (plain := _find(stem)):
            if not (plain.estimator.per_class and plain.estimator.averages):
                raise InputError(f"{plain.name} has no average over the classes. Ask for {plain.name!r} itself.")
            name, title = f"{plain.name}_{average}", f"{plain.title}, {average}"
            return replace(plain, name=name, title=title, estimator=plain.estimator.averaged(average), aliases=())
    stem, at, point = name.partition("@")
    if at and stem != "pauc":
        stem, _, suffix = stem.rpartition("_") if stem.endswith(AVERAGES) else (stem, "", "")
        if suffix:
            return _find(f"{stem}@{point}_{suffix}")
        if plain := _find(stem):
            return _at_point(plain, parse_point(point))
    return None


STANDARD = tuple(map(lookup, STANDARD_NAMES))
