"""The decision curve (Vickers and Elkin, 2006): the net benefit of acting on a model, on every row, or on none."""

import numpy as np
from matplotlib.axes import Axes

from fastroc.report import curve_points
from fastroc.report.drawing.style import band, band_key, finish, logarithmic
from fastroc.report.drawing.subject import BANDED, Subject, references

_WORTHWHILE = 0.03  # of the most that can be gained. The plot ends where no model gains more than this any longer
_LEAST_END = 2  # but not before this many times the odds of a positive, so that a useless model shows as such
_BELOW_ZERO = 0.15  # of the most that can be gained. Harm past that is cut off, since it has no bound
_LOG_START = 20  # a logarithmic axis starts this many times below the share of positives


def decision(ax: Axes, subject: Subject) -> None:
    """Net benefit against the threshold, over the thresholds at which acting on a model gains something."""
    decisions = subject.results.decisions
    rankings = subject.rankings(decisions)
    curves = [curve_points.decision(decisions[ranking.key]) for ranking in rankings]
    thresholds = curves[0]["threshold"]
    tp, fp, fn, tn = np.array([decisions[ranking.key].counts[:, 0] for ranking in rankings]).T
    prevalence = float(((tp + fn) / (tp + fp + fn + tn)).max())  # no net benefit can exceed it

    gains = np.max([curve["net_benefit"] for curve in curves], axis=0) > _WORTHWHILE * prevalence
    least_end = _LEAST_END * prevalence / (1 + (_LEAST_END - 1) * prevalence) if prevalence else 1
    shown = slice(np.flatnonzero(gains | (thresholds <= max(least_end, thresholds[0])))[-1] + 2)
    top = prevalence or 1
    # Whole curves are drawn, so that a reader can widen the axis.
    for ranking, curve in zip(rankings, curves, strict=True):
        ax.plot(thresholds, curve["net_benefit"], color=ranking.colour, label=ranking.name, zorder=3)
        if len(rankings) <= BANDED:
            band(ax, thresholds, curve["low"], curve["high"], ranking.colour)
            top = np.fmax.reduce(curve["high"][shown], initial=top)
    references(ax, subject, rankings, [(thresholds, curve["treat_all"]) for curve in curves], "treat all")
    ax.axhline(0, color="#222222", linewidth=1, label="treat none")
    band_key(ax, subject.results)

    last = thresholds[shown][-1]
    ax.set(xlim=(0, last), ylim=(-_BELOW_ZERO * top, 1.08 * top))
    if rare := subject.rare_share(rankings):
        least = max(rare / _LOG_START, thresholds[0])
        logarithmic(ax, "x", least, last)
        ax.set_xlim(least, last)
    finish(ax, subject.titled("Decision curve", decisions), "Threshold probability", "Net benefit", "upper right")
