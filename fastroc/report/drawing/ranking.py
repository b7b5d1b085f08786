"""The plots of a ranking: the ROC curve, precision and recall, the rates at each cut-off, and the gains."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from fastroc.report import curve_points, wording
from fastroc.report.drawing.style import (
    COLOURS,
    KEY_COLOUR,
    REFERENCE,
    UNIT,
    band,
    band_key,
    finish,
    logarithmic,
    without_zeros,
)
from fastroc.report.drawing.subject import BANDED, Ranking, Subject, references
from fastroc.results import Curve

_DRAWABLE = 1e300  # past this, the span of an axis overflows
_DRAWN_SHARE = 0.99  # of the rows, on a logarithmic axis of scores. The lowest scores can be ever so near 0
_LEAST_RATES = (1e-6, 0.01)  # a logarithmic axis of false-positive rates starts between these
_FIRST_FALSE_POSITIVES = 10  # and if it can, at so many rows. With fewer the curve is noise
_LOG_STEPS = 150  # points that make a straight line bend smoothly on a logarithmic axis


class _Flagged(NamedTuple):
    """The true and false positives among the rows that a model flags."""

    tp: float
    fp: float


def roc(ax: Axes, subject: Subject) -> None:
    """Sensitivity against the false-positive rate, which for rare positives lies on a logarithmic axis."""
    curves = subject.results.curves
    rankings = subject.rankings(curves)
    rare = subject.rare_share(rankings)
    rates = np.geomspace(_least_rate(subject, rankings) / 2, 1, _LOG_STEPS) if rare else np.array([0, 1])
    for ranking in rankings:
        curve = curves[ranking.key]
        points = curve_points.roc(curve)
        fpr, tpr = _interpolated(points["fpr"], points["tpr"], rates) if rare else (points["fpr"], points["tpr"])
        ax.plot(fpr, tpr, color=ranking.colour, label=_legend_name(subject, ranking, "auc", "AUC"))
        if len(rankings) <= BANDED:
            band(ax, points["fpr"], points["low"], points["high"], ranking.colour)
        if (flagged := _flagged(subject, ranking)) is not None:
            _mark(ax, subject, ranking, flagged.fp, curve.fp[-1], flagged.tp, curve.tp[-1])
    ax.plot(rates, rates, label="chance", **REFERENCE)
    band_key(ax, subject.results)
    ax.set(xlim=UNIT, ylim=UNIT)
    if rare:
        logarithmic(ax, "x", 2 * rates[0], 1)
        ax.set_xlim(2 * rates[0], 1.1)
    title = subject.titled("ROC curve", curves)
    finish(ax, title, "False-positive rate (1 - specificity)", "Sensitivity", "best" if rare else "lower right")


def _least_rate(subject: Subject, rankings: list[Ranking]) -> float:
    """Where a logarithmic axis of false-positive rates starts."""
    results = subject.results
    rows = min(results.overall.of_model(ranking.model).rows.item(0) for ranking in rankings)
    return float(np.clip(_FIRST_FALSE_POSITIVES / rows, *_LEAST_RATES))


def _interpolated(fpr: np.ndarray, tpr: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curve with points at these rates too, and none at 0. A tie is a straight line only on plain axes."""
    places = fpr.searchsorted(rates, "right")
    fpr, tpr = np.insert(fpr, places, rates), np.insert(tpr, places, np.interp(rates, fpr, tpr))
    return fpr[fpr > 0], tpr[fpr > 0]


def precision_recall(ax: Axes, subject: Subject) -> None:
    """Precision against recall. Chance is the share of positives, and is drawn where the curves are of one class."""
    curves = subject.results.curves
    rankings = subject.rankings(curves)
    rare, chances = subject.rare_share(rankings), []
    for ranking in rankings:
        curve = curves[ranking.key]
        points = curve_points.pr(curve)
        recall, precision = np.append(0, points["recall"]), np.append(points["precision"][0], points["precision"])
        chances.append(precision[-1])
        name = _legend_name(subject, ranking, "average_precision", "AP")
        precision = without_zeros(precision) if rare else precision
        ax.plot(recall, precision, drawstyle="steps-pre", color=ranking.colour, label=name)
        if (flagged := _flagged(subject, ranking)) is not None:
            _mark(ax, subject, ranking, flagged.tp, curve.tp[-1], flagged.tp, flagged.tp + flagged.fp)
    if len({ranking.cls for ranking in rankings}) == 1:
        references(ax, subject, rankings, [(np.array([0, 1]), np.full(2, chance)) for chance in chances], "chance")
    ax.set(xlim=UNIT, ylim=UNIT)
    if rare:
        logarithmic(ax, "y", rare, max(ax.dataLim.y1, rare))
    finish(ax, subject.titled("Precision and recall", curves), "Recall", "Precision")


