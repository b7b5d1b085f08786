"""The calibration plot: a smooth curve with its band, the ten bins, and under them the histogram of the scores."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastroc.report import curve_points, tables, wording
from fastroc.report.drawing.style import KEY_COLOUR, REFERENCE, UNIT, band, band_key, finish, logarithmic
from fastroc.report.drawing.subject import BANDED, Ranking, Subject
from fastroc.results import Decisions

_LOG_DEPTH = 1000  # rates are shown down to this many times below the positives' share
_STRIP = 0.17  # of the plot's height, for the histogram
_BAR = 0.44 * _STRIP  # the height of the highest bar, on each side of the strip's middle
_FEW_BARS = 30  # where bars of two percent would be fewer, they are one percent wide
_LEGEND_METRICS = {"calibration_slope": "slope", "calibration_intercept": "intercept"}


def calibration(ax: Axes, subject: Subject) -> None:
    """The observed rate against the predicted probability, on logarithmic axes for rare positives."""
    results, bins = subject.results, tables.probability_bins(subject.results)
    rankings = subject.rankings(bins)
    rare, detailed = subject.rare_share(rankings), len(rankings) <= BANDED
    drawn: list[np.ndarray] = []
    smooth = {
        ranking: curve
        for ranking in rankings
        if (curve := results.calibration_curves.get(ranking.key)) is not None and len(curve.score)
    }
    for ranking, curve in smooth.items():
        ax.plot(curve.score, curve.observed_rate, color=ranking.colour, label=_legend_name(subject, ranking))
        drawn += [curve.score, curve.observed_rate[-1:]]
        if detailed:
            band(ax, curve.score, curve.low, curve.high, ranking.colour)
    band_key(ax, results)
    for ranking in rankings:
        points = curve_points.calibration(bins[ranking.key])
        score, rate = points["mean_score"], points["observed_rate"]
        if ranking not in smooth:
            ax.plot(score, rate, marker="o", markersize=3.5, color=ranking.colour, label=_legend_name(subject, ranking))
        elif detailed:
            ax.plot(score, rate, "o", markersize=3.5, color=ranking.colour, markerfacecolor="white", zorder=3)
        if ranking not in smooth or len(rankings) == 1:
            ax.vlines(score, points["low"], points["high"], color=ranking.colour, linewidth=0.8, alpha=0.6)
        drawn += [score, rate]
    if smooth and detailed:
        ax.plot([], [], "o", markersize=3.5, color=KEY_COLOUR, markerfacecolor="white", label="tenths of the rows")

    rates = np.concatenate(drawn)
    rates = rates[rates > 0]
    top = min(1.05 * rates.max(), 1) if len(rates) else 1
    ax.set(xlim=np.multiply(UNIT, top), ylim=np.multiply(UNIT, top))
    if rare:
        least = min(max(rates.min(initial=top), rare / _LOG_DEPTH), top)
        logarithmic(ax, "x", least, top)
        logarithmic(ax, "y", least, top)
    ax.plot(ax.get_xlim(), ax.get_xlim(), label="calibrated", **REFERENCE)
    if detailed and all(ranking.key in results.decisions for ranking in rankings):
        _histograms(ax, [(ranking, results.decisions[ranking.key]) for ranking in rankings], bool(rare))
    finish(ax, subject.titled("Calibration", bins), "Predicted probability", "Observed rate")
    if legend := ax.get_legend():
        legend.set_bbox_to_anchor((0, _STRIP, 1, 1 - _STRIP))  # any free corner above the histogram


def _legend_name(subject: Subject, ranking: Ranking) -> str:
    """A curve's name, with the calibration slope and intercept if the report has them."""
    parts = [
        f"{word} {wording.number(estimates.value.item(0), 2)}"
        for metric, word in _LEGEND_METRICS.items()
        if (estimates := subject.estimate(ranking, metric)) is not None
    ]
    return f"{ranking.name}: {', '.join(parts)}" if parts else ranking.name


def _histograms(ax: Axes, counted: list[tuple[Ranking, Decisions]], log_scale: bool) -> None:
    """Add a strip under the plot, with the positives' scores upwards and the negatives' downwards.

    Each class is scaled to its own highest bar, or rare positives would not show.
    """
    bottom, top = ax.get_ylim()
    ax.set_yticks([tick for tick in ax.get_yticks() if bottom <= tick <= top])
    stretch = _STRIP / (1 - _STRIP)
    ax.set_ylim(bottom * (bottom / top) ** stretch if log_scale else bottom - stretch * (top - bottom), top)
    left, right = ax.get_xlim()
    middle, in_strip = _STRIP / 2, ax.get_xaxis_transform()
    ax.fill_between([left, right], 0, _STRIP, transform=in_strip, color="#f6f6f6", linewidth=0, zorder=3.5)
    histograms = [histogram(decisions, right, log_scale) for _, decisions in counted]
    highest = np.max([heights.max(axis=1) for _, heights in histograms], axis=0)
    for (ranking, _), (edges, heights) in zip(counted, histograms, strict=True):
        for bars, most, side in zip(heights, highest, (1, -1), strict=True):
            ends = middle + side * _BAR * np.append(bars, bars[-1]) / (most or 1)
            look: dict[str, Any] = {"color": ranking.colour, "transform": in_strip, "zorder": 4}
            if len(counted) == 1:
                ax.fill_between(edges, middle, ends, step="post", alpha=0.7 if side > 0 else 0.35, linewidth=0, **look)
            else:
                ax.plot(edges, ends, drawstyle="steps-post", linewidth=0.9, **look)
    for name, height in (("pos.", 0.7 * _STRIP), ("neg.", 0.25 * _STRIP)):
        ax.text(-0.012, height, name, transform=ax.transAxes, ha="right", va="center", fontsize=7.5, color=KEY_COLOUR)
    ax.set_xlim(left, right)


def histogram(decisions: Decisions, top: float, log_scale: bool) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the bars, and their heights for the positives and for the negatives, for an axis up to `top`.

    The edges are among the thresholds, so the counts are exact. A height is the share of the class for each unit of
    the axis. A logarithmic axis leaves out the scores under the first threshold.
    """
    tp, fp, fn, tn = decisions.counts
    totals = np.array([[tp[0] + fn[0]], [fp[0] + tn[0]]])
    edges = np.concatenate([[0], decisions.threshold, [1]])
    from_edge_on = np.hstack([totals, [tp, fp], np.zeros((2, 1))])
    if log_scale:
        first_digits = (edges / 10 ** np.floor(np.log10(np.maximum(edges, edges[1])) + 1e-9)).round(6)
        kept = np.isin(first_digits, (1, 2, 3, 4, 6, 8))
    else:
        kept = (100 * edges).round(6) % (2 if 50 * top >= _FEW_BARS else 1) == 0
    edges, shares = edges[kept], -np.diff(from_edge_on[:, kept]) / np.where(totals > 0, totals, 1)
    return edges, shares / np.diff(np.log10(edges) if log_scale else edges)
