"""The points of each curve, as named columns. Tables and plots share them."""

import numpy as np

from fastroc.results import Bins, Curve, Decisions
from fastroc.stats.formulas import NetBenefit


def roc(curve: Curve) -> dict[str, np.ndarray]:
    """The ROC curve, from (0, 0), whose threshold is the infinity that flags no row."""
    threshold = curve.threshold.astype(np.float64)
    flags_nobody = -np.inf if threshold[0] < threshold[-1] else np.inf
    with np.errstate(invalid="ignore"):
        return {
            "threshold": np.append(flags_nobody, threshold),
            "fpr": np.append(0, curve.fp) / curve.fp[-1],
            "tpr": np.append(0, curve.tp) / curve.tp[-1],
            "low": np.append(np.nan, curve.low),
            "high": np.append(np.nan, curve.high),
        }


def decision(decisions: Decisions) -> dict[str, np.ndarray]:
    """The net benefit of acting at each threshold, beside that of acting on every row."""
    threshold, (tp, fp, fn, tn) = decisions.threshold, decisions.counts
    treat_all = NetBenefit(threshold)(tp + fn, fp + tn, 0 * fn, 0 * tn)
    return {
        "threshold": threshold,
        "net_benefit": decisions.net_benefit,
        "low": decisions.low,
        "high": decisions.high,
        "treat_all": treat_all,
    }


def pr(curve: Curve) -> dict[str, np.ndarray]:
    """The precision-recall curve."""
    with np.errstate(invalid="ignore"):
        return {
            "threshold": curve.threshold.astype(np.float64),
            "precision": curve.tp / (curve.tp + curve.fp),
            "recall": curve.tp / curve.tp[-1],
        }


def gains(bins: Bins) -> dict[str, np.ndarray]:
    """Each bin's lift, and the shares of positives and of rows in it and the bins above it."""
    rows, positives = bins.rows.sum(), bins.positives.sum()
    with np.errstate(all="ignore"):
        return _bin_sizes(bins) | {
            "lift": bins.positives / bins.rows / (positives / rows),
            "cumulative_share": np.cumsum(bins.positives) / positives,
            "cumulative_row_share": np.cumsum(bins.rows) / rows,
        }


def calibration(bins: Bins) -> dict[str, np.ndarray]:
    """Each bin's mean probability beside the rate that was observed in it."""
    assert bins.mean_score is not None
    with np.errstate(invalid="ignore"):
        rate = bins.positives / bins.rows
    return _bin_sizes(bins) | {"mean_score": bins.mean_score, "observed_rate": rate, "low": bins.low, "high": bins.high}


def _bin_sizes(bins: Bins) -> dict[str, np.ndarray]:
    return {"bin": np.arange(1, len(bins.rows) + 1), "rows": bins.rows, "positives": bins.positives}