def cutoffs(ax: Axes, subject: Subject) -> None:
    """Sensitivity, specificity and precision against the cut-off."""
    curves = subject.results.curves
    rankings = subject.rankings(curves)
    alone, rare = len(rankings) == 1, subject.rare_share(rankings)
    # On a logarithmic axis every useful specificity would lie at the top, so its complement is drawn.
    styles = {"sensitivity": "-", "false-positive rate" if rare else "specificity": "--", "precision": ":"}
    marked = []
    for ranking in rankings:
        points = curve_points.pr(curves[ranking.key])
        threshold = np.where(np.abs(points["threshold"]) < _DRAWABLE, points["threshold"], np.nan)
        fpr = curve_points.roc(curves[ranking.key])["fpr"][1:]
        rates = [points["recall"], 1 - fpr, points["precision"]]
        if rare:
            rates = list(map(without_zeros, (points["recall"], fpr, points["precision"])))
        for (name, style), rate, colour in zip(styles.items(), rates, COLOURS, strict=False):
            look: dict[str, Any] = (
                {"color": colour, "label": name}
                if alone
                else {"color": ranking.colour, "linestyle": style, "label": ranking.name if style == "-" else None}
            )
            ax.plot(threshold, rate, drawstyle="steps-post", marker="." if len(rate) == 1 else "", **look)
        estimates = subject.results.overall.estimates.get((ranking.model, "cutoff"))
        if subject.results.multilabel:
            estimates = subject.estimate(ranking, "cutoff")
        if estimates is not None and abs(cutoff := estimates.value.item(0)) < _DRAWABLE:
            colour, name = ("#888888", f"cut-off {cutoff:.4g}") if alone else (ranking.colour, "")
            ax.axvline(cutoff, color=colour, linewidth=0.8, label=name or None)
            marked.append(cutoff)
    if not alone:
        for name, style in styles.items():
            ax.plot([], [], color=KEY_COLOUR, linestyle=style, label=name)
    ax.set(ylim=UNIT)
    if rare:
        logarithmic(ax, "y", rare / 10, 1)
        if (span := _probability_span([curves[ranking.key] for ranking in rankings], marked)) is not None:
            logarithmic(ax, "x", *span)
    finish(ax, subject.titled("Rates at each cut-off", curves), "Cut-off", "Rate")


def _probability_span(curves: list[Curve], marked: list[float]) -> tuple[float, float] | None:
    """The span of the marked cut-offs and of most scores, above 0. None unless the scores can be probabilities."""
    if not all(0 <= curve.threshold[-1] <= curve.threshold[0] <= 1 for curve in curves):
        return None
    ends = list(marked)
    for curve in curves:
        flagged = curve.tp + curve.fp
        scores = curve.threshold[: np.searchsorted(flagged, _DRAWN_SHARE * flagged[-1]) + 1]
        ends += scores.tolist()
    ends = [end for end in ends if end > 0]
    return (min(ends), max(ends)) if ends else None


def gains(ax: Axes, subject: Subject) -> None:
    """The share of the positives that is found against the share of the rows that is taken."""
    for ranking in subject.rankings(subject.results.bins):
        points = curve_points.gains(subject.results.bins[ranking.key])
        shares = (np.append(0, points[name]) for name in ("cumulative_row_share", "cumulative_share"))
        ax.plot(*shares, marker="o", markersize=3.5, color=ranking.colour, label=ranking.name)
    ax.plot([0, 1], [0, 1], label="chance", **REFERENCE)
    ax.set(xlim=UNIT, ylim=UNIT)
    title = subject.titled("Cumulative gains", subject.results.bins)
    finish(ax, title, "Share of rows, likeliest first", "Share of positives", "lower right")


def _legend_name(subject: Subject, ranking: Ranking, metric: str, short: str) -> str:
    """A curve's name with the metric that sums it up, and its interval."""
    if (estimates := subject.estimate(ranking, metric)) is None:
        return ranking.name
    figure = wording.with_interval_text(estimates.value.item(0), estimates.low.item(0), estimates.high.item(0), least=3)
    return f"{ranking.name}: {'pooled ' if subject.results.pooled else ''}{short} {figure}"


def _flagged(subject: Subject, ranking: Ranking) -> _Flagged | None:
    """The true and false positives of the model's predictions for the ranked class."""
    if subject.results.multilabel:
        tp, fp = subject.estimate(ranking, "tp"), subject.estimate(ranking, "fp")
        return _Flagged(tp.value.item(0), fp.value.item(0)) if tp and fp else None
    cells = subject.results.confusion.get(ranking.model)
    if cells is None or ranking.cls not in cells.classes:
        return None
    cls = cells.classes.index(ranking.cls)
    flagged, hit = cells.predicted == cls, cells.actual == cls
    return _Flagged(cells.counts[flagged & hit].sum(), cells.counts[flagged & ~hit].sum())


def _mark(ax: Axes, subject: Subject, ranking: Ranking, x: float, x_total: float, y: float, y_total: float) -> None:
    """Mark the model's predictions on a curve, at (x / x_total, y / y_total), and explain the mark in the legend."""
    if x_total and y_total:
        ax.plot(x / x_total, y / y_total, "o", color=ranking.colour, markeredgecolor="white", markersize=8, zorder=3)
        overall, key = subject.results.overall, (ranking.model, "cutoff")
        name = "cut-off" if key in overall.estimates or key in overall.per_class else "predictions"
        if all(line.get_label() != name for line in ax.lines):
            ax.plot([], [], "o", color=KEY_COLOUR, label=name)
